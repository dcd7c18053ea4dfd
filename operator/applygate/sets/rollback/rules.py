"""Decides when a rollback begins and ends, and describes the rollback in the status."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from applygate.engine.contract import Facts
from applygate.model import conditions, manifestset, names, text, times
from applygate.model.conditions import Condition
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request, present
from applygate.plan.releases import History, Release, short_cause

# The errors that a release's own manifests cause. A missing right or another owner would stop a rollback too.
_CONTENT_ERRORS = (Reason.INVALID, Reason.IMMUTABLE, Reason.ADMISSION_DENIED, Reason.WOULD_LOSE_DATA)
_OUTSIDE_ERRORS = (Reason.FORBIDDEN, Reason.OWNED_BY_OTHER)
UNRENDERED = "none"  # stands for the content digest of a release that has no plan
_NOTE = re.compile(r" \((rolling back to|not rolled back:) .*\)$")  # as `with_note` adds it
_CAUSE_BYTES = 2048
_MESSAGE_BYTES = 1024


class RollbackRefused(Exception):
    """A rollback cannot be carried out. The message says why."""


@dataclass(frozen=True)
class Rollback:
    """An earlier release that runs in place of the spec's release."""

    number: int  # of the earlier release
    automatic: bool  # started by `onFailure`, and not by a person
    cause: str  # why the spec's release was not Ready at the start; empty if it was Ready
    spec_hash: str  # of the spec at the start
    content_digest: str | None  # of the spec's objects at the start; None if applygate 0.2.0 started it
    effects: str = ""  # see `going_back.effects`
    succeeded: bool = False  # the earlier release has been applied and healthy since the start


def in_status(status: Json) -> Rollback | None:
    """Read the rollback from a status, if there is one."""
    if (found := status.get("rollback")) is None:
        return None
    return Rollback(
        number=status["rolledBackTo"],
        automatic=bool(found.get("automatic")),
        cause=found.get("cause", ""),
        spec_hash=found["specHash"],
        content_digest=found.get("contentDigest"),
        effects=found.get("effects", ""),
        succeeded=bool(found.get("succeededAt")),
    )


def continued(rollback: Rollback, request: Request, last: Json, history: History) -> Rollback | None:
    """Return the rollback if it still holds. A release with other objects ends it, and so does a retry."""
    latest = history.latest
    if rollback.content_digest is None and latest.rolled_back_to == rollback.number:
        rollback = replace(rollback, content_digest=latest.content_digest)
    has_other_objects = latest.content_digest not in (None, rollback.content_digest)
    return None if request.deleting or request.asks_again(last) or has_other_objects else rollback


class RollbackAnnotation(NamedTuple):
    """A value of the annotation `rollback-to`: a number, any token, and optionally a JSON object."""

    number: int
    by: str | None = None  # the user who asks
    cause: str | None = None

    @classmethod
    def read(cls, value: str) -> "RollbackAnnotation":
        """Parse a value. Raises RollbackRefused unless it starts with a number."""
        number, _, details = [*value.split(maxsplit=2), "", "", ""][:3]
        if not (number.isascii() and number.isdecimal() and len(number) < 10):
            raise RollbackRefused(
                f"{names.ROLLBACK_TO} must be a number from status.history, and then any token"
            )
        try:
            stated = orjson.loads(details)
        except orjson.JSONDecodeError:
            stated = None
        by, cause = (dig(stated, key) for key in ("by", "cause"))
        return cls(
            int(number), *(short_cause(each) if isinstance(each, str) else None for each in (by, cause))
        )

    def write(self, token: str) -> str:
        """Return the value of the annotation."""
        details = present({"by": self.by, "cause": self.cause})
        return f"{self.number} {token} {orjson.dumps(details).decode()}"


def asked_for(number: int, history: History) -> Release:
    """Return the release with this number. Raises RollbackRefused unless it has succeeded."""
    if (release := history.find(number)) is None:
        raise RollbackRefused(f"status.history has no release {number}")
    if release.outcome != "Succeeded":
        raise RollbackRefused(f"{release.title} never succeeded")
    return release


def cause_in(status: Json) -> str:
    """Return why a status is not Ready, preferring an apply error. Empty if the status is Ready."""
    applied = conditions.find(status, "Applied")
    ready = conditions.find(status, "Ready")
    if ready.get("status") != "False":
        return ""
    told = applied if applied.get("status") == "False" else conditions.find(status, "Stalled") or ready
    return text.shorten(f"{told['reason']}: {_NOTE.sub('', told['message'])}", _CAUSE_BYTES)


def is_due(spec: manifestset.Spec, status: Json, facts: Facts, timed_out: bool) -> bool:
    """Return whether `onFailure` asks for a rollback of the release that this status describes."""
    if spec.on_failure != "Rollback" or not conditions.holds(status, "Stalled"):
        return False
    history = History.of(status)
    if not history.has_unproven_writes or facts.suspended is not None or facts.deleting:
        return False
    if facts.obstacle:  # the release cannot even begin, and has cut an earlier one short
        return not history.latest.wrote
    failed = [entry for entry in facts.entries.values() if entry.state == "Failed"]
    if any(entry.stalls and entry.reason in _CONTENT_ERRORS for entry in failed):
        return True
    if conditions.find(status, "Healthy").get("reason") == Reason.UNHEALTHY:
        return True
    unhealthy = [each for each in facts.health.values() if each.state != "Current"]
    if unhealthy and not failed and all(each.awaits_status for each in unhealthy):
        return False  # a controller that is silent says nothing against the release
    waits_for_others = any(entry.reason in _OUTSIDE_ERRORS for entry in failed)
    return (
        timed_out
        and not waits_for_others
        and conditions.find(status, "Ready")["reason"] != Reason.PRUNE_FAILED
    )


def conditions_of(
    rollback: Rollback, history: History, running: Sequence[Condition], applied: Condition
) -> list[Condition]:
    """Return a set's conditions during a rollback, which keep the cause of the rollback in sight.

    `running` are the conditions that the earlier release would have by itself. `applied` includes the apply
    errors of the spec's release.
    """
    earlier = history.title(rollback.number)
    left = history.latest.title
    if rollback.automatic:
        message = f"rolled back to {earlier}; {left} failed: {rollback.cause}"
    else:
        why = f", which was not Ready: {rollback.cause}" if rollback.cause else ""
        message = f"rolled back to {earlier} on request, from {left}{why}"
    if rollback.effects:
        message += f". {rollback.effects}"
    message += ". It holds until a release has other objects, or until `applygate retry`"
    if not (own := running[0]).status:
        message += (
            f". The rollback is not complete ({own.reason}): {text.shorten(own.message, _MESSAGE_BYTES)}"
        )
    ready = Condition("Ready", False, Reason.ROLLED_BACK, message)
    others = (each for each in running if each.type in ("Healthy", "Drifted"))
    return [*conditions.readiness(ready, stalled=True), applied, *others]


def status_fields(rollback: Rollback, running: Sequence[Condition], last: Json, now: float) -> Json:
    """Return the fields `rolledBackTo` and `rollback` of the status that follows `last`."""
    own = running[0]
    stalled = any(each.type == "Stalled" for each in running)
    since = dig(last, "rollback", "succeededAt") if rollback.succeeded else None
    detail = {
        "automatic": rollback.automatic or None,
        "cause": rollback.cause or None,
        "specHash": rollback.spec_hash,
        "contentDigest": rollback.content_digest,
        "effects": rollback.effects or None,
        "state": "Succeeded" if own.status else "Failed" if stalled else "Progressing",
        "reason": str(own.reason),
        "message": text.shorten(own.message, _MESSAGE_BYTES),
        "succeededAt": since or (times.stamp(now) if own.status else None),
    }
    return {"rolledBackTo": rollback.number, "rollback": present(detail)}


def with_note(status: Json, note: str) -> Json:
    """Add to a Stalled status what `onFailure` is doing about the release."""

    def noted(condition: Json) -> Json:
        message = f"{condition['message']} ({note})"
        return condition | {"message": text.shorten(message, conditions.MESSAGE_BYTES)}

    told = [noted(each) if each["type"] in ("Ready", "Stalled") else each for each in status["conditions"]]
    return status | {"conditions": told}
