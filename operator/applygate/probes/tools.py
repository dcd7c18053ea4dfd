"""What all probes share, and the one way that a check is evaluated."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar, TypeVarTuple

from applygate.checks import evaluate, expression
from applygate.checks.evaluate import Context, Verdict
from applygate.checks.expression import Check
from applygate.checks.health import overrides
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import masking
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.times import Clock
from applygate.probes.snapshots import Snapshots
from applygate.workers import offload, pool

T = TypeVar("T")
Args = TypeVarTuple("Args")
CEL_MEMORY = 256 << 20
_CEL_SECONDS = 2.0
# for any other check
_SECONDS_HERE = 0.03
_SECONDS_IN_WORKER = 10.0


@dataclass(frozen=True)
class Tools:
    """What every probe and controller of one process shares."""

    cluster: Cluster
    cel: pool.Pool  # the worker processes that run CEL, and any other check that proves slow
    snapshots: Snapshots = field(default_factory=Snapshots)
    clock: Clock = time.time
    health_rules: tuple[overrides.Rule, ...] = ()  # what `healthy` means for the objects that they match

    async def judge(
        self, check: Check, fail_when: Check | None, body: Json | None, context: Context
    ) -> Verdict:
        """Evaluate a check on one object: in a worker process if it has CEL or is slow, and else right here.

        An expression that exceeds the worker's time or memory gives InvalidCheck. Workers that are
        lost otherwise raise ApiError, to be retried as an outage of the server is.
        """
        rule = (
            overrides.find(self.health_rules, body)
            if body and isinstance(check, expression.Healthy)
            else None
        )
        if rule is None or dig(body, "metadata", "deletionTimestamp"):
            return await self._evaluate(check, fail_when, body, context)
        verdict = await self._evaluate(rule.check, rule.fail_when, body, context)
        if fail_when and verdict.state == "Pending":
            return await self._evaluate(rule.check, fail_when, body, context)
        return verdict

    async def _evaluate(
        self, check: Check, fail_when: Check | None, body: Json | None, context: Context
    ) -> Verdict:
        has_cel = evaluate.is_heavy(check, fail_when)
        args = (check, fail_when, body, context)
        try:
            if has_cel:
                guarded = masking.keeping_guard(evaluate.evaluate)
                return await _unless_lost(self.cel.run(guarded, *args, timeout=_CEL_SECONDS))
            return await self.compute(evaluate.evaluate, *args)
        except pool.Exceeded as error:
            what = "the CEL expression" if has_cel else "the check"
            return Verdict("Failed", Reason.INVALID_CHECK, f"{what} is too costly: {error}")

    async def compute(self, function: Callable[[*Args], T], *args: *Args) -> T:
        """Call a pure function here, or in a worker if it proves slow. Raises Exceeded at a limit."""
        guarded = masking.keeping_guard(function)
        return await _unless_lost(
            offload.run(guarded, *args, here=_SECONDS_HERE, timeout=_SECONDS_IN_WORKER, pool=self.cel)
        )


async def _unless_lost(call: Awaitable[T]) -> T:
    try:
        return await call
    except pool.Interrupted as error:
        raise ApiError(503, f"the check will be tried again: {error}") from None
