"""Turns the objects that a probe has read into the verdict of its Question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from applygate.checks import expression, health, visibility, words
from applygate.checks.cel import references
from applygate.checks.evaluate import Context, Verdict
from applygate.checks.health import overrides
from applygate.kube.resources import Resource
from applygate.model import times
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import dead_pods, members, status_signs, typos
from applygate.probes import question as questions
from applygate.probes.member import Member
from applygate.probes.runs import REMOVED, Runs
from applygate.probes.tools import Tools
from applygate.workers import pool

_PRESENCE = expression.Create | expression.Delete
_WITHHELD = "the details come from fields that a gate without serviceAccountName does not show"


class Judging:
    """The parsed checks of one Question, and what is known of the kind that they are asked of."""

    def __init__(
        self, tools: Tools, question: questions.Question, runs: Runs | None, restricted: bool = False
    ) -> None:
        """Parse the checks. If `restricted`, they may read only `visibility.visible_part` of an object."""
        self._tools = tools
        self._question = question
        self._runs = runs
        self.invalid: Verdict | None = None  # set if a check cannot be run; nothing else is of use then
        self._check: expression.Check = expression.Healthy("")
        self._fail_when: expression.Check | None = None
        try:
            self._check = expression.parse(question.check)
            self._fail_when = expression.parse(question.fail_when) if question.fail_when else None
        except expression.InvalidCheck as error:
            self.invalid = Verdict("Failed", Reason.INVALID_CHECK, str(error))
        both = self._check, self._fail_when
        self.brief = all(isinstance(each, _PRESENCE) for each in both if each)  # metadata is enough
        self.wants_health = any(isinstance(each, expression.Healthy) for each in both)
        self._context = Context(
            0.0,
            question.ignore_observed_generation,
            masked=questions.may_show_secret(question, both),
            restricted=tuple(filter(None, both)) if restricted else (),
        )
        if restricted and not self.invalid:
            self.invalid = self._refuse_hidden_fields()

    def _refuse_hidden_fields(self) -> Verdict | None:
        """Return Forbidden if `for` or `failWhen` may read a field that a restricted check is not given."""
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
        """Find out whether objects of the kind are to get a status, if health is asked for."""
        if self.wants_health:
            signs = await status_signs.find(self._tools.cluster.catalog, resource)
            self._context = replace(
                self._context, declares_conditions=signs.declares_conditions, expects_status=signs.printed
            )

    async def one(self, body: Json | None) -> Verdict:
        """Judge one object, or with None, the absence of any."""
        verdict = await self._tools.judge(self._check, self._fail_when, body, self._context)
        if body is None or not (self._context.restricted and self.wants_health):
            return verdict
        # Health rules read the whole object, and some quote the spec. A message is safe to show if the
        # visible fields alone lead to the same one.
        visible = visibility.visible_part(body)
        if verdict == await self._tools.judge(self._check, self._fail_when, visible, self._context):
            return verdict
        return replace(verdict, message=f"the check is {verdict.state}; {_WITHHELD}", observed=None)

    async def health(self, body: Json) -> health.Health:
        """Return an object's built-in health."""
        at = self._context
        facts = at.declares_conditions, at.ignore_observed_generation, at.expects_status
        try:
            return await self._tools.compute(health.assess, body, at.now, *facts)
        except pool.Exceeded as error:
            return health.Health("Unknown", f"its status is too costly to judge: {error}")

    async def unjudged(self, bodies: Sequence[Json]) -> set[str]:
        """Return the objects in which no rule finds a sign of health, if the check is `healthy`."""
        if not isinstance(self._check, expression.Healthy):
            return set()
        without_rule = (body for body in bodies if not overrides.find(self._tools.health_rules, body))
        return {self._question.key(body) for body in without_rule if not (await self.health(body)).judged}

    def count(self, matched: Mapping[str, Member]) -> dict[str, Verdict]:
        """Return the verdicts of the objects that count, among those that the target matches."""
        if self._question.name:
            return members.count_all(matched)
        return dead_pods.count(matched, self._check, self._context.now)

    async def total(self, verdicts: Mapping[str, Verdict]) -> Verdict:
        """Return the verdict of the whole check, given that of each object that counts."""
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
        return (
            replace(verdict, observed=REMOVED)
            if verdict.state == "Met" and runs and runs.any_removed
            else verdict
        )

    async def conclude(
        self, resource: Resource, bodies: Sequence[Json], verdicts: Mapping[str, Verdict]
    ) -> Verdict:
        """Return the total of a read, unless the kind's schema rules a check out."""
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
                if message := await typos.find(self._tools, resource, each, bodies, self._context):
                    return Verdict("Failed", Reason.UNKNOWN_FIELD, words.line(prefix + message))
        return replace(verdict, recheck_at=times.earliest(*(each.recheck_at for each in verdicts.values())))
