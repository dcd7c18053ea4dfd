"""The values that a check spells out: what they may mean, and what to say if the schema rules one out."""

import difflib
import json
import re
from collections.abc import Sequence

from applygate.checks import words
from applygate.schema import values
from applygate.schema.document import Schema

NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "an integer",
    "number": "a number",
    "object": "a map",
    "string": "text",
}
# What kubectl prints for a phase, and what people write for a boolean.
_SYNONYMS = {
    **dict.fromkeys(("completed", "complete"), "succeeded"),
    **dict.fromkeys(("error", "evicted"), "failed"),
    **dict.fromkeys(("yes", "on", "1"), "true"),
    **dict.fromkeys(("no", "off", "0"), "false"),
}


def meanings(text: str) -> list[values.Scalar]:
    """List the values that `jsonpath=` takes this text to stand for."""
    if text in ("true", "false"):
        return [text, text == "true"]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text):
        return [text, int(text)]
    return [text, float(text)] if NUMBER.fullmatch(text) else [text]


def explain(schemas: Sequence[Schema], literal: values.Scalar, typed: bool, masked: bool) -> str:
    """Say what these schemas allow in place of a literal, to follow the name of the field.

    A `typed` literal is one of CEL or of a filter, where text has quotes. With `masked`, it is not repeated.
    """

    def spell(value: object) -> str:
        return words.line(value if isinstance(value, str) and not typed else json.dumps(value), 64)

    types = sorted({each for schema in schemas for each in values.types(schema)})
    listed = [each for schema in schemas for each in values.choices(schema)]
    if listed and all(map(values.choices, schemas)):
        allowed = f"is one of {words.listing(map(spell, listed))}"
    else:
        allowed = f"is {' or '.join(_TYPE_NAMES.get(each, each) for each in types)}"
    if masked:
        return f"{allowed}, and so never the expected value"
    found = f"{allowed}, and never {spell(literal)}"
    if set(types) <= {"array", "object"} and not listed:
        return f"{found}; go on to a field or an entry"
    meant = _nearest(schemas, listed, str(literal))
    return found if meant is None else f"{found}; did you mean {spell(meant)}"


def _nearest(schemas: Sequence[Schema], listed: list[values.Scalar], text: str) -> values.Scalar | None:
    """Find the allowed value that a literal was most likely meant to be."""
    folded = text.casefold()[:100]
    candidates = [*listed, True, False, text]
    if NUMBER.fullmatch(text) and float(text).is_integer():
        candidates.append(int(float(text)))
    elif NUMBER.fullmatch(text):
        candidates.append(float(text))
    allowed = [each for each in candidates if any(values.can_be(schema, each) for schema in schemas)]
    by_text = {str(each).casefold(): each for each in reversed(allowed)}
    if type(candidates[-1]) is int and candidates[-1] in allowed:
        by_text.setdefault(folded, candidates[-1])
    for guess in (
        folded,
        _SYNONYMS.get(folded),
        *difflib.get_close_matches(folded, by_text, n=1, cutoff=0.7),
    ):
        if guess in by_text:
            return by_text[guess]
    return None
