"""Parse kubectl's JSONPath into a flat list of jsonpath-ng nodes, in one pass and without recursion."""

import functools
import operator
import re
from dataclasses import dataclass
from typing import Any

import jsonpath_ng

from applygate.checks import InvalidCheck, words

MAX_LENGTH = 4096
MAX_STEPS = 64
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_QUOTED = re.compile(QUOTED, re.DOTALL)
_NAME = re.compile(r"""(?:[^\s.,\[\]{}()$@!<>=|&'"\\]|\\.)++""", re.DOTALL)
_PART = re.compile(r"(?:[^.\\]|\\.)++", re.DOTALL)
_SLICE = re.compile(r"(-?[0-9]{1,18})?\s*:\s*(-?[0-9]{1,18})?(?:\s*:\s*(-?[0-9]{1,18})?)?")
_INDEX = re.compile(r"-?[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_OPERATOR = re.compile(r"==|!=|<=|>=|<|>")


@dataclass(frozen=True)
class PathStep:
    """One step of a path, such as `.status` or `[0,1]`, with the text that it was parsed from.

    Several nodes are a union. A filter step has no nodes, and selects among the entries of a list.
    """

    text: str
    nodes: tuple[Any, ...] = ()
    filter: "Filter | None" = None


PathSteps = tuple[PathStep, ...]
Operand = PathSteps | str | int | float | bool


@dataclass(frozen=True)
class Filter:
    """The test in `[?(...)]`. Each side is a literal, or a path from the list's entry."""

    left: Operand
    operator: str = ""  # empty if the filter only tests that `left` exists
    right: Operand = ()


class DottedKey(jsonpath_ng.Fields):  # type: ignore[misc]
    """`['a.b']`: the key with that whole name or, if there is none, `.a.b` as in kubectl."""

    def __init__(self, name: str, parts: list[str]) -> None:
        super().__init__(name)
        self.parts = parts

    def find(self, datum: Any) -> list[Any]:
        found: list[Any] = super().find(datum)
        if found:
            return found
        found = [datum]
        for part in self.parts:
            found = [match for each in found for match in jsonpath_ng.Fields(part).find(each)]
        return found


@functools.lru_cache(maxsize=1024)
def read(path: str) -> PathSteps:
    """Parse a path written as `{.a.b}`, `.a.b`, `a.b` or `$.a.b`, or raise InvalidCheck."""
    if len(path) > MAX_LENGTH:
        raise InvalidCheck(f"the path is longer than {MAX_LENGTH} characters; shorten it")
    text = path.strip()
    if text.startswith("{"):
        if not text.endswith("}"):
            raise InvalidCheck("the path's { is never closed; write it as {.status.phase}")
        text = text[1:-1].strip()
    if text.startswith("range "):
        raise InvalidCheck("a path is not a template; write [*] in place of range, as in {.items[*].name}")
    if text.startswith(("$", "@")):
        text = text[1:]
    elif _NAME.match(text):
        text = "." + text
    if text in ("", "."):
        raise InvalidCheck("the path is empty; name a field, as in {.status.phase}")
    parser = _Parser(text)
    steps = parser.steps(in_filter=False)
    if parser.at < len(text):
        raise parser.error(
            "write one path, as in {.status.phase}, with a backslash before such a sign in a key"
        )
    return steps


def format_path(steps: PathSteps, masked: bool) -> str:
    """Write a path for a message. With `masked`, hide its filters, since they may hold a value."""
    return words.line("".join("[?(...)]" if masked and step.filter else step.text for step in steps), 150)


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def _key(name: str) -> Any:
    return jsonpath_ng.Wildcard() if name == "*" else jsonpath_ng.Fields(name)


def _quoted_key(text: str) -> Any:
    name = _unescape(text)
    parts = [_unescape(part) for part in _PART.findall(text)]
    is_path = 1 < len(parts) <= MAX_STEPS and ".".join(parts) == name and "*" not in parts
    return DottedKey(name, parts) if is_path else _key(name)


class _Parser:
    """A cursor over the text of a path, with a method to parse each part of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def error(self, fix: str) -> InvalidCheck:
        """Build the error for the character at the cursor, with advice on how to fix it."""
        found = repr(self.text[self.at]) if self.at < len(self.text) else "end"
        return InvalidCheck(f"unexpected {found} at character {self.at + 1} of the path; {fix}")

    def peek(self, literal: str | tuple[str, ...]) -> bool:
        """Skip blanks, and return whether this text comes next."""
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return self.text.startswith(literal, self.at)

    def accept(self, literal: str) -> bool:
        """Move past this text if it comes next, and return whether it did."""
        if found := self.peek(literal):
            self.at += len(literal)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past a match of the pattern if one comes next, and return it."""
        self.peek("")
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def steps(self, in_filter: bool) -> PathSteps:
        steps: list[PathStep] = []
        while self.peek((".", "[")):
            start = self.at
            if self.peek(".."):
                steps.append(
                    PathStep(".", (jsonpath_ng.Descendants(jsonpath_ng.This(), jsonpath_ng.This()),))
                )
                self.at = start + 1
                if self.peek(".."):  # kubectl reads `...a` as `..a`
                    self.at += 1
                start = self.at
            if self.accept(".") and not self.peek("["):
                if not (name := self.match(_NAME)):
                    raise self.error("a field name must follow a dot")
                steps.append(PathStep(self.text[start : self.at], (_key(_unescape(name[0])),)))
            else:
                steps.append(self.bracket(start, in_filter))
            if len(steps) > MAX_STEPS:
                raise InvalidCheck(f"the path has more than {MAX_STEPS} steps; shorten it")
        return tuple(steps)

    def bracket(self, start: int, in_filter: bool) -> PathStep:
        self.accept("[")
        if self.accept("?"):
            if in_filter:
                raise InvalidCheck("a filter cannot hold another filter; use cel= for that")
            test = self.filter()
            return PathStep(self.text[start : self.at], filter=test)
        nodes = [jsonpath_ng.Index(0) if self.peek("]") else self.member()]
        while self.accept(","):
            nodes.append(self.member())
        if not self.accept("]"):
            raise self.error("close the [ with ]")
        return PathStep(self.text[start : self.at], tuple(nodes))

    def member(self) -> Any:
        """Read one item between brackets: `*`, a quoted key, a slice or an index."""
        if self.accept("*"):
            return jsonpath_ng.Wildcard()
        if found := self.match(_QUOTED):
            return _quoted_key(found[0][1:-1])
        if found := self.match(_SLICE):
            first, end, stride = (None if part is None else int(part) for part in found.groups())
            if stride is not None and stride <= 0:
                raise InvalidCheck("a slice's step must be above 0, as in [0:4:2]")
            return jsonpath_ng.Slice(first or 0, end, stride)
        if found := self.match(_INDEX):
            return jsonpath_ng.Index(int(found[0]))
        raise self.error("brackets hold an index, a slice, *, a 'quoted key' or a ?(filter)")

    def filter(self) -> Filter:
        example = 'write a filter as [?(@.type=="Ready")]'
        if not self.accept("("):
            raise self.error(example)
        test = Filter(self.operand())
        if sign := self.match(_OPERATOR):
            test = Filter(test.left, sign[0], self.operand())
        if self.peek(("||", "&&")):
            raise InvalidCheck("a filter has no || or &&; use cel= for that")
        if not (self.accept(")") and self.accept("]")):
            raise self.error(example)
        if not isinstance(test.left, tuple) and not (test.operator and isinstance(test.right, tuple)):
            raise InvalidCheck(f"the filter names no field; {example}")
        return test

    def operand(self) -> Operand:
        if self.accept("@") or self.peek((".", "[")):
            return self.steps(in_filter=True)
        if found := self.match(_QUOTED):
            return _unescape(found[0][1:-1])
        if found := self.match(_NUMBER):
            return float(found[0]) if found[1] else int(found[0])
        for word, value in (("true", True), ("false", False)):
            if self.accept(word):
                return value
        raise self.error('a filter compares @.field with "text in quotes", a number, true or false')
