"""Judges a custom resource by its kind's entry or the general rules, and checks that the verdict is fresh."""

from typing import NamedTuple

from applygate.checks import status, words
from applygate.checks.health import general, table
from applygate.checks.health.findings import CURRENT, Finding, Subject, truth, waiting
from applygate.model.objects import Json, dig

NO_STATUS = "its controller has not written a status yet"

_SUSPENDING_FIELDS = ("suspend", "suspended", "paused", "pause")
_SUSPENDING_ANNOTATIONS = ("crossplane.io/paused", "strimzi.io/pause-reconciliation")
_CLUSTER_API_PAUSE = "cluster.x-k8s.io/paused"  # counts whatever its value


class Reading(NamedTuple):
    """What the rules make of an object, before its generation is looked at."""

    rule: str  # the name of the rule; empty if there is none for the kind and no signal
    finding: Finding | None  # None if there is no signal
    needs_no_status: bool = False  # the kind works without a status, and this one has none that counts


def read(body: Json) -> Reading:
    """Apply the entry for the object's kind, or else the general rules."""
    subject = Subject.of(body)
    entry = table.find(subject)
    if entry is None:
        judged = general.judge(subject)
        return Reading(f"general: {judged[0]}", judged[1]) if judged else Reading("", None)
    name = f"{entry.project}: {words.line(body.get('kind'), 64)}"
    if status.is_empty(body):
        found = waiting(NO_STATUS) if entry.status_comes else None
    else:
        found = entry.judge(subject)
    if entry.status_comes or found:
        return Reading(name, found)
    return Reading(name, CURRENT, needs_no_status=True)


def staleness(body: Json, reading: Reading, ignore_observed_generation: bool) -> str | None:
    """Say why a reading is out of date, or return None if it describes the object as it is now."""
    if ignore_observed_generation or reading.needs_no_status:
        return None
    found = reading.finding or CURRENT
    # Many controllers move status.observedGeneration only on success, but date each objection.
    if found.state != "Current" and found.sources and all(_is_fresh(body, each) for each in found.sources):
        return None
    dated = (each for each in found.sources if status.integer(each.get("observedGeneration")) is not None)
    stale = next(filter(None, (status.staleness(body, each) for each in (None, *dated))), None)
    if stale and found.state != "Current":
        return f"{stale}; it last said: {found.message}"
    return stale


def with_suspension(body: Json, message: str) -> str:
    """Add to the message of an object that waits that it is suspended, if it is."""
    marks = [f"spec.{name}" for name in _SUSPENDING_FIELDS if dig(body, "spec", name) is True]
    annotations = dig(body, "metadata", "annotations")
    marks += [name for name in _SUSPENDING_ANNOTATIONS if truth(dig(annotations, name))]
    if dig(annotations, _CLUSTER_API_PAUSE) is not None:
        marks.append(_CLUSTER_API_PAUSE)
    return words.line(f"it is suspended by {marks[0]}; {message}" if marks else message)


def _is_fresh(body: Json, entry: Json) -> bool:
    return status.integer(entry.get("observedGeneration")) is not None and not status.staleness(body, entry)
