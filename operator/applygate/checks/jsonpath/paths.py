"""Evaluate a parsed JSONPath against an object, with a bound on the work."""

import functools
from dataclasses import dataclass, field
from typing import Any

import jsonpath_ng

from applygate.checks import InvalidCheck
from applygate.checks.jsonpath import dialect
from applygate.model.objects import Json, Path

# The limit for one path on one object. Unions and `..` could otherwise multiply the matches without end.
MAX_VISITS = 50_000


@dataclass(frozen=True)
class PathResult:
    """The result of following a path: its matches, or else how far it got.

    With no matches, `steps[taken]` is the step that failed, and `before` holds the values that it was tried
    on.
    """

    matches: dict[Path, Any]
    taken: int
    before: list[Any]


def locate(path: str, body: Json) -> list[Path]:
    """List the keys and indexes that lead to each match of a path, including nulls. No index is negative."""
    return list(follow(dialect.read(path), body).matches)


def locate_all(paths: tuple[str, ...], body: Json) -> set[Path]:
    """Return the locations that any of these paths match. A prefix that paths share is followed only once."""
    found: set[Path] = set()
    pending = [(_prefix_tree(paths), [jsonpath_ng.DatumInContext(body)], MAX_VISITS)]
    while pending:
        tree, here, visits_left = pending.pop()
        if tree.is_an_end:
            found.update(map(_Walk(visits_left).place, here))
        for step, rest in tree.children.values():
            if there := (walk := _Walk(visits_left)).step(step, here):
                pending.append((rest, there, walk.visits_left))
    return found


@dataclass
class _PrefixTree:
    """A node in a prefix tree of paths."""

    children: dict[str, tuple[dialect.PathStep, "_PrefixTree"]] = field(
        default_factory=dict
    )  # by the step's text
    is_an_end: bool = False


@functools.lru_cache(maxsize=64)
def _prefix_tree(paths: tuple[str, ...]) -> _PrefixTree:
    root = _PrefixTree()
    for path in paths:
        tree = root
        for step in dialect.read(path):
            tree = tree.children.setdefault(step.text, (step, _PrefixTree()))[1]
        tree.is_an_end = True
    return root


def follow(steps: dialect.PathSteps, body: Any) -> PathResult:
    """Follow a parsed path through an object. Raises InvalidCheck after MAX_VISITS values."""
    walk = _Walk()
    here = [jsonpath_ng.DatumInContext(body)]
    for taken, step in enumerate(steps):
        found = walk.step(step, here)
        if not found:
            return PathResult({}, taken, [datum.value for datum in here])
        here = found
    return PathResult({walk.place(datum): datum.value for datum in here}, len(steps), [])


def compared(test: dialect.Filter, lists: list[Any]) -> list[Any]:
    """List the values that a filter compared in the entries of these lists, to explain why none passed."""
    walk = _Walk()
    side = test.left if isinstance(test.left, tuple) else test.right
    entries = (entry for value in lists if isinstance(value, list) for entry in value)
    return [value for entry in entries for value in walk.operand(side, entry)]


def tested(steps: dialect.PathSteps, body: Any, result: PathResult) -> list[Path]:
    """List the locations that a path's filters read, in the list entries that lead to its matches."""
    found: list[Path] = []
    for taken, step in enumerate(steps, start=1):
        if step.filter:
            for operand in (step.filter.left, step.filter.right):
                if operand and isinstance(operand, tuple):
                    entries = follow(steps[:taken], body).matches
                    on_the_way = {
                        match[:length] for length in set(map(len, entries)) for match in result.matches
                    }
                    for place in entries.keys() & on_the_way:
                        found += (place + inner for inner in follow(operand, entries[place]).matches)
    return found


class _Walk:
    """One traversal of an object, with a budget of visited values.

    It takes one step at a time, so that the budget is checked before the matches can multiply.
    """

    def __init__(self, visits_left: int = MAX_VISITS) -> None:
        self.visits_left = visits_left

    def spend(self, visits: int) -> None:
        self.visits_left -= visits
        if self.visits_left < 0:
            raise InvalidCheck(
                f"the path visits more than {MAX_VISITS} values; name fields in place of .., * and unions"
            )

    def step(self, step: dialect.PathStep, here: list[Any]) -> list[Any]:
        """Return everything that one step reaches from the matches so far."""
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
        """Return whether a list's entry passes a filter."""
        left = self.operand(test.left, entry)
        if not test.operator:
            return bool(left)
        right = self.operand(test.right, entry)
        self.spend(len(left) * len(right))
        return any(
            _comparable(a, b) and dialect.COMPARISONS[test.operator](a, b) for a in left for b in right
        )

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
