"""Follow a check's path through a schema, and explain a field or a value that the schema does not allow."""

import difflib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jsonpath_ng

from applygate.checks import expression, words
from applygate.checks.jsonpath import dialect
from applygate.schema import structure
from applygate.schema.document import Schema

# A path with many `..` and filters over a large schema would block the event loop for too long.
_MAX_VISITS = 20_000
EACH = dialect.PathStep("[*]", (jsonpath_ng.Slice(0, None, None),))  # every entry of a list

_TYPE_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "an integer",
    "number": "a number",
    "object": "a map",
    "string": "text",
}
# Common mistakes: what kubectl prints in place of a Pod's phase, and what people write for a boolean.
_SYNONYMS = {
    **dict.fromkeys(("completed", "complete"), "succeeded"),
    **dict.fromkeys(("error", "evicted"), "failed"),
    **dict.fromkeys(("yes", "on", "1"), "true"),
    **dict.fromkeys(("no", "off", "0"), "false"),
}


@dataclass(frozen=True)
class Mistake:
    """Why the schema rules out a check, and the path at which a real value would prove the schema wrong."""

    message: str
    steps: dialect.PathSteps
    # the schemas at that path, if the field exists and only the value is ruled out
    allowed: Sequence[Schema] = ()


@dataclass(frozen=True)
class Place:
    """A path, and every schema that it may have reached."""

    schemas: Sequence[Schema]
    steps: dialect.PathSteps = ()  # with `[*]` in place of each filter
    text: str = ""  # the path as it appears in messages


def field(name: str) -> dialect.PathStep:
    """Return the step to the field of exactly this name."""
    return dialect.PathStep(f".{name}", (jsonpath_ng.Fields(name),))


class SchemaWalk:
    """One traversal of a schema, with a budget of visits. Once the budget is spent, it finds no mistake."""

    def __init__(self, in_cel: bool, masked: bool) -> None:
        self._in_cel = in_cel  # write advice in CEL's syntax
        self._masked = masked  # repeat no literal in messages
        self._visits_left = _MAX_VISITS

    def follow(self, place: Place, *steps: dialect.PathStep) -> Place | Mistake:
        """Take steps from a place. A step fails only if it fails in all of the place's schemas."""
        for step in steps:
            reached = self._step(place, step)
            if isinstance(reached, Mistake):
                return reached
            place = reached
        return place

    def compare(self, place: Place, literal: structure.Scalar, equal: bool) -> Mistake | None:
        """Return a Mistake if no value at a place can be compared with a literal: by `==` if `equal`, else by
        order.
        """
        fits = structure.can_be if equal else structure.can_have_type_of
        if any(fits(schema, literal) for schema in place.schemas):
            return None
        return self._wrong_value(place, literal, typed=True)

    def compare_text(self, place: Place, text: str) -> Mistake | None:
        """Return a Mistake if no value at a place can be written as this text."""
        possible = meanings(text)
        if any(structure.can_be(schema, each, as_text=True) for schema in place.schemas for each in possible):
            return None
        return self._wrong_value(place, text, typed=False)

    def _wrong_value(self, place: Place, literal: structure.Scalar, typed: bool) -> Mistake:
        why = explain_literal(place.schemas, literal, typed, self._masked)
        return Mistake(f"in the schema, {place.text} {why}", place.steps, place.schemas)

    def _step(self, place: Place, step: dialect.PathStep) -> Place | Mistake:
        here = place.schemas
        text = place.text + dialect.format_path((step,), masked=True)
        steps = (*place.steps, EACH if step.filter else step)
        self._visits_left -= len(here) * max(1, len(step.nodes))
        if self._visits_left < 0:
            return Place([structure.ANYTHING], steps, text)
        nodes = EACH.nodes if step.filter else step.nodes
        found = structure.distinct(schema for node in nodes for schema in _advance(node, here))
        if found and step.filter:
            mistake = self._filter(step.filter, Place(found, steps, f"{place.text}[*]"))
            return mistake or Place(found, steps, text)
        if found:
            return Place(found, steps, text)
        if isinstance(key := nodes[0], dialect.DottedKey) and _advance_by_names(key.parts[:1], here):
            return self.follow(place, *map(field, key.parts))  # to name the part that is wrong
        return Mistake(_explain(step, here, place.text, self._in_cel), steps)

    def _filter(self, test: dialect.Filter, entries: Place) -> Mistake | None:
        """Return a Mistake if no list entry can pass a filter."""
        for path, other in ((test.left, test.right), (test.right, test.left)):
            if not isinstance(path, tuple):
                continue
            reached = self.follow(entries, *path)
            if isinstance(reached, Mistake):
                return reached
            if not isinstance(other, tuple) and (
                mistake := self.compare(reached, other, test.operator == "==")
            ):
                return mistake
        return None


def _advance(node: Any, here: Sequence[Schema]) -> list[Schema | None]:
    """Return the schemas that one node of a path leads to, with None for each dead end."""
    if isinstance(node, jsonpath_ng.Descendants):
        return [*structure.descendants(here)]
    if isinstance(node, jsonpath_ng.Wildcard):
        return [child for schema in here for child in structure.children(schema)]
    if isinstance(node, dialect.DottedKey):
        return [*_advance_by_names(node.fields, here), *_advance_by_names(node.parts, here)]
    if isinstance(node, jsonpath_ng.Fields):
        return [*_advance_by_names(node.fields, here)]
    return [structure.entry(schema) for schema in here]


def _advance_by_names(names: Sequence[str], here: Sequence[Schema]) -> Sequence[Schema]:
    for name in names:
        here = structure.distinct(structure.field(schema, name) for schema in here)
    return here


def _explain(step: dialect.PathStep, here: Sequence[Schema], where: str, in_cel: bool) -> str:
    """Say why a step cannot follow the path `where`, and suggest what was meant."""
    place = where.removesuffix(".") or "the object"
    known = {name for schema in here for name in structure.names(schema)}
    if not step.nodes or not isinstance(step.nodes[0], jsonpath_ng.Fields):
        return f"in the schema, {place} is not a list" + (f"; it has {words.listing(known)}" if known else "")
    name = step.nodes[0].fields[0]
    if all(structure.is_scalar(schema) for schema in here):
        fix = "write a key with dots as ['a.b']" if in_cel else "write a dot in a key as \\."
        return f"in the schema, {place} is a plain value, with no field {name}; {fix}"
    if not known:
        return (
            f"in the schema, {place} is a list, with no field {name}; pick an entry, as in {place}[0].{name}"
        )
    missing = f"the schema has no field {name} {'below' if where.endswith('.') else 'in'} {place}"
    folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    if nearest := difflib.get_close_matches(name.casefold()[:100], folded, n=1):
        return f"{missing}; did you mean {folded[nearest[0]]}"
    return f"{missing}; it has {words.listing(known)}"


def meanings(text: str) -> list[structure.Scalar]:
    """List the values that this text can stand for in a `jsonpath=` check."""
    if text in ("true", "false"):
        return [text, text == "true"]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text):
        return [text, int(text)]
    return [text, float(text)] if expression.NUMBER.fullmatch(text) else [text]


def explain_literal(schemas: Sequence[Schema], literal: structure.Scalar, typed: bool, masked: bool) -> str:
    """Say what these schemas allow instead of a literal. The result follows the field's name in a message.

    A `typed` literal comes from CEL or a filter, where text has quotes. With `masked`, it is not repeated.
    """

    def show(value: object) -> str:
        return words.line(value if isinstance(value, str) and not typed else json.dumps(value), 64)

    types = sorted({each for schema in schemas for each in structure.types(schema)})
    listed = [each for schema in schemas for each in structure.choices(schema)]
    if listed and all(map(structure.choices, schemas)):
        allowed = f"is one of {words.listing(map(show, listed))}"
    else:
        allowed = f"is {' or '.join(_TYPE_NAMES.get(each, each) for each in types)}"
    if masked:
        return f"{allowed}, and so never the expected value"
    found = f"{allowed}, and never {show(literal)}"
    if set(types) <= {"array", "object"} and not listed:
        return f"{found}; go on to a field or an entry"
    meant = _nearest(schemas, listed, str(literal))
    return found if meant is None else f"{found}; did you mean {show(meant)}"


def _nearest(schemas: Sequence[Schema], listed: list[structure.Scalar], text: str) -> structure.Scalar | None:
    """Find the allowed value that a literal was most likely meant to be."""
    folded = text.casefold()[:100]
    candidates = [*listed, True, False, text]
    if expression.NUMBER.fullmatch(text) and float(text).is_integer():
        candidates.append(int(float(text)))
    elif expression.NUMBER.fullmatch(text):
        candidates.append(float(text))
    allowed = [each for each in candidates if any(structure.can_be(schema, each) for schema in schemas)]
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
