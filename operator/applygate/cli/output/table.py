"""Lays out tables of objects. A long table is folded: the rows that need no attention are only counted."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.terminal import Line, Part, Style

LONG = 20  # a table with more rows is folded
_NARROWEST_MESSAGE = 40
_STYLES: dict[str, Style] = {
    **dict.fromkeys(("Applied", "Current", "Met", "Pruned", "Released"), "green"),
    **dict.fromkeys(("Failed", "NotFound"), "red"),
    "-": "dim",
}


class Row(NamedTuple):
    """One row of a table."""

    key: object  # identifies the row from one version of the table to the next
    names: dict[str, str]  # the cells that identify the object, by column
    states: dict[str, Part]  # the coloured cells that show its state, by column
    message: str
    fold: str = ""  # the words under which a folded table counts the row; empty if the row is always shown


def state_cell(state: str, reason: str | None = None) -> Part:
    """Return the coloured cell of a state, with its reason if there is one."""
    return f"{state} ({reason})" if reason else state, _STYLES.get(state, "yellow")


def lines(rows: Sequence[Row], width: int | None) -> Iterator[Line]:
    """Yield the rows in aligned columns. Messages are wrapped to `width`, unless that is None."""
    if not rows:
        return
    titles: list[Part] = [(title, "bold") for title in (*rows[0].names, *rows[0].states)]
    cells = [[*_name_cells(row), *row.states.values()] for row in rows]
    sizes = [max(len(line[column][0]) for line in (titles, *cells)) + 2 for column in range(len(titles))]
    room = None if width is None else width - sum(sizes)
    longest = max(len(row.message) for row in rows)
    beside = room is None or room >= min(longest, _NARROWEST_MESSAGE)  # otherwise messages go below rows

    def padded(line: list[Part]) -> list[Part]:
        return [(text.ljust(size), style) for (text, style), size in zip(line, sizes, strict=True)]

    yield [*padded(titles), ("MESSAGE" if longest and beside else "", "bold")]
    for row, line in zip(rows, cells, strict=True):
        if beside:
            first, *rest = terminal.wrap(row.message, room) or [""]
            yield [*padded(line), (first, "")]
            yield from terminal.lines(rest, indent=sum(sizes))
        else:
            yield padded(line)
            yield from terminal.lines(terminal.wrap(row.message, width and width - 4), indent=4)


def folded_lines(rows: Sequence[Row], width: int | None, full: bool) -> Iterator[Line]:
    """Yield a table, which is folded if it is long, unless `full`."""
    counts = [] if full else folded_counts(rows)
    yield from lines([row for row in rows if not (counts and row.fold)], width)
    if counts:
        yield fold_note(counts)


def folded_counts(rows: Sequence[Row]) -> list[str]:
    """Return phrases that count the folded rows, such as `12 met`. A short table has none."""
    folds = collections.Counter(row.fold for row in rows if row.fold and len(rows) > LONG)
    return [f"{number} {words}" for words, number in sorted(folds.items())]


def fold_note(counts: Sequence[str]) -> Line:
    """Return the line below a folded table."""
    return [((f"Not shown: {'; '.join(counts)}. " if counts else "") + "Use --full to see every row.", "dim")]


def _name_cells(row: Row) -> list[Part]:
    return [(terminal.clean(text), "") for text in row.names.values()]
