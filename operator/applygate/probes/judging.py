"""Turns the objects that a probe has read into the verdict of its Question."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from applygate.checks import celtext, expression, health, overrides, words
from applygate.checks.evaluate import Context, Verdict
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


class Judging:
    """The parsed checks of one Question, and what is known of the kind that they are asked of."""

    def __init__(self, tools: Tools, question: questions.Question, runs: Runs | None) -> None:
        self._tools, self._question, self._runs = tools, question, runs
        self.invalid: Verdict | None = None  # set if a check does not parse; nothing else is of use then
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
            0.0, question.ignore_observed_generation, masked=questions.may_show_secret(question, both)
        )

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
        return await self._tools.judge(self._check, self._fail_when, body, self._context)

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
        asked, runs = self._question, self._runs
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
        verdict, check = await self.total(verdicts), self._check
        if verdict.reason != Reason.INVALID_CHECK and (bodies or not self._question.may_be_empty):
            # On an empty list, a macro can be true whatever is misspelt inside it.
            proven = verdict.state == "Met" and not (
                isinstance(check, expression.Cel) and celtext.has_macro(check.source)
            )
            for prefix, each in (("", None if proven else check), ("failWhen: ", self._fail_when)):
                if message := await typos.find(self._tools, resource, each, bodies, self._context):
                    return Verdict("Failed", Reason.UNKNOWN_FIELD, words.line(prefix + message))
        return replace(verdict, recheck_at=times.earliest(*(each.recheck_at for each in verdicts.values())))
