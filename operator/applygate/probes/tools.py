"""What all probes share, and the one way that a check is evaluated."""

import time
from dataclasses import dataclass, field

from applygate.checks import evaluate
from applygate.checks.evaluate import Context, Verdict
from applygate.checks.expression import Check
from applygate.kube.cluster import Cluster
from applygate.model.objects import Json
from applygate.model.times import Clock
from applygate.probes.snapshots import Snapshots
from applygate.workers import pool

CEL_MEMORY = 256 << 20
_CEL_SECONDS = 2.0


@dataclass(frozen=True)
class Tools:
    cluster: Cluster
    cel: pool.Pool
    snapshots: Snapshots = field(default_factory=Snapshots)
    clock: Clock = time.time

    async def judge(
        self, check: Check, fail_when: Check | None, body: Json | None, context: Context
    ) -> Verdict:
        if not evaluate.is_heavy(check, fail_when):
            return evaluate.evaluate(check, fail_when, body, context)
        try:
            return await self.cel.run(
                evaluate.evaluate, check, fail_when, body, context, timeout=_CEL_SECONDS
            )
        except pool.Exceeded as error:
            return Verdict("Failed", "InvalidCheck", f"the CEL expression is too costly: {error}")
