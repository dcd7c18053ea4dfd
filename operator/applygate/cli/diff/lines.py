"""Compare two versions of an object line by line, and say where in the object each change is."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from applygate.model.objects import Json
from applygate.render import scalars

_CONTEXT_LINES = 3
_PLAIN = re.compile(r"(?:[\w/.$(]|-+\w)(?:[^\s:#]|:(?=\S)| (?=[^\s#]))*")


class DiffLine(NamedTuple):
    """One line of a diff. The sign `@` begins a hunk, and the text is then the path of the hunk's change."""

    sign: str
    text: str


class _Line(NamedTuple):
    text: str
    parent: str  # the path of the map, list or multi-line text that holds the line


def compare(before: Json | None, after: Json) -> Iterator[DiffLine]:
    """Yield the hunks of a unified diff between two objects, written in the style of YAML."""
    new = list(_lines(after, ""))
    if before is None:
        yield from (DiffLine("+", line.text) for line in new)
        return
    old = list(_lines(before, ""))
    matcher = difflib.SequenceMatcher(None, [line.text for line in old], [line.text for line in new])
    for hunk in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        lines: list[tuple[str, _Line]] = []
        for tag, old_start, old_end, new_start, new_end in hunk:
            lines += ((" " if tag == "equal" else "-", line) for line in old[old_start:old_end])
            if tag != "equal":
                lines += (("+", line) for line in new[new_start:new_end])
        where = next(line.parent for sign, line in lines if sign != " ")
        yield DiffLine("@", where or ".")
        for sign, line in lines:
            if sign != " " and not _is_within(line.parent, where):
                where = line.parent
                yield DiffLine("@", where or ".")
            yield DiffLine(sign, line.text)


def _is_within(path: str, heading: str) -> bool:
    """Return whether a path is in the same named list item, such as a container, as a hunk's heading."""
    return path.rpartition("]")[0] == heading.rpartition("]")[0]


def _lines(value: Any, path: str) -> Iterator[_Line]:
    """Yield the lines of a map or a list that is not empty."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _entry(f"{_scalar(key)}:", value[key], path, f"{path}.{key}".removeprefix("."))
        return
    for item in value:
        name = item.get("name") if isinstance(item, dict) else None
        inner = f"{path}[{name}]" if isinstance(name, str) else path
        if item and isinstance(item, dict | list):
            for number, line in enumerate(_lines(item, inner)):
                yield line._replace(text=("  " if number else "- ") + line.text)
        else:
            yield from _entry("-", item, path, inner)


def _entry(lead: str, value: Any, parent: str, path: str) -> Iterator[_Line]:
    if value and isinstance(value, dict | list):
        yield _Line(lead, parent)
        indent = "  " if isinstance(value, dict) else ""
        yield from (line._replace(text=indent + line.text) for line in _lines(value, path))
    elif isinstance(value, str) and "\n" in value:
        # A YAML library would quote this as one line if any line ended in a space or had a tab.
        yield _Line(f"{lead} |" if value.endswith("\n") else f"{lead} |-", parent)
        yield from (_Line(f"  {line}", path) for line in value.removesuffix("\n").split("\n"))
    else:
        yield _Line(f"{lead} {_scalar(value)}", parent)


def _scalar(value: Any) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and isinstance(scalars.plain(value), str)
    return value if is_plain else json.dumps(value, ensure_ascii=False)
