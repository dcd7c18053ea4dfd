"""The ways in which a message may quote a value."""

import json
import re
import urllib.parse
from collections.abc import Callable, Iterable

_PLAIN = re.compile(r"[-.\w]*", re.ASCII)  # no way of quoting changes these
_GO_ESCAPES = dict(zip('\a\b\f\n\r\t\v"\\', 'abfnrtv"\\', strict=True))


def of(values: Iterable[str]) -> set[str]:
    """Each value as it is, line by line, on one line, and escaped as Go, JSON, Python, YAML and URLs do."""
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
    """A character as Go's %q prints it."""
    if char in _GO_ESCAPES:
        return "\\" + _GO_ESCAPES[char]
    if char.isprintable():
        return char
    code = ord(char)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


def _as_json(char: str) -> str:
    if char >= " " and char not in '"\\':
        return char
    return json.dumps(char)[1:-1]


def _as_go_json(char: str) -> str:
    return f"\\u{ord(char):04x}" if char in "<>&\u2028\u2029" else _as_json(char)
