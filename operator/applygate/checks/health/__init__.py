"""Compute an object's health, by the rule for its kind or by general rules. No malformed object raises."""

import datetime
import functools
from dataclasses import dataclass, field
from typing import Any, Literal

from applygate.checks import status, words
from applygate.checks.health import built_in, custom, findings
from applygate.model.objects import JOB, POD, Json, dig

NO_STATUS_GRACE = 30
_LARGE_STATUS_VALUES = 2_000
STATUSLESS = built_in.STATUSLESS


@dataclass(frozen=True, slots=True)
class Health:
    """The health of a live object, and the reason for it."""

    state: Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Unknown"]
    message: str = ""
    recheck_at: float | None = None  # when the health will change even if the object does not
    judged: bool = True  # False if it is Current only because no rule found a signal
    rule: str = field(default="", compare=False)  # the name of the rule that decided


_UNJUDGED = Health("Current", judged=False, rule="none")


def assess(
    body: Json | None,
    now: float,
    declares_conditions: bool = False,
    ignore_observed_generation: bool = False,
    expects_status: bool = False,
) -> Health:
    """Compute an object's built-in health. `body` is None if the object does not exist.

    `expects_status` and `declares_conditions` come from the kind's CRD, and matter only for a custom resource
    with no status and no rule of its own. With `expects_status`, the object is InProgress until it has a
    status. Otherwise, with `declares_conditions`, it has NO_STATUS_GRACE seconds to get one.
    """
    if body is None:
        return Health("NotFound", "not found", rule="existence")
    if dig(body, "metadata", "deletionTimestamp"):
        return Health("Terminating", deletion(body), rule="deletion")
    kind = status.group_kind(body)
    if not _is_custom(kind):
        found = _built_in(body, now, ignore_observed_generation)
        # ManifestSets and WaitGates are custom resources too, and have no status while the operator is down.
        if kind not in status.OWN_KINDS or found.state != "Current" or not has_no_status(body):
            return found
        return _without_status(body, now, declares_conditions, expects_status)
    ruling = custom.apply_rules(body)
    if stale := custom.staleness(body, ruling, ignore_observed_generation):
        return Health("InProgress", custom.with_suspension(body, stale), rule=ruling.rule or "generation")
    if (finding := ruling.finding) is None:
        if has_no_status(body):
            return _without_status(body, now, declares_conditions, expects_status)
        return _UNJUDGED
    if finding.state == "InProgress":
        return Health("InProgress", custom.with_suspension(body, finding.message), rule=ruling.rule)
    return Health(finding.state, words.line(finding.message), rule=ruling.rule)


def has_large_status(body: Json) -> bool:
    """Return whether the status has so many values that assessing it could block the event loop.

    This is quick.
    """
    left = _LARGE_STATUS_VALUES
    level: list[Any] = [body.get("status")]
    while level := [each for each in level if type(each) in (dict, list)]:
        if (left := left - sum(map(len, level))) < 0:
            return True
        level = [child for each in level for child in (each.values() if type(each) is dict else each)]
    return False


def staleness(body: Json, ignore_observed_generation: bool = False) -> str | None:
    """Say why the status is too old to compute health from, or return None if it is up to date.

    Both the whole status and the deciding conditions must be up to date. The exception is a custom resource's
    unhealthy condition with the current `observedGeneration`, which counts by itself.
    """
    if _is_custom(status.group_kind(body)):
        stale = custom.staleness(body, custom.apply_rules(body), ignore_observed_generation)
        return stale and custom.with_suspension(body, stale)
    if stale := status.staleness(body, None, ignore_observed_generation):
        return stale
    deciding = _deciding_condition(body)
    return status.staleness(body, deciding, ignore_observed_generation) if deciding else None


def lacks_observed_generation(body: Json) -> bool:
    """Return whether health may depend on a status that has no `observedGeneration`.

    Such a status could be stale without showing it. A number above the object's generation does not count: it
    is a hash, or from before a restore.
    """
    kind = status.group_kind(body)
    if has_no_status(body) or not (kind == POD or _is_custom(kind)):
        return False
    latest = status.count(body, "metadata", "generation")

    def has_generation(holder: object) -> bool:
        return (number := status.integer(dig(holder, "observedGeneration"))) is not None and number <= latest

    if has_generation(body["status"]):
        return False
    found = None if kind == POD or has_large_status(body) else custom.apply_rules(body).finding
    return not (found and any(map(has_generation, found.sources)))


def finished(body: Json) -> Literal["Succeeded", "Failed"] | None:
    """Return how a Job or a Pod ended, or None if it may still run."""
    kind = status.group_kind(body)
    if kind == JOB:
        if status.condition(body, "Complete", "True"):
            return "Succeeded"
        return "Failed" if status.condition(body, "Failed", "True") else None
    phase = dig(body, "status", "phase") if kind == POD else None
    if phase == "Succeeded":
        return "Succeeded"
    return "Failed" if phase == "Failed" else None


def deletion(body: Json) -> str:
    """Describe an object that is being deleted, with the finalizers that hold it."""
    held = dig(body, "metadata", "finalizers")
    if held and isinstance(held, list):
        return words.line(f"being deleted, held by {words.listing(held)}")
    return "being deleted"


def has_no_status(body: Json) -> bool:
    """Return whether the status is absent or empty. Only then does `assess` need the kind's CRD."""
    return status.is_empty(body)


def _is_custom(kind: tuple[str, str]) -> bool:
    """Return whether a kind belongs to neither Kubernetes nor applygate."""
    return "." in kind[0] and kind[0] not in built_in.GROUPS and kind not in status.OWN_KINDS


def _built_in(body: Json, now: float, ignore_observed_generation: bool) -> Health:
    """Assess a kind of Kubernetes or applygate: by its rule, or else by Stalled, Reconciling and Ready."""
    kind = status.group_kind(body)
    name = f"built-in: {words.line(kind[1], 64)}"
    if kind in STATUSLESS:
        return _statusless(name)
    if stale := staleness(body, ignore_observed_generation):
        return Health("InProgress", stale, rule=name)
    if (deadline := built_in.renewed_deadline(body)) and now < deadline:
        message = "rolling out; the ProgressDeadlineExceeded in its status is from an earlier rollout"
        return Health("InProgress", message, deadline, rule=name)
    if rule := built_in.RULES.get(kind):
        found = rule(body)
        return Health(found.state, words.line(found.message), rule=name)
    if (deciding := _deciding_condition(body)) is None:
        return _UNJUDGED if kind in built_in.UNREAD else Health("Current", rule=name)
    if deciding["type"].casefold() == "ready" and status.has_status(deciding, "True"):
        return Health("Current", rule=name)
    found = findings.because(deciding, "Failed" if deciding["type"].casefold() == "stalled" else "InProgress")
    return Health(found.state, words.line(found.message), rule=name)


@functools.cache
def _statusless(rule: str) -> Health:
    """Return the health of a kind that has no status. All its objects share this one instance."""
    return Health("Current", rule=rule)


def _deciding_condition(body: Json) -> Json | None:
    """Return the condition that decides the health of a built-in kind, unless the kind has a rule."""
    if status.group_kind(body) in built_in.RULES:
        return None
    return (
        status.condition(body, "Stalled", "True")
        or status.condition(body, "Reconciling", "True")
        or status.condition(body, "Ready")
    )


def _without_status(body: Json, now: float, declares_conditions: bool, expects_status: bool) -> Health:
    """Assess a custom resource that has no status, by whether its CRD suggests that one will come."""
    if not (expects_status or declares_conditions):
        return _UNJUDGED
    deadline = None if expects_status else _end_of_grace(body, now)
    if deadline is None or now < deadline:
        return Health(
            "InProgress", custom.with_suspension(body, custom.NO_STATUS), deadline, rule="no status"
        )
    message = f"no status after {NO_STATUS_GRACE} s: taken as healthy; is its controller running?"
    return Health("Current", message, judged=False, rule="no status")


def _end_of_grace(body: Json, now: float) -> float:
    try:
        created = datetime.datetime.fromisoformat(dig(body, "metadata", "creationTimestamp"))
        return created.replace(tzinfo=created.tzinfo or datetime.UTC).timestamp() + NO_STATUS_GRACE
    except (TypeError, ValueError):
        return now
