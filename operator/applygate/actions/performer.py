"""The engine's only way to act on the cluster. Tests replace it with a scripted one."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from applygate.actions import apply, broken_pods, compare, outcomes, preview, prune, prune_hints, recover
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Removal
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId


@dataclass(frozen=True)
class Performer:
    """Runs the engine's tasks for one set."""

    actor: Actor
    on_apply: Callable[[float], None]  # called with the seconds that each apply took

    async def apply(self, attempt: Attempt) -> outcomes.Outcome:
        """Apply one object."""
        began = time.monotonic()
        outcome = await apply.apply(self.actor, attempt)
        self.on_apply(time.monotonic() - began)
        return (
            await self._explained(attempt, outcome) if isinstance(outcome, outcomes.ApplyError) else outcome
        )

    async def preflight(self, attempt: Attempt, coming: Collection[ObjectId]) -> outcomes.Outcome:
        """Dry-run one object's apply. `coming` are the objects that are not applied yet."""
        found = await preview.preview(self.actor, attempt, coming)
        if found.refused and found.action == Action.REFUSE:
            return await self._explained(attempt, found.refused)
        return outcomes.Passed()

    async def _explained(self, attempt: Attempt, refused: outcomes.ApplyError) -> outcomes.ApplyError:
        if refused is attempt.last:
            return refused
        return await prune_hints.explain(self.actor, attempt.step, refused, attempt.leaving)

    async def inspect(
        self, attempt: Attempt, version: int | None, entry: Entry, additions: compare.Additions
    ) -> outcomes.Outcome:
        """Find out whether one object has drifted."""
        return await compare.inspect(self.actor, attempt, version, entry, additions)

    async def replace_pod(self, id_: ObjectId, name: str) -> outcomes.Outcome:
        """Delete the broken Pod that blocks a StatefulSet's rollout."""
        return await broken_pods.replace(self.actor, id_, name)

    async def foresee(self, removal: Removal) -> Action:
        """Find out what a removal would do, without making it."""
        return await prune.foresee(self.actor, removal)

    async def remove(self, removal: Removal) -> outcomes.Outcome:
        """Prune or orphan one object."""
        return await prune.remove(self.actor, removal)

    async def recover(self) -> recover.Recovered:
        """Find the set's objects by their owner label."""
        return await recover.find(self.actor)
