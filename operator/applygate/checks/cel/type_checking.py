"""Finds the mistake that keeps a CEL expression from ever being true on a kind, by the kind's schema.

A mistake counts only where the expression needs that part: one side of `||` does not, nor does what `has()`
or `.?` guards.
"""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace

from applygate.checks import schemawalk
from applygate.checks.cel import references, syntax_tree
from applygate.checks.cel.syntax_tree import Node
from applygate.checks.schemawalk import Mistake, Place, Walk
from applygate.schema import paths
from applygate.schema.document import Schema

_COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LAZY_METHODS = ("or", "orValue", "optMap", "optFlatMap")  # their arguments may never be evaluated


@dataclass(frozen=True)
class _Value:
    """What is certain of a part of an expression. Each Mistake is the reason why."""

    place: Place | None = None  # where in the object it comes from
    error: Mistake | None = None  # it cannot be evaluated
    false: Mistake | None = None  # it is not true
    true: Mistake | None = None  # it is not false
    empty: Mistake | None = None  # it is a list of nothing, or the size of one

    @property
    def never_true(self) -> Mistake | None:
        return self.error or self.false

    @property
    def never_false(self) -> Mistake | None:
        return self.error or self.true


Scope = Mapping[str, _Value]  # the variables, by name


def find(source: str, schema: Schema, masked: bool) -> Mistake | None:
    """Say why the expression is true of no object of this schema, or return None if it may be."""
    if (tree := syntax_tree.parse(source)) is None:
        return None
    scope = {"self": _Value(Place([schema], text="self"))}
    return _Reader(Walk(in_cel=True, masked=masked)).value(tree, scope).never_true


class _Reader:
    """Works out the _Value of each part of a tree."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk

    def value(self, node: Node, scope: Scope) -> _Value:
        if node.op == "name":
            return scope.get(node.value, _Value())
        if node.op == "method" and len(node.args) > 2 and node.args[1].op == "name":
            if node.value in references.MACROS:
                return self._loop(node, scope)
            if node.value == "bind":
                return self.value(
                    node.args[-1], {**scope, node.args[1].value: self.value(node.args[2], scope)}
                )
        if node.op == "call" and node.value == "has":
            return _Value()
        lazy = node.op == "method" and node.value in _LAZY_METHODS
        parts = [self.value(each, scope) for each in (node.args[:1] if lazy else node.args)]
        if node.op in ("&&", "||", "!", "?:"):
            return _logic(node.op, parts)
        if error := next((each.error for each in parts if each.error), None):
            return _Value(error=error)
        if node.op in (".", "["):
            return self._select(node, parts[0])
        if node.op in _COMPARE:
            return self._compare(node.op, parts[0], node.args[1]) or (
                self._compare(_MIRRORED.get(node.op, node.op), parts[1], node.args[0]) or _Value()
            )
        if node.op == "in" and node.args[1].op == "list":
            options = [self._compare("==", parts[0], each) or _Value() for each in node.args[1].args]
            return _Value(false=_all(*(each.false for each in options)))
        if node.op == "in" and (entries := self._entries(parts[1])).place:
            return self._compare("==", entries, node.args[0]) or _Value()
        is_size = node.op in ("call", "method") and node.value == "size" and len(parts) == 1
        return _Value(empty=parts[0].empty) if is_size else _Value()

    def _select(self, node: Node, holder: _Value) -> _Value:
        """Return the value of a field or an index."""
        key = node.value if node.op == "." else node.args[1].value if node.args[1].op == "literal" else None
        if holder.empty:
            return _Value(error=holder.empty)
        if holder.place is None or key == "*":
            return _Value()
        if key is None:
            return self._entries(holder)
        step = schemawalk.field(key) if isinstance(key, str) else replace(schemawalk.EACH, text=f"[{key}]")
        reached = self._walk.follow(holder.place, step)
        return _Value(error=reached) if isinstance(reached, Mistake) else _Value(reached)

    def _entries(self, holder: _Value) -> _Value:
        """Return the value of any entry of what is certainly a list. Of anything else, nothing is known."""
        if holder.place is None or not all(map(paths.is_list, holder.place.schemas)):
            return _Value()
        reached = self._walk.follow(holder.place, schemawalk.EACH)
        return _Value(reached if isinstance(reached, Place) else None)

    def _compare(self, sign: str, left: _Value, right: Node) -> _Value | None:
        """Return the value of a comparison with a literal, or None if nothing is certain of it."""
        if right.op != "literal" or right.value is None:
            return None
        if left.empty and type(right.value) is int:
            return _Value(true=left.empty) if _COMPARE[sign](0, right.value) else _Value(false=left.empty)
        mistake = left.place and self._walk.compare(left.place, right.value, equal=sign in ("==", "!="))
        if not mistake:
            return None
        return {"==": _Value(false=mistake), "!=": _Value(true=mistake)}.get(sign, _Value(error=mistake))

    def _loop(self, node: Node, scope: Scope) -> _Value:
        """Return the value of a macro. That it would be true of an empty list excuses no mistake."""
        holder = self.value(node.args[0], scope)
        if holder.error:
            return _Value(error=holder.error)
        inner = {**scope, node.args[1].value: self._entries(holder)}
        first, *rest = (self.value(each, inner) for each in node.args[2:])
        # A misspelt field is no way to say "none", so it is a mistake under a negation too.
        typo = None if _is_guarded(node.args[2]) else _missing_field(first.never_true)
        if error := first.error or typo or next((each.error for each in rest), None):
            return _Value(error=error)
        if node.value == "all":
            return _Value(false=first.false, true=first.true)
        if node.value in ("exists", "exists_one"):
            return _Value(false=holder.empty or first.false)
        is_filtered = node.value == "filter" or bool(rest)
        return _Value(
            None if node.value == "map" else holder.place,
            empty=holder.empty or (first.false if is_filtered else None),
        )


def _logic(sign: str, parts: list[_Value]) -> _Value:
    """Return the value of a logical operator. In CEL, `false && error` is false, and `true || error` true."""
    if sign == "!":
        return _Value(error=parts[0].error, false=parts[0].true, true=parts[0].false)
    branches = parts[1:] if sign == "?:" else parts
    not_true = [each.never_true for each in branches]
    not_false = [each.never_false for each in branches]
    return _Value(
        error=(parts[0].error if sign == "?:" else None) or _all(*(each.error for each in branches)),
        false=_any(*not_true) if sign == "&&" else _all(*not_true),
        true=_any(*not_false) if sign == "||" else _all(*not_false),
    )


def _any(*mistakes: Mistake | None) -> Mistake | None:
    return next(filter(None, mistakes), None)


def _all(*mistakes: Mistake | None) -> Mistake | None:
    return _any(*mistakes) if all(mistakes) else None


def _missing_field(mistake: Mistake | None) -> Mistake | None:
    return mistake if mistake and not mistake.allowed else None


def _is_guarded(node: Node) -> bool:
    """Whether any part of an expression asks if a field is there."""
    asks = node.op in (".?", "[?") or (node.op == "call" and node.value == "has")
    is_key_test = node.op == "in" and node.args[0].op == "literal"
    return asks or is_key_test or any(map(_is_guarded, node.args))
