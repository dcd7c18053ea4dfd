"""Finds many strings in a text at once, in linear time.

A long string is looked for piece by piece, so it is also found where someone else has cut it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

SHORT = 6  # a string below this length counts only as a whole word: elsewhere it is a coincidence
_PIECE = 24
# No message keeps this much of either end, so the middle of a longer text is dropped instead of searched.
_END = 16 << 10
_WORD = re.compile(r"\w")
# How the server prints a byte slice, and the start of a value that it could not convert.
_GO_BYTES = re.compile(r"\[\](?:byte|uint8)\{[^}]*+\}?|\[\d++(?: \d++){3,}+\]")
_GO_VALUE = re.compile(r"&?value\.\w++\{")

Span = tuple[int, int]


class Index:
    """Strings, arranged so that the work at each place in a text does not depend on their number."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._whole: set[str] = set()  # those that are shorter than a piece
        self._pieces: dict[str, tuple[str, int]] = {}  # of the others, with the string and the offset in it
        self._lengths: dict[str, set[int]] = {}  # of those in `_whole`, by their first SHORT characters
        self._initials: set[str] = set()  # of those that are shorter still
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
        """Yield where the strings are, of those that start at one of these places."""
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
    """Put `mask` in place of whatever the indexes find, unless that lies within one of the `names`."""
    spans = list(_go_values(text))
    places: Sequence[int] = range(len(text))
    if len(text) > 2 * _END:
        places = [*range(_END), *range(len(text) - _END, len(text))]
        spans.append((_END, len(text) - _END + 2 * _PIECE))  # with the rest of a value that began in it
    named_until: dict[int, int] = {}  # for each place within a name, where that ends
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
    """Whether no word goes on here. The `n` of an escaped line break is not part of one."""
    return at == 0 or not _WORD.match(text, at - 1) or text[max(at - 2, 0) : at] in (r"\n", r"\t")


def _widened(text: str, at: int, string: str, offset: int) -> Span:
    """The span of a piece that was found, with as much of the pieces on either side as is there too."""
    before = _shared(text[max(at - _PIECE, 0) : at][::-1], string[max(offset - _PIECE, 0) : offset][::-1])
    after = _shared(text[at + _PIECE : at + 2 * _PIECE], string[offset + _PIECE : offset + 2 * _PIECE])
    return at - before, at + _PIECE + after


def _shared(one: str, other: str) -> int:
    """How many characters two strings have in common at their start."""
    if one == other:
        return len(one)
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _go_values(text: str) -> Iterator[Span]:
    yield from (found.span() for found in _GO_BYTES.finditer(text))
    if found := _GO_VALUE.search(text):
        end = text.rfind("}", found.end()) + 1
        yield found.start(), end or len(text)
