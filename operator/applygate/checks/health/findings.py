"""The input of a health rule, a Subject, and its output, a HealthFinding, with helpers for both."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, NamedTuple

from applygate.checks import words
from applygate.model.objects import Json, dig

# The general rules read at most this many fields, parts or conditions.
MAX_ITEMS = 500

_TIMES = ("lastUpdateTime", "lastTransitionTime")
_EXPLANATIONS = ("message", "reason", "phaseReason", "errorMessage", "lastMessage", "error", "description")


class HealthFinding(NamedTuple):
    """What one step of a health rule finds. Whether that is out of date is decided later, from `sources`."""

    state: Literal["Current", "InProgress", "Failed"]
    message: str = ""
    sources: tuple[Json, ...] = ()  # the conditions that it is based on
    conclusive: bool = False  # for Current: skip the later steps
    judged: bool = True  # for Current: False if the status holds no verdict


class Subject(NamedTuple):
    """An object to assess, with the conditions to use: those of its status, or of one part of its status."""

    body: Json
    conditions: dict[str, Json]  # by type, in lower case

    @classmethod
    def of(cls, body: Json) -> "Subject":
        """Wrap an object, with its `status.conditions`."""
        return cls(body, read_conditions(body.get("status")))

    def without(self, names: Collection[str]) -> "Subject":
        """Return the object without these fields of its status, and these types of condition."""
        whole = self.body.get("status")
        if not names or not isinstance(whole, dict):
            return self
        return Subject(
            self.body | {"status": {key: value for key, value in whole.items() if key not in names}},
            {name: entry for name, entry in self.conditions.items() if entry["type"] not in names},
        )

    def at(self, path: str) -> Any:
        """Return the value at a dotted path from the top of the object, or None."""
        return dig(self.body, *path.split("."))


# One step of a health rule. It returns None if it finds no signal.
HealthStep = Callable[[Subject], HealthFinding | None]

CURRENT = HealthFinding("Current")
NO_VERDICT = HealthFinding("Current", judged=False)


def waiting(*parts: object) -> HealthFinding:
    """Return InProgress, with the parts that are not empty as its message."""
    return HealthFinding("InProgress", words.join(*parts))


def because(entry: Json, state: Literal["InProgress", "Failed"] = "InProgress") -> HealthFinding:
    """Return a finding that quotes the condition that it is based on."""
    said = words.join(entry["type"], entry.get("status") is not None and str(entry["status"]), between="=")
    return HealthFinding(state, words.join(said, words.cause(entry)), (entry,))


def combine(findings: Iterable[HealthFinding | None]) -> HealthFinding | None:
    """Return the first finding that is not Current.

    Otherwise return Current, or None if all the findings are None.
    """
    sources: list[Json] = []
    signal = False
    for found in findings:
        if found is None:
            continue
        if found.state != "Current" or found.conclusive:
            return found
        signal = True
        sources += found.sources
    return HealthFinding("Current", sources=tuple(sources)) if signal else None


def within(label: str, found: HealthFinding | None) -> HealthFinding | None:
    """Prefix a finding's message with the part of the status that it is about."""
    return found._replace(message=f"{label}: {found.message}") if found and found.message else found


def read_conditions(holder: Any) -> dict[str, Json]:
    """Return the `conditions` of a status or of a part of one, whether they are a list or a map.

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
    """Return when a condition last changed, as text that sorts by time, or "" if it has no timestamp."""
    return max(text(entry.get(key)) for key in _TIMES)


def truth(value: Any) -> bool | None:
    """Read a boolean that may be written as text. Anything else, such as Unknown, is None."""
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value[:6].casefold())
    return value if isinstance(value, bool) else None


def is_true(entry: Json | None) -> bool:
    """Return whether a condition is there, and True."""
    return entry is not None and truth(entry.get("status")) is True


def text(value: Any) -> str:
    """Return a value if it is a string, and else an empty one."""
    return value if isinstance(value, str) else ""


def explanation(holder: Any) -> str:
    """Return the message, reason or error text of a status or of a part of one."""
    told = (text(dig(holder, key)) or text(dig(holder, key, "message")) for key in _EXPLANATIONS)
    return next(filter(None, told), "")
