"""Released functions and classes on one object, whose shape has changed, in terms of today's."""

from applygate.actions import actor, decide, outcomes, preview
from applygate.engine import removals
from applygate.model.inventory import Entry
from applygate.model.objects import Json
from applygate.plan import steps


class Actor(actor.Actor):
    """Was `sets.actor.Actor`."""

    async def rival(self, live: Json) -> outcomes.Refused | None:
        return decide.owned_by_other(live, self.adopt, await self.other_holder(live))


async def removal(actor: actor.Actor, entry: Entry, prune: bool, plan: steps.Plan) -> preview.Preview:
    """Was `sets.preview.removal`."""
    mode = decide.Mode.DELETE if prune else decide.Mode.ORPHAN
    return await preview.preview_removal(actor, removals.removal_of(entry, mode, False, plan.lives_in))
