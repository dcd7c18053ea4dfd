"""Finds out whether an object has drifted from its manifest.

The comparison is with a dry run, so the server's defaults and normalised values do not count as drift.
"""

from typing import Literal, NamedTuple

from applygate.actions import api_errors, messages, writes
from applygate.actions.actor import Actor, off_loop
from applygate.actions.decide import Attempt
from applygate.actions.outcomes import DriftResult, Waiting
from applygate.actions.update import extras, merging, planning
from applygate.actions.update.dry_runs import DryRuns
from applygate.checks import health
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects, ownership, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.observe import cache, runs
from applygate.plan import exports, steps

Additions = Literal["Report", "Remove", "Ignore"]
# These kinds run nothing, so a controller's edit (an injected certificate, say) cannot be why they are
# healthy.
_INERT = health.STATUSLESS | {objects.CRD, ("apiregistration.k8s.io", "APIService")}
_STOPPED = "the kubelet has stopped it"
_DELETED = "it has been deleted"


class _Comparison(NamedTuple):
    """How the fields that we manage differ from the manifest."""

    drift: str | None = None
    other_content: str | None = None  # see `DriftResult`
    is_settled: bool = False  # an apply would change nothing, not even managedFields


async def inspect(
    actor: Actor, attempt: Attempt, version: int | None, entry: Entry, additions: Additions
) -> DriftResult | Waiting:
    """Compare a live object with the attempt's manifest.

    `version` is the cached resourceVersion that suggested drift. `entry` has the hashes from the last apply.
    """
    step = attempt.step
    cached = attempt.cached
    as_applied = (entry.fields_hash, entry.values_hash)
    if not actor.owner and cached and (cached.fields_hash, cached.values_hash) == as_applied:
        # Our fields are unchanged, and `apply` without --set does not look for added fields.
        return DriftResult(version, None, *as_applied)
    live = None
    hashes = None

    async def read() -> Json | None:
        nonlocal live, hashes
        live = await actor.account.get(resource, step.id.namespace, step.id.name)
        if live:
            actor.on_reply(live)  # so that the cache is at least as new as the result
        hashes = live and cache.hashes(live, actor.manager)
        return live

    async def compare(judged: Json | None) -> DriftResult:
        if judged is None or not hashes:
            return DriftResult(version, _DELETED, other_content=_DELETED)
        if runs.is_stopped_server(step, judged):
            return DriftResult(version, _STOPPED, other_content=_STOPPED)
        if step.if_absent or entry.foreign:
            return DriftResult(version, None, hashes.fields)
        drift, other_content, is_settled = await _our_fields(actor, resource, attempt, judged, hashes, entry)
        added, removable = await _added(actor, resource, step, judged) if actor.owner else (None, False)
        if not is_settled or (removable and additions == "Remove"):
            return DriftResult(version, drift, additions=added, other_content=other_content)
        return DriftResult(version, None, hashes.fields, hashes.values, additions=added)

    try:
        resource = await actor.resolve(step)
        return await writes.retry_on_conflict(read, compare)
    except ApiError as error:
        if api_errors.reason(error) == Reason.UNAVAILABLE:
            return Waiting("", seconds=2)
        words = text.shorten(messages.masked(error.message, step, live), 300)
        words = f"it was changed, and cannot be compared: {words}"
        return DriftResult(version, words, other_content=words)


async def _our_fields(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, hashes: cache.Hashes, entry: Entry
) -> _Comparison:
    """Compare the fields that we manage. A dry run is needed only if their hashes have changed."""
    same_fields = hashes.fields == entry.fields_hash and ownership.owner(live) == actor.owner
    if same_fields and entry.values_hash in ("", hashes.values):
        return _Comparison(is_settled=True)
    desired = await planning.desired_state(actor, attempt, live)
    dry_runs = DryRuns(actor, resource, live)
    if actor.owner:
        merged = await merging.merge(dry_runs, desired.body, actor.manager)
        result = merged.error if isinstance(merged, merging.Unmergeable) else merged.result
    else:
        result = await planning.try_client_side(dry_runs, desired)
    if isinstance(result, ApiError):
        raise result
    if drifted := await off_loop(_drift, attempt.step, desired.body, live, result, actor.manager):
        return drifted
    settled = same_fields or hashes.fields == fields.fingerprint(result, actor.manager)
    return _Comparison(is_settled=settled)


@fields.indexing()
def _drift(step: steps.Step, body: Json, live: Json, result: Json, manager: str) -> _Comparison | None:
    """Describe the edits by which the live object differs from the dry run's `result`, if any."""
    changed = []
    affecting_health = []
    hidden = messages.secrets(step, live)
    for change in fields.changes(fields.authored(live), fields.authored(result)):
        if _is_drift(step, body, change, result, manager):
            by = sorted(set(fields.owners(live, change.old_path)) - {manager})
            verb = "removed" if change.old is fields.ABSENT else "changed"
            changed.append(f"{hidden.spell(change.path)} was {verb}" + (f" by {', '.join(by)}" if by else ""))
            if not _is_routine(step, change, by):
                affecting_health.append(changed[-1])
    return (
        _Comparison(text.some(changed, 4, ", "), text.some(affecting_health, 4, ", ") or None)
        if changed
        else None
    )


def _is_routine(step: steps.Step, change: fields.Change, by: list[str]) -> bool:
    """Return whether a change by the managers `by` is routine, and cannot be why the object is healthy."""
    by_controller = bool(by) and not any(map(managers.is_kubectl, by))
    if change.path[0] == "metadata" and by_controller:
        return True
    if change.path == planning.REPLICAS and isinstance(change.old, int) and isinstance(change.new, int):
        return change.old > change.new or (by_controller and change.old > 0)
    return by_controller and step.id.group_kind in _INERT


def _is_drift(step: steps.Step, body: Json, change: fields.Change, result: Json, manager: str) -> bool:
    """Return whether a difference between the live object and the dry run is someone's edit."""
    if change.path == planning.REPLICAS and dig(body, *planning.REPLICAS) is None:
        return False
    # an edit, unless an older applygate applied a field that we now leave out
    if change.new is fields.ABSENT:
        return not exports.is_left_out(step.id.group_kind, change.old_path, change.old)
    return manager in fields.owners(result, change.new_path)  # otherwise a webhook made the change


async def _added(actor: Actor, resource: Resource, step: steps.Step, live: Json) -> tuple[str | None, bool]:
    """Describe the fields that people have added with kubectl, and say whether they can be removed."""
    added, without_them = await off_loop(_find_additions, step, live, actor.manager)
    if not added:
        return None, False
    after = await DryRuns(actor, resource, live).rewrite(without_them)
    return await off_loop(_name_additions, step, added, live, after)


@fields.indexing()
def _find_additions(step: steps.Step, live: Json, manager: str) -> tuple[list[extras.Extra], Json]:
    """Return the added fields, and the object without them."""
    found = extras.changeable(step, live, extras.find(live, step.body, manager))
    added = extras.with_their_defaults(found, lambda extra: extras.is_addition(step, extra))
    return added, extras.without(live, added) if added else {}


@fields.indexing()
def _name_additions(
    step: steps.Step, added: list[extras.Extra], live: Json, after: Json | ApiError
) -> tuple[str | None, bool]:
    """Describe the added fields, and say whether they can be removed. `after` is a dry run without them."""
    if not isinstance(after, ApiError):  # a value that the server puts back is a default
        added = [each for each in added if fields.value_at(each.path, live, after) != dig(live, *each.path)]
    hidden = messages.secrets(step, live)
    named = [
        f"{hidden.spell(each.path)} was added by {', '.join(sorted({by['manager'] for by in each.holders}))}"
        for each in added
    ]
    return text.some(named, 4, ", ") or None, bool(added) and not isinstance(after, ApiError)
