"""Implements `drift.ignore`: adjusts a manifest so that an update leaves the ignored fields as they are."""

import collections
from typing import Any

import orjson

from applygate.checks import InvalidCheck
from applygate.checks.jsonpath import paths
from applygate.kube.errors import ApiError
from applygate.model import fields, names, objects
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps

_GATE = (names.GROUP, names.GATE_KIND)
_MOST_PAIRS = 10_000  # the most pairs of list items to compare

_Leaf = tuple[Path, bytes]  # the path of a value in a list item, and that value as JSON


def body_for(step: steps.Step, live: Json, manager: str) -> Json:
    """Return the step's manifest, changed so that an apply leaves the ignored fields of `live` alone.

    Leaving out a field that only we manage would reset it, so such a field is sent with its live value. The
    caller must therefore make the apply conditional on the resourceVersion of `live`.
    """
    body = step.body
    if not step.ignore:
        return body
    written = live | {"metadata": fields.authored(live)["metadata"]}
    in_body = places(step, body)
    in_live = places(step, written)
    # Match list items by their fields that are not ignored.
    plain_body = _blanked(body, in_body)
    plain_live = _blanked(written, in_live)
    match = _match_items
    edits: dict[Path, Any] = {}
    for path in in_body:
        there = fields.translate(path, plain_body, plain_live, match)
        if there and dig(written, *there) is None and isinstance(path[-1], str):
            edits[path] = fields.ABSENT
    for there in in_live:
        here = fields.translate(there, plain_live, plain_body, match)
        if here is None and there in in_body and _goes_by_position(there, written, body):
            here = there
        if not here or not _has_place_for(here, body):
            continue
        value = dig(written, *there)
        others = set(fields.owners(live, there, exact=True)) - {manager}
        if others and isinstance(here[-1], str) and not isinstance(value, dict | list):
            edits[here] = fields.ABSENT
        elif dig(body, *here) is not None or manager in fields.owners(live, there):
            edits[here] = value
    outermost = [
        (path, value) for path, value in edits.items() if not any(path[:n] in edits for n in range(len(path)))
    ]
    return fields.edited(fields.edited(body, outermost), _our_marks(step, body)) if outermost else body


def places(step: steps.Step, body: Json) -> set[Path]:
    """Return the fields of an object that the step's `drift.ignore` paths match."""
    try:
        return paths.locate_all(step.ignore, body)
    except InvalidCheck as error:  # the path is too costly on this object
        raise ApiError(422, f"drift.ignore: {error}") from None


def _has_place_for(path: Path, body: Json) -> bool:
    """Return whether the manifest has the map or list that holds a path of the live object."""
    return isinstance(dig(body, *path[:-1]), dict if isinstance(path[-1], str) else list)


def _goes_by_position(path: Path, live: Json, body: Json) -> bool:
    """Return whether a path is a whole item of a list that has no merge key and has kept its length."""
    old = dig(live, *path[:-1])
    new = dig(body, *path[:-1])
    return isinstance(path[-1], int) and len(old) == len(new) and not fields.index(_has_names, old, new)


def _has_names(old: list[Any], new: list[Any]) -> bool:
    return any(fields.merge_keys(old, new))


def _blanked(body: Json, paths: set[Path]) -> Json:
    """Return a copy with these fields set to null. Whole list items stay, so that they can be matched."""
    named = {path for path in paths if path and isinstance(path[-1], str)}
    outermost = (path for path in named if not any(path[:end] in named for end in range(len(path))))
    return fields.edited(body, [(path, None) for path in outermost])


def _our_marks(step: steps.Step, body: Json) -> list[tuple[Path, Any]]:
    """Return the labels and annotations that we add. They record ownership, so no path may ignore them."""
    annotations = [names.OWNER_NAME]
    if step.rerun:
        annotations.append(names.RELEASE)
    if step.id.group_kind == _GATE:
        annotations.append(names.REQUESTED_AT)
    marks: list[tuple[Path, Any]] = [(("metadata", "labels", names.OWNER), objects.labels(body)[names.OWNER])]
    return marks + [(("metadata", "annotations", key), objects.annotations(body)[key]) for key in annotations]


def _match_items(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Map each index of `new` to the index of the same item in `old`. In doubt, leave an item unmatched.

    Items are matched by their merge key if they have one. Other maps are matched if they are equal, or if
    they share more distinctive values than they disagree on. Plain values are matched by position.
    """
    for before, after in fields.merge_keys(old, new):
        if len(set(before)) == len(before) and len(set(after)) == len(after):
            index = {value: position for position, value in enumerate(before)}
            return {position: index[value] for position, value in enumerate(after) if value in index}
    if not all(isinstance(item, dict) for item in old + new):
        return {position: position for position in range(min(len(old), len(new)))}

    old_leaves, new_leaves = ([_leaves(item) for item in side] for side in (old, new))
    equals: dict[frozenset[_Leaf], collections.deque[int]] = collections.defaultdict(collections.deque)
    for position, leaves in enumerate(old_leaves):
        equals[leaves].append(position)
    paired = {
        position: equals[leaves].popleft() for position, leaves in enumerate(new_leaves) if equals[leaves]
    }
    rest_old = sorted(position for left in equals.values() for position in left)
    rest_new = [position for position in range(len(new)) if position not in paired]
    if not 0 < len(rest_old) * len(rest_new) <= _MOST_PAIRS:
        return paired

    common = frozenset.intersection(*old_leaves) if len(old) > 1 else frozenset()
    scores = {(o, n): _likeness(old_leaves[o], new_leaves[n], common) for o in rest_old for n in rest_new}
    best_old = {n: _best({o: scores[o, n] for o in rest_old}) for n in rest_new}
    for o in rest_old:
        if (n := _best({n: scores[o, n] for n in rest_new})) is not None and best_old[n] == o:
            paired[n] = o
    return paired


def _best(scores: dict[int, int]) -> int | None:
    """Return the index whose score is positive and higher than all others, if there is one."""
    top = max(scores.values())
    best = [position for position, score in scores.items() if score == top]
    return best[0] if top > 0 and len(best) == 1 else None


def _leaves(item: Any) -> frozenset[_Leaf]:
    values = ((path, dig(item, *path)) for path in fields.leaves(item))
    return frozenset((path, orjson.dumps(value)) for path, value in values if value is not None)


def _likeness(one: frozenset[_Leaf], other: frozenset[_Leaf], common: frozenset[_Leaf]) -> int:
    """Count the distinctive values that two items share, minus the fields on which they disagree."""
    shared = one & other
    disagreements = {path for path, _ in one - shared} & {path for path, _ in other - shared}
    return len(shared - common) - len(disagreements)
