"""Lists the changes that an update makes, and builds the same update with some of them undone."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from applygate.model import fields
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig


class Reorder(Change):
    """A list whose items have changed their order. `old` and `new` are the two lists."""


@fields.indexing()
def changes(live: Json, desired: Json, manager: str) -> list[Change]:
    """Return what an apply would change. A field that the manifest lacks counts only if `manager` owns it."""
    return [
        change
        for change in all_changes(fields.authored(live), fields.authored(desired))
        if change.new is not ABSENT or manager in fields.owners(live, change.old_path)
    ]


def all_changes(before: Json, after: Json) -> list[Change]:
    """Return every difference between two objects, including the order of their lists."""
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


@fields.indexing()
def undo(desired: Json, live: Json, undone: Sequence[Change]) -> Json:
    """Return a copy of the desired object in which these changes are reverted to the live values."""
    body = copy.deepcopy(desired)
    # Find every parent before anything moves, since the paths contain list indexes.
    located = [(change, _ancestors(body, change.new_path)) for change in undone]
    items = {change.new_path: dig(body, *change.new_path) for change in undone}
    for change, ancestors in sorted(
        located, key=lambda each: (not isinstance(each[0], Reorder), each[0].old_path)
    ):
        parent = ancestors[-1]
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
            _remove_empty_maps(ancestors, change, live)
    return body


def _ancestors(body: Json, path: Path) -> list[Any]:
    """Return the maps and lists from the root down to the path's parent, creating any missing maps."""
    ancestors: list[Any] = [body]
    for part in path[:-1]:
        if isinstance(ancestors[-1], dict) and ancestors[-1].get(part) is None:
            ancestors[-1][part] = {}
        ancestors.append(ancestors[-1][part])
    return ancestors


def _remove_empty_maps(ancestors: list[Any], change: Change, live: Json) -> None:
    """Remove the maps that an undone change leaves empty. To the server, empty is not the same as absent."""
    for depth in range(len(ancestors) - 1, 0, -1):
        if (
            ancestors[depth]
            or isinstance(ancestors[depth - 1], list)
            or dig(live, *change.old_path[:depth]) is not None
        ):
            return
        del ancestors[depth - 1][change.new_path[depth - 1]]
