"""Whether an object has drifted. The server compares, so defaults and other spellings are not drift."""

from typing import Literal

from applygate.actions import (
    conflicts,
    extras,
    ignored_fields,
    leftovers,
    merging,
    messages,
    refusals,
    replicas,
)
from applygate.actions.actor import Actor
from applygate.actions.outcomes import Inspected, Waiting
from applygate.actions.trials import Trials
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, ownership, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.observe import cache
from applygate.plan import exports, steps

Additions = Literal["Report", "Remove", "Ignore"]


async def inspect(
    actor: Actor,
    step: steps.Step,
    version: int | None,
    entry: Entry | None = None,
    additions: Additions = "Ignore",
) -> Inspected | Waiting:
    """Compare a live object with its step.

    `version` names the state that raised the suspicion, and `entry` says how the last apply left the object.
    """
    live, hashes = None, None

    async def read() -> Json | None:
        nonlocal live, hashes
        live = await actor.account.get(resource, *step.id[2:])
        hashes = live and cache.hashes(live, actor.manager)
        return live

    async def compare(judged: Json | None) -> Inspected:
        if judged is None or not hashes:
            return Inspected(version, "it has been deleted")
        if step.if_absent:
            return Inspected(version, None, hashes.fields)
        drift, is_settled = await _our_fields(actor, resource, step, judged, hashes, entry)
        added, removable = (
            await _added(actor, resource, step, judged) if additions != "Ignore" else (None, False)
        )
        if not is_settled or (removable and additions == "Remove"):
            return Inspected(version, drift, additions=added)
        return Inspected(version, None, hashes.fields, hashes.values, additions=added)

    try:
        resource = await actor.resolve(step)
        return await conflicts.retrying(read, compare)
    except ApiError as error:
        if refusals.reason(error) == Reason.UNAVAILABLE:
            return Waiting("", seconds=2)
        words = text.shorten(messages.masked(error.message, step, live), 300)
        return Inspected(version, f"it was changed, and cannot be compared: {words}")


async def _our_fields(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, hashes: cache.Hashes, entry: Entry | None
) -> tuple[str | None, bool]:
    """How the fields that we set have changed, and whether an apply would be of no use at all."""
    same_fields = (
        entry is not None and hashes.fields == entry.fields_hash and ownership.owner(live) == actor.owner
    )
    if entry and same_fields and entry.values_hash in ("", hashes.values):
        return None, True
    body = ignored_fields.body_for(step, live, actor.manager)
    merged = await merging.merge(Trials(actor, resource, live), body, actor.manager)
    if isinstance(merged, merging.Unmergeable):
        raise merged.error
    changed = []
    for change in fields.changes(fields.authored(live), fields.authored(merged.result)):
        if _is_drift(step, body, change, merged.result, actor.manager):
            by = sorted(set(fields.owners(live, change.old_path)) - {actor.manager})
            verb = "removed" if change.old is fields.ABSENT else "changed"
            changed.append(f"{fields.spell(change.path)} was {verb}" + (f" by {', '.join(by)}" if by else ""))
    if changed:
        return text.some(changed, 4, ", "), False
    return None, same_fields or hashes.fields == fields.fingerprint(merged.result, actor.manager)


def _is_drift(step: steps.Step, body: Json, change: fields.Change, result: Json, manager: str) -> bool:
    """Whether a difference between the live object and the dry run is someone's edit."""
    if change.path == replicas.PATH and dig(body, *replicas.PATH) is None:
        return False
    if change.new is fields.ABSENT:  # unless an earlier operator applied what this one leaves out
        return not exports.is_left_out(step.id.group_kind, change.old_path, change.old)
    return manager in fields.owners(result, change.new_path)  # else it is a webhook's doing


async def _added(actor: Actor, resource: Resource, step: steps.Step, live: Json) -> tuple[str | None, bool]:
    """What people have added with kubectl, and whether it can be taken out again."""
    found = extras.changeable(step, live, extras.find(live, step.body, actor.manager))
    added = extras.with_their_defaults(found, lambda extra: extras.is_addition(step, extra))
    after = await Trials(actor, resource, live).rewrite(extras.without(live, added)) if added else live
    if not isinstance(after, ApiError):  # what the server puts back is a default
        added = [
            each for each in added if leftovers.value_at(each.path, live, after) != dig(live, *each.path)
        ]
    named = [
        f"{fields.spell(each.path)} was added by {', '.join(sorted({by['manager'] for by in each.holders}))}"
        for each in added
    ]
    return text.some(named, 4, ", ") or None, bool(added) and not isinstance(after, ApiError)
