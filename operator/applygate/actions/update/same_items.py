"""Which item of a manifest's list is which item of the live one, where a wrong match would do harm. Pure."""

import collections
from typing import Any

import orjson

from applygate.model import fields
from applygate.model.objects import Path, dig

_Fact = tuple[Path, bytes]  # a leaf of an item, and its value as JSON
_MOST_PAIRS = 10_000  # of items that are weighed against each other


def pair(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Map each index of `new` to that of the same item in `old`. In doubt, an item is left unmatched.

    Items with a name or another merge key are matched by it. Others are matched if they are equal, or if they
    agree on more of what tells them from the rest than they differ on. Plain values go by their position.
    """
    for before, after in fields.merge_keys(old, new):
        if len(set(before)) == len(before) and len(set(after)) == len(after):
            index = {value: position for position, value in enumerate(before)}
            return {position: index[value] for position, value in enumerate(after) if value in index}
    if not all(isinstance(item, dict) for item in old + new):
        return {position: position for position in range(min(len(old), len(new)))}

    old_facts, new_facts = ([_facts(item) for item in side] for side in (old, new))
    equals: dict[frozenset[_Fact], collections.deque[int]] = collections.defaultdict(collections.deque)
    for position, facts in enumerate(old_facts):
        equals[facts].append(position)
    paired = {position: equals[facts].popleft() for position, facts in enumerate(new_facts) if equals[facts]}
    rest_old = sorted(position for left in equals.values() for position in left)
    rest_new = [position for position in range(len(new)) if position not in paired]
    if not 0 < len(rest_old) * len(rest_new) <= _MOST_PAIRS:
        return paired

    common = frozenset.intersection(*old_facts) if len(old) > 1 else frozenset()
    scores = {(o, n): _likeness(old_facts[o], new_facts[n], common) for o in rest_old for n in rest_new}
    best_old = {n: _best({o: scores[o, n] for o in rest_old}) for n in rest_new}
    for o in rest_old:
        if (n := _best({n: scores[o, n] for n in rest_new})) is not None and best_old[n] == o:
            paired[n] = o
    return paired


def _best(scores: dict[int, int]) -> int | None:
    """The item whose score is above zero and above all others, if there is one."""
    top = max(scores.values())
    best = [position for position, score in scores.items() if score == top]
    return best[0] if top > 0 and len(best) == 1 else None


def _facts(item: Any) -> frozenset[_Fact]:
    values = ((path, dig(item, *path)) for path in fields.leaves(item))
    return frozenset((path, orjson.dumps(value)) for path, value in values if value is not None)


def _likeness(one: frozenset[_Fact], other: frozenset[_Fact], common: frozenset[_Fact]) -> int:
    """The telling values that two items share, less the fields on which they disagree."""
    shared = one & other
    disagreements = {path for path, _ in one - shared} & {path for path, _ in other - shared}
    return len(shared - common) - len(disagreements)
