"""JSON 6902, with the liberties that kustomizations rely on.

A negative index counts from the end, `replace` adds an absent key, and `metadata.annotations` is always
there to add to. The jsonpatch library allows none of those, takes true for 1, and quotes values in errors.
"""

import functools
import re
from typing import Any

import orjson

from applygate.model.objects import Json
from applygate.render import limits, values
from applygate.render.errors import TooLarge

_NEEDS = {
    "add": "value",
    "replace": "value",
    "test": "value",
    "move": "from",
    "copy": "from",
    "remove": "path",
}
_INDEX = re.compile(r"-?[0-9]{1,9}")
_MAX_COPIED = 8 * limits.MIB  # each copy can double an object


def check(operations: list[Any]) -> None:
    """Raise ValueError if an operation is malformed, whether or not the patch has anything to apply to."""
    for number, operation in enumerate(operations, 1):
        if not isinstance(operation, dict) or operation.get("op") not in tuple(_NEEDS):
            raise ValueError(f"operation {number} needs an op, one of {', '.join(_NEEDS)}")
        for field in ("path", _NEEDS[operation["op"]]):
            if field not in operation:
                raise ValueError(f"operation {number} ({operation['op']}) has no {field!r}")
            pointer = operation[field]
            if field != "value" and not (isinstance(pointer, str) and pointer[:1] in ("", "/")):
                raise ValueError(f"operation {number}: {field} must start with /, as in /spec/replicas")


def apply(body: Json, operations: list[Json]) -> Any:
    """Return the body with the operations applied. Neither argument is mutated, and both share parts with it.

    Problems are ValueErrors that name a path, never a value. A result past the limits raises TooLarge.
    """
    holder = _Holder(body)
    lent: Json | None = None
    if body["metadata"].get("annotations") is None and any(map(_may_reach_annotations, operations)):
        metadata, _ = holder.locate("/metadata/annotations", may_be_absent=True)
        metadata["annotations"] = {}
        lent = holder.own(metadata, "annotations")
    copied = 0
    for number, operation in enumerate(operations, 1):
        try:
            copied += _apply(holder, operation)
        except ValueError as error:
            raise ValueError(f"operation {number} ({operation['op']} {operation['path']}): {error}") from None
        except (orjson.JSONEncodeError, RecursionError):
            raise TooLarge(f"operation {number}: {limits.TOO_DEEP}") from None
        if copied > _MAX_COPIED:
            raise TooLarge(f"operation {number}: copies come to more than {_MAX_COPIED >> 20} MiB")
    if lent == {} and metadata.get("annotations") is lent:
        del metadata["annotations"]
        if "annotations" in body["metadata"]:
            metadata["annotations"] = None
    return holder.root.get("")


def _may_reach_annotations(operation: Json) -> bool:
    pointers = operation["path"], operation["from"] if operation["op"] in ("move", "copy") else "/"
    return any(each == "" or each.startswith("/metadata") for each in pointers)


def _apply(holder: "_Holder", operation: Json) -> int:
    """Carry out one operation in place, and return how many bytes it copied."""
    op = operation["op"]
    path = operation["path"]
    copied = 0
    value = operation.get("value")
    if op in ("move", "copy"):
        if op == "move" and path.startswith(operation["from"] + "/"):
            raise ValueError("a value cannot move into itself")
        parent, key = holder.locate(operation["from"])
        if op == "move":
            value = parent.pop(key)
        else:
            encoded = orjson.dumps(parent[key])
            value = orjson.loads(encoded)
            copied = len(encoded)
    inserting = op in ("add", "move", "copy")
    parent, key = holder.locate(path, may_be_absent=op != "remove", inserting=inserting)
    if op == "remove":
        del parent[key]
    elif op == "test":
        if not values.same(parent.get(key) if isinstance(parent, dict) else parent[key], value):
            raise ValueError("the object has another value")
    elif inserting and isinstance(parent, list):
        parent.insert(key, value)
    else:
        parent[key] = value
    return copied


class _Holder:
    """An object that is being patched. A map or list of it is copied when it is first entered."""

    def __init__(self, body: Json) -> None:
        self.root = {"": body}  # gives the whole object a parent, like any other value
        self._copies: dict[int, Any] = {}  # by their ids

    def own(self, parent: Any, key: Any) -> Any:
        """Return a child of a container that is already a copy, so that it may be changed too."""
        child = parent[key]
        if type(child) in (dict, list) and id(child) not in self._copies:
            child = parent[key] = child.copy()
            self._copies[id(child)] = child
        return child

    def locate(self, pointer: str, may_be_absent: bool = False, inserting: bool = False) -> tuple[Any, Any]:
        """Return the container that a pointer ends in, and the key or index within it."""
        parts = _parts(pointer)
        if not self.root and (parts or not may_be_absent):
            raise ValueError("the object has been removed")
        parent: Any = self.root
        key: Any = ""
        for depth, part in enumerate(parts, 1):
            parent = self.own(parent, key)
            last = depth == len(parts)
            if isinstance(parent, dict):
                key = part
                found = key in parent or (last and may_be_absent)
            elif isinstance(parent, list):
                size = len(parent) + (last and inserting)
                key = len(parent) if part == "-" else int(part) if _INDEX.fullmatch(part) else size
                found = -size <= key < size
                key += size if key < 0 else 0
            else:
                found = False
            if not found:
                raise ValueError(f"the object has no {'/'.join(pointer.split('/')[: depth + 1])}")
        return parent, key


@functools.lru_cache(maxsize=256)
def _parts(pointer: str) -> tuple[str, ...]:
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])
