"""Shows a summary as it changes: a table redrawn in place on a terminal, or a line for each change."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Protocol

from applygate.cli import terminal
from applygate.cli.status import tables
from applygate.cli.terminal import Line, Part
from applygate.model.objects import Json
from applygate.model.reasons import Reason


class Display(Protocol):
    """Somewhere to show the successive summaries of one resource."""

    def update(self, summary: Json, last: bool = False) -> None:
        """Show a new summary. The headline of the `last` one is left for the caller to print."""


@contextlib.contextmanager
def display() -> Iterator[Display]:
    """Yield the Display that suits standard output. On a terminal, the last table stays after exit."""
    if not terminal.is_live(sys.stdout):
        yield _Log()
        return
    screen = _Screen()
    try:
        with screen.live:
            yield screen
    finally:
        terminal.show(screen.whole)


class _Log:
    """Prints a timed line for each row that changes, and the headline when that says something new."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._rows: dict[object, tuple[str, str]] = {}  # the states and the message last printed, by row key
        self._last_headline = ("", "")  # its reason and message

    def update(self, summary: Json, last: bool = False) -> None:
        lines: list[Line] = []
        rows = tables.rows(summary) if summary["reason"] != Reason.NOT_OBSERVED else []
        for row in rows:
            first, *health = row.states.values()
            states = [first, *(each for each in health if first[0] == "Applied" and each[0] != "-")]
            shown = ", ".join(text for text, _ in states), row.message
            # Waiting for its turn is where every object starts.
            if shown != self._rows.get(row.key, ("Pending", "")):
                lines.append(
                    [
                        (f"{_row_name(row)}: ", ""),
                        (shown[0], states[-1][1]),
                        (shown[1] and f": {shown[1]}", ""),
                    ]
                )
            self._rows[row.key] = shown
        headline = summary["reason"], summary["message"]
        implied = tables.explains(rows, summary) or (bool(lines) and summary["reason"] == Reason.PROGRESSING)
        if (
            not last
            and headline != self._last_headline
            and (summary["ready"] or summary["stalled"] or not implied)
        ):
            lines.append(tables.headline(summary))
        self._last_headline = headline
        clock: Part = (f"{time.monotonic() - self._began:4.0f}s  ", "dim")
        terminal.show([clock, *line] for line in lines)


def _row_name(row: tables.Row) -> str:
    namespace = row.names.get("NAMESPACE", "-")
    return row.names["OBJECT"] + ("" if namespace == "-" else f" in {namespace}")


class _Screen:
    """Redraws the table in place, cut to the height of the terminal."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self.live = Live(
            console=Console(),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.whole: list[Line] = []  # what stays on the screen, however long

    def update(self, summary: Json, last: bool = False) -> None:
        from rich.text import Text

        width = terminal.width()
        self.whole = list(tables.table(tables.rows(summary), width) if last else tables.page(summary, width))
        visible = itertools.islice(self.whole, self.live.console.height + 1)
        text = "\n".join(terminal.paint(line, terminal.has_colour(sys.stdout)) for line in visible)
        self.live.update(Text.from_ansi(text), refresh=True)
