"""What a patch can do to an object at most, so that not every object is measured after every patch."""

from typing import Any, NamedTuple

from applygate.model.objects import Json, dig
from applygate.render import limits

_IDENTITY = ("apiVersion", "kind", "metadata")
_MARKS = ("labels", "annotations")
_LENT_BYTES = len('"annotations":{},')


class Effect(NamedTuple):
    """The most that one patch does to any object."""

    growth: limits.Budget | None  # the bytes and values that it adds; None if only measuring can tell
    may_invalidate: bool  # it may change the object's identity, or give it a label that is no text


def of(document: Json | list[Json]) -> Effect:
    """The effect of a merge patch, or of well-formed JSON operations. The patch is within the limits."""
    left = limits.Budget()
    size = len(left.charge(document, ""))
    growth = limits.Budget(0, size + _LENT_BYTES, limits.MAX_VALUES - left.values + 1)
    if isinstance(document, dict):
        # An item of a list is merged into every item with its key, and so may be added many times.
        return Effect(None if _has_list(document) else growth, not _has_only_text_marks(document))
    is_bounded = all(
        each["op"] not in ("copy", "move")
        and each["path"].count("/") + _depth(each.get("value")) < limits.MAX_DEPTH
        for each in document
    )
    return Effect(growth if is_bounded else None, any(map(_may_invalidate, document)))


def _may_invalidate(operation: Json) -> bool:
    if operation["op"] == "move":
        return True
    match operation["path"].split("/")[1:]:
        case ["metadata", section, _] if section in _MARKS and operation["op"] != "copy":
            return not isinstance(operation.get("value"), str | None)
        case [first, *_]:
            return first in _IDENTITY
    return True


def _has_only_text_marks(patch: Json) -> bool:
    sections = (dig(patch, "metadata", section) for section in _MARKS)
    return all(
        each is None or (isinstance(each, dict) and all(isinstance(v, str | None) for v in each.values()))
        for each in sections
    )


def _has_list(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and any(map(_has_list, value.values())))


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
