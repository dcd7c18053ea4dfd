"""Find mistakes in a check, such as a misspelt field, by comparing the check with the kind's schema.

A field that the schema allows may still appear later. So only what the schema certainly rules out is a
mistake.
"""

from collections.abc import Iterator

from applygate.checks import expression, schema_walk, words
from applygate.checks.cel import type_checking
from applygate.checks.jsonpath.paths import follow
from applygate.checks.schema_walk import Mistake, Place, SchemaWalk
from applygate.model.objects import Json
from applygate.schema import structure
from applygate.schema.document import Schema

_MAX_DEPTH = 5
_CONDITIONS = schema_walk.field("status"), schema_walk.field("conditions")


def find(check: expression.Check, schema: Schema, masked: bool) -> Mistake | None:
    """Return the mistake that keeps every object of this schema from meeting the check, or None.

    With `masked`, the message does not repeat the value that the check expects.
    """
    match check:
        case expression.JsonPath():
            walk = SchemaWalk(in_cel=False, masked=masked)
            reached = walk.follow(Place([schema]), *check.steps)
            if isinstance(reached, Mistake):
                return reached
            return None if check.value is None else walk.compare_text(reached, check.value)
        case expression.Condition():
            return _condition_mistake(check, schema, masked)
        case expression.Cel():
            return type_checking.find(check.source, schema, masked)
    return None


def disproves(body: Json, mistake: Mistake) -> bool:
    """Return whether an object has a value that, according to the mistake, its schema does not allow.

    The schema is then unreliable: an aggregated API need not enforce it, and an object may be older than it.
    """
    try:
        found = follow(mistake.steps, body).matches.values()
    except expression.InvalidCheck:
        return True
    return any(
        value is not None and not any(structure.can_be(schema, value) for schema in mistake.allowed)
        for value in found
    )


def _condition_mistake(check: expression.Condition, schema: Schema, masked: bool) -> Mistake | None:
    """Return why no object of this schema can have the condition, and which check would work instead."""
    walk = SchemaWalk(in_cel=False, masked=masked)
    listed = walk.follow(Place([schema]), *_CONDITIONS)
    if isinstance(listed, Mistake):
        status = structure.field(schema, "status")
        if status and (nested := min(_nested_conditions(status, ".status", 0), key=len, default=None)):
            message = (
                f"this kind keeps its conditions in {nested}, so use {check.as_json_path(nested, masked)}"
            )
        else:
            message = f"this kind has no conditions, so use healthy, create or jsonpath=: {listed.message}"
        return Mistake(message, _CONDITIONS)
    entries = walk.follow(listed, schema_walk.EACH)
    if isinstance(entries, Mistake):
        message = f"this kind's conditions are no list, so use jsonpath= or cel=: {entries.message}"
        return Mistake(message, entries.steps)
    for name, wanted, hide in (("type", check.type, False), ("status", check.status, masked)):
        place = walk.follow(entries, schema_walk.field(name))
        if isinstance(place, Mistake):
            known = words.listing(each for entry in entries.schemas for each in structure.names(entry))
            advice = "use jsonpath= or cel= on one of those, or on another field of .status"
            return Mistake(f"this kind's conditions have no {name}, only {known}; {advice}", place.steps)
        if not any(_allows_text(each, wanted) for each in place.schemas):
            why = schema_walk.explain_literal(place.schemas, wanted, typed=False, masked=hide)
            return Mistake(f"in the schema, a condition's {name} {why}", place.steps, place.schemas)
    return None


def _allows_text(schema: Schema, text: str) -> bool:
    """Return whether the schema allows a value that is written as this text, ignoring case."""
    if listed := structure.choices(schema):
        return text.casefold() in (str(each).casefold() for each in listed)
    return any(structure.can_be(schema, each) for each in schema_walk.meanings(text.casefold()))


def _nested_conditions(schema: Schema, path: str, depth: int) -> Iterator[str]:
    """Yield the JSONPath of each list of conditions below a schema."""
    if depth > _MAX_DEPTH:
        return
    if structure.is_list(schema) and (entry := structure.entry(schema)):
        if path.endswith(".conditions") and "type" in structure.names(entry):
            yield path
        else:
            yield from _nested_conditions(entry, f"{path}[*]", depth + 1)
    if isinstance(any_key := schema.node.get("additionalProperties"), dict):
        yield from _nested_conditions(schema.at(any_key), f"{path}.*", depth + 1)
    for name in structure.names(schema):
        if child := structure.field(schema, name):
            yield from _nested_conditions(child, f"{path}.{name}", depth + 1)
