"""Tells what is not there yet from a field or value that the kind's schema rules out. In doubt, wait."""

from applygate.checks import conditionschema, expression, words
from applygate.checks.cel import type_checking
from applygate.checks.jsonpath import paths
from applygate.checks.schemawalk import Mistake, Place, Walk
from applygate.model.objects import Json
from applygate.schema import values
from applygate.schema.document import Schema


def unknown_field(check: expression.Check, schema: Schema) -> str | None:
    """Say why no object of this schema can meet the check, or return None if one may."""
    mistake = find(check, schema, masked=False)
    return words.line(mistake.message) if mistake else None


def find(check: expression.Check, schema: Schema, masked: bool) -> Mistake | None:
    """Return the mistake for which no object of this schema can meet the check, if there is one.

    With `masked`, its message does not repeat the value that the check expects.
    """
    match check:
        case expression.JsonPath():
            walk = Walk(in_cel=False, masked=masked)
            reached = walk.follow(Place([schema]), *check.steps)
            if isinstance(reached, Mistake):
                return reached
            return None if check.value is None else walk.compare_text(reached, check.value)
        case expression.Condition():
            return conditionschema.find(check, schema, masked)
        case expression.Cel():
            return type_checking.find(check.source, schema, masked)
    return None


def disproves(body: Json, mistake: Mistake) -> bool:
    """Whether an object has, where the mistake is, something that the schema does not allow there.

    The schema is then no guide: an aggregated API need not keep to it, nor an object that is older than it.
    """
    try:
        found = paths.follow(mistake.steps, body).matches.values()
    except expression.InvalidCheck:
        return True
    return any(
        value is not None and not any(values.can_be(schema, value) for schema in mistake.allowed)
        for value in found
    )
