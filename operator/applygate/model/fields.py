"""Works with paths into objects: how two objects differ, and which field manager owns a path."""

import collections
import contextlib
import contextvars
import copy
import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final, NamedTuple, TypeVar, cast

import orjson

from applygate.model import field_trees, names
from applygate.model.objects import Json, Path, dig


class _Absent(enum.Enum):
    """Stands for a missing value. An enum member keeps its identity when it is sent to a worker process."""

    ABSENT = enum.auto()


ABSENT: Final[object] = _Absent.ABSENT
T = TypeVar("T")
# The cache of `index`, by the ids of the arguments. Each entry keeps the arguments alive, so no id is reused.
_indexes = contextvars.ContextVar[dict[tuple[object, ...], tuple[object, object]] | None](
    "indexes", default=None
)
# Kubernetes' usual merge keys.
_ITEM_KEYS = ("name", "mountPath", "containerPort", "port", "ip", "key", "type")
_SERVER_METADATA = ("managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink")


class Change(NamedTuple):
    """One difference between two objects: a leaf, or a whole list item.

    Each side has its own path, since lists may be reordered. A side that lacks the value holds ABSENT.
    """

    old_path: Path
    new_path: Path
    old: Any
    new: Any

    @property
    def path(self) -> Path:
        """The path to show: the new path, or the old path of a value that was removed."""
        return self.old_path if self.new is ABSENT else self.new_path


@contextlib.contextmanager
def indexing() -> Iterator[None]:
    """Cache the results of `index` within the block, so that each list is analysed once for all its paths.

    An object must not change within the block once one of its paths has been looked up.
    """
    token = _indexes.set({})
    try:
        yield
    finally:
        _indexes.reset(token)


def index(make: Callable[..., T], *of: Any) -> T:
    """Return `make(*of)`. Within `indexing`, the result is cached by the identity of the arguments."""
    if (known := _indexes.get()) is None:
        return make(*of)
    if (key := (make, *map(id, of))) not in known:
        known[key] = make(*of), of
    return cast(T, known[key][0])


def spell(path: Path) -> str:
    """Format a path as in `spec.ports[0].name`, with a backslash before each dot in a key."""
    parts = (f"[{part}]" if isinstance(part, int) else "." + part.replace(".", r"\.") for part in path)
    return "".join(parts).removeprefix(".")


def authored(body: Json) -> Json:
    """Return an object without its status, and without the metadata that only the server writes."""
    metadata = {key: value for key, value in body["metadata"].items() if key not in _SERVER_METADATA}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata}


def pair(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Match the items of two lists: map each index of `new` to the index of the same item in `old`, if any.

    Items are matched by a usual merge key that all items have, preferably a key whose values are unique.
    Items with the same value, and the items of a list with no such key, are matched in order.
    """
    usable = list(merge_keys(old, new))
    distinct = (sides for sides in usable if all(len(set(side)) == len(side) for side in sides))
    before, after = next(distinct, usable[0] if usable else ([0] * len(old), [0] * len(new)))
    places: dict[Any, collections.deque[int]] = collections.defaultdict(collections.deque)
    for position, value in enumerate(before):
        places[value].append(position)
    return {position: places[value].popleft() for position, value in enumerate(after) if places[value]}


def merge_keys(old: list[Any], new: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    """For each usual merge key that all items of both lists have, yield its values in each list."""
    for key in (*((key,) for key in _ITEM_KEYS), ("metadata", "name")):
        before, after = ([dig(item, *key) for item in side] for side in (old, new))
        if all(isinstance(value, str | int) for value in before + after):
            yield before, after


def leaves(value: Any, path: Path = ()) -> Iterator[Path]:
    """Yield the path of each scalar, empty map and empty list."""
    if value and isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, (*path, key))
    elif value and isinstance(value, list):
        for position, child in enumerate(value):
            yield from leaves(child, (*path, position))
    else:
        yield path


def blanks(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each null, empty map and empty list, with its path."""
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if type(child) is not str:
                yield from blanks(child, (*path, key))
    elif value in (None, {}, []):
        yield path, value


def merge_patch(old: Json, new: Json) -> Json:
    """Return the JSON merge patch that turns one map into the other."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := merge_patch(old[key], value):
                patch[key] = inner
        elif value != old.get(key) or type(value) is not type(old.get(key)):
            patch[key] = value
    return patch


Pairing = Callable[[list[Any], list[Any]], dict[int, int]]  # matches list items, as `pair` does


def changes(old: Any, new: Any, old_path: Path = (), new_path: Path = ()) -> Iterator[Change]:
    """Yield every difference between two values.

    A map that one side lacks gives a change for each leaf. A list item that one side lacks gives one change.
    """
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return
    if all(side is ABSENT or isinstance(side, dict) for side in (old, new)):
        before: Json = {} if old is ABSENT else old
        after: Json = {} if new is ABSENT else new
        if before or after:
            for key in sorted(before.keys() | after.keys()):
                one = before.get(key, ABSENT)
                other = after.get(key, ABSENT)
                yield from changes(one, other, (*old_path, key), (*new_path, key))
            return
    elif all(isinstance(side, list) and all(isinstance(item, dict) for item in side) for side in (old, new)):
        paired = pair(old, new)
        for position, item in enumerate(new):
            if position in paired:
                there = paired[position]
                yield from changes(old[there], item, (*old_path, there), (*new_path, position))
            else:
                yield Change((*old_path, position), (*new_path, position), ABSENT, item)
        for position in sorted(set(range(len(old))) - set(paired.values())):
            yield Change((*old_path, position), (*new_path, position), old[position], ABSENT)
        return
    yield Change(old_path, new_path, old, new)


def translate(path: Path, source: Any, target: Any, match: Pairing = pair) -> Path | None:
    """Return the path in `target` that matches `path` in `source`, or None if a list item has no match."""
    result: list[str | int] = []
    for part in path:
        other: str | int | None = part
        if isinstance(part, int):
            other = index(match, target, source).get(part) if isinstance(target, list) else None
        if other is None:
            return None
        result.append(other)
        source = dig(source, part)
        target = dig(target, other)
    return tuple(result)


def value_at(path: Path, source: Any, other: Any) -> Any:
    """Return the value in `other` at the place that `path` names in `source`, or ABSENT."""
    there = translate(path, source, other)
    parent = dig(other, *there[:-1]) if there else None
    if there and isinstance(parent, dict):
        return parent.get(there[-1], ABSENT)
    return dig(other, *there) if there and isinstance(parent, list) else ABSENT


def edited(body: Json, edits: Iterable[tuple[Path, Any]]) -> Json:
    """Return a copy with each path set to its value, or removed if the value is ABSENT."""
    result = copy.deepcopy(body)
    # In reverse order, so that removing a list item does not shift the items still to be edited.
    for path, value in sorted(edits, key=lambda edit: edit[0], reverse=True):
        parent: Any = result
        for part in path[:-1]:
            if isinstance(parent, dict) and parent.get(part) is None:
                parent[part] = {}
            parent = parent[part]
        if value is not ABSENT:
            parent[path[-1]] = copy.deepcopy(value)
        elif isinstance(parent, dict):
            parent.pop(path[-1], None)
        else:
            del parent[path[-1]]
    return result


def is_our_apply(entry: Json, manager: str) -> bool:
    """Return whether a managedFields entry belongs to this manager's server-side or client-side apply."""
    operation = "Update" if manager == names.CLIENT_SIDE_MANAGER else "Apply"
    return entry.get("manager") == manager and entry.get("operation") == operation


def applied_entry(body: Json, manager: str) -> Json | None:
    """Return the managedFields entry of a manager's apply, or None if it has none."""
    for entry in body["metadata"].get("managedFields") or ():
        if is_our_apply(entry, manager):
            return entry  # type: ignore[no-any-return]
    return None


def fingerprint(body: Json, manager: str) -> str:
    """Hash the set of fields that a manager owns by its apply, or return "" if the manager has not applied.

    The hash changes when anyone else edits or removes one of those fields.
    """
    entry = applied_entry(body, manager)
    return names.short_hash(orjson.dumps(entry.get("fieldsV1"), option=orjson.OPT_SORT_KEYS)) if entry else ""


def owners(body: Json, path: Path, exact: bool = False) -> list[str]:
    """List the managers that own a path or, unless `exact`, an atomic value that contains the path."""
    entries = body["metadata"].get("managedFields") or ()
    return [entries[number].get("manager", "") for number in index(_coverage, body).of(path, exact)]


def _coverage(body: Json) -> field_trees.Coverage:
    trees = (each.get("fieldsV1") for each in body["metadata"].get("managedFields") or ())
    return field_trees.Coverage({number: tree for number, tree in enumerate(trees) if tree is not None}, body)


def holds(node: Json | None, value: Any, path: Path, exact: bool) -> bool:
    """Return whether the `fieldsV1` tree `node` owns a path into `value`."""
    return node is not None and bool(index(_coverage_by, node, value).of(path, exact))


def _coverage_by(tree: Json, value: Any) -> field_trees.Coverage:
    return field_trees.Coverage({0: tree}, value)
