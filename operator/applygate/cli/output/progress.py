"""Shows reports as they change: as a table that is redrawn on a terminal, or as a log line
for each change.
"""

import asyncio
import collections
import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TextIO

from applygate.cli import terminal
from applygate.cli.output import page, table
from applygate.cli.output.report import Report
from applygate.cli.terminal import Line, Part
from applygate.model.reasons import Reason

_COUNT_SECONDS = 5.0


class Display(Protocol):
    """Shows the successive reports on sets and gates."""

    def update(self, report: Report, last: bool = False) -> None:
        """Show a new report. The caller prints the headline of a resource's `last` report."""


@contextlib.contextmanager
def display(several: bool = False, full: bool = False) -> Iterator[Display]:
    """Yield the Display that suits standard output. On a terminal, the last table stays on the screen.

    With `several` resources, each row names its resource. With `full`, no table is folded.
    """
    if not terminal.is_live(sys.stdout):
        with contextlib.closing(_Log(sys.stdout, several, full)) as log:
            yield log
        return
    screen = _Screen(several, full)
    try:
        with screen.live:
            yield screen
    finally:
        terminal.show(screen.whole)


@contextlib.contextmanager
def row_display(full: bool, live: bool = True) -> Iterator[Callable[[list[table.Row]], None]]:
    """Yield a function that shows the successive rows of one table, and leaves nothing on standard output.

    If `live`, a terminal gets a table that disappears at the end. Otherwise standard error gets a log.
    """
    if not (live and terminal.is_live(sys.stdout)):
        with contextlib.closing(_Log(sys.stderr, several=False, full=full)) as log:
            yield log.update_rows
        return
    screen = _Screen(several=False, full=full)
    with screen.live:
        yield lambda rows: screen.draw(table.folded_lines(rows, terminal.width(), full))


def print_above(lines: Iterable[Line]) -> None:
    """Print lines to standard error, above a table that is being redrawn and would erase them."""
    live = _Screen.latest.live if _Screen.latest and _Screen.latest.live.is_started else None
    drawn = live.get_renderable() if live else ""
    if live:
        live.update("", refresh=True)
    terminal.show(lines, sys.stderr)
    if live:
        live.update(drawn, refresh=True)


class _Log:
    """Prints a line with the elapsed time for each row that changes, and the headline if it
    adds something.
    """

    def __init__(self, stream: TextIO, several: bool, full: bool) -> None:
        self._stream = stream
        self._began = time.monotonic()
        self._several = several
        self._full = full
        self._alike = collections.Counter[object]()  # how many lines were printed for each likeness
        self._counts: dict[str, str] = {}  # the latest counts of each long table
        self._timer: asyncio.TimerHandle | None = None  # runs while counts are held back
        # What was last printed for each row, and for each resource's counts and headline.
        self._rows: dict[object, tuple[str, str]] = {}
        self._counted: dict[str, str] = {}
        self._headlines: dict[str, tuple[str, str]] = {}

    def update(self, report: Report, last: bool = False) -> None:
        subject = report.short_title
        rows = page.rows(report) if report.reason != Reason.NOT_OBSERVED else []
        whose: Part = (f"{subject}: " if self._several else "", "")
        lines: list[Line] = [[whose, *line] for line in self._changes(subject, rows, last)]
        self._print(lines)
        self._count(whose[0], rows)
        headline = report.reason, report.message
        is_new = not last and headline != self._headlines.get(subject)
        shows_progress = report.reason == Reason.PROGRESSING and (lines or whose[0] in self._counts)
        is_implied = shows_progress or (rows and page.rows_explain(report))
        if is_new and (report.ready or report.stalled or not is_implied):
            self._print([page.headline(report)])
        self._headlines[subject] = headline

    def update_rows(self, rows: list[table.Row]) -> None:
        self._print(self._changes("", rows))
        self._count("", rows)

    def _print(self, lines: Iterable[Line]) -> None:
        clock: Part = (f"{time.monotonic() - self._began:4.0f}s  ", "dim")
        terminal.show(([clock, *line] for line in lines), self._stream)

    def _changes(self, subject: str, rows: list[table.Row], last: bool = False) -> Iterator[Line]:
        is_long = len(rows) > table.LONG and not self._full
        in_last_table = {row.key for row in table.fold(rows)[0]} if last else set()
        for row in rows:
            key = subject, row.key
            state, style = row.state
            if (state, row.message) == self._rows.get(key, ("Pending", "")):  # every object starts as Pending
                continue
            # A row that was printed once is printed to the end.
            may_hide = is_long and key not in self._rows and row.key not in in_last_table
            if may_hide and (row.fold or self._alike[subject, row.likeness] >= table.FEW_ALIKE):
                continue
            self._alike[subject, row.likeness] += 1
            self._rows[key] = state, row.message
            yield [(f"{_row_name(row)}: ", ""), (state, style), (row.message and f": {row.message}", "")]

    def _count(self, whose: str, rows: list[table.Row]) -> None:
        """Print how many rows of a long table are in each state, at most once in _COUNT_SECONDS."""
        if len(rows) > table.LONG and not self._full:
            self._counts[whose] = "; ".join(table.counts(rows))
            if self._timer is None:
                self._print_counts()

    def _print_counts(self) -> None:
        new = [whose + each for whose, each in self._counts.items() if each != self._counted.get(whose)]
        self._counted = dict(self._counts)
        self._print(terminal.lines(new, "dim"))
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_COUNT_SECONDS, self._print_counts) if new else None

    def close(self) -> None:
        """Print the counts that are still held back."""
        if self._timer:
            self._timer.cancel()
            self._print_counts()
        if self._timer:
            self._timer.cancel()


def _row_name(row: table.Row) -> str:
    namespace = row.names.get("NAMESPACE", "-")
    return row.names["OBJECT"] + ("" if namespace == "-" else f" in {namespace}")


class _Screen:
    """Redraws the table in place, cut to the height of the terminal."""

    latest: "_Screen | None" = None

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
        _Screen.latest = self
        self._pages: dict[str, list[Line]] = {}  # by resource
        self._ready: dict[str, Line] = {}  # the headlines of the Ready resources among several

    @property
    def whole(self) -> list[Line]:
        """The lines that stay on the screen at the end. The caller prints the resources that are Ready."""
        return [
            line for subject, lines in self._pages.items() if subject not in self._ready for line in lines
        ]

    def update(self, report: Report, last: bool = False) -> None:
        subject = report.short_title
        width = terminal.width()
        if self._several and report.ready and not self._full:
            self._ready[subject] = page.headline(report, with_message=False)
        if last and not self._several:
            self._pages[subject] = list(table.folded_lines(page.rows(report), width, self._full))
        else:
            self._pages[subject] = list(page.lines(report, width, self._full))
            if self._several:
                self._pages[subject].append([])
        self.draw([*self.whole, *self._ready.values()])

    def draw(self, lines: Iterable[Line]) -> None:
        from rich.text import Text

        visible = itertools.islice(terminal.fitted(lines, terminal.width()), self.live.console.height + 1)
        text = "\n".join(terminal.paint(line, terminal.has_colour(sys.stdout)) for line in visible)
        self.live.update(Text.from_ansi(text), refresh=True)
