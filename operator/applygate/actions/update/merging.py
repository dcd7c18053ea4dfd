"""Merges a manifest into its live object: by server-side apply if possible, and otherwise locally.

Server-side apply rejects some valid manifests: one that repeats a key in a list, empties a map, or
contradicts a leftover default or a manual edit. It rejects every manifest once managedFields name an API
version that is no longer served. The same change is accepted as a patch of the whole object.
"""

from collections.abc import Callable
from dataclasses import dataclass

from applygate.actions import api_errors
from applygate.actions.actor import off_loop
from applygate.actions.update import nulls, undo_changes
from applygate.actions.update.dry_runs import DryRuns, fewest
from applygate.kube.errors import ApiError
from applygate.model import fields, managers
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig
from applygate.model.reasons import Reason


@dataclass(frozen=True)
class Merged:
    """The outcome of a merge that the server would accept."""

    body: Json  # the manifest, without the nulls that a create would drop
    result: Json  # the object that would be stored
    # the error of server-side apply, if the result can only be written as a patch
    rejection: ApiError | None = None


@dataclass(frozen=True)
class Unmergeable:
    """The error that prevents any merge."""

    error: ApiError
    by_patch: bool = False  # the error is a patch's, because the apply's error blames the wrong field


async def merge(
    dry_runs: DryRuns,
    body: Json,
    manager: str,
    is_known: Callable[[ApiError], bool] = lambda error: False,
    retired: bool = False,
) -> Merged | Unmergeable:
    """Merge a manifest into the live object, using dry runs.

    `is_known` recognises an error that was diagnosed before. `retired` says that our last apply used an API
    version that is no longer served, so that the server would not remove the fields which that apply set.
    """
    applied = ApiError(500, "its API version is retired") if retired else await dry_runs.apply(body)
    if not isinstance(applied, ApiError):
        return Merged(body, applied)
    is_merge_failure = api_errors.may_be_failed_merge(applied)
    if not (is_merge_failure or api_errors.is_about_content(applied)) or is_known(applied):
        return Unmergeable(applied)
    if (cleaned := nulls.without_rejected(body, applied)) != body:
        return await merge(dry_runs, cleaned, manager, is_known, retired)
    if is_merge_failure and not api_errors.is_unappliable(applied):
        dry_runs.relabel_managers()
    return await _merge_locally(dry_runs, body, manager, applied)


async def _merge_locally(
    dry_runs: DryRuns, body: Json, manager: str, rejection: ApiError
) -> Merged | Unmergeable:
    """Overlay the manifest on the live object, and drop as few of the other fields as the server requires."""
    live = dry_runs.live
    carried, candidates = await off_loop(_fields_to_drop, live, body, manager, rejection)
    errors: list[ApiError] = []
    results: dict[frozenset[Path], Json] = {}

    async def passes(dropped: list[Change]) -> bool:
        paths = frozenset(each.old_path for each in dropped)
        if paths not in results:
            kept = [each for each in carried if each.old_path not in paths]
            found = await dry_runs.rewrite(await off_loop(undo_changes.undo, body, live, kept))
            if isinstance(found, ApiError):
                errors.append(found)
                return False
            results[paths] = found
        return True

    for dropped in candidates:
        if await passes(dropped):
            needed = await fewest(dropped, passes, dry_runs.can_ask) if dropped else []
            if dry_runs.can_ask() and await passes(needed):
                return Merged(body, results[frozenset(each.old_path for each in needed)], rejection)
            break
    if errors and errors[0].code == 400:  # an unknown field or wrong type, which the apply describes better
        return Unmergeable(rejection)
    if api_errors.may_be_failed_merge(rejection) and errors:
        return Unmergeable(errors[0], by_patch=True)
    narrower = (each for each in errors if api_errors.causes(each) < api_errors.causes(rejection))
    return next((Unmergeable(each, by_patch=True) for each in narrower), Unmergeable(rejection))


@fields.indexing()
def _fields_to_drop(
    live: Json, body: Json, manager: str, rejection: ApiError
) -> tuple[list[Change], list[list[Change]]]:
    """Return the live fields that an apply would keep, and growing selections of them to try dropping."""
    carried = []
    made = []
    for change in fields.changes(fields.authored(live), fields.authored(body)):
        if change.new is ABSENT and _is_carried(live, body, change, manager):
            carried.append(change)
        else:
            made.append(change)
    return carried, _ever_wider(live, carried, made, manager, rejection)


def _is_carried(live: Json, body: Json, change: Change, manager: str) -> bool:
    """Return whether an apply would keep a field that the manifest lacks, because we do not own it."""
    holders = managers.holders(live, change.old_path)
    if _is_in_empty_map(body, change) and not fields.owners(live, change.old_path, exact=True):
        return True  # an apply of `resources: {}` owns that map, but not what a webhook added to it
    if holders:
        return not all(fields.is_our_apply(each, manager) for each in holders)
    for end in range(1, len(change.old_path)):
        if dig(body, *change.new_path[:end]) is None:
            around = managers.holders(live, change.old_path[:end])
            return not any(fields.is_our_apply(each, manager) for each in around)
    return True


def _is_in_empty_map(body: Json, change: Change) -> bool:
    """Return whether the manifest has `{}` around a field, other than a selector, which is atomic."""
    parents = (change.new_path[:end] for end in range(1, len(change.new_path)))
    return any(dig(body, *path) == {} and not str(path[-1]).lower().endswith("selector") for path in parents)


def _ever_wider(
    live: Json, carried: list[Change], made: list[Change], manager: str, rejection: ApiError
) -> list[list[Change]]:
    """List what to try dropping: nothing, then the fields nearest to the manifest's changes, then more."""
    touched = {each.old_path[:end] for each in made for end in range(1, len(each.old_path))}
    nearness = []
    for change in carried:
        path = change.old_path
        shared = max((end for end in range(1, len(path)) if path[:end] in touched), default=0)
        holders = [each for each in managers.holders(live, path) if not fields.is_our_apply(each, manager)]
        if holders and api_errors.reason(rejection) == Reason.ADMISSION_DENIED:
            continue  # do not drop someone else's field to satisfy an admission policy
        # Drop a controller's field only if the manifest changes the very structure that holds it.
        least = 1 if all(map(managers.is_person, holders)) else 2
        if shared >= least and path[0] != "metadata":
            nearness.append((shared, change))
    levels = sorted({shared for shared, _ in nearness}, reverse=True)
    return [[], *([change for shared, change in nearness if shared >= level] for level in levels)]
