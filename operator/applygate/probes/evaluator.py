"""Evaluates a probe's checks on the objects that it has read, and combines the results into one verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from applygate.checks import expression, status_age, typos, visibility, words
from applygate.checks.cel import references
from applygate.checks.evaluate import CheckContext, Verdict, built_in_health
from applygate.checks.health import UNSEEN_SPEC, Health
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import times
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import endpoints, health, kind_info, member, members
from applygate.probes import question as questions
from applygate.probes.member import Member
from applygate.probes.runs import REMOVED, Runs
from applygate.probes.tools import ProbeTools, is_cheap
from applygate.workers import pool

_PRESENCE = expression.Create | expression.Delete
_FRESH_SCHEMA_SECONDS = 1.0
_WITHHELD = "the details come from fields that a gate without serviceAccountName does not show"


class Evaluator:
    """The parsed checks of one probe, and what is known about the kind that they apply to."""

    def __init__(
        self, tools: ProbeTools, question: questions.ProbeSpec, runs: Runs | None, restricted: bool
    ) -> None:
        """Parse the checks. If `restricted`, they may read only `visibility.visible_part` of an object."""
        self._tools = tools
        self._question = question
        self._runs = runs
        self.invalid: Verdict | None = None  # set if a check cannot be run, and then it is the only verdict
        self._check: expression.Check = expression.Healthy("")
        self._fail_when: expression.Check | None = None
        try:
            self._check = expression.parse(question.check)
            self._fail_when = expression.parse(question.fail_when) if question.fail_when else None
        except expression.InvalidCheck as error:
            self.invalid = Verdict("Failed", Reason.INVALID_CHECK, str(error))
        both = self._check, self._fail_when
        self.metadata_only = all(isinstance(each, _PRESENCE) for each in both if each)  # metadata is enough
        self.wants_health = any(isinstance(each, expression.Healthy) for each in both)
        self.wants_causes = self.wants_health or isinstance(
            self._check, expression.Condition | expression.Delete
        )
        self.wants_endpoints = endpoints.is_asked(question, both)
        self._context = CheckContext(
            0.0,
            question.ignore_observed_generation,
            masked=questions.may_show_secret(question, both),
            restricted=tuple(filter(None, both)) if restricted else (),
        )
        if restricted and not self.invalid:
            self.invalid = self._refuse_hidden_fields()

    def _refuse_hidden_fields(self) -> Verdict | None:
        """Return Forbidden if `for` or `failWhen` may read a field that is hidden from a restricted check."""
        for field, check in (("the check", self._check), ("failWhen", self._fail_when)):
            if check and visibility.reads_hidden_field(check):
                message = (
                    f"{field} may read a hidden field: without serviceAccountName, a gate sees only the "
                    "status of this kind, and its metadata without annotations and managedFields. "
                    "Set spec.serviceAccountName to an account that may read the target"
                )
                return Verdict("Failed", Reason.FORBIDDEN, message)
        return None

    def set_time(self, now: float) -> None:
        self._context = replace(self._context, now=now)

    async def learn_about(self, resource: Resource) -> None:
        """Find out whether objects of this kind should have a status, if the check is about health."""
        if self.wants_health:
            signs = await kind_info.status_signs(self._tools.cluster.catalog, resource)
            self._context = replace(self._context, signs=signs)

    def _context_for(self, body: Json | None) -> CheckContext:
        """Add to the context what earlier versions of this object have shown."""
        if body is None or self.metadata_only:
            return self._context
        old_since = self._tools.status_ages.old_since(status_age.fingerprint(body), self._context.now)
        passed_at = self._question.passed_at
        has_passed = passed_at is not None and status_age.written_at(body) <= passed_at
        if old_since is None and not has_passed:
            return self._context
        return replace(self._context, old_since=old_since, has_passed=has_passed)

    async def one(self, body: Json | None) -> Verdict:
        """Evaluate the check on one object, or with None, on the absence of any."""
        context = self._context_for(body)
        verdict = (await self._tools.judge(self._check, self._fail_when, body, context)).verdict
        if body is None or not (context.restricted and self.wants_health):
            return verdict
        # Health rules read the whole object, and some quote the spec. A message is safe to show if the
        # visible fields alone lead to the same one.
        visible = visibility.visible_part(body)
        if verdict == (await self._tools.judge(self._check, self._fail_when, visible, context)).verdict:
            return verdict
        said = UNSEEN_SPEC if verdict.reason == Reason.STALE_STATUS else f"the check is {verdict.state}"
        return replace(verdict, message=f"{said}; {_WITHHELD}", observed=None)

    async def built_in_health(self, body: Json) -> Health:
        """Return an object's health by the built-in rules alone."""
        try:
            return await self._tools.run(built_in_health, body, self._context_for(body), small=is_cheap(body))
        except pool.Exceeded as error:
            return Health("Unknown", f"its status is too costly to judge: {error}")

    def is_built_in_health(self, body: Json) -> bool:
        """Return whether the check is `healthy`, and no rule of the user's replaces it for this object."""
        rule = health.find_rule(self._tools.health_rules, self._check, body)
        return isinstance(self._check, expression.Healthy) and rule is None

    def count(self, matched: Mapping[str, Member]) -> dict[str, Verdict]:
        """Return the verdicts of the matched objects, without those of dead Pods that have been replaced."""
        if self._question.name:
            return members.count_all(matched)
        return member.without_replaced_pods(matched, self._check, self._context.now)

    async def total(self, verdicts: Mapping[str, Verdict]) -> Verdict:
        """Combine the verdicts of the objects into the verdict of the whole check."""
        asked = self._question
        runs = self._runs
        if runs and runs.recalled:
            if not verdicts or (not asked.name and runs.recalled.state == "Failed"):
                return runs.recalled
            runs.recalled = None
        if not verdicts:
            verdict = await self.one(None)
            excused = asked.may_be_empty and verdict.state == "Pending"
            return Verdict("Met", Reason.MET, "there are none") if excused else verdict
        if asked.name:
            return verdicts[asked.name]
        verdict = questions.combine(verdicts, self._check, asked.at_least, self._context.masked)
        if verdict.state == "Met" and runs and runs.any_removed:
            return replace(verdict, observed=REMOVED)
        return verdict

    async def conclude(
        self, resource: Resource, bodies: Sequence[Json], verdicts: Mapping[str, Verdict]
    ) -> Verdict:
        """Return the combined verdict of a read, or UnknownField if the schema shows a typo in a check."""
        verdict = await self.total(verdicts)
        check = self._check
        if self._context.restricted:
            bodies = [visibility.visible_part(body) for body in bodies]
        if verdict.reason != Reason.INVALID_CHECK and (bodies or not self._question.may_be_empty):
            # On an empty list, a macro can be true whatever is misspelt inside it.
            proven = verdict.state == "Met" and not (
                isinstance(check, expression.Cel) and references.has_macro(check.source)
            )
            for prefix, each in (("", None if proven else check), ("failWhen: ", self._fail_when)):
                if message := await self._find_typo(resource, each, bodies):
                    return Verdict("Failed", Reason.UNKNOWN_FIELD, words.line(prefix + message))
        return replace(verdict, recheck_at=times.earliest(*(each.recheck_at for each in verdicts.values())))

    async def _find_typo(
        self, resource: Resource, check: expression.Check | None, bodies: Sequence[Json]
    ) -> str | None:
        """Say why no object of this kind can ever meet the check. In any doubt, return None."""
        if not isinstance(check, expression.Condition | expression.JsonPath | expression.Cel):
            return None
        tools = self._tools
        catalog = tools.cluster.catalog
        message = None
        for max_age in (None, _FRESH_SCHEMA_SECONDS):  # only a fresh schema may fail a gate
            try:
                if (schema := await catalog.schema(resource, max_age)) is None:
                    return None
                # The check decides how much of the schema is visited, so the schema's size does not count.
                small = is_cheap(None, check)
                mistake = await tools.run(typos.find, check, schema, self._context.masked, small=small)
                if mistake is None or catalog.is_settling(resource.group):
                    return None
                for body in bodies:
                    if await tools.run(typos.disproves, body, mistake, small=is_cheap(body, check)):
                        return None
            except (ApiError, pool.Exceeded):
                return None
            message = words.line(mistake.message)
        return message
