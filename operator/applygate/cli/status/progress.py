"""Shows a summary as it changes: a table redrawn in place on a terminal, or a line for each change."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TextIO

from applygate.cli import subjects, terminal
from applygate.cli.status import tables
from applygate.cli.terminal import Line, Part
from applygate.model.objects import Json
from applygate.model.reasons import Reason


class Display(Protocol):
    """Somewhere to show the successive summaries of sets and gates."""

    def update(self, summary: Json, last: bool = False) -> None:
        """Show a new summary. The headline of a resource's `last` one is left for the caller to print."""


@contextlib.contextmanager
def display(several: bool = False, full: bool = False) -> Iterator[Display]:
    """Yield the Display that suits standard output. On a terminal, the last table stays after exit.

    With `several` resources, each row says whose it is. With `full`, nothing is folded.
    """
    if not terminal.is_live(sys.stdout):
        yield _Log(several, full)
        return
    screen = _Screen(several, full)
    try:
        with screen.live:
            yield screen
    finally:
        terminal.show(screen.whole)


@contextlib.contextmanager
def row_display(full: bool, live: bool = True) -> Iterator[Callable[[list[tables.Row]], None]]:
    """Yield a function that shows the successive rows of one table, and leaves standard output clean.

    If `live`, a terminal gets a table that goes on exit. Otherwise standard error gets a log.
    """
    if not (live and terminal.is_live(sys.stdout)):
        yield _Log(several=False, full=full).update_rows
        return
    screen = _Screen(several=False, full=full)
    with screen.live:
        yield lambda rows: screen.draw(tables.folded_table(rows, terminal.width(), full))


def _subject(summary: Json) -> str:
    return summary.get("title") or f"{subjects.SHORT[summary['kind']]}/{summary['name']}"


class _Log:
    """Prints a timed line for each row that changes, and the headline when that says something new."""

    def __init__(self, several: bool, full: bool) -> None:
        self._began = time.monotonic()
        self._several = several
        self._full = full
        # What was last printed: of each row, and of each resource's folded rows and headline.
        self._rows: dict[object, tuple[str, str]] = {}
        self._counts: dict[str, list[str]] = {}
        self._headlines: dict[str, tuple[str, str]] = {}

    def update(self, summary: Json, last: bool = False) -> None:
        subject = _subject(summary)
        rows = tables.rows(summary) if summary["reason"] != Reason.NOT_OBSERVED else []
        whose: Part = (f"{subject}: " if self._several else "", "")
        lines: list[Line] = [[whose, *line] for line in self._changes(subject, rows)]
        headline = summary["reason"], summary["message"]
        implied = tables.explains(rows, summary) or (bool(lines) and summary["reason"] == Reason.PROGRESSING)
        if (
            not last
            and headline != self._headlines.get(subject)
            and (summary["ready"] or summary["stalled"] or not implied)
        ):
            lines.append(tables.headline(summary))
        self._headlines[subject] = headline
        self._print(lines, sys.stdout)

    def update_rows(self, rows: list[tables.Row]) -> None:
        self._print(self._changes("", rows), sys.stderr)

    def _print(self, lines: Iterable[Line], stream: TextIO) -> None:
        clock: Part = (f"{time.monotonic() - self._began:4.0f}s  ", "dim")
        terminal.show(([clock, *line] for line in lines), stream)

    def _changes(self, subject: str, rows: list[tables.Row]) -> Iterator[Line]:
        counts = [] if self._full else tables.folded_counts(rows)
        for row in rows:
            key = subject, row.key
            first, *health = row.states.values()
            states = [first, *(each for each in health if first[0] == "Applied" and each[0] != "-")]
            shown = ", ".join(text for text, _ in states), row.message
            # Waiting for its turn is where every object starts. One that was named is followed to its end.
            if shown == self._rows.get(key, ("Pending", "")) or (
                counts and row.fold and key not in self._rows
            ):
                continue
            self._rows[key] = shown
            yield [(f"{_row_name(row)}: ", ""), (shown[0], states[-1][1]), (shown[1] and f": {shown[1]}", "")]
        if counts and counts != self._counts.get(subject):
            self._counts[subject] = counts
            yield [("; ".join(counts), "dim")]


def _row_name(row: tables.Row) -> str:
    namespace = row.names.get("NAMESPACE", "-")
    return row.names["OBJECT"] + ("" if namespace == "-" else f" in {namespace}")


class _Screen:
    """Redraws the tables in place, cut to the height of the terminal."""

    def __init__(self, several: bool, full: bool) -> None:
        from rich.console import Console
        from rich.live import Live

        self.live = Live(
            console=Console(),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._several = several
        self._full = full
        self._pages: dict[str, list[Line]] = {}  # by resource
        self._ready: dict[str, Line] = {}  # the headlines of those among several that need no table

    @property
    def whole(self) -> list[Line]:
        """What stays on the screen, however long. The caller says which ones are Ready."""
        return [line for subject, page in self._pages.items() if subject not in self._ready for line in page]

    def update(self, summary: Json, last: bool = False) -> None:
        subject = _subject(summary)
        width = terminal.width()
        if self._several and summary["ready"] and not self._full:
            self._ready[subject] = tables.headline(summary, brief=True)
        if last and not self._several:
            page = list(tables.folded_table(tables.rows(summary), width, self._full))
        else:
            page = [*tables.page(summary, width, self._full), *([[]] if self._several else [])]
        self._pages[subject] = page
        self.draw([*self.whole, *self._ready.values()])

    def draw(self, page: Iterable[Line]) -> None:
        from rich.text import Text

        visible = itertools.islice(page, self.live.console.height + 1)
        text = "\n".join(terminal.paint(line, terminal.has_colour(sys.stdout)) for line in visible)
        self.live.update(Text.from_ansi(text), refresh=True)
