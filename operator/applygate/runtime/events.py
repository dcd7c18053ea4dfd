"""The Event for a change of a resource's outcome. Pure."""

from collections.abc import Iterator
from typing import NamedTuple

from applygate.model import conditions
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.plan import releases


class Outcome(NamedTuple):
    """The parts of a status whose change is worth an Event."""

    reason: str | None
    stalled: bool
    failure: int | None  # a hash of the failed apply's message
    release: int | None
    revision: str | None
    rollback: tuple[int, str] | None = None  # the release that it goes back to, and its state


def outcome(status: Json) -> Outcome:
    """What a status amounts to, for telling whether the next one is news."""
    ready = conditions.find(status, "Ready")
    applied = conditions.find(status, "Applied")
    failure = hash(applied["message"]) if applied.get("status") == "False" else None
    release = (status.get("history") or [{}])[0].get("number")
    stalled = conditions.holds(status, "Stalled")
    rollback = (status["rolledBackTo"], status["rollback"]["state"]) if "rollback" in status else None
    return Outcome(ready.get("reason"), stalled, failure, release, status.get("revision"), rollback)


def announce(status: Json, before: Outcome, was_drifted: bool) -> Iterator[Event]:
    """The Events for a new status. `before` is the `outcome` of the last one."""
    ready = conditions.find(status, "Ready")
    stalled = conditions.holds(status, "Stalled")
    failed = ready.get("reason") == Reason.APPLY_FAILED
    reason_before, *_ = before
    closed = reason_before == Reason.OPEN and ready.get("reason") != Reason.OPEN
    quiet = ready.get("reason") == Reason.PROGRESSING or (status.get("phase") == "Pending" and not closed)
    if outcome(status) != before and not quiet:
        yield Event(ready["reason"], _subject(status) + ready["message"], warning=stalled or failed or closed)
    if conditions.holds(status, "Drifted") and not was_drifted:
        yield Event(Reason.DRIFTED, conditions.find(status, "Drifted")["message"])


def _subject(status: Json) -> str:
    """The release that an outcome is of, as the start of a message."""
    if "rollback" in status:  # Ready names both releases itself
        return ""
    if history := status.get("history"):
        return f"{releases.title(history[0])}: "
    # A gate's status has only the revision that it last opened for.
    return (
        f"revision {status['revision']}: " if status.get("phase") == "Open" and "revision" in status else ""
    )
