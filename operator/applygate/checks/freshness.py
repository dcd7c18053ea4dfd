"""Find the parts of a status that a check's result depends on, and whether they are out of date.

Any map below `status` may have an `observedGeneration` of its own: a condition, or an entry that holds
conditions, such as one parent of an HTTPRoute.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from applygate.checks import status, words
from applygate.model.objects import Json, Path, dig

_GENERATION = "observedGeneration"
# Fields that identify an entry, and so do not go out of date.
_IDENTITY = ("name", "namespace", "id", "controllerName", _GENERATION)


def staleness(body: Json, source: Any, ignore_observed_generation: bool) -> str | None:
    """Say why a part of the status is out of date, or return None. `source=None` is the whole status."""
    stale = status.staleness(body, source, ignore_observed_generation)
    if stale and isinstance(source, dict) and _is_behind(body, source) and not _is_condition(source):
        entry = words.line(words.join("the status entry", source.get("name"), between=" "), 80)
        return stale.replace(words.line(f"condition {source.get('type')}", 80), entry, 1)
    return stale


def sources(body: Json, places: Iterable[Path]) -> tuple[Any, ...]:
    """List the parts of the status that must be up to date for the values at these paths to count.

    Those are the maps along each path that have an `observedGeneration`. None stands for the whole status,
    and is listed unless the value is in `status.conditions`.
    """
    found: dict[Path, Any] = {}
    for place in places:
        if place[:1] != ("status",):
            continue
        if place[1:2] == ("conditions",) and len(place) > 2:
            found[place[:3]] = dig(body, *place[:3])
        else:
            found[()] = None
        value = body["status"]
        for depth, part in enumerate(place[1:], start=2):
            value = value[part]
            if isinstance(value, dict) and status.integer(value.get(_GENERATION)) is not None:
                found[place[:depth]] = value
    return tuple(found[place] for place in sorted(found, key=str))


def stale_entries(body: Json) -> list[Json]:
    """List the outermost maps below `status` whose `observedGeneration` is behind the object's generation."""
    return list(_stale_below(body, body.get("status")))


def all_conditions(body: Json) -> Iterator[Json]:
    """Yield each map below `status` that has a `type`, as a condition does."""
    pending = [body.get("status")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and _is_condition(value):
            yield value
        pending += _children(value)


def blank_entries(body: Json, entries: list[Json], named: set[str]) -> Json:
    """Copy an object, with each of these status entries reduced to the fields that identify it.

    A condition keeps its type, unless the type is in `named`, because a check that names it may test for its
    presence.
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
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _is_behind(body: Json, entry: Json) -> bool:
    own = status.integer(entry.get(_GENERATION))
    return own is not None and own < status.count(body, "metadata", "generation", default=own)


def _is_condition(entry: Json) -> bool:
    return isinstance(entry.get("type"), str)
