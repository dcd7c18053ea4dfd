"""Assess a custom resource by the fields of its status: phases, flags and errors."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from applygate.checks import status
from applygate.checks.health import findings, vocabulary
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, text, truth, waiting
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import Json

_PHASE_KEYS = wordset("phase state status health")
# The last words of fields that may hold the state of a component.
_LESSER_KEYS = _PHASE_KEYS | wordset("result robustness")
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
_ONE_OFF = wordset(
    "backup build download execution experiment job migration operation restore run task trial upload "
    "workflow"
)
# The first words of the fields that hold the time at which it ended.
_ENDS = wordset("complete completed completion end ended finish finished stopped")
_AT_WORK = ("active", "running")
_REPEATING = wordset("cron recurring scheduled session streaming")
# Fields of a spec that ask for a state, such as Stopped, which is then no sign of trouble.
_ASKED_STATES = ("spec.state", "spec.desiredState", "spec.desiredStatus", "spec.job.state")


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


def named_phases(subject: Subject) -> HealthFinding | None:
    """Assess by fields that are named after the kind, such as the `jobStatus` of a TrainingJob."""
    prefixes = {*vocabulary.split(text(subject.at("kind")))[-1:], "overall"}
    object_status = subject.at("status")
    return findings.combine(
        _judge_phase(subject, *each)
        for key, part in _items(object_status)
        if len(name := vocabulary.split(key)) == 2 and name[0] in prefixes and name[1] in _PHASE_KEYS
        for each in _phases(key, part, object_status)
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
        _judge_phase(subject, *each, own=False)
        for each in found
        if each[0].casefold().endswith(("health", "robustness"))
    )


def phase_of_part(subject: Subject, part: Json) -> HealthFinding | None:
    """Assess one member or component by its own `phase`, `state`, `status`, `health` and flags."""
    phases = (
        _judge_phase(subject, key, word, part, own=False)
        for key, word in _items(part)
        if key.casefold() in _PHASE_KEYS and isinstance(word, str)
    )
    return findings.combine((*phases, _flags(part)))


def flags(subject: Subject) -> HealthFinding | None:
    """Assess by fields such as `ready: false` and `ready: 2/3`."""
    return _flags(subject.at("status"))


def errors(subject: Subject) -> HealthFinding | None:
    """Wait while a field such as `error` or `failureMessage` is set."""
    for key, value in _items(subject.at("status")):
        if _normalized(key) in _ERRORS:
            first = value[0] if isinstance(value, list) and value else value
            told = text(first) or findings.explanation(first)
            if first is True or told.casefold() not in ("", "false", "none", "ok"):
                return waiting(f"status.{key}", told)
    return None


def unfinished(subject: Subject) -> HealthFinding | None:
    """Wait for a kind that runs to completion, while its status says that it has begun and not ended."""
    object_status = subject.at("status")
    states = [(path, word) for path, word, _ in _lesser_phases(object_status)]
    times = {vocabulary.split(key)[0] for key, value in _items(object_status) if value and _is_time(key)}
    if not _ENDS.isdisjoint(times) or any(vocabulary.is_finished(word) for _, word in states):
        return None
    begun = [f"{path} is {word}" for path, word in states if vocabulary.is_under_way(word)]
    begun += [f"status.{key} is not 0" for key in _AT_WORK if status.count(subject.body, "status", key)]
    begun += ["it has a start time, but no end time"] if times & {"start", "started"} else []
    return waiting("not finished", begun[0]) if begun else None


def fraction(value: Any) -> tuple[int, int] | None:
    """Read text such as "2/3", or return None if the value is anything else."""
    left, _, right = text(value).partition("/")
    have = status.integer(left.strip())
    wanted = status.integer(right.strip())
    return None if have is None or wanted is None else (have, wanted)


def runs_to_an_end(subject: Subject) -> bool:
    """Return whether the kind's name, such as TrainingJob, suggests that it runs to completion."""
    name = vocabulary.split(text(subject.at("kind")))
    repeats = subject.at("spec.schedule") or subject.at("spec.cron") or not _REPEATING.isdisjoint(name)
    return bool(name) and name[-1] in _ONE_OFF and not repeats


def _items(holder: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(holder, dict):
        yield from (item for item in islice(holder.items(), findings.MAX_ITEMS) if isinstance(item[0], str))


def _is_time(key: str) -> bool:
    return vocabulary.split(key)[-1:] in (("at",), ("time",), ("timestamp",))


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
        if (
            name
            and _NOT_THE_PRESENT.isdisjoint(name)
            and (name[-1] in _LESSER_KEYS or isinstance(part, dict))
        ):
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
    if own and vocabulary.is_under_way(word) and runs_to_an_end(subject) and said != "bad":
        said = None if "ready" in subject.conditions else "busy"
    elif path.startswith("job") and word.casefold() == "created":
        said = "busy"  # the job of a kind that runs one, such as a stream processor, has not started
    elif said != "good" and word.casefold() in _asked_states(subject):
        said = None
    if said is None:
        return None
    return CURRENT if said == "good" else waiting(f"{path} is {word}", findings.explanation(holder))


def _asked_states(subject: Subject) -> list[str]:
    return [text(subject.at(path)).casefold() for path in _ASKED_STATES]


def _flags(holder: Any) -> HealthFinding | None:
    return findings.combine(
        _flag(key, value, holder) for key, value in _items(holder) if _normalized(key) in _FLAGS
    )


def _flag(key: str, value: Any, object_status: Json) -> HealthFinding | None:
    counted = fraction(value)
    holds = counted[0] >= counted[1] if counted else truth(value)
    if holds is None:
        return None
    return (
        CURRENT if holds else waiting(f"{key} is {str(value).lower()}", findings.explanation(object_status))
    )
