"""Assess a custom resource by the fields of its status: phases, flags, errors and replica counts."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from applygate.checks import status
from applygate.checks.health import findings, vocabulary
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, text, truth, waiting
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json, dig

_PHASE_KEYS = wordset("phase state status health")
# Words of fields about the past or the future.
_NOT_THE_PRESENT = wordset("desired expected history next previous prior requested target")
_FLAGS = wordset(
    "applied available healthy isready provisioned ready readytouse reconciled succeeded success synced valid"
)
_ERRORS = wordset(
    "error errors errordescription errormessage errormsg errorreason failuremessage failurereason "
    "lasterror lasterrors"
)
# The last word in the name of a kind that runs to completion. For such a kind, Running is not success.
_ONE_OFF = wordset("backup build job migration restore run task workflow")
_UNDER_WAY = wordset("accepted active created running")
_COUNTS = {"ready": "readyReplicas", "available": "availableReplicas", "updated": "updatedReplicas"}


def phase(subject: Subject) -> HealthFinding | None:
    """Assess by `phase`, `state`, `status` and `health`, or by a status that is a plain string."""
    object_status = subject.at("status")
    if isinstance(object_status, str):
        return _judge_phase(subject, "status", object_status, None)
    return findings.combine(
        _judge_phase(subject, path, value, holder)
        for key, part in _items(object_status)
        if key.casefold() in _PHASE_KEYS
        for path, value, holder in _phases(key, part, object_status)
    )


def lesser_phases(subject: Subject) -> HealthFinding | None:
    """Assess by fields such as `clusterStatus` and `sync.status`, which may describe only one component."""
    return findings.combine(
        _judge_phase(subject, *each, own=False) for each in _lesser_phases(subject.at("status"))
    )


def lesser_health(subject: Subject) -> HealthFinding | None:
    """Assess by fields such as `cluster.health`, which count even when the phase is Running."""
    found = _lesser_phases(subject.at("status"))
    return findings.combine(
        _judge_phase(subject, *each, own=False) for each in found if each[0].casefold().endswith("health")
    )


def phase_of_part(subject: Subject, part: Json) -> HealthFinding | None:
    """Assess one member or component by its own `phase`, `state`, `status` and `health`."""
    return findings.combine(
        _judge_phase(subject, key, word, part, own=False)
        for key, word in _items(part)
        if key.casefold() in _PHASE_KEYS and isinstance(word, str)
    )


def flags(subject: Subject) -> HealthFinding | None:
    """Assess by fields such as `ready: false` and `ready: 2/3`."""
    object_status = subject.at("status")
    return findings.combine(
        _flag(key, value, object_status) for key, value in _items(object_status) if _normalized(key) in _FLAGS
    )


def errors(subject: Subject) -> HealthFinding | None:
    """Wait while a field such as `error` or `failureMessage` is set."""
    for key, value in _items(subject.at("status")):
        if _normalized(key) in _ERRORS:
            first = value[0] if isinstance(value, list) and value else value
            told = text(first) or findings.explanation(first)
            if first is True or told.casefold() not in ("", "false", "none", "ok"):
                return waiting(f"status.{key}", told)
    return None


def replicas(subject: Subject) -> HealthFinding | None:
    """Wait until the ready, available and updated replicas, where counted, reach the desired count."""
    object_status = subject.at("status")
    counts = {label: status.integer(dig(object_status, field)) for label, field in _COUNTS.items()}
    existing = status.integer(dig(object_status, "replicas"))
    asked = status.integer(subject.at("spec.replicas"))
    # An autoscaler may override the spec. So with a Ready condition, status.replicas comes before the spec.
    order = (existing, asked) if "ready" in subject.conditions else (asked, existing)
    wanted = next(
        (n for n in (status.integer(dig(object_status, "desiredReplicas")), *order) if n is not None), None
    )
    if wanted is None:
        return None
    unavailable = status.integer(dig(object_status, "unavailableReplicas")) or 0
    for label, have in counts.items():
        if have is not None and have < wanted:
            return waiting(f"{have} of {wanted} replicas {label}")
    if counts["ready"] is not None or counts["available"] is not None:
        return CURRENT
    if unavailable > 0:
        return waiting(f"{unavailable} replicas unavailable")
    if existing is not None and existing < wanted:
        return waiting(f"{existing} of {wanted} replicas created")
    # A count of zero is omitted. A controller that counts updated replicas would count ready ones too.
    omitted = counts["updated"] is not None and wanted > 0 and not subject.conditions
    return waiting(f"0 of {wanted} replicas ready") if omitted else None


def fraction(value: Any) -> tuple[int, int] | None:
    """Read text such as "2/3", or return None if the value is anything else."""
    left, _, right = text(value).partition("/")
    have = status.integer(left.strip())
    wanted = status.integer(right.strip())
    return None if have is None or wanted is None else (have, wanted)


def runs_to_an_end(subject: Subject) -> bool:
    """Return whether the kind's name, such as TrainingJob, suggests that it runs to completion."""
    name = vocabulary.split(text(subject.at("kind")))
    repeats = subject.at("spec.schedule") or "cron" in name or "scheduled" in name
    return bool(name) and name[-1] in _ONE_OFF and not repeats


def _items(holder: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(holder, dict):
        yield from (item for item in islice(holder.items(), findings.MAX_ITEMS) if isinstance(item[0], str))


def _normalized(key: str) -> str:
    return key.replace("_", "").casefold()


def _phases(key: str, value: Any, object_status: Json) -> Iterator[tuple[str, str, Json]]:
    """Yield the path, text and parent map of a phase field, or of the phase fields directly inside it."""
    if isinstance(value, str):
        yield key, value, object_status
    for inner, word in _items(value):
        if inner.casefold() in _PHASE_KEYS and isinstance(word, str):
            yield f"{key[:60]}.{inner}", word, value


def _lesser_phases(object_status: Any) -> Iterator[tuple[str, str, Json]]:
    for key, part in _items(object_status):
        name = vocabulary.split(key)
        if name and _NOT_THE_PRESENT.isdisjoint(name) and (name[-1] in _PHASE_KEYS or isinstance(part, dict)):
            yield from _phases(key, part, object_status)


def _judge_phase(
    subject: Subject, path: str, word: str, holder: Json | None, own: bool = True
) -> HealthFinding | None:
    """Assess the text of one phase.

    With `own` it describes the whole object, and otherwise perhaps one component.
    """
    if not own and (word.casefold() == "unknown" or vocabulary.is_switched_off(word)):
        return None  # A component may stay like this for good, while the object as a whole works.
    said = vocabulary.meaning(word, guess="ready" not in subject.conditions)
    if said is None and (flag := truth(word)) is not None and own:
        said = "good" if flag else "bad"
    if said == "good" and own and vocabulary.split(word)[-1] in _UNDER_WAY and runs_to_an_end(subject):
        said = None if "ready" in subject.conditions else "busy"
    if said is None:
        return None
    return CURRENT if said == "good" else waiting(f"{path} is {word}", findings.explanation(holder))


def _flag(key: str, value: Any, object_status: Json) -> HealthFinding | None:
    counted = fraction(value)
    holds = counted[0] >= counted[1] if counted else truth(value)
    if holds is None:
        return None
    return (
        CURRENT if holds else waiting(f"{key} is {str(value).lower()}", findings.explanation(object_status))
    )
