"""What all probes of a process share, and the choice between the event loop and a worker for each check."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

from applygate.checks import expression
from applygate.checks.evaluate import CheckContext, Verdict
from applygate.checks.expression import Check
from applygate.checks.health import overrides
from applygate.checks.status_age import StatusAges
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import masking
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.times import Clock
from applygate.probes import health
from applygate.probes.snapshots import Snapshots
from applygate.workers import offload, pool

T = TypeVar("T")
Args = TypeVarTuple("Args")
CEL_MEMORY = 256 << 20
_CEL_SECONDS = 2.0
_OTHER_SECONDS = 10.0  # for any other check that runs in a worker
_SMALL_VALUES = 10_000
_SHORT_CHECK = 512  # characters


def is_cheap(body: Json | None, *checks: Check | None) -> bool:
    """Return whether an object is small and the checks are simple, so that they can run on the event loop."""
    for check in filter(None, checks):
        if len(check.text) > _SHORT_CHECK:
            return False
        if isinstance(check, expression.JsonPath) and not offload.is_simple_path(check.path):
            return False
    return offload.is_small(body, _SMALL_VALUES)


@dataclass(frozen=True)
class ProbeTools:
    """What every probe and controller of one process shares."""

    cluster: Cluster
    cel: pool.Pool  # the worker processes that run CEL, and any other check that is not cheap
    snapshots: Snapshots = field(default_factory=Snapshots)
    clock: Clock = time.time
    # what `healthy` means for the objects that they match
    health_rules: tuple[overrides.HealthRule, ...] = ()
    status_ages: StatusAges = field(default_factory=StatusAges)

    async def judge(
        self, check: Check, fail_when: Check | None, body: Json | None, context: CheckContext
    ) -> health.Judgement:
        """Evaluate a check on one object: on the event loop if that is cheap, and otherwise in a worker.

        CEL always runs in a worker. A check that exceeds the worker's time or memory gives InvalidCheck.
        Workers that are killed from outside raise ApiError, to be retried like an outage of the server.
        """
        rule = health.find_rule(await self._rules(), check, body)
        checks = (rule.check, rule.fail_when, fail_when) if rule else (check, fail_when)
        has_cel = any(isinstance(each, expression.Cel) for each in checks)
        args = check, fail_when, body, context, [rule] if rule else []
        try:
            if has_cel:
                guarded = masking.keeping_guard(health.judge)
                return await _unless_lost(self.cel.run(guarded, *args, timeout=_CEL_SECONDS))
            return await self.run(health.judge, *args, small=is_cheap(body, *checks))
        except pool.Exceeded as error:
            what = "the CEL expression" if has_cel else "the check"
            verdict = Verdict("Failed", Reason.INVALID_CHECK, f"{what} is too costly: {error}")
            return health.Judgement(verdict, overrides.as_health(verdict))

    async def _rules(self) -> Sequence[overrides.HealthRule]:
        """Return the health rules, with the short names and plurals of custom kinds resolved."""
        if not any(overrides.may_need_discovery(rule.written) for rule in self.health_rules):
            return self.health_rules
        served = await self.cluster.catalog.index.kinds()
        return overrides.rules_with_kinds(
            self.health_rules, {each.resource.group_kind: each.names for each in served}
        )

    async def run(self, function: Callable[[*Args], T], *args: *Args, small: bool) -> T:
        """Call a pure function, in a worker unless its input is `small`. Raises Exceeded at a limit."""
        guarded = masking.keeping_guard(function)
        call = offload.run(guarded, *args, small=small, timeout=_OTHER_SECONDS, pool=self.cel)
        return await _unless_lost(call)


async def _unless_lost(call: Awaitable[T]) -> T:
    try:
        return await call
    except pool.Interrupted as error:
        raise ApiError(503, f"the check will be tried again: {error}") from None
