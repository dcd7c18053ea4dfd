"""Writes all output.

Control characters from a cluster or a file are escaped, and never reach the terminal.
"""

import json
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TextIO

Style = Literal["", "bold", "dim", "red", "green", "yellow", "cyan"]
Part = tuple[str, Style]
Line = Sequence[Part]

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
# Control characters, line separators, the marks that reorder text, and surrogates, which cannot be encoded.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Replace each control character with its escape, so that the character is shown and not obeyed.

    Line breaks are escaped too, because a CI runner obeys lines such as `::error::`.
    """
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(message: str) -> str:
    """Join the lines of a message with spaces, and `clean` it."""
    return clean(" ".join(filter(None, (part.strip(" \t\r") for part in message.split("\n")))))


def is_live(stream: TextIO) -> bool:
    """Return whether a stream is a terminal that can be redrawn."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    """Return whether to colour a stream.

    NO_COLOR overrides FORCE_COLOR, and both override the stream's type.
    """
    return not os.environ.get("NO_COLOR") and (bool(os.environ.get("FORCE_COLOR")) or is_live(stream))


def width(stream: TextIO | None = None) -> int | None:
    """Return the terminal's width, or None if output goes elsewhere and lines should stay whole for grep."""
    stream = stream or sys.stdout
    return (os.get_terminal_size(stream.fileno()).columns or 80) if is_live(stream) else None


def paint(line: Line, colour: bool) -> str:
    """Join the parts of a line into clean text, with their styles' escape codes if `colour`."""
    parts = ((clean(text), style) for text, style in line if text)
    return "".join(
        f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and colour else text for text, style in parts
    )


def show(page: Iterable[Line], stream: TextIO | None = None) -> None:
    """Print lines to standard output or to `stream`, and flush it."""
    stream = stream or sys.stdout
    colour = has_colour(stream)
    text = "".join(paint(line, colour).rstrip(" ") + "\n" for line in page)
    _write(stream, text.encode(stream.encoding, "backslashreplace"))


def tell(sentences: Iterable[Line], stream: TextIO | None = None) -> None:
    """Print like `show`, but break long lines between words on a terminal."""
    show(fitted(sentences, width(stream)), stream)


def fitted(page: Iterable[Line], room: int | None) -> Iterator[Line]:
    """Break the lines that are longer than `room` between words, and indent each continuation."""
    for line in page:
        if room is None:
            yield line
            continue
        current: list[Part] = []
        used = 0
        has_text = False
        may_break = False
        for text, style in line:
            for word in re.findall(r"[^ ]+ *| +", clean(text)):
                if may_break and used + len(word.rstrip()) > room:
                    yield current
                    current = [("  ", "")]
                    used = 2
                has_text = has_text or not word.isspace()
                may_break = has_text and word.endswith(" ")
                if current and current[-1][1] == style:
                    current[-1] = current[-1][0] + word, style
                else:
                    current.append((word, style))
                used += len(word)
        yield current


def lines(texts: Iterable[str], style: Style = "", indent: int = 0) -> list[Line]:
    """Make a Line of each text, all in one style."""
    return [[(" " * indent + text, style)] for text in texts]


def wrap(text: str, room: int | None) -> list[str]:
    """Break a text between words into lines of `room` columns, but at least 20. With None, keep it whole."""
    if room is None:
        return [text]
    return textwrap.wrap(text, max(room, 20), break_long_words=False, break_on_hyphens=False)


def say(text: str = "", style: Style = "") -> None:
    """Print a sentence to standard output."""
    tell([[(text, style)]])


def complain(level: Literal["error", "warning"], message: str) -> None:
    """Print an error or a warning to standard error. In a log it takes one line."""
    tell([[(f"{level}: ", "red" if level == "error" else "yellow"), (one_line(message), "")]], sys.stderr)


def emit(document: str) -> None:
    """Print YAML or JSON unchanged, since both have their own escapes, in UTF-8 whatever the locale."""
    _write(sys.stdout, document.encode())


def emit_json(document: object) -> None:
    """Print a value as indented JSON."""
    emit(json.dumps(document, indent=2) + "\n")


def _write(stream: TextIO, content: bytes) -> None:
    stream.flush()
    rest = memoryview(content)
    while rest:  # a write is cut short without an error if the reader exits meanwhile
        rest = rest[stream.buffer.write(rest) :]
    stream.buffer.flush()
