"""Follows a path through a schema, to the schemas that it may reach or to the step that none allows."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jsonpath_ng

from applygate.checks import literals, results, words
from applygate.checks.jsonpath import dialect
from applygate.schema import paths, values
from applygate.schema.document import Schema

# A path of many `..` and filters over a large schema is not worth the event loop's time.
_MAX_VISITS = 20_000
EACH = dialect.Step("[*]", (jsonpath_ng.Slice(0, None, None),))  # every entry of a list


@dataclass(frozen=True)
class Mistake:
    """Why the schema rules a check out, and where in an object a value would prove the schema wrong."""

    message: str
    steps: dialect.Steps
    allowed: Sequence[Schema] = ()  # what may be there, if it is the value that is ruled out, not the field


@dataclass(frozen=True)
class Place:
    """A path, and every schema that it may have reached."""

    schemas: Sequence[Schema]
    steps: dialect.Steps = ()  # with every entry in place of a filter
    text: str = ""  # the path as a message spells it


def field(name: str) -> dialect.Step:
    """Return the step to the field of exactly this name."""
    return dialect.Step(f".{name}", (jsonpath_ng.Fields(name),))


class Walk:
    """One walk through a schema, with a budget of visits. When that runs out, it finds no fault."""

    def __init__(self, in_cel: bool, masked: bool) -> None:
        self._in_cel = in_cel  # advice is then in CEL's syntax
        self._masked = masked  # messages then repeat no literal
        self._visits_left = _MAX_VISITS

    def follow(self, place: Place, *steps: dialect.Step) -> Place | Mistake:
        """Take steps from a place. A step fails only if it fails in all of the place's schemas."""
        for step in steps:
            reached = self._step(place, step)
            if isinstance(reached, Mistake):
                return reached
            place = reached
        return place

    def compare(self, place: Place, literal: values.Scalar, equal: bool) -> Mistake | None:
        """Say why no value at a place can be `equal` to a literal, or else be ordered against it."""
        fits = values.can_be if equal else values.can_have_type_of
        if any(fits(schema, literal) for schema in place.schemas):
            return None
        return self._wrong_value(place, literal, typed=True)

    def compare_text(self, place: Place, text: str) -> Mistake | None:
        """Say why no value at a place can be spelt as this text."""
        meanings = literals.meanings(text)
        if any(values.can_be(schema, each, as_text=True) for schema in place.schemas for each in meanings):
            return None
        return self._wrong_value(place, text, typed=False)

    def _wrong_value(self, place: Place, literal: values.Scalar, typed: bool) -> Mistake:
        why = literals.explain(place.schemas, literal, typed, self._masked)
        return Mistake(f"in the schema, {place.text} {why}", place.steps, place.schemas)

    def _step(self, place: Place, step: dialect.Step) -> Place | Mistake:
        here = place.schemas
        text = place.text + results.spell((step,), masked=True)
        steps = (*place.steps, EACH if step.filter else step)
        self._visits_left -= len(here) * max(1, len(step.nodes))
        if self._visits_left < 0:
            return Place([paths.ANYTHING], steps, text)
        nodes = EACH.nodes if step.filter else step.nodes
        found = paths.distinct(schema for node in nodes for schema in _advance(node, here))
        if found and step.filter:
            return self._filter(step.filter, Place(found, steps, f"{place.text}[*]")) or Place(
                found, steps, text
            )
        if found:
            return Place(found, steps, text)
        if isinstance(key := nodes[0], dialect.DottedKey) and _advance_by_names(key.parts[:1], here):
            return self.follow(place, *map(field, key.parts))  # to name the part that is wrong
        return Mistake(_explain(step, here, place.text, self._in_cel), steps)

    def _filter(self, test: dialect.Filter, entries: Place) -> Mistake | None:
        """Say why no entry can pass a filter."""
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
        return [*paths.descendants(here)]
    if isinstance(node, jsonpath_ng.Wildcard):
        return [child for schema in here for child in paths.children(schema)]
    if isinstance(node, dialect.DottedKey):
        return [*_advance_by_names(node.fields, here), *_advance_by_names(node.parts, here)]
    if isinstance(node, jsonpath_ng.Fields):
        return [*_advance_by_names(node.fields, here)]
    return [paths.entry(schema) for schema in here]


def _advance_by_names(names: Sequence[str], here: Sequence[Schema]) -> Sequence[Schema]:
    for name in names:
        here = paths.distinct(paths.field(schema, name) for schema in here)
    return here


def _explain(step: dialect.Step, here: Sequence[Schema], where: str, in_cel: bool) -> str:
    """Say why a step cannot follow the path `where`, and suggest what was meant."""
    place = where.removesuffix(".") or "the object"
    known = {name for schema in here for name in paths.names(schema)}
    if not step.nodes or not isinstance(step.nodes[0], jsonpath_ng.Fields):
        return f"in the schema, {place} is not a list" + (f"; it has {words.listing(known)}" if known else "")
    name = step.nodes[0].fields[0]
    if all(paths.is_scalar(schema) for schema in here):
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
