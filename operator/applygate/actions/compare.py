"""Whether an object has drifted. The server compares, so defaults and other spellings are not drift."""

from typing import Literal, NamedTuple

from applygate.actions import conflicts, messages, refusals
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.decide import Attempt
from applygate.actions.outcomes import Inspected, Waiting
from applygate.actions.update import extras, merging, planning, replicas
from applygate.actions.update.trials import Trials
from applygate.checks import health
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects, ownership, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.observe import cache
from applygate.plan import exports, steps

Additions = Literal["Report", "Remove", "Ignore"]
# They run nothing, so what a controller writes into them, such as a certificate, earns them no health.
_INERT = health.STATUSLESS | {objects.CRD, ("apiregistration.k8s.io", "APIService")}
_DELETED = "it has been deleted"


class _Comparison(NamedTuple):
    """How the fields that we set have changed."""

    drift: str | None = None
    other_content: str | None = None  # see `Inspected`
    is_settled: bool = False  # an apply would be of no use at all


async def inspect(
    actor: Actor, attempt: Attempt, version: int | None, entry: Entry, additions: Additions
) -> Inspected | Waiting:
    """Compare a live object with the attempt's step.

    `version` names the state that raised the suspicion, and `entry` says how the last apply left the object.
    """
    step = attempt.step
    cached = attempt.cached
    as_applied = (entry.fields_hash, entry.values_hash)
    if not actor.owner and cached and (cached.fields_hash, cached.values_hash) == as_applied:
        # Only additions can have raised the suspicion, and `apply` without --set does not look for those.
        return Inspected(version, None, *as_applied)
    live = None
    hashes = None

    async def read() -> Json | None:
        nonlocal live, hashes
        live = await actor.account.get(resource, *step.id[2:])
        if live:
            actor.on_reply(live)  # so that the cache is no older than what the result speaks of
        hashes = live and cache.hashes(live, actor.manager)
        return live

    async def compare(judged: Json | None) -> Inspected:
        if judged is None or not hashes:
            return Inspected(version, _DELETED, other_content=_DELETED)
        if step.if_absent or entry.foreign:
            return Inspected(version, None, hashes.fields)
        drift, other_content, is_settled = await _our_fields(actor, resource, attempt, judged, hashes, entry)
        added, removable = await _added(actor, resource, step, judged) if actor.owner else (None, False)
        if not is_settled or (removable and additions == "Remove"):
            return Inspected(version, drift, additions=added, other_content=other_content)
        return Inspected(version, None, hashes.fields, hashes.values, additions=added)

    try:
        resource = await actor.resolve(step)
        return await conflicts.retrying(read, compare)
    except ApiError as error:
        if refusals.reason(error) == Reason.UNAVAILABLE:
            return Waiting("", seconds=2)
        words = text.shorten(messages.masked(error.message, step, live), 300)
        words = f"it was changed, and cannot be compared: {words}"
        return Inspected(version, words, other_content=words)


async def _our_fields(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, hashes: cache.Hashes, entry: Entry
) -> _Comparison:
    """Compare the fields that we set, by a dry run unless their hashes are as we left them."""
    same_fields = hashes.fields == entry.fields_hash and ownership.owner(live) == actor.owner
    if same_fields and entry.values_hash in ("", hashes.values):
        return _Comparison(is_settled=True)
    want = await planning.wanted(actor, attempt, live)
    trials = Trials(actor, resource, live)
    if actor.owner:
        merged = await merging.merge(trials, want.body, actor.manager)
        result = merged.error if isinstance(merged, merging.Unmergeable) else merged.result
    else:
        result = await planning.try_client_side(trials, want)
    if isinstance(result, ApiError):
        raise result
    if drifted := await compute(_drift, attempt.step, want.body, live, result, actor.manager):
        return drifted
    settled = same_fields or hashes.fields == fields.fingerprint(result, actor.manager)
    return _Comparison(is_settled=settled)


def _drift(step: steps.Step, body: Json, live: Json, result: Json, manager: str) -> _Comparison | None:
    """Word the edits that set the live object apart from the dry run's result, if there are any."""
    changed = []
    telling = []
    hidden = messages.secrets(step, live)
    for change in fields.changes(fields.authored(live), fields.authored(result)):
        if _is_drift(step, body, change, result, manager):
            by = sorted(set(fields.owners(live, change.old_path)) - {manager})
            verb = "removed" if change.old is fields.ABSENT else "changed"
            changed.append(f"{hidden.spell(change.path)} was {verb}" + (f" by {', '.join(by)}" if by else ""))
            if not _is_upkeep(step, change, by):
                telling.append(changed[-1])
    return _Comparison(text.some(changed, 4, ", "), text.some(telling, 4, ", ") or None) if changed else None


def _is_upkeep(step: steps.Step, change: fields.Change, by: list[str]) -> bool:
    """Whether a change, made by these managers, leaves the object's health that of the applied content."""
    by_controller = bool(by) and not any(map(managers.is_kubectl, by))
    if change.path[0] == "metadata" and by_controller:
        return True
    if change.path == replicas.PATH and isinstance(change.old, int) and isinstance(change.new, int):
        return change.old > change.new or (by_controller and change.old > 0)
    return by_controller and step.id.group_kind in _INERT


def _is_drift(step: steps.Step, body: Json, change: fields.Change, result: Json, manager: str) -> bool:
    """Whether a difference between the live object and the dry run is someone's edit."""
    if change.path == replicas.PATH and dig(body, *replicas.PATH) is None:
        return False
    if change.new is fields.ABSENT:  # unless an earlier operator applied what this one leaves out
        return not exports.is_left_out(step.id.group_kind, change.old_path, change.old)
    return manager in fields.owners(result, change.new_path)  # else it is a webhook's doing


async def _added(actor: Actor, resource: Resource, step: steps.Step, live: Json) -> tuple[str | None, bool]:
    """What people have added with kubectl, and whether it can be taken out again."""
    if not (added := await compute(_additions, step, live, actor.manager)):
        return None, False
    after = await Trials(actor, resource, live).rewrite(await compute(extras.without, live, added))
    return await compute(_name_additions, step, added, live, after)


def _additions(step: steps.Step, live: Json, manager: str) -> list[extras.Extra]:
    found = extras.changeable(step, live, extras.find(live, step.body, manager))
    return extras.with_their_defaults(found, lambda extra: extras.is_addition(step, extra))


def _name_additions(
    step: steps.Step, added: list[extras.Extra], live: Json, after: Json | ApiError
) -> tuple[str | None, bool]:
    """Word the additions, and tell whether they can go. `after` is the dry run without them."""
    if not isinstance(after, ApiError):  # what the server puts back is a default
        added = [each for each in added if fields.value_at(each.path, live, after) != dig(live, *each.path)]
    hidden = messages.secrets(step, live)
    named = [
        f"{hidden.spell(each.path)} was added by {', '.join(sorted({by['manager'] for by in each.holders}))}"
        for each in added
    ]
    return text.some(named, 4, ", ") or None, bool(added) and not isinstance(after, ApiError)
