"""Finds many secret values in a text at once, in linear time, however the text quotes them.

A long value is searched for piece by piece, so it is also found where the API server has shortened it.
"""

import json
import re
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Sequence

SHORT = 6  # a shorter string counts only as a whole word, since any other match is a coincidence
_PIECE = 24
# No message keeps this much of either end of a text, so the middle of a longer text is dropped unsearched.
_END = 16 << 10
_WORD = re.compile(r"\w")
# How the server prints a byte slice, and the start of a value that it could not convert.
_GO_BYTES = re.compile(r"\[\](?:byte|uint8)\{[^}]*+\}?|\[\d++(?: \d++){3,}+\]")
_GO_VALUE = re.compile(r"&?value\.\w++\{")

Span = tuple[int, int]

_PLAIN = re.compile(r"[-.\w]*", re.ASCII)  # no way of quoting changes these characters
_GO_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))


class Index:
    """An index of strings, for which the work at each position of a text does not depend on their number."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._whole: set[str] = set()  # the strings that are shorter than a piece
        # the pieces of longer strings, each with its string and offset
        self._pieces: dict[str, tuple[str, int]] = {}
        self._lengths: dict[str, set[int]] = {}  # the lengths in `_whole`, by the first SHORT characters
        self._initials: set[str] = set()  # the first characters of strings shorter than SHORT
        for string in sorted(strings):
            size = len(string)
            if size >= _PIECE:
                for at in (*range(0, size - _PIECE, _PIECE), size - _PIECE):
                    self._pieces[string[at : at + _PIECE]] = string, at
                continue
            self._whole.add(string)
            if size < SHORT:
                self._initials.add(string[0])
            else:
                self._lengths.setdefault(string[:SHORT], set()).add(size)

    def find(self, text: str, places: Iterable[int]) -> Iterator[Span]:
        """Yield the span of each string that starts at one of these positions."""
        for at in places:
            if piece := self._pieces.get(text[at : at + _PIECE]):
                yield _widened(text, at, *piece)
            sizes = self._lengths.get(text[at : at + SHORT], ())
            if fitting := [size for size in sizes if text[at : at + size] in self._whole]:
                yield at, at + max(fitting)
            if text[at] in self._initials and _starts_word(text, at):
                for end in range(at + 1, min(at + SHORT, len(text) + 1)):
                    if text[at:end] in self._whole and not _WORD.match(text, end):
                        yield at, end


def replace(text: str, indexes: Sequence[Index], names: Iterable[str], mask: str) -> str:
    """Put `mask` in place of whatever the indexes find, unless the match lies within one of the `names`."""
    spans = list(_go_values(text))
    places: Sequence[int] = range(len(text))
    if len(text) > 2 * _END:
        places = [*range(_END), *range(len(text) - _END, len(text))]
        # includes the rest of a value that starts in the middle
        spans.append((_END, len(text) - _END + 2 * _PIECE))
    named_until: dict[int, int] = {}  # for each position within a name, where the name ends
    for name in sorted(set(names), key=len):
        for start, end in ((0, _END), (max(len(text) - _END, _END), len(text))):
            while (start := text.find(name, start, end)) >= 0:
                named_until |= dict.fromkeys(range(start, start + len(name)), start + len(name))
                start += len(name)
    for index in indexes:
        spans += (span for span in index.find(text, places) if span[1] > named_until.get(span[0], 0))
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += text[done:start], mask
        done = max(done, end)
    return "".join(parts) + text[done:]


def _starts_word(text: str, at: int) -> bool:
    """Return whether a word may start here. The `n` of an escaped line break is not part of a word."""
    return at == 0 or not _WORD.match(text, at - 1) or text[max(at - 2, 0) : at] in (r"\n", r"\t")


def _widened(text: str, at: int, string: str, offset: int) -> Span:
    """Return the span of a matched piece, widened by as much of the neighbouring pieces as also matches."""
    before = _shared(text[max(at - _PIECE, 0) : at][::-1], string[max(offset - _PIECE, 0) : offset][::-1])
    after = _shared(text[at + _PIECE : at + 2 * _PIECE], string[offset + _PIECE : offset + 2 * _PIECE])
    return at - before, at + _PIECE + after


def _shared(one: str, other: str) -> int:
    """Return the length of the common prefix of two strings."""
    if one == other:
        return len(one)
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _go_values(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _GO_BYTES.finditer(text))
    if found := _GO_VALUE.search(text):
        end = text.rfind("}", found.end()) + 1
        yield found.start(), end or len(text)


def quoted_forms(values: Iterable[str]) -> set[str]:
    """Return each value as it is, line by line, on one line, and escaped as by Go, JSON,
    Python, YAML and URLs.
    """
    found = set(values)
    for value in [each for each in found if not _PLAIN.fullmatch(each)]:
        found.update(map(str.strip, value.splitlines()))
        found.update((" ".join(value.split()), value.replace("'", "''"), repr(value)[1:-1]))
        in_url = urllib.parse.quote(value, safe="", errors="replace")
        found.update((in_url, in_url.replace("%20", "+")))
        escaped = {json.dumps(value)[1:-1], *(_escape(value, way) for way in (_as_go, _as_json, _as_go_json))}
        for quoted in escaped - {value}:
            # A quotation may be quoted in turn.
            found.update((quoted, _escape(quoted, _as_go), _escape(quoted, _as_json)))
    return found - {""}


def _escape(value: str, way: Callable[[str], str]) -> str:
    return value.translate({ord(char): way(char) for char in set(value)})


def _as_go(char: str) -> str:
    """Escape a character as Go's %q does."""
    if char in _GO_ESCAPES:
        return "\\" + _GO_ESCAPES[char]
    if char.isprintable():
        return char
    code = ord(char)
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _as_json(char: str) -> str:
    if char >= " " and char not in '"\\':
        return char
    return json.dumps(char)[1:-1]


def _as_go_json(char: str) -> str:
    return f"\\u{ord(char):04x}" if char in "<>&\u2028\u2029" else _as_json(char)
