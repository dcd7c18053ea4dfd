"""Whether an object has drifted. The server compares, so defaults and other spellings are not drift."""

from applygate.actions import ignored_fields, messages, refusals
from applygate.actions.actor import Actor
from applygate.actions.outcomes import Inspected, Waiting
from applygate.kube.errors import ApiError
from applygate.model import fields, text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.plan import steps


async def inspect(actor: Actor, step: steps.Step, version: int | None) -> Inspected | Waiting:
    """Compare a live object with a dry run of its step. `version` is the one that raised the suspicion."""
    live = None
    try:
        resource = await actor.resolve(step)
        live = await actor.account.get(resource, *step.id[2:])
        if live is None:
            return Inspected(version, "it has been deleted")
        if step.if_absent:
            return Inspected(version, None, fields.fingerprint(live, actor.manager))
        body = ignored_fields.body_for(step, live, actor.manager)
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
        result = (await actor.account.apply(resource, body, actor.manager, dry=True)).body
    except ApiError as error:
        if refusals.reason(error) == Reason.UNAVAILABLE:
            return Waiting("", seconds=0.2 if error.code == 409 else 2)
        words = text.shorten(messages.masked(error.message, step, live), 300)
        return Inspected(version, f"it was changed, and cannot be compared: {words}")
    if changed := _differences(live, result, actor.manager):
        return Inspected(version, text.some(changed, 4, ", "))
    held = fields.fingerprint(live, actor.manager)
    return Inspected(version, None, held if held == fields.fingerprint(result, actor.manager) else None)


def _differences(live: Json, result: Json, manager: str) -> list[str]:
    """Each field that the apply would put back, and who changed it."""
    changed = []
    for change in fields.changes(fields.authored(live), fields.authored(result)):
        if change.new is not fields.ABSENT and manager not in fields.owners(result, change.new_path):
            continue  # a webhook's doing, not the manifest's
        by = sorted(set(fields.owners(live, change.old_path)) - {manager})
        verb = "removed" if change.old is fields.ABSENT else "changed"
        changed.append(f"{fields.spell(change.path)} was {verb}" + (f" by {', '.join(by)}" if by else ""))
    return changed
