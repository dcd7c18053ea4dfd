"""Released functions and classes on one object, whose shape has changed, in terms of today's."""

from applygate.actions import actor, adoption, decide, outcomes, preview, recover
from applygate.engine import removals
from applygate.model import managers, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json
from applygate.plan import steps


class Actor(actor.Actor):
    """Was `sets.actor.Actor`."""

    async def rival(self, live: Json) -> outcomes.Refused | None:
        return decide.owned_by_other(live, self.adopt, await self.other_holder(live))


def takeover(live: Json, manager: str) -> Json:
    """Was `sets.marks.takeover`: a metadata patch that makes ours what earlier tools wrote."""
    patch: Json = {}
    for rival in ownership.rivals(live):
        patch.setdefault(rival.section, {})[rival.key] = None
    tools, entries = adoption.named_tools(live), managers.entries(live)
    folded = [each for each in entries if each.get("manager") in tools and not each.get("subresource")]
    if any(each["manager"] != manager for each in folded):
        held = managers.union(each.get("fieldsV1") or {} for each in folded)
        ours = folded[0] | {"manager": manager, "operation": "Apply", "fieldsV1": held}
        patch["managedFields"] = [ours, *(each for each in entries if each not in folded)]
    return patch


async def search(actor: actor.Actor) -> list[Entry]:
    """Was `sets.recovering.search`."""
    return (await recover.find(actor)).entries


async def removal(actor: actor.Actor, entry: Entry, prune: bool, plan: steps.Plan) -> preview.Preview:
    """Was `sets.preview.removal`."""
    mode = decide.Mode.DELETE if prune else decide.Mode.ORPHAN
    return await preview.preview_removal(actor, removals.removal_of(entry, mode, False, plan.lives_in))
