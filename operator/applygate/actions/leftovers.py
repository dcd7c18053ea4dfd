"""What an apply would leave behind of an earlier manifest, found by comparing it with a fresh create.

A field that nobody holds is a default, or the work of the server, a scheduler or a webhook. It is a leftover
only if the earlier manifest accounts for its value, or if the server now gives it another default.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from applygate.actions import extras, undo_changes
from applygate.actions.actor import Actor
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
    found, doubtful = list[Leftover](), list[Leftover]()
    for extra in unheld:
        if (wanted := value_at(extra.path, merged, fresh)) != extra.value:
            there = fields.translate(extra.path, merged, live)
            was_ours = there is not None and fields.holds(ours, live, there, exact=True)
            certain = was_ours or extra.value == {} or extra.path[-1] in _ALIASES
            (found if certain else doubtful).append(Leftover(extra, wanted, was_ours))
    if not doubtful:
        return found

    written = managers.union([ours, *(managers.fields_of(each, live) for each in earlier)])
    before = await trials.create(_manifest_of(live, written))
    defaulted = []
    for each in doubtful:
        if not isinstance(before, ApiError) and value_at(each.extra.path, merged, before) == each.extra.value:
            found.append(each)
        elif each.fresh is not ABSENT:
            defaulted.append(each)
    if defaulted:
        # Left by a manifest before the last one, if the server puts the fresh value in its place.
        after = await trials.rewrite(extras.without(merged, [each.extra for each in defaulted]))
        if not isinstance(after, ApiError):
            found += [each for each in defaulted if value_at(each.extra.path, merged, after) == each.fresh]
    return found


async def without_old_version(actor: Actor, trials: Trials, last: Resource, merged: Json, body: Json) -> Json:
    """A merged object without the traces of our last apply's API version, which the merge passed through.

    That can reorder a list, and leaves annotations that carry the fields which only that version has.
    """
    there = await actor.account.get(last, *objects.identify(merged)[2:])
    carriers = objects.annotations(merged).keys() - objects.annotations(there or merged).keys()
    traces = {("metadata", "annotations", key) for key in carriers}
    changes = fields.changes(fields.authored(merged), fields.authored(body))
    lacking = (each for each in changes if extras.is_unset(each.new) and each.old_path not in traces)
    kept = [each for each in lacking if actor.manager not in fields.owners(merged, each.old_path)]
    result = await trials.rewrite(undo_changes.undo(body, merged, kept))
    if isinstance(result, ApiError):
        return merged
    return result | {"metadata": result["metadata"] | {"managedFields": managers.entries(merged)}}


def _manifest_of(live: Json, written: Json) -> Json:
    """The manifest that was last applied, as far as the live object still shows it."""
    manifest: Json = managers.extract(written, fields.authored(live)) if written else {}
    identity = {key: live["metadata"][key] for key in ("name", "namespace") if key in live["metadata"]}
    kind = {key: live[key] for key in ("apiVersion", "kind")}
    return manifest | kind | {"metadata": manifest.get("metadata", {}) | identity}
