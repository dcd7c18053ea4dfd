"""Check a CEL expression against a kind's schema, and find a mistake that keeps it from ever being true.

A mistake counts only if the expression depends on that part. A mistake on one side of `||` does not count,
nor does one that `has()` or `.?` guards.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from applygate.checks import schema_walk
from applygate.checks.cel import references
from applygate.checks.jsonpath.dialect import COMPARISONS
from applygate.checks.schema_walk import Mistake, Place, SchemaWalk
from applygate.schema import structure
from applygate.schema.document import Schema

_MAX_DEPTH = 48
_PRECEDENCE = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))
_WORDS = {"true": True, "false": False, "null": None}
_PLAIN_TEXT = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
_INTEGER = re.compile(r"[0-9]{1,19}")
_DECIMAL = re.compile(r"[0-9]{1,19}\.[0-9]{1,19}")

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LAZY_METHODS = ("or", "orValue", "optMap", "optFlatMap")  # their arguments may never be evaluated


@dataclass(frozen=True)
class Node:
    """One node of a syntax tree: an operation and its operands.

    | op | value | args |
    |---|---|---|
    | `literal`, `name` | the value or the name | |
    | `.`, `.?` | the field | what it is selected from |
    | `[`, `[?` | | the container and the index |
    | `call`, `method` | the function | the arguments, after the receiver of a method |
    | an operator, `?:`, `list` | | the operands |
    | `other` | | whatever is in it: a map, or a literal that is not worth decoding |
    """

    op: str
    value: Any = None
    args: tuple["Node", ...] = ()


class _UnreadableError(Exception):
    pass


@functools.lru_cache(maxsize=256)
def parse(source: str) -> Node | None:
    """Return the syntax tree of an expression, or None if it is malformed or nested too deeply.

    The library's parser needs a worker process. This one does not, and does not decide what is valid.
    """
    parser = _Parser(references.tokens(source))
    try:
        tree = parser.expression(0)
    except _UnreadableError:
        return None
    return tree if parser.peek() == "" else None


class _Parser:
    """A recursive descent parser.

    `depth` bounds the height of the tree, so that walking it cannot overflow the stack.
    """

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens
        self._at = 0

    def peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def expression(self, depth: int) -> Node:
        test = self._binary(0, depth)
        if not self._accept("?"):
            return test
        then = self.expression(depth + 1)
        self._expect(":")
        return Node("?:", args=(test, then, self.expression(depth + 1)))

    def _binary(self, level: int, depth: int) -> Node:
        if level == len(_PRECEDENCE):
            return self._unary(depth)
        node = self._binary(level + 1, depth)
        while self.peek() in _PRECEDENCE[level]:
            operator = self._next()
            if operator in ("&&", "||") and node.op == operator:  # a long chain stays flat
                node = Node(operator, args=(*node.args, self._binary(level + 1, depth)))
            else:
                depth += 1
                node = Node(operator, args=(node, self._binary(level + 1, depth)))
        return node

    def _unary(self, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise _UnreadableError
        if self._accept("!"):
            return Node("!", args=(self._unary(depth + 1),))
        if self._accept("-"):
            inner = self._unary(depth + 1)
            is_number = inner.op == "literal" and type(inner.value) in (int, float)
            return Node("literal", -inner.value) if is_number else Node("-", args=(inner,))
        node = self._primary(depth + 1)
        while self.peek() in (".", ".?", "[", "[?"):
            opener = self._next()
            depth += 1
            if depth > _MAX_DEPTH:
                raise _UnreadableError
            if opener in ("[", "[?"):
                node = Node(opener, args=(node, self.expression(depth)))
                self._expect("]")
                continue
            name = self._next().strip("`")
            if self._accept("("):
                node = Node("method", name, (node, *self._until(")", depth)))
            else:
                node = Node(opener, name, (node,))
        return node

    def _primary(self, depth: int) -> Node:
        token = self._next()
        if token == "(":
            node = self.expression(depth)
            self._expect(")")
            return node
        if token == "[":
            return Node("list", args=self._until("]", depth))
        if token == "{":
            return Node("other", args=self._until("}", depth))
        if token in _WORDS:
            return Node("literal", _WORDS[token])
        if _PLAIN_TEXT.fullmatch(token):
            return Node("literal", token[1:-1])
        if _INTEGER.fullmatch(token) or _DECIMAL.fullmatch(token):
            return Node("literal", float(token) if "." in token else int(token))
        if token.isidentifier():
            return Node("call", token, self._until(")", depth)) if self._accept("(") else Node("name", token)
        if token[0].isdecimal() or token[-1] in "'\"":
            return Node("other")
        raise _UnreadableError

    def _until(self, closer: str, depth: int) -> tuple[Node, ...]:
        """Read expressions up to a closing bracket."""
        found = []
        while not self._accept(closer):
            found.append(self.expression(depth))
            if self.peek() != closer and not self._accept(":"):
                self._expect(",")
        return tuple(found)

    def _next(self) -> str:
        if not (token := self.peek()):
            raise _UnreadableError
        self._at += 1
        return token

    def _accept(self, token: str) -> bool:
        if self.peek() != token:
            return False
        self._at += 1
        return True

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise _UnreadableError


@dataclass(frozen=True)
class _Value:
    """What the schema proves about a subexpression. Each Mistake that is set explains one such fact."""

    place: Place | None = None  # where in the object its value comes from
    error: Mistake | None = None  # it always fails to evaluate
    false: Mistake | None = None  # it is never true
    true: Mistake | None = None  # it is never false
    empty: Mistake | None = None  # it is always an empty list, or the size of an empty list

    @property
    def never_true(self) -> Mistake | None:
        return self.error or self.false

    @property
    def never_false(self) -> Mistake | None:
        return self.error or self.true


Scope = Mapping[str, _Value]  # the variables, by name


def find(source: str, schema: Schema, masked: bool) -> Mistake | None:
    """Return why the expression is true for no object of this schema, or None if it may be true."""
    if (tree := parse(source)) is None:
        return None
    scope = {"self": _Value(Place([schema], text="self"))}
    return _TypeChecker(SchemaWalk(in_cel=True, masked=masked)).value(tree, scope).never_true


def compared_with_field(source: str) -> str | None:
    """Return `quantity` or `semver` if such a value is tested for equality with a field, which it never has.

    The compiler cannot see this mistake, since a field may have any type.
    """
    nodes = [tree] if (tree := parse(source)) else []
    for node in nodes:
        nodes += node.args
        if node.op in ("==", "!=") and any(each.op == "." for each in node.args):
            for each in node.args:
                if each.op == "call" and each.value in ("quantity", "semver"):
                    return str(each.value)
    return None


class _TypeChecker:
    """Evaluate a syntax tree against a schema instead of an object, to a _Value for each node."""

    def __init__(self, walk: SchemaWalk) -> None:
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
        if node.op in COMPARISONS:
            written = self._compare(node.op, parts[0], node.args[1])
            return (
                written or self._compare(_MIRRORED.get(node.op, node.op), parts[1], node.args[0]) or _Value()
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
        key = None
        if node.op == ".":
            key = node.value
        elif node.args[1].op == "literal":
            key = node.args[1].value
        if holder.empty:
            return _Value(error=holder.empty)
        if holder.place is None or key == "*":
            return _Value()
        if key is None:
            return self._entries(holder)
        step = schema_walk.field(key) if isinstance(key, str) else replace(schema_walk.EACH, text=f"[{key}]")
        reached = self._walk.follow(holder.place, step)
        return _Value(error=reached) if isinstance(reached, Mistake) else _Value(reached)

    def _entries(self, holder: _Value) -> _Value:
        """Return the value of an arbitrary entry of a list.

        Unless `holder` is certainly a list, nothing is known.
        """
        if holder.place is None or not all(map(structure.is_list, holder.place.schemas)):
            return _Value()
        reached = self._walk.follow(holder.place, schema_walk.EACH)
        return _Value(reached if isinstance(reached, Place) else None)

    def _compare(self, sign: str, left: _Value, right: Node) -> _Value | None:
        """Return the value of a comparison with a literal, or None if the schema proves nothing about it."""
        if right.op != "literal" or right.value is None:
            return None
        if left.empty and type(right.value) is int:
            return _Value(true=left.empty) if COMPARISONS[sign](0, right.value) else _Value(false=left.empty)
        mistake = left.place and self._walk.compare(left.place, right.value, equal=sign in ("==", "!="))
        if not mistake:
            return None
        return {"==": _Value(false=mistake), "!=": _Value(true=mistake)}.get(sign, _Value(error=mistake))

    def _loop(self, node: Node, scope: Scope) -> _Value:
        """Return the value of a macro such as `all`.

        A mistake counts even if an empty list would make it true.
        """
        holder = self.value(node.args[0], scope)
        if holder.error:
            return _Value(error=holder.error)
        inner = {**scope, node.args[1].value: self._entries(holder)}
        first, *rest = (self.value(each, inner) for each in node.args[2:])
        # A misspelt field is a mistake even under a negation, where it would make the expression true.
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
    """Return whether any part of an expression tests for the presence of a field."""
    asks = node.op in (".?", "[?") or (node.op == "call" and node.value == "has")
    is_key_test = node.op == "in" and node.args[0].op == "literal"
    return asks or is_key_test or any(map(_is_guarded, node.args))
