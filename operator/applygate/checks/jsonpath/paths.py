"""Follows a path in kubectl's JSONPath dialect through an object, with bounded work."""

import functools
import operator
from dataclasses import dataclass, field
from typing import Any

import jsonpath_ng

from applygate.checks.errors import InvalidCheck
from applygate.checks.jsonpath import dialect
from applygate.model.objects import Json, Path

# For one path on one object. Unions and `..` would otherwise multiply without end.
MAX_VISITS = 50_000

_COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Trail:
    """The result of following a path: what it matched, or else how far it got.

    With no matches, `steps[taken]` found nothing in the values `before`.
    """

    matches: dict[Path, Any]
    taken: int
    before: list[Any]


def locate(path: str, body: Json) -> list[Path]:
    """List the concrete places that a path matches, nulls too, each once. Indexes count from the start."""
    return list(follow(dialect.read(path), body).matches)


def locate_all(paths: tuple[str, ...], body: Json) -> set[Path]:
    """The places that any of these paths match. What several begin with is followed once for them all."""
    found: set[Path] = set()
    pending = [(_merged(paths), [jsonpath_ng.DatumInContext(body)], MAX_VISITS)]
    while pending:
        fork, here, visits_left = pending.pop()
        if fork.is_an_end:
            found.update(map(_Walk(visits_left).place, here))
        for step, rest in fork.onward.values():
            if there := (walk := _Walk(visits_left)).step(step, here):
                pending.append((rest, there, walk.visits_left))
    return found


@dataclass
class _Fork:
    """Where paths that have begun alike end, or go on."""

    onward: dict[str, tuple[dialect.Step, "_Fork"]] = field(default_factory=dict)  # by the step's text
    is_an_end: bool = False


@functools.lru_cache(maxsize=64)
def _merged(paths: tuple[str, ...]) -> _Fork:
    root = _Fork()
    for path in paths:
        fork = root
        for step in dialect.read(path):
            fork = fork.onward.setdefault(step.text, (step, _Fork()))[1]
        fork.is_an_end = True
    return root


def follow(steps: dialect.Steps, body: Any) -> Trail:
    """Follow a parsed path through an object. Raises InvalidCheck after MAX_VISITS values."""
    walk = _Walk()
    here = [jsonpath_ng.DatumInContext(body)]
    for taken, step in enumerate(steps):
        found = walk.step(step, here)
        if not found:
            return Trail({}, taken, [datum.value for datum in here])
        here = found
    return Trail({walk.place(datum): datum.value for datum in here}, len(steps), [])


def compared(test: dialect.Filter, lists: list[Any]) -> list[Any]:
    """List the values that a filter tested in the entries of these lists, to explain why none passed."""
    walk = _Walk()
    side = test.left if isinstance(test.left, tuple) else test.right
    entries = (entry for value in lists if isinstance(value, list) for entry in value)
    return [value for entry in entries for value in walk.operand(side, entry)]


def tested(steps: dialect.Steps, body: Any, trail: Trail) -> list[Path]:
    """List the places that the filters of a path looked at, in the entries that lead to its matches."""
    found: list[Path] = []
    for taken, step in enumerate(steps, start=1):
        if step.filter:
            for operand in (step.filter.left, step.filter.right):
                if operand and isinstance(operand, tuple):
                    entries = follow(steps[:taken], body).matches
                    on_the_way = {
                        match[:length] for length in set(map(len, entries)) for match in trail.matches
                    }
                    for place in entries.keys() & on_the_way:
                        found += (place + inner for inner in follow(operand, entries[place]).matches)
    return found


class _Walk:
    """One walk through an object, with a budget of visits.

    It takes one step at a time, so that the budget is checked before results can multiply.
    """

    def __init__(self, visits_left: int = MAX_VISITS) -> None:
        self.visits_left = visits_left

    def spend(self, visits: int) -> None:
        self.visits_left -= visits
        if self.visits_left < 0:
            raise InvalidCheck(
                f"the path visits more than {MAX_VISITS} values; name fields in place of .., * and unions"
            )

    def step(self, step: dialect.Step, here: list[Any]) -> list[Any]:
        """Return all that one step reaches from the matches so far."""
        found = []
        for datum in here:
            if step.filter and isinstance(datum.value, list):
                self.spend(len(datum.value))
                entries = jsonpath_ng.Wildcard().find(datum)
                found += [entry for entry in entries if self.passes(step.filter, entry.value)]
            for node in step.nodes:
                more = node.find(datum)
                self.spend(1 + len(more))
                found += more
        return found

    def operand(self, operand: dialect.Operand, entry: Any) -> list[Any]:
        """Return the values of one side of a filter: a literal, or what its path finds in the entry."""
        if not isinstance(operand, tuple):
            return [operand]
        here = [jsonpath_ng.DatumInContext(entry)]
        for step in operand:
            if not (here := self.step(step, here)):
                break
        return [datum.value for datum in here if datum.value is not None]

    def passes(self, test: dialect.Filter, entry: Any) -> bool:
        """Whether a list's entry passes a filter."""
        left = self.operand(test.left, entry)
        if not test.operator:
            return bool(left)
        right = self.operand(test.right, entry)
        self.spend(len(left) * len(right))
        return any(_comparable(a, b) and _COMPARE[test.operator](a, b) for a in left for b in right)

    def place(self, datum: Any) -> Path:
        """Return the keys and indexes that lead from the root to a match."""
        parts: list[str | int] = []
        while datum.context is not None:
            if isinstance(datum.path, jsonpath_ng.Index):
                parts.append(datum.path.indices[0] % len(datum.context.value))
            else:
                parts.append(datum.path.fields[0])
            datum = datum.context
        self.spend(len(parts) // 8)
        return tuple(reversed(parts))


def _comparable(a: Any, b: Any) -> bool:
    types = {type(a), type(b)}
    return types <= {int, float} or types in ({str}, {bool})
