"""Helpers for messages: fitting them to a size, and joining their parts."""

from collections.abc import Sequence

NOT_JUDGED = "not judged: no rule finds a sign of its health"


def shorten(text: str, limit: int) -> str:
    """Shorten a text to at most `limit` bytes by dropping its middle.

    Both ends stay, because the API server names the object first and the cause last.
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
    """Format a number with its noun, as in `1 object` and `2 objects`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def with_retry_error(message: str, retry_error: str | None) -> str:
    """Append to an apply error the error of a later retry that did not reach the server, if there was one."""
    return f"{message}. The last retry got no verdict: {retry_error}" if retry_error else message
