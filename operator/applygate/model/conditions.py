"""Builds and reads the conditions of a status. Both controllers write theirs through `render`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from applygate.model import text, times
from applygate.model.objects import Json, dig

MESSAGE_BYTES = 4096


class Condition(NamedTuple):
    """A condition before `render` adds its generation and time."""

    type: str
    status: bool | None  # None is Unknown
    reason: str  # a Reason, or a reason from a stored status
    message: str


def readiness(ready: Condition, *, stalled: bool = False, reconciling: bool = False) -> list[Condition]:
    """Return Ready, followed by kstatus's Stalled or Reconciling if one of them is True.

    Both have Ready's reason and message. Stalled wins if both are asked for.
    """
    pair = {"Stalled": stalled, "Reconciling": reconciling and not stalled}
    return [ready, *(ready._replace(type=name, status=True) for name, holds in pair.items() if holds)]


def render(wanted: Iterable[Condition], previous: Sequence[Json], generation: int, now: float) -> list[Json]:
    """Turn conditions into their stored form, with messages cut to MESSAGE_BYTES.

    A condition keeps its `lastTransitionTime` from `previous` while its status is unchanged.
    """
    since = {(old.get("type"), old.get("status")): old.get("lastTransitionTime") for old in previous}
    rendered = []
    for condition in wanted:
        status = "Unknown" if condition.status is None else str(condition.status)
        rendered.append(
            {
                "type": condition.type,
                "status": status,
                "reason": str(condition.reason),
                "message": text.shorten(condition.message, MESSAGE_BYTES),
                "observedGeneration": generation,
                "lastTransitionTime": since.get((condition.type, status)) or times.stamp(now),
            }
        )
    return rendered


def find(status: Json | None, type_: str) -> Json:
    """Return the condition of this type, or an empty map if there is none."""
    return next((each for each in dig(status, "conditions") or () if each.get("type") == type_), {})


def holds(status: Json | None, type_: str) -> bool:
    """Return whether the condition of this type is present and True."""
    return find(status, type_).get("status") == "True"
