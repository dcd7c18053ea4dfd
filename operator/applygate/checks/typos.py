"""Tells a field that is not set yet from one that the kind's schema cannot hold. In doubt, wait."""

import difflib
from typing import Any

import jsonpath_ng

from applygate.checks import celtext, dialect, expression, results, words
from applygate.schema import paths
from applygate.schema.document import Schema

# A path of many `..` and filters over a large schema is not worth the event loop's time.
_MAX_VISITS = 20_000


def unknown_field(check: expression.Check, schema: Schema) -> str | None:
    """Say why no object of this schema can hold what the check reads, or return None if one may."""
    walk = _Walk(in_cel=isinstance(check, expression.Cel))
    message = None
    match check:
        case expression.JsonPath():
            message = walk.obstacle(check.steps, [schema], "")
        case expression.Condition():
            if obstacle := walk.obstacle(dialect.read(".status.conditions"), [schema], ""):
                message = f"this kind has no conditions, so use healthy, create or jsonpath=: {obstacle}"
        case expression.Cel():
            for names in celtext.required_chains(check.source):
                if "*" not in names:
                    steps = tuple(dialect.Step(f".{name}", (jsonpath_ng.Fields(name),)) for name in names)
                    message = message or walk.obstacle(steps, [schema], "self")
    return message and words.line(message)


class _Walk:
    """One walk through a schema, with a budget of visits. When that runs out, it finds no fault."""

    def __init__(self, in_cel: bool) -> None:
        self.in_cel = in_cel  # advice is then in CEL's syntax
        self.visits_left = _MAX_VISITS

    def obstacle(self, steps: dialect.Steps, here: list[Schema], start: str) -> str | None:
        """Explain the first step that the schema rules out, or return None. `start` spells the path so far.

        `here` is every schema that the path may have reached; a step fails only if it fails in all.
        """
        for taken, step in enumerate(steps):
            self.visits_left -= len(here) * max(1, len(step.nodes))
            if self.visits_left < 0:
                return None
            where = start + results.spell(steps[:taken], masked=True)
            if step.filter:
                found = paths.distinct(paths.entry(schema) for schema in here)
                for operand in (step.filter.left, step.filter.right):
                    inner = (
                        found and isinstance(operand, tuple) and self.obstacle(operand, found, f"{where}[*]")
                    )
                    if inner:
                        return inner
            else:
                found = paths.distinct(schema for node in step.nodes for schema in _advance(node, here))
            if not found:
                return _explain(step, here, where, self.in_cel)
            here = found
        return None


def _advance(node: Any, here: list[Schema]) -> list[Schema | None]:
    """Return the schemas that one node of a path leads to, with None for each dead end."""
    if isinstance(node, jsonpath_ng.Descendants):
        return [*paths.descendants(here)]
    if isinstance(node, jsonpath_ng.Wildcard):
        return [child for schema in here for child in paths.children(schema)]
    if isinstance(node, jsonpath_ng.Fields):
        return [paths.field(schema, node.fields[0]) for schema in here]
    return [paths.entry(schema) for schema in here]


def _explain(step: dialect.Step, here: list[Schema], where: str, in_cel: bool) -> str:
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
