"""What a rule reads, and what it answers."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from applygate.checks import words
from applygate.model.objects import Json, dig

# The general rules read at most this many fields, parts or conditions.
MOST_READ = 500

_TIMES = ("lastUpdateTime", "lastTransitionTime")
_EXPLANATIONS = ("message", "reason", "phaseReason", "errorMessage", "lastMessage", "error", "description")


class Finding(NamedTuple):
    """A check's verdict on an object. Whether that is out of date is decided later, from `sources`."""

    state: Literal["Current", "InProgress", "Failed"]
    message: str = ""
    sources: tuple[Json, ...] = ()  # the conditions that it rests on
    conclusive: bool = False  # for Current: later checks are not asked


class Subject(NamedTuple):
    """An object to judge, with its conditions or those of one part of its status."""

    body: Json
    conditions: dict[str, Json]  # by type, in lower case

    @classmethod
    def of(cls, body: Json) -> "Subject":
        """Read an object, with the conditions at the top of its status."""
        return cls(body, read_conditions(body.get("status")))

    def at(self, path: str) -> Any:
        """Return the value at a dotted path from the top of the object, or None."""
        return dig(self.body, *path.split("."))


# None means that the check found no signal.
Check = Callable[[Subject], Finding | None]

CURRENT = Finding("Current")


def waiting(*parts: object) -> Finding:
    """Return InProgress, with the parts that are not empty as its message."""
    return Finding("InProgress", words.join(*parts))


def because(entry: Json, state: Literal["InProgress", "Failed"] = "InProgress") -> Finding:
    """Return a verdict that quotes the condition it rests on."""
    said = words.join(entry["type"], entry.get("status") is not None and str(entry["status"]), between="=")
    return Finding(state, words.join(said, words.cause(entry)), (entry,))


def combine(findings: Iterable[Finding | None]) -> Finding | None:
    """Return the first objection. If there is none, return Current, or None if no check found a signal."""
    sources: list[Json] = []
    signal = False
    for found in findings:
        if found is None:
            continue
        if found.state != "Current" or found.conclusive:
            return found
        signal = True
        sources += found.sources
    return Finding("Current", sources=tuple(sources)) if signal else None


def within(label: str, found: Finding | None) -> Finding | None:
    """Say which part of the status an objection is about."""
    return found._replace(message=f"{label}: {found.message}") if found and found.message else found


def read_conditions(holder: Any) -> dict[str, Json]:
    """Return the `conditions` of a status or of a part of one, be they a list or a map.

    Where a type is repeated, as in a log, its newest entry counts. The order of the list is kept.
    """
    written = dig(holder, "conditions")
    if isinstance(written, dict):
        written = [
            {"type": name} | (value if isinstance(value, dict) else {"status": value})
            for name, value in written.items()
        ]
    found: dict[str, Json] = {}
    if isinstance(written, list):
        for entry in written:
            if isinstance(entry, dict) and isinstance(entry.get("type"), str):
                name = entry["type"].casefold()
                if name not in found or written_at(entry) >= written_at(found[name]):
                    found.pop(name, None)
                    found[name] = entry
    return found


def written_at(entry: Json) -> str:
    """Return when a condition last changed, as text that sorts by time. It is empty if that is not told."""
    return max(text(entry.get(key)) for key in _TIMES)


def truth(value: Any) -> bool | None:
    """Read a boolean that may be written as text. Anything else, such as Unknown, is None."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value[:6].casefold())
    return value if isinstance(value, bool) else None


def is_true(entry: Json | None) -> bool:
    """Whether a condition is there, and True."""
    return entry is not None and truth(entry.get("status")) is True


def text(value: Any) -> str:
    """Return a value if it is a string, and else an empty one."""
    return value if isinstance(value, str) else ""


def explanation(holder: Any) -> str:
    """Return what a status, or a part of one, says in prose about its state."""
    told = (text(dig(holder, key)) or text(dig(holder, key, "message")) for key in _EXPLANATIONS)
    return next(filter(None, told), "")
