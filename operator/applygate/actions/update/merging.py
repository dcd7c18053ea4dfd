"""A manifest merged into its live object: by the server where it can, and else by us.

Server-side apply refuses some valid manifests: one that repeats a key in a list, one that empties a map, one
that a leftover default or a hand edit contradicts, and any at all once managedFields name a retired API
version. The same change passes as a patch of the whole object.
"""

from collections.abc import Callable
from dataclasses import dataclass

from applygate.actions import refusals
from applygate.actions.computing import compute
from applygate.actions.update import nulls, search, undo_changes
from applygate.actions.update.trials import Trials
from applygate.kube.errors import ApiError
from applygate.model import fields, managers
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig
from applygate.model.reasons import Reason


@dataclass(frozen=True)
class Merged:
    """The outcome of a merge that the server would accept."""

    body: Json  # the manifest, less the nulls that a create would drop
    result: Json  # the object that would be stored
    refusal: ApiError | None = None  # server-side apply's, if the result can only be written as a patch


@dataclass(frozen=True)
class Unmergeable:
    """Why no merge would be accepted."""

    error: ApiError
    by_patch: bool = False  # it is a patch's refusal: an apply's would blame something that is not at fault


async def merge(
    trials: Trials,
    body: Json,
    manager: str,
    is_known: Callable[[ApiError], bool] = lambda error: False,
    retired: bool = False,
) -> Merged | Unmergeable:
    """Merge a manifest into the live object, by dry runs.

    `is_known` recognises a refusal that has been looked into before. `retired` says that our last apply was
    in a version that is no longer served, so the server would no longer remove what that set.
    """
    applied = ApiError(500, "its API version is retired") if retired else await trials.apply(body)
    if not isinstance(applied, ApiError):
        return Merged(body, applied)
    mechanical = refusals.may_be_failed_merge(applied)
    if not (mechanical or refusals.is_about_content(applied)) or is_known(applied):
        return Unmergeable(applied)
    if (cleaned := await compute(nulls.without_refused, body, applied)) != body:
        return await merge(trials, cleaned, manager, is_known, retired)
    if mechanical and not refusals.is_unappliable(applied):
        trials.relabel_managers()
    return await _merge_here(trials, body, manager, applied)


async def _merge_here(trials: Trials, body: Json, manager: str, refusal: ApiError) -> Merged | Unmergeable:
    """Lay the manifest over the live object, and drop the fewest other fields that contradict it."""
    live = trials.live
    carried, made = await compute(_sort_changes, live, body, manager)
    errors: list[ApiError] = []
    results: dict[frozenset[Path], Json] = {}

    async def passes(dropped: list[Change]) -> bool:
        paths = frozenset(each.old_path for each in dropped)
        if paths not in results:
            kept = [each for each in carried if each.old_path not in paths]
            found = await trials.rewrite(await compute(undo_changes.undo, body, live, kept))
            if isinstance(found, ApiError):
                errors.append(found)
                return False
            results[paths] = found
        return True

    for dropped in await compute(_ever_wider, live, carried, made, manager, refusal):
        if await passes(dropped):
            needed = await search.fewest(dropped, passes, trials.can_ask) if dropped else []
            if trials.can_ask() and await passes(needed):
                return Merged(body, results[frozenset(each.old_path for each in needed)], refusal)
            break
    if errors and errors[0].code == 400:  # an unknown field or a wrong type, which the apply has said better
        return Unmergeable(refusal)
    if refusals.may_be_failed_merge(refusal) and errors:
        return Unmergeable(errors[0], by_patch=True)
    narrower = (each for each in errors if refusals.causes(each) < refusals.causes(refusal))
    return next((Unmergeable(each, by_patch=True) for each in narrower), Unmergeable(refusal))


def _sort_changes(live: Json, body: Json, manager: str) -> tuple[list[Change], list[Change]]:
    """Split the differences into the live fields that an apply would keep, and the manifest's changes."""
    carried = []
    made = []
    for change in fields.changes(fields.authored(live), fields.authored(body)):
        if change.new is ABSENT and _is_carried(live, body, change, manager):
            carried.append(change)
        else:
            made.append(change)
    return carried, made


def _is_carried(live: Json, body: Json, change: Change, manager: str) -> bool:
    """Whether an apply would keep a field that the manifest lacks: it is not ours, or a part of ours."""
    holders = managers.holders(live, change.old_path)
    if _is_in_empty_map(body, change) and not fields.owners(live, change.old_path, exact=True):
        return True  # an apply of `resources: {}` holds that map, but not what a webhook has put into it
    if holders:
        return not all(fields.is_our_apply(each, manager) for each in holders)
    for end in range(1, len(change.old_path)):
        if dig(body, *change.new_path[:end]) is None:
            around = managers.holders(live, change.old_path[:end])
            return not any(fields.is_our_apply(each, manager) for each in around)
    return True


def _is_in_empty_map(body: Json, change: Change) -> bool:
    """Whether the manifest has `{}` around a field, other than as a selector, which is replaced whole."""
    parents = (change.new_path[:end] for end in range(1, len(change.new_path)))
    return any(dig(body, *path) == {} and not str(path[-1]).lower().endswith("selector") for path in parents)


def _ever_wider(
    live: Json, carried: list[Change], made: list[Change], manager: str, refusal: ApiError
) -> list[list[Change]]:
    """What to try dropping: nothing, then the fields nearest to the manifest's changes, then more."""
    touched = {each.old_path[:end] for each in made for end in range(1, len(each.old_path))}
    nearness = []
    for change in carried:
        path = change.old_path
        shared = max((end for end in range(1, len(path)) if path[:end] in touched), default=0)
        holders = [each for each in managers.holders(live, path) if not fields.is_our_apply(each, manager)]
        if holders and refusals.reason(refusal) == Reason.ADMISSION_DENIED:
            continue  # a policy's objection to someone's field is not ours to settle
        # A controller's field gives way only to a change of the very structure that it is in.
        least = 1 if all(map(managers.is_person, holders)) else 2
        if shared >= least and path[0] != "metadata":
            nearness.append((shared, change))
    levels = sorted({shared for shared, _ in nearness}, reverse=True)
    return [[], *([change for shared, change in nearness if shared >= level] for level in levels)]
