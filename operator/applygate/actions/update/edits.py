"""The changes that an update needs beyond a server-side apply, such as removing an earlier tool's fields."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from applygate.actions import adoption
from applygate.actions.actor import Actor, off_loop
from applygate.actions.update import extras, nulls, undo_changes
from applygate.actions.update.dry_runs import DryRuns, fewest
from applygate.actions.update.extras import Extra
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects, ownership
from applygate.model.fields import ABSENT
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps

# The same HorizontalPodAutoscaler setting, in autoscaling/v1 and in v2.
_METRICS: set[Path] = {("spec", "targetCPUUtilizationPercentage"), ("spec", "metrics")}


class Edit(NamedTuple):
    """One change to the object that a server-side apply would store."""

    extra: Extra  # the field and its current value
    to: Any = ABSENT  # ABSENT removes the value, so that the server fills in its default
    inherited: bool = False  # another tool or a person set the value, so warn if it cannot be removed


@fields.indexing()
def find(
    step: steps.Step,
    live: Json,
    merged: Json,
    body: Json,
    tools: set[str],
    manager: str,
    remove_additions: bool,
    stale_defaults: Sequence[Path],
) -> list[Edit]:
    """List the edits that `merged`, the result of applying `body`, still needs.

    `tools` are the field managers that we succeed. Their fields are removed unless the manifest has them.
    """
    every = extras.find(merged, body, manager)
    rival_marks = {("metadata", each.section, each.key) for each in ownership.rivals(live)}
    edits = [Edit(each) for each in every if each.path in rival_marks]
    others = extras.changeable(step, merged, (each for each in every if each.path not in rival_marks))

    def is_dropped(extra: Extra) -> bool:
        is_unwanted = remove_additions and extras.is_addition(step, extra)
        return is_unwanted or adoption.is_inherited(extra, tools, manager)

    edits += (Edit(each, inherited=True) for each in extras.with_their_defaults(others, is_dropped))
    edits += (
        Edit(Extra(path, dig(merged, *path), len(path))) for path in stale_defaults if dig(merged, *path)
    )
    return edits + _dropped_empty_values(live, merged, body)


def _dropped_empty_values(live: Json, merged: Json, body: Json) -> list[Edit]:
    """Restore the manifest's empty maps and lists, which an apply removes along with our last key in them."""
    is_custom = objects.is_custom(objects.identify(body).group)
    values: dict[Path, Any] = {}
    for leaf in nulls.empty_values(body):
        parent_is_dropped = dig(body, *leaf) == [] and fields.value_at(leaf[:-1], body, merged) is ABSENT
        path = leaf[:-1] if parent_is_dropped else leaf
        in_merged = fields.translate(path, body, merged)
        in_live = fields.translate(path, body, live)
        before = dig(live, *in_live) if in_live else None
        if not in_merged or dig(merged, *in_merged) is not None or (before is None and not is_custom):
            continue
        values[in_merged] = dig(body, *path)
        if is_custom and in_live and isinstance(before, dict) and isinstance(values[in_merged], dict):
            # Keys without a manager were removed with the map, but a webhook may have set them.
            unheld = [key for key in before if not fields.owners(live, (*in_live, key), exact=True)]
            values[in_merged] = {key: before[key] for key in unheld} | values[in_merged]
    return [Edit(Extra(path, ABSENT, len(path)), to=value) for path, value in values.items()]


async def make(dry_runs: DryRuns, merged: Json, edits: list[Edit]) -> tuple[Json, list[Edit]]:
    """Return the merged object with as many edits as the server accepts, and the edits that it rejects."""
    results = {frozenset(each.extra.path for each in edits): merged}  # by the paths that are left unedited

    async def passes(refused: list[Edit]) -> bool:
        paths = frozenset(each.extra.path for each in refused)
        if paths not in results:
            made = [each for each in edits if each.extra.path not in paths]
            found = await dry_runs.rewrite(await off_loop(_edited, merged, made))
            if isinstance(found, ApiError):
                return False
            results[paths] = found
        return True

    refused = [] if await passes([]) else await fewest(edits, passes, dry_runs.can_ask)
    refused = refused if await passes(refused) else edits
    return results[frozenset(each.extra.path for each in refused)], refused


@fields.indexing()
def _edited(merged: Json, made: Sequence[Edit]) -> Json:
    values = [(each.extra.path, each.to) for each in made if each.to is not ABSENT]
    return extras.without(fields.edited(merged, values), [each.extra for each in made if each.to is ABSENT])


async def without_old_version(
    actor: Actor, dry_runs: DryRuns, last: Resource, merged: Json, body: Json
) -> Json:
    """Remove from a merged object the side effects of a change of API version since our last apply.

    The server merges by converting through the old version, `last`. That can reorder a list, and leaves
    annotations that carry the fields which only one of the versions has.
    """
    id_ = objects.identify(merged)
    there = await actor.account.get(last, id_.namespace, id_.name)
    carriers = objects.annotations(merged).keys() - objects.annotations(there or merged).keys()
    target = await off_loop(_without_traces, dry_runs.live, merged, body, carriers, actor.manager)
    result = await dry_runs.rewrite(target)
    if isinstance(result, ApiError):
        return merged
    return result | {"metadata": result["metadata"] | {"managedFields": managers.entries(merged)}}


@fields.indexing()
def _without_traces(live: Json, merged: Json, body: Json, carriers: set[str], manager: str) -> Json:
    """Return the manifest plus other managers' fields from `merged`, except the annotations `carriers`."""
    traces: set[Path] = {("metadata", "annotations", key) for key in carriers}
    if {owner for path in _METRICS for owner in fields.owners(live, path)} == {manager}:
        traces |= _METRICS
    merged = _edited(merged, _dropped_empty_values(live, merged, body))
    changes = fields.changes(fields.authored(merged), fields.authored(body))
    lacking = (each for each in changes if extras.is_unset(each.new) and each.old_path not in traces)
    return undo_changes.undo(
        body, merged, [each for each in lacking if not _owns(merged, each.old_path, manager)]
    )


def _owns(body: Json, path: Path, manager: str) -> bool:
    """Return whether a manager owns a field, either by itself or as part of an atomic list.

    An empty map in managedFields does not count as owning its contents, which a webhook may have added.
    """
    if manager in fields.owners(body, path, exact=True):
        return True
    items = (path[: depth + 1] for depth, part in enumerate(path) if isinstance(part, int))
    return any(
        manager in fields.owners(body, item) and manager not in fields.owners(body, item, exact=True)
        for item in items
    )
