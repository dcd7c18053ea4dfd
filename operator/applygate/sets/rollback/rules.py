"""When a rollback begins and ends, and to which release. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from applygate.engine.contract import Facts
from applygate.model import base, conditions, manifestset, names, text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Request
from applygate.plan import releases

# What the release's own content is to blame for. A missing right or a rival would stop the old one too.
_OF_CONTENT = (Reason.INVALID, Reason.IMMUTABLE, Reason.ADMISSION_DENIED, Reason.WOULD_LOSE_DATA)
_OF_OTHERS = (Reason.FORBIDDEN, Reason.OWNED_BY_OTHER)
_CAUSE_BYTES = 2048


class Refused(Exception):
    """There is no rollback to that release, and the message says why."""


@dataclass(frozen=True)
class Rollback:
    """An earlier release that runs in place of the spec's."""

    number: int  # of that release
    automatic: bool  # `onFailure` began it, and no person
    cause: str  # why the spec's release was not Ready then; empty if it was
    spec_hash: str  # of the spec then
    succeeded: bool = False  # the earlier release has been applied and healthy since


def in_status(status: Json) -> Rollback | None:
    """The rollback that a status shows, if any."""
    if (found := status.get("rollback")) is None:
        return None
    return Rollback(
        number=status["rolledBackTo"],
        automatic=bool(found.get("automatic")),
        cause=found.get("cause", ""),
        spec_hash=found["specHash"],
        succeeded=bool(found.get("succeededAt")),
    )


def spec_hash(spec: manifestset.Spec) -> str:
    """A hash of all in a spec whose change ends a rollback."""
    return base.meaning(spec, without={"suspend"})


def is_ended(
    rollback: Rollback, spec: manifestset.Spec, request: Request, last: Json, history: Sequence[Json]
) -> bool:
    """Whether a new release, a new `requested-at` or a change of the spec has come since `last`."""
    if request.deleting or request.asks_again(last) or history[0].get("rolledBackTo") != rollback.number:
        return True
    return request.generation != last.get("observedGeneration") and spec_hash(spec) != rollback.spec_hash


def asked_for(value: str, history: Sequence[Json]) -> Json:
    """The release that a value of `rollback-to` names. Raises Refused unless it has succeeded."""
    number = value.split()[0] if value.split() else ""
    if not (number.isascii() and number.isdecimal() and len(number) < 10):
        raise Refused(f"{names.ROLLBACK_TO} must be a number from status.history, and then any token")
    if (entry := releases.find(history, int(number))) is None:
        raise Refused(f"status.history has no release {int(number)}")
    if entry["outcome"] != "Succeeded":
        raise Refused(f"{releases.title(entry)} never succeeded")
    return entry


def cause_in(status: Json) -> str:
    """Why a status is not Ready, with the reason of a failed apply first. Empty if it is Ready."""
    applied = conditions.find(status, "Applied")
    ready = conditions.find(status, "Ready")
    if ready.get("status") != "False":
        return ""
    told = applied if applied.get("status") == "False" else conditions.find(status, "Stalled") or ready
    return text.shorten(f"{told['reason']}: {told['message']}", _CAUSE_BYTES)


def is_due(spec: manifestset.Spec, status: Json, facts: Facts, timed_out: bool) -> bool:
    """Whether `onFailure` asks for a rollback of the release that this status and these facts are of."""
    if spec.on_failure != "Rollback" or not conditions.holds(status, "Stalled"):
        return False
    head = status["history"][0]
    if not head.get("wrote") or "rolledBackTo" in head or head["outcome"] == "Succeeded":
        return False
    if facts.suspended is not None or facts.obstacle or facts.deleting:
        return False
    failed = [entry for entry in facts.entries.values() if entry.state == "Failed"]
    if any(entry.stalls and entry.reason in _OF_CONTENT for entry in failed):
        return True
    if conditions.find(status, "Healthy").get("reason") == Reason.UNHEALTHY:
        return True
    waits_for_others = any(entry.reason in _OF_OTHERS for entry in failed)
    return (
        timed_out
        and not waits_for_others
        and conditions.find(status, "Ready")["reason"] != Reason.PRUNE_FAILED
    )
