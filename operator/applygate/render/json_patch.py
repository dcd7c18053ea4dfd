"""Apply a JSON patch (RFC 6902), with the extensions that kustomizations rely on.

A negative index counts from the end, `replace` adds an absent key, and `metadata.annotations` can be added to
even when it is absent. The jsonpatch library allows none of those, treats true as 1, and quotes values in
errors.
"""

import functools
import re
from typing import Any

import orjson

from applygate.model.objects import Json
from applygate.render import limits, values
from applygate.render.errors import TooLarge

_REQUIRED_FIELD = {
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
        if not isinstance(operation, dict) or operation.get("op") not in tuple(_REQUIRED_FIELD):
            raise ValueError(f"operation {number} needs an op, one of {', '.join(_REQUIRED_FIELD)}")
        for field in ("path", _REQUIRED_FIELD[operation["op"]]):
            if field not in operation:
                raise ValueError(f"operation {number} ({operation['op']}) has no {field!r}")
            pointer = operation[field]
            if field != "value" and not (isinstance(pointer, str) and pointer[:1] in ("", "/")):
                raise ValueError(f"operation {number}: {field} must start with /, as in /spec/replicas")


def apply(body: Json, operations: list[Json]) -> Any:
    """Return the body with the operations applied.

    Neither argument is changed, but the result shares parts with both.

    Raises ValueError with a path and never a value, or TooLarge if the result exceeds the limits.
    """
    target = _CopyOnWrite(body)
    # the empty annotations that are added here, if the object has none
    placeholder: Json | None = None
    if body["metadata"].get("annotations") is None and any(map(_may_reach_annotations, operations)):
        metadata, _ = target.locate("/metadata/annotations", may_be_absent=True)
        metadata["annotations"] = {}
        placeholder = target.writable(metadata, "annotations")
    copied = 0
    for number, operation in enumerate(operations, 1):
        try:
            copied += _apply(target, operation)
        except ValueError as error:
            raise ValueError(f"operation {number} ({operation['op']} {operation['path']}): {error}") from None
        except (orjson.JSONEncodeError, RecursionError):
            raise TooLarge(f"operation {number}: {limits.TOO_DEEP}") from None
        if copied > _MAX_COPIED:
            raise TooLarge(f"operation {number}: copies come to more than {_MAX_COPIED >> 20} MiB")
    if placeholder == {} and metadata.get("annotations") is placeholder:
        del metadata["annotations"]
        if "annotations" in body["metadata"]:
            metadata["annotations"] = None
    return target.root.get("")


def _may_reach_annotations(operation: Json) -> bool:
    pointers = operation["path"], operation["from"] if operation["op"] in ("move", "copy") else "/"
    return any(each == "" or each.startswith("/metadata") for each in pointers)


def _apply(target: "_CopyOnWrite", operation: Json) -> int:
    """Carry out one operation in place, and return how many bytes it copied."""
    op = operation["op"]
    path = operation["path"]
    copied = 0
    value = operation.get("value")
    if op in ("move", "copy"):
        if op == "move" and path.startswith(operation["from"] + "/"):
            raise ValueError("a value cannot move into itself")
        parent, key = target.locate(operation["from"])
        if op == "move":
            value = parent.pop(key)
        else:
            encoded = orjson.dumps(parent[key])
            value = orjson.loads(encoded)
            copied = len(encoded)
    inserting = op in ("add", "move", "copy")
    parent, key = target.locate(path, may_be_absent=op != "remove", inserting=inserting)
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


class _CopyOnWrite:
    """An object that is being patched. Each map or list is copied the first time that a path enters it."""

    def __init__(self, body: Json) -> None:
        self.root = {"": body}  # gives the whole object a parent, like any other value
        self._copies: dict[int, Any] = {}  # by their ids

    def writable(self, parent: Any, key: Any) -> Any:
        """Return a child of a copied container, after copying the child so that it too may be changed."""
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
            parent = self.writable(parent, key)
            last = depth == len(parts)
            if isinstance(parent, dict):
                key = part
                found = key in parent or (last and may_be_absent)
            elif isinstance(parent, list):
                size = len(parent) + (last and inserting)
                if part == "-":
                    key = len(parent)
                elif _INDEX.fullmatch(part):
                    key = int(part)
                else:
                    key = size  # out of range
                found = -size <= key < size
                if key < 0:
                    key += size
            else:
                found = False
            if not found:
                raise ValueError(f"the object has no {'/'.join(pointer.split('/')[: depth + 1])}")
        return parent, key


@functools.lru_cache(maxsize=256)
def _parts(pointer: str) -> tuple[str, ...]:
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])
