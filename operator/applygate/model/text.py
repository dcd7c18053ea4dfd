"""Helpers for messages: fitting them to a size, joining their parts, and masking secrets in them."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from applygate.model import names, objects
from applygate.model.objects import Json

MASK = "***"
NOT_JUDGED = "not judged: no rule finds a sign of its health"
# How the server prints a value that it could not convert, and a byte slice.
_GO_VALUE = re.compile(r"&?value\.\w+\{.*\}|\[\](?:byte|uint8)\{[^}]*\}|\[\d+(?: \d+){3,}\]", re.DOTALL)
_IDENTITY = {("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")}


def shorten(text: str, limit: int) -> str:
    """Cut a text to at most `limit` bytes by dropping its middle.

    Both ends stay, because servers put the object first and the verdict last.
    """
    raw = text.encode(errors="replace")
    if len(raw) <= limit:
        return raw.decode()
    half = (limit - 5) // 2
    return f"{raw[:half].decode(errors='ignore')} ... {raw[-half:].decode(errors='ignore')}"


def some(items: Sequence[str], most: int = 3, separator: str = "; ") -> str:
    """Join the first `most` items, and say how many more there are."""
    rest = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def count(number: int, noun: str) -> str:
    """Spell a number with its noun, as in `1 object` and `2 objects`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def with_retry_error(message: str, retry_error: str | None) -> str:
    """Follow a failed apply's message with the error of a later retry that got no verdict, if any."""
    return f"{message}. The last retry got no verdict: {retry_error}" if retry_error else message


def secret_values(body: Json, whole: bool = False) -> set[str]:
    """Collect the values of an object that must never be shown.

    They are a Secret's values, plain and in base64. With `whole`, they are all that any object holds but its
    identity.
    """
    values: set[str] = set()
    is_secret = body.get("apiVersion") == "v1" and body.get("kind") == "Secret"
    if whole or is_secret:
        for key, value in body.items():
            if whole or key not in ("metadata", "type", "immutable"):
                values.update(_scalars(value, (key,)))
    if is_secret:
        values.add(objects.annotations(body).get(names.LAST_APPLIED) or "")
        for value in list(values):
            values.add(base64.b64encode(value.encode()).decode())
            with contextlib.suppress(ValueError):
                values.add(base64.b64decode(value, validate=True).decode())
    return values - {""}


def mask(text: str, values: Iterable[str]) -> str:
    """Replace each value in the text with MASK, whether it appears as it is, quoted, or line by line."""
    spellings: set[str] = set()
    for value in values:
        quoted = json.dumps(value, ensure_ascii=False)[1:-1]
        html_safe = quoted.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")
        spellings.update((value, quoted, html_safe, json.dumps(value)[1:-1]))
        spellings.update(line.strip() for line in value.splitlines())
    if not spellings:
        return text
    text = _GO_VALUE.sub(MASK, text)
    for spelling in sorted((each for each in spellings if each and each in text), key=len, reverse=True):
        if len(spelling) < 6:  # inside a longer word it is a coincidence, and masking would give it away
            text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", MASK, text)
        else:
            text = text.replace(spelling, MASK)
    return text


def _scalars(value: Any, path: tuple[str, ...]) -> Iterator[str]:
    """Yield every scalar below a value as text, except those that identify the object."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _scalars(child, (*path, key) if len(path) < 3 else path)
    elif isinstance(value, list):
        for child in value:
            yield from _scalars(child, path)
    elif value is not None and path not in _IDENTITY:
        yield value if isinstance(value, str) else json.dumps(value)
