"""Parses CEL into a small tree, to tell what an expression reads without loading the library that runs it.

It decides nothing about validity: what it cannot read, it gives no tree for.
"""

import functools
import re
from dataclasses import dataclass
from typing import Any

from applygate.checks.cel import references

_MAX_DEPTH = 48
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))
_WORDS = {"true": True, "false": False, "null": None}
_PLAIN_TEXT = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
_INTEGER = re.compile(r"[0-9]{1,19}")
_DECIMAL = re.compile(r"[0-9]{1,19}\.[0-9]{1,19}")


@dataclass(frozen=True)
class Node:
    """One operation and its operands.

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
    """Return the tree of an expression, or None if it is malformed or nested too deeply."""
    parser = _Parser(references.tokens(source))
    try:
        tree = parser.expression(0)
    except _UnreadableError:
        return None
    return tree if parser.peek() == "" else None


class _Parser:
    """A cursor over tokens. `depth` bounds the height of the tree, so that walking it cannot overflow."""

    def __init__(self, tokens: list[str]) -> None:
        self._tokens = tokens
        self._at = 0

    def peek(self) -> str:
        return self._tokens[self._at] if self._at < len(self._tokens) else ""

    def expression(self, depth: int) -> Node:
        test = self._binary(0, depth)
        if not self._takes("?"):
            return test
        then = self.expression(depth + 1)
        self._expect(":")
        return Node("?:", args=(test, then, self.expression(depth + 1)))

    def _binary(self, level: int, depth: int) -> Node:
        if level == len(_LEVELS):
            return self._unary(depth)
        node = self._binary(level + 1, depth)
        while self.peek() in _LEVELS[level]:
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
        if self._takes("!"):
            return Node("!", args=(self._unary(depth + 1),))
        if self._takes("-"):
            inner = self._unary(depth + 1)
            is_number = inner.op == "literal" and type(inner.value) in (int, float)
            return Node("literal", -inner.value) if is_number else Node("-", args=(inner,))
        node = self._primary(depth + 1)
        while self.peek() in (".", ".?", "[", "[?"):
            opener = self._next()
            depth = depth + 1
            if depth > _MAX_DEPTH:
                raise _UnreadableError
            if opener in ("[", "[?"):
                node = Node(opener, args=(node, self.expression(depth)))
                self._expect("]")
                continue
            name = self._next().strip("`")
            if self._takes("("):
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
        if token in ("[", "{"):
            return Node(
                "list" if token == "[" else "other", args=self._until("]" if token == "[" else "}", depth)
            )
        if token in _WORDS:
            return Node("literal", _WORDS[token])
        if _PLAIN_TEXT.fullmatch(token):
            return Node("literal", token[1:-1])
        if _INTEGER.fullmatch(token) or _DECIMAL.fullmatch(token):
            return Node("literal", float(token) if "." in token else int(token))
        if token.isidentifier():
            return Node("call", token, self._until(")", depth)) if self._takes("(") else Node("name", token)
        if token[0].isdecimal() or token[-1] in "'\"":
            return Node("other")
        raise _UnreadableError

    def _until(self, closer: str, depth: int) -> tuple[Node, ...]:
        """Read expressions up to a closing bracket."""
        found = []
        while not self._takes(closer):
            found.append(self.expression(depth))
            if self.peek() != closer and not self._takes(":"):
                self._expect(",")
        return tuple(found)

    def _next(self) -> str:
        if not (token := self.peek()):
            raise _UnreadableError
        self._at += 1
        return token

    def _takes(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def _expect(self, token: str) -> None:
        if not self._takes(token):
            raise _UnreadableError
