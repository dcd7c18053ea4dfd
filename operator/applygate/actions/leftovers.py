"""What an apply would leave behind of an earlier manifest, found by comparing it with a fresh create.

A field that nobody holds is a default, or the work of the server, a scheduler or a webhook. It is a leftover
only if the earlier manifest accounts for its value, or if the server now gives it another default.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from applygate.actions import extras, undo_changes
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.extras import Extra
from applygate.actions.trials import Trials
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, objects
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig

# The server fills in each from the other, so neither goes while the other stays.
_ALIASES = ("serviceAccount", "serviceAccountName")


class Leftover(NamedTuple):
    """A field that differs from a fresh create's."""

    extra: Extra
    fresh: Any  # its value there, or ABSENT
    was_ours: bool  # our last apply set it


def value_at(path: Path, source: Json, other: Json) -> Any:
    """What another object has in the place that a path names in `source`, or ABSENT."""
    there = fields.translate(path, source, other)
    parent = dig(other, *there[:-1]) if there else None
    if there and isinstance(parent, dict):
        return parent.get(there[-1], ABSENT)
    return dig(other, *there) if there and isinstance(parent, list) else ABSENT


def unmet(merged: Json, body: Json) -> list[Change]:
    """The fields that the manifest sets, and that would have another value all the same."""
    changes = fields.changes(fields.authored(merged), fields.authored(body))
    return [
        each
        for each in changes
        if not extras.is_unset(each.new) and isinstance(each.new_path[-1], str) and each.path[0] != "metadata"
    ]


async def find(
    trials: Trials, merged: Json, fresh: Json, unheld: Sequence[Extra], earlier: Sequence[Json], manager: str
) -> list[Leftover]:
    """The leftovers among the extras that nobody holds. `earlier` are the entries of the tools before us."""
    live = trials.live
    ours = (fields.applied_entry(live, manager) or {}).get("fieldsV1") or {}
    found, doubtful = await compute(_by_certainty, unheld, live, merged, fresh, ours)
    if not doubtful:
        return found

    written = [ours, *(managers.fields_of(each, live) for each in earlier)]
    before = await trials.create(await compute(_manifest_of, live, written))
    defaulted = []
    for each, value in zip(doubtful, await _values_in(before, doubtful, merged), strict=True):
        if not isinstance(before, ApiError) and value == each.extra.value:
            found.append(each)
        elif each.fresh is not ABSENT:
            defaulted.append(each)
    if defaulted:
        # Left by a manifest before the last one, if the server puts the fresh value in its place.
        after = await trials.rewrite(
            await compute(extras.without, merged, [each.extra for each in defaulted])
        )
        values = await _values_in(after, defaulted, merged)
        found += [each for each, value in zip(defaulted, values, strict=True) if value == each.fresh]
    return found


def values_at(paths: Sequence[Path], source: Json, other: Json) -> list[Any]:
    """The `value_at` each of these paths."""
    return [value_at(path, source, other) for path in paths]


async def _values_in(trial: Json | ApiError, leftovers: Sequence[Leftover], merged: Json) -> list[Any]:
    """What a trial has in the place of each leftover. A refused one has nothing."""
    paths = [each.extra.path for each in leftovers]
    return await compute(values_at, paths, merged, {} if isinstance(trial, ApiError) else trial)


def _by_certainty(
    unheld: Sequence[Extra], live: Json, merged: Json, fresh: Json, ours: Json
) -> tuple[list[Leftover], list[Leftover]]:
    """Those that differ from a fresh create's: the certain leftovers, and the doubtful ones."""
    found, doubtful = list[Leftover](), list[Leftover]()
    for extra in unheld:
        if (wanted := value_at(extra.path, merged, fresh)) != extra.value:
            there = fields.translate(extra.path, merged, live)
            was_ours = there is not None and fields.holds(ours, live, there, exact=True)
            certain = was_ours or extra.value == {} or extra.path[-1] in _ALIASES
            (found if certain else doubtful).append(Leftover(extra, wanted, was_ours))
    return found, doubtful


async def without_old_version(actor: Actor, trials: Trials, last: Resource, merged: Json, body: Json) -> Json:
    """A merged object without the traces of our last apply's API version, which the merge passed through.

    That can reorder a list, and leaves annotations that carry the fields which only that version has.
    """
    there = await actor.account.get(last, *objects.identify(merged)[2:])
    carriers = objects.annotations(merged).keys() - objects.annotations(there or merged).keys()
    result = await trials.rewrite(await compute(_without_traces, merged, body, carriers, actor.manager))
    if isinstance(result, ApiError):
        return merged
    return result | {"metadata": result["metadata"] | {"managedFields": managers.entries(merged)}}


def _without_traces(merged: Json, body: Json, carriers: set[str], manager: str) -> Json:
    """The manifest, with all that others have in the merged object but for these annotations."""
    traces = {("metadata", "annotations", key) for key in carriers}
    changes = fields.changes(fields.authored(merged), fields.authored(body))
    lacking = (each for each in changes if extras.is_unset(each.new) and each.old_path not in traces)
    kept = [each for each in lacking if manager not in fields.owners(merged, each.old_path)]
    return undo_changes.undo(body, merged, kept)


def _manifest_of(live: Json, trees: Sequence[Json]) -> Json:
    """The manifest that was last applied, as far as the live object still shows it."""
    written = managers.union(trees)
    manifest: Json = managers.extract(written, fields.authored(live)) if written else {}
    identity = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    kind = {key: live[key] for key in ("apiVersion", "kind")}
    return manifest | kind | {"metadata": manifest.get("metadata", {}) | identity}
