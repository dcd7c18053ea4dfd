"""JSON 6902, with the liberties that kustomizations rely on.

A negative index counts from the end, `replace` adds an absent key, and `metadata.annotations` is always
there to add to. The jsonpatch library allows none of those, takes true for 1, and quotes values in errors.
"""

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
    """Return a copy of the body with the operations applied. Neither argument is mutated.

    Problems are ValueErrors that name a path, never a value. A result past the limits raises TooLarge.
    """
    holder = {"": values.copy(body)}  # gives the whole object a parent, like any other value
    metadata = holder[""]["metadata"]
    lent: Json = {}
    if metadata.get("annotations") is None:
        metadata["annotations"] = lent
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
    if metadata.get("annotations") is lent and not lent:
        del metadata["annotations"]
        if "annotations" in body["metadata"]:
            metadata["annotations"] = None
    return holder.get("")


def _apply(holder: Json, operation: Json) -> int:
    """Carry out one operation in place, and return how many bytes it copied."""
    op, path, copied = operation["op"], operation["path"], 0
    value = values.copy(operation.get("value"))
    if op in ("move", "copy"):
        if op == "move" and path.startswith(operation["from"] + "/"):
            raise ValueError("a value cannot move into itself")
        parent, key = _locate(holder, operation["from"])
        if op == "move":
            value = parent.pop(key)
        else:
            encoded = orjson.dumps(parent[key])
            value, copied = orjson.loads(encoded), len(encoded)
    inserting = op in ("add", "move", "copy")
    parent, key = _locate(holder, path, may_be_absent=op != "remove", inserting=inserting)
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


def _locate(
    holder: Json, pointer: str, may_be_absent: bool = False, inserting: bool = False
) -> tuple[Any, Any]:
    """Return the container that a pointer ends in, and the key or index within it."""
    parts = pointer.split("/")
    parent: Any = {None: holder}
    key: Any = None
    for depth, part in enumerate(parts, 1):
        parent, last = parent[key], depth == len(parts)
        if isinstance(parent, dict):
            key = part.replace("~1", "/").replace("~0", "~")
            found = key in parent or (last and may_be_absent)
        elif isinstance(parent, list):
            size = len(parent) + (last and inserting)
            key = len(parent) if part == "-" else int(part) if _INDEX.fullmatch(part) else size
            found = -size <= key < size
            key += size if key < 0 else 0
        else:
            found = False
        if not found:
            raise ValueError(f"the object has no {'/'.join(parts[:depth])}")
    return parent, key
