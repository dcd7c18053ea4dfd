"""Copy, compare and describe JSON values, and keep their types apart."""

from typing import Any, TypeVar

import orjson

T = TypeVar("T")


def copy(value: T) -> T:
    """Return a deep copy of a JSON value."""
    copied: T = orjson.loads(orjson.dumps(value))
    return copied


def same(left: Any, right: Any) -> bool:
    """Return whether two JSON values are equal. Unlike with Python's `==`, true does not equal 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def describe(value: Any) -> str:
    """Name a value's type for a message, which is safe to show even for a secret."""
    names = {dict: "a map", list: "a list", str: "text", bool: "a boolean", type(None): "null"}
    return names.get(type(value), "a number")
