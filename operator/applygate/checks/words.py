"""Build one-line messages of bounded length. All text from the cluster passes through here."""

from collections.abc import Iterable
from typing import Any

from applygate.model import masking
from applygate.model.objects import dig

LIMIT = 400


def line(text: object, limit: int = LIMIT) -> str:
    """Turn any value into one printable line of at most `limit` characters.

    Long text loses its middle, because the cause tends to come last.
    """
    raw = str(text)
    if len(raw) > limit or not raw.isprintable():
        raw = masking.before_cut(raw)
    if len(raw) > 8 * limit:
        raw = raw[: 4 * limit] + raw[-4 * limit :]
    flat = " ".join("".join(c if c.isprintable() else " " for c in raw).split())
    if len(flat) <= limit:
        return flat
    half = (limit - 3) // 2
    return f"{flat[:half]}...{flat[-half:]}"


def listing(names: Iterable[object], limit: int = 10) -> str:
    """List the first `limit` distinct names, and say how many more there are.

    They are sorted, so that a message does not change with the order of a list.
    """
    ordered = sorted({str(name) for name in names})
    shown = ", ".join(line(name, 64) for name in ordered[:limit])
    return shown if len(ordered) <= limit else f"{shown} and {len(ordered) - limit} more"


def join(*parts: object, between: str = ": ") -> str:
    """Join the parts that are not empty."""
    return between.join(str(part) for part in parts if part)


def cause(holder: Any) -> str:
    """Join the `reason` and `message` of a condition, a container's state or an Event into one line."""
    return line(join(dig(holder, "reason"), dig(holder, "message")))
