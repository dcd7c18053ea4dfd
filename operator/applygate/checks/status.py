"""Read a status, however malformed it is, and tell whether it is out of date."""

from typing import Any

from applygate.checks import words
from applygate.model.objects import Json, dig

OWN_KINDS = {("applygate.dev", "ManifestSet"), ("applygate.dev", "WaitGate")}
VERDICT_FIELDS = ("conditions", "phase", "state", "ready")  # where a status says whether the object works
_REQUESTED_AT = "applygate.dev/requested-at"

# Kinds whose controllers always write observedGeneration. Until then, the zeroes in status are only defaults.
_ALWAYS_OBSERVED = {
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("policy", "PodDisruptionBudget"),
    ("", "ReplicationController"),
}


def group_kind(body: Json) -> tuple[str, str]:
    """Return an object's API group and kind, however malformed it is."""
    return str(body.get("apiVersion")).rpartition("/")[0], str(body.get("kind"))


def is_empty(body: Json) -> bool:
    """Return whether an object's status is absent, or has only empty fields."""
    value = body.get("status")
    return not value or (
        isinstance(value, dict) and all(part in (None, "", [], {}) for part in value.values())
    )


def has_verdict(body: Json) -> bool:
    """Return whether an object's status has a value in one of VERDICT_FIELDS."""
    return any(dig(body, "status", name) not in (None, "", [], {}) for name in VERDICT_FIELDS)


def integer(value: Any) -> int | None:
    """Read an integer that may be written as text, or return None if the value is not an integer.

    Some controllers write a generation as text, and some write a hash there.
    """
    if isinstance(value, str):
        return int(value) if value.removeprefix("-").isdecimal() and len(value) < 20 else None
    return value if type(value) is int else None


def count(body: Json, *path: str, default: int = 0) -> int:
    """Return the integer at a path, or `default` if there is none."""
    value = integer(dig(body, *path))
    return default if value is None else value


def entries(body: Json, *path: str) -> list[Json]:
    """Return the maps in the list at a path. There are none if it is not a list."""
    value = dig(body, *path)
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def conditions(body: Json) -> list[Json]:
    """Return the entries of `status.conditions` that have a type."""
    return [entry for entry in entries(body, "status", "conditions") if isinstance(entry.get("type"), str)]


def condition(body: Json, name: str, status: str | None = None) -> Json | None:
    """Find a condition by its type, ignoring case as kubectl does. With `status`, it must have that too."""
    wanted = name.casefold()
    found = next((entry for entry in conditions(body) if entry["type"].casefold() == wanted), None)
    return found if found and (status is None or has_status(found, status)) else None


def has_status(entry: Json, status: str) -> bool:
    """Return whether a condition has this status, ignoring case."""
    return str(entry.get("status")).casefold() == status.casefold()


def staleness(body: Json, entry: Any = None, ignore_observed_generation: bool = False) -> str | None:
    """Say why the status, or its condition `entry`, is out of date. Return None if it is up to date.

    A condition's own `observedGeneration` takes precedence over that of the status.
    """
    kind = group_kind(body)
    if kind in OWN_KINDS:
        request = dig(body, "metadata", "annotations", _REQUESTED_AT)
        if request and request != dig(body, "status", "lastHandledRequest"):
            return f"the request in {_REQUESTED_AT} has not been handled yet"
    generation = integer(dig(body, "metadata", "generation"))
    if ignore_observed_generation or generation is None:
        return None
    if kind == ("", "Pod") and dig(body, "status", "phase") in ("Succeeded", "Failed"):
        return None  # Nothing will write a finished Pod's status again.
    subject = "the status"
    observed = integer(dig(body, "status", "observedGeneration"))
    if (own := integer(dig(entry, "observedGeneration"))) is not None:
        subject = words.line(f"condition {entry.get('type')}", 80)
        observed = own
    if observed is None and kind in _ALWAYS_OBSERVED:
        observed = 0
    if observed is None or observed >= generation:
        return None
    if observed <= 0:
        return f"its controller has not seen generation {generation} yet"
    return f"{subject} is from generation {observed}, not {generation}"
