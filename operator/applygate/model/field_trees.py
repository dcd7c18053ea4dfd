"""Looks up paths in the `fieldsV1` trees of managedFields.

Each map and list is indexed once, on first use.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import orjson

from applygate.model.objects import Json, Path, dig

T = TypeVar("T")
# The items of a real list share one set of merge keys, or a few sets if some keys were left blank.
_MOST_SHAPES = 16


class Items(Generic[T]):
    """An index from list items to values, by the `k:` and `v:` keys with which `fieldsV1`
    names list items.
    """

    def __init__(self) -> None:
        # by merge keys; None for `v:`
        self._by_shape: dict[tuple[str, ...] | None, dict[bytes, list[T]]] = {}

    def add(self, key: str, filed: T) -> None:
        """Store a value under a key of a tree. A key that names no list item is ignored."""
        if not key.startswith(("k:", "v:")):
            return
        identity = orjson.loads(key[2:])
        shape = None
        if key[0] == "k":  # a merge key that was applied as null has its default in the object
            identity = {name: part for name, part in identity.items() if part is not None}
            shape = tuple(sorted(identity))
        if shape in self._by_shape or len(self._by_shape) < _MOST_SHAPES:
            self._by_shape.setdefault(shape, {}).setdefault(_spelled(identity), []).append(filed)

    def find(self, item: Any) -> Iterator[tuple[Json | None, list[T]]]:
        """Yield the values stored for a list item, each with the item's merge keys, or with None for a `v:`
        key.
        """
        for shape, filed in self._by_shape.items():
            identity = None if shape is None else {name: dig(item, name) for name in shape}
            if found := filed.get(_spelled(item if identity is None else identity)):
                yield identity, found


def _spelled(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


class Coverage:
    """Tells which of several trees own a place in an object. Neither the trees nor the object may change."""

    def __init__(self, nodes: dict[int, Json], value: Any, around: Sequence[int] | None = None) -> None:
        """`nodes` has the subtree of each tree that reaches this place, by tree number.

        `around` is None at the root.
        """
        self._nodes = nodes
        self._value = value
        self._around = around or ()  # the trees that own an atomic value which contains this place
        self._around_children = () if around is None else [*around, *(n for n in nodes if not nodes[n])]
        self._children: dict[str | int, Coverage] = {}
        self._fields: dict[str, dict[int, Json]] | None = None
        self._items: Items[tuple[int, int, Json]] | None = None

    def of(self, path: Path, exact: bool) -> list[int]:
        """Return the numbers of the trees that own a path or, unless `exact`, an atomic value around the
        path.
        """
        place = self
        for part in path:
            if part not in place._children:
                nodes = place._field(part) if isinstance(part, str) else place._item(part)
                place._children[part] = Coverage(nodes, dig(place._value, part), place._around_children)
            place = place._children[part]
        return sorted(place._nodes if exact else [*place._nodes, *place._around])

    def _field(self, name: str) -> dict[int, Json]:
        key = f"f:{name}"
        if len(self._nodes) < 8:  # asking a few trees is quicker than indexing them
            return {number: node[key] for number, node in self._nodes.items() if node.get(key) is not None}
        if self._fields is None:
            self._fields = {}
            for number, node in self._nodes.items():
                for each, child in node.items():
                    self._fields.setdefault(each, {})[number] = child
        return self._fields.get(key, {})

    def _item(self, index: int) -> dict[int, Json]:
        if self._items is None:
            self._items = Items()
            for number, node in self._nodes.items():
                for position, (key, child) in enumerate(node.items()):
                    self._items.add(key, (position, number, child))
        found = [each for _, filed in self._items.find(dig(self._value, index)) for each in filed]
        # If two keys of one tree match the item, the first counts.
        return {number: child for _, number, child in sorted(found, key=lambda each: -each[0])}
