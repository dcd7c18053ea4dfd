"""Which parts of a status a result rests on, and whether they describe the object as it is now.

Any map below `status` may name the generation that it was written for: a condition, or an entry that holds
conditions, such as one parent of a route.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from applygate.checks import status, words
from applygate.model.objects import Json, Path, dig

_GENERATION = "observedGeneration"
# They say which entry it is, and so do not go out of date.
_IDENTITY = ("name", "namespace", "id", "controllerName", _GENERATION)


def staleness(body: Json, source: Any, ignore_observed_generation: bool) -> str | None:
    """Say why a part of the status is out of date, or return None if it is current. None is the whole."""
    stale = status.staleness(body, source, ignore_observed_generation)
    if stale and isinstance(source, dict) and _is_behind(body, source) and not _is_condition(source):
        entry = words.line(words.join("the status entry", source.get("name"), between=" "), 80)
        return stale.replace(words.line(f"condition {source.get('type')}", 80), entry, 1)
    return stale


def sources(body: Json, places: Iterable[Path]) -> tuple[Any, ...]:
    """List the parts of the status that must be current for the values at these places to count.

    That is each map on the way which names a generation. The whole status, None, is among them too, unless
    the value is in one of its own conditions.
    """
    found: dict[Path, Any] = {}
    for place in places:
        if place[:1] != ("status",):
            continue
        in_condition = place[1:2] == ("conditions",) and len(place) > 2
        found[place[:3] if in_condition else ()] = dig(body, *place[:3]) if in_condition else None
        value = body["status"]
        for depth, part in enumerate(place[1:], start=2):
            value = value[part]
            if isinstance(value, dict) and status.integer(value.get(_GENERATION)) is not None:
                found[place[:depth]] = value
    return tuple(found[place] for place in sorted(found, key=str))


def stale_entries(body: Json) -> list[Json]:
    """List the outermost maps below `status` that are of an earlier generation."""
    return list(_stale_below(body, body.get("status")))


def all_conditions(body: Json) -> Iterator[Json]:
    """Yield each map below `status` that has a type, as a condition does."""
    pending = [body.get("status")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and _is_condition(value):
            yield value
        pending += _children(value)


def without(body: Json, entries: list[Json], named: set[str]) -> Json:
    """Copy an object, and keep of these entries only what tells which they are.

    A condition keeps its type, unless that is `named`: that it is there at all may then be the question.
    """
    stale = {id(entry) for entry in entries}

    def is_identity(key: str, value: Any) -> bool:
        if key == "type":
            return not (isinstance(value, str) and value in named)
        return key in _IDENTITY or key.endswith("Ref")

    def copy(value: Any) -> Any:
        if isinstance(value, list):
            return [copy(each) for each in value]
        if not isinstance(value, dict):
            return value
        if id(value) in stale:
            return {key: each for key, each in value.items() if is_identity(key, each)}
        return {key: copy(each) for key, each in value.items()}

    return body | {"status": copy(body["status"])}


def _stale_below(body: Json, holder: Any) -> Iterator[Json]:
    for child in _children(holder):
        if isinstance(child, dict) and _is_behind(body, child):
            yield child
        else:
            yield from _stale_below(body, child)


def _children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _is_behind(body: Json, entry: Json) -> bool:
    own = status.integer(entry.get(_GENERATION))
    return own is not None and own < status.count(body, "metadata", "generation", default=own)


def _is_condition(entry: Json) -> bool:
    return isinstance(entry.get("type"), str)
