"""The changes that an update makes, and the same update with some of them undone. Pure."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from applygate.model import fields
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig


class Reorder(Change):
    """The same items in another order. `old` and `new` are the two lists."""


def changes(live: Json, desired: Json, manager: str) -> list[Change]:
    """What an apply would change. A field that the manifest lacks counts only if this manager holds it."""
    return [
        change
        for change in all_changes(fields.authored(live), fields.authored(desired))
        if change.new is not ABSENT or manager in fields.owners(live, change.old_path)
    ]


def all_changes(before: Json, after: Json) -> list[Change]:
    """Every difference between two objects, including the order of their lists."""
    return [*fields.changes(before, after), *_reorders(before, after, (), ())]


def _reorders(old: Any, new: Any, old_path: Path, new_path: Path) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() & new.keys()):
            yield from _reorders(old[key], new[key], (*old_path, key), (*new_path, key))
    elif isinstance(old, list) and isinstance(new, list) and all(isinstance(i, dict) for i in old + new):
        paired = fields.pair(old, new)
        if list(paired.values()) != sorted(paired.values()):
            yield Reorder(old_path, new_path, old, new)
        for position, there in paired.items():
            yield from _reorders(old[there], new[position], (*old_path, there), (*new_path, position))


def undo(desired: Json, live: Json, undone: Sequence[Change]) -> Json:
    """A copy of the desired object that has the live values for these changes."""
    body = copy.deepcopy(desired)
    # Every container is found before anything moves, since paths hold indexes.
    located = [(change, _trail(body, change.new_path)) for change in undone]
    items = {change.new_path: dig(body, *change.new_path) for change in undone}
    for change, trail in sorted(
        located, key=lambda each: (not isinstance(each[0], Reorder), each[0].old_path)
    ):
        parent = trail[-1]
        last = change.new_path[-1]
        item = items[change.new_path]
        if isinstance(change, Reorder):
            places = fields.pair(change.old, change.new)
            item[:] = [
                item[index]
                for index in sorted(range(len(item)), key=lambda i: places.get(i, len(change.old)))
            ]
        elif isinstance(parent, list) and change.old is ABSENT:
            parent[:] = [each for each in parent if each is not item]
        elif isinstance(parent, list):
            parent.insert(int(change.old_path[-1]), change.old)
        elif change.old is not ABSENT:
            parent[last] = change.old
        else:
            del parent[last]
            _tidy(trail, change, live)
    return body


def _trail(body: Json, path: Path) -> list[Any]:
    """The containers from the root down to the path's parent, made where the manifest has none."""
    trail: list[Any] = [body]
    for part in path[:-1]:
        if isinstance(trail[-1], dict) and trail[-1].get(part) is None:
            trail[-1][part] = {}
        trail.append(trail[-1][part])
    return trail


def _tidy(trail: list[Any], change: Change, live: Json) -> None:
    """Remove the maps that an undone change leaves empty. To the server, empty is not the same as absent."""
    for depth in range(len(trail) - 1, 0, -1):
        if (
            trail[depth]
            or isinstance(trail[depth - 1], list)
            or dig(live, *change.old_path[:depth]) is not None
        ):
            return
        del trail[depth - 1][change.new_path[depth - 1]]
