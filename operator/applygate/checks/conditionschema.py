"""Finds why a `condition=` check can never be met on a kind, by the kind's schema."""

import json
from collections.abc import Iterator

from applygate.checks import expression, literals, schemawalk, words
from applygate.checks.schemawalk import Mistake, Place, Walk
from applygate.schema import paths, values
from applygate.schema.document import Schema

_MAX_DEPTH = 5
_CONDITIONS = schemawalk.field("status"), schemawalk.field("conditions")


def find(check: expression.Condition, schema: Schema, masked: bool) -> Mistake | None:
    """Say why no object of this schema has the condition, and which check would work instead."""
    walk = Walk(in_cel=False, masked=masked)
    listed = walk.follow(Place([schema]), *_CONDITIONS)
    if isinstance(listed, Mistake):
        status = paths.field(schema, "status")
        if status and (nested := min(_nested_conditions(status, ".status", 0), key=len, default=None)):
            message = (
                f"this kind keeps its conditions in {nested}, so use {path_check(nested, check, masked)}"
            )
        else:
            message = f"this kind has no conditions, so use healthy, create or jsonpath=: {listed.message}"
        return Mistake(message, _CONDITIONS)
    entries = walk.follow(listed, schemawalk.EACH)
    if isinstance(entries, Mistake):
        message = f"this kind's conditions are no list, so use jsonpath= or cel=: {entries.message}"
        return Mistake(message, entries.steps)
    for name, wanted, hide in (("type", check.type, False), ("status", check.status, masked)):
        place = walk.follow(entries, schemawalk.field(name))
        if isinstance(place, Mistake):
            known = words.listing(each for entry in entries.schemas for each in paths.names(entry))
            advice = "use jsonpath= or cel= on one of those, or on another field of .status"
            return Mistake(f"this kind's conditions have no {name}, only {known}; {advice}", place.steps)
        if not any(_may_read(each, wanted) for each in place.schemas):
            why = literals.explain(place.schemas, wanted, typed=False, masked=hide)
            return Mistake(f"in the schema, a condition's {name} {why}", place.steps, place.schemas)
    return None


def path_check(conditions: str, check: expression.Condition, masked: bool) -> str:
    """Spell the `jsonpath=` check that asks the same of the conditions at another path."""
    # Unlike `condition=`, a path minds case.
    status = (
        check.status.capitalize() if check.status.casefold() in ("true", "false", "unknown") else check.status
    )
    path = f"{conditions}[?(@.type=={json.dumps(check.type)})].status"
    return f"jsonpath={{{path}}}={'STATUS' if masked else status}"


def _may_read(schema: Schema, text: str) -> bool:
    """Whether the schema allows a value that is spelt as this text, in any case."""
    if listed := values.choices(schema):
        return text.casefold() in (str(each).casefold() for each in listed)
    return any(values.can_be(schema, each) for each in literals.meanings(text.casefold()))


def _nested_conditions(schema: Schema, path: str, depth: int) -> Iterator[str]:
    """Yield the path of each list of typed conditions below a schema."""
    if depth > _MAX_DEPTH:
        return
    if paths.is_list(schema) and (entry := paths.entry(schema)):
        if path.endswith(".conditions") and "type" in paths.names(entry):
            yield path
        else:
            yield from _nested_conditions(entry, f"{path}[*]", depth + 1)
    if isinstance(any_key := schema.node.get("additionalProperties"), dict):
        yield from _nested_conditions(schema.at(any_key), f"{path}.*", depth + 1)
    for name in paths.names(schema):
        if child := paths.field(schema, name):
            yield from _nested_conditions(child, f"{path}.{name}", depth + 1)
