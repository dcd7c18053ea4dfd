"""Assess a custom resource by its kind's rule or the general rules, and check that its status is fresh."""

from typing import NamedTuple

from applygate.checks import status, words
from applygate.checks.health import general, projects
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, truth, waiting
from applygate.model.objects import Json, dig

NO_STATUS = "its controller has not written a status yet"

_SUSPENDING_FIELDS = ("suspend", "suspended", "paused", "pause")
_SUSPENDING_ANNOTATIONS = ("crossplane.io/paused", "strimzi.io/pause-reconciliation")
_CLUSTER_API_PAUSE = "cluster.x-k8s.io/paused"  # counts whatever its value


class Ruling(NamedTuple):
    """The rule that applies to an object and what it finds, before `observedGeneration` is considered."""

    rule: str  # the name of the rule; empty if the kind has none and the general rules find no signal
    finding: HealthFinding | None  # None if there is no signal
    needs_no_status: bool = False  # the kind works without a status, and this object's status has no signal


def apply_rules(body: Json) -> Ruling:
    """Apply the rule for the object's kind, or else the general rules."""
    subject = Subject.of(body)
    kind_rule = projects.find(subject)
    if kind_rule is None:
        judged = general.judge(subject)
        return Ruling(f"general: {judged[0]}", judged[1]) if judged else Ruling("", None)
    name = f"{kind_rule.project}: {words.line(body.get('kind'), 64)}"
    if status.is_empty(body):
        found = waiting(NO_STATUS) if kind_rule.expects_status else None
    else:
        found = kind_rule.judge(subject)
    if kind_rule.expects_status or found:
        return Ruling(name, found)
    return Ruling(name, CURRENT, needs_no_status=True)


def staleness(body: Json, ruling: Ruling, ignore_observed_generation: bool) -> str | None:
    """Say why a ruling is based on an out-of-date status, or return None if the status is up to date."""
    if ignore_observed_generation or ruling.needs_no_status:
        return None
    found = ruling.finding or CURRENT
    # Many controllers update status.observedGeneration only on success, but set it in each failing condition.
    if found.state != "Current" and found.sources and all(_is_fresh(body, each) for each in found.sources):
        return None
    dated = (each for each in found.sources if status.integer(each.get("observedGeneration")) is not None)
    stale = next(filter(None, (status.staleness(body, each) for each in (None, *dated))), None)
    if stale and found.state != "Current":
        return f"{stale}; it last said: {found.message}"
    return stale


def with_suspension(body: Json, message: str) -> str:
    """Prefix a message with the field or annotation that suspends the object, if there is one."""
    marks = [f"spec.{name}" for name in _SUSPENDING_FIELDS if dig(body, "spec", name) is True]
    annotations = dig(body, "metadata", "annotations")
    marks += [name for name in _SUSPENDING_ANNOTATIONS if truth(dig(annotations, name))]
    if dig(annotations, _CLUSTER_API_PAUSE) is not None:
        marks.append(_CLUSTER_API_PAUSE)
    return words.line(f"it is suspended by {marks[0]}; {message}" if marks else message)


def _is_fresh(body: Json, source: Json) -> bool:
    return status.integer(source.get("observedGeneration")) is not None and not status.staleness(body, source)
