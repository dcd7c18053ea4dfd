"""A standing that changes: a table redrawn in place on a terminal, and a line for each change in a log."""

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


class Display(Protocol):
    def update(self, standing: Json, last: bool = False) -> None:
        """The headline of the `last` one is left for the caller to print."""


@contextlib.contextmanager
def display() -> Iterator[Display]:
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
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._rows: dict[object, tuple[str, str]] = {}
        self._said = ("", "")

    def update(self, standing: Json, last: bool = False) -> None:
        lines: list[Line] = []
        rows = tables.rows(standing) if standing["reason"] != "NotObserved" else []
        for row in rows:
            first, *health = row.states.values()
            states = [first, *(each for each in health if first[0] == "Applied" and each[0] != "-")]
            news = ", ".join(text for text, _ in states), row.message
            # Waiting for its turn is where every object starts.
            if news != self._rows.get(row.key, ("Pending", "")):
                lines.append(
                    [(f"{_name(row)}: ", ""), (news[0], states[-1][1]), (news[1] and f": {news[1]}", "")]
                )
            self._rows[row.key] = news
        said = standing["reason"], standing["message"]
        implied = tables.explains(rows, standing) or (bool(lines) and said[0] == "Progressing")
        if not last and said != self._said and (standing["ready"] or standing["stalled"] or not implied):
            lines.append(tables.headline(standing))
        self._said = said
        clock: Part = (f"{time.monotonic() - self._began:4.0f}s  ", "dim")
        terminal.show([clock, *line] for line in lines)


def _name(row: tables.Row) -> str:
    namespace = row.names.get("NAMESPACE", "-")
    return row.names["OBJECT"] + ("" if namespace == "-" else f" in {namespace}")


class _Screen:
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

    def update(self, standing: Json, last: bool = False) -> None:
        from rich.text import Text

        width = terminal.width()
        self.whole = list(
            tables.table(tables.rows(standing), width) if last else tables.page(standing, width)
        )
        visible = itertools.islice(self.whole, self.live.console.height + 1)
        text = "\n".join(terminal.paint(line, terminal.has_colour(sys.stdout)) for line in visible)
        self.live.update(Text.from_ansi(text), refresh=True)
