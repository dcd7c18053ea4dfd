"""Lays out tables of objects.

A long table is folded: rows that need no attention, or that repeat other rows, are only counted.
"""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.terminal import Line, Part, Style

LONG = 20  # a table with more rows is folded
FEW_ALIKE = 3  # how many rows that say the same are shown, if too many rows need attention
_GAP = 2
_DIGIT = re.compile(r"\d")
_APPLIED = ("Applied", "Created", "Changed", "Unchanged")
_NARROWEST_MESSAGE = 40
_STYLES: dict[str, Style] = {
    **dict.fromkeys((*_APPLIED, "Current", "Met", "Pruned", "Released"), "green"),
    **dict.fromkeys(("Failed", "NotFound"), "red"),
    "-": "dim",
}


class Row(NamedTuple):
    """One row of a table."""

    key: object  # identifies the row from one version of the table to the next
    names: dict[str, str]  # the cells that identify the object, by column
    states: dict[str, Part]  # the coloured cells that show its state, by column
    message: str
    fold: str = ""  # the words under which a folded table counts the row; empty if the row needs attention

    @property
    def state(self) -> Part:
        """The row's states as one phrase. Until an object is applied, its health is an earlier release's."""
        first, *others = self.states.values()
        states = [first, *(each for each in others if first[0] in _APPLIED and each[0] != "-")]
        return ", ".join(text for text, _ in states), states[-1][1]

    @property
    def likeness(self) -> tuple[str, ...]:
        """A key that is equal for rows whose states and messages differ only in names and numbers."""
        name = self.names["OBJECT"].rpartition("/")[2]
        words = (word for word in self.message.split() if name not in word and not _DIGIT.search(word))
        return self.state[0], *words


def state_cell(state: str, reason: str | None = None) -> Part:
    """Return the coloured cell of a state, with its reason if there is one."""
    return f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")


def lines(rows: Sequence[Row], width: int | None) -> Iterator[Line]:
    """Yield the rows in aligned columns, which are fitted to `width` unless that is None.

    No cell is cut, so a name can always be copied. The cells after an overlong one go on the next line.
    """
    if not rows:
        return
    titles: list[Part] = [(title, "bold") for title in (*rows[0].names, *rows[0].states)]
    cells = [[*_name_cells(row), *row.states.values()] for row in rows]
    sizes = _column_sizes([titles, *cells], width)
    room = None if width is None else width - sum(sizes)
    longest = max(len(row.message) for row in rows)
    longest_word = max((len(word) for row in rows for word in row.message.split()), default=0)
    # Messages that lack the room go below their rows.
    beside = room is None or room >= max(min(longest, _NARROWEST_MESSAGE), longest_word)

    yield from _placed(titles, sizes, width, ("MESSAGE" if longest and beside else "", "bold"))
    for row, line in zip(rows, cells, strict=True):
        if beside:
            first, *rest = terminal.wrap(row.message, room) or [""]
            yield from _placed(line, sizes, width, (first, ""))
            yield from terminal.lines(rest, indent=sum(sizes))
        else:
            yield from _placed(line, sizes, width, ("", ""))
            yield from terminal.lines(terminal.wrap(row.message, width and width - 4), indent=4)


def _column_sizes(cells: Sequence[Sequence[Part]], width: int | None) -> list[int]:
    """Return the size of each column, with its gap. The first row holds the titles.

    While the table is too wide, the column with the longest cell is narrowed to its next shorter cell.
    """
    lengths = [
        sorted({max(len(text), len(column[0][0])) + _GAP for text, _ in column})
        for column in zip(*cells, strict=True)
    ]
    while width is not None and sum(each[-1] for each in lengths) - _GAP > width:
        if not (reducible := [each for each in lengths if len(each) > 1]):
            break
        max(reducible, key=lambda each: each[-1]).pop()
    return [each[-1] for each in lengths]


def _placed(cells: Sequence[Part], sizes: Sequence[int], width: int | None, message: Part) -> Iterator[Line]:
    """Yield the lines of one row. A cell starts a new line if the cell before it is in the way."""
    line: list[Part] = []
    used = 0
    for (text, style), start in zip((*cells, message), (0, *itertools.accumulate(sizes)), strict=True):
        if not text:
            continue
        if width is not None and start + len(text) > width:
            start = min(start, _GAP)
        if line and used + _GAP > start:
            yield from terminal.fitted([line], width)
            line = []
            used = 0
        line += (" " * (start - used), ""), (text, style)
        used = start + len(text)
    yield from terminal.fitted([line], width)


def folded_lines(rows: Sequence[Row], width: int | None, full: bool) -> Iterator[Line]:
    """Yield a table, which is folded if it is long, unless `full`."""
    shown, hidden = (rows, []) if full else fold(rows)
    yield from lines(shown, width)
    if hidden:
        yield from terminal.fitted([fold_note(counts(hidden))], width)


def fold(rows: Sequence[Row]) -> tuple[Sequence[Row], Sequence[Row]]:
    """Split a table into the rows to show and the rows that are only counted."""
    if len(rows) <= LONG:
        return rows, []
    shown = [row for row in rows if not row.fold]
    hidden = [row for row in rows if row.fold]
    if len(shown) <= LONG:
        return shown, hidden
    seen = collections.Counter[object]()
    examples: list[Row] = []
    for row in shown:
        seen[likeness := row.likeness] += 1
        (examples if seen[likeness] <= FEW_ALIKE else hidden).append(row)
    return examples, hidden


def counts(rows: Sequence[Row]) -> list[str]:
    """Return phrases that count rows, such as `12 met`."""
    states = (row.fold or row.state[0].replace(", ", " and ") for row in rows)
    found = collections.Counter(each[:1].lower() + each[1:] for each in states)
    return [f"{number} {words}" for words, number in sorted(found.items())]


def fold_note(counts: Sequence[str]) -> Line:
    """Return the line below a folded table."""
    return [((f"Not shown: {'; '.join(counts)}. " if counts else "") + "Use --full to see every row.", "dim")]


def _name_cells(row: Row) -> list[Part]:
    return [(terminal.clean(text), "") for text in row.names.values()]
