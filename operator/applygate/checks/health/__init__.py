"""Works out an object's health, by the rule for its kind or the general ones. No shape of object raises."""

import datetime
import functools
from dataclasses import dataclass, field
from typing import Any, Literal

from applygate.checks import status, words
from applygate.checks.health import built_in, custom, findings
from applygate.model.objects import JOB, POD, Json, dig

NO_STATUS_GRACE = 30
_MOST_VALUES = 2_000

_STATUSLESS = {
    "": "ConfigMap Endpoints LimitRange PodTemplate Secret ServiceAccount",
    "admissionregistration.k8s.io": (
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration "
        "ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"
    ),
    "apps": "ControllerRevision",
    "coordination.k8s.io": "Lease",
    "discovery.k8s.io": "EndpointSlice",
    "networking.k8s.io": "IngressClass NetworkPolicy",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io": "DeviceClass ResourceClaimTemplate",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "CSIDriver StorageClass VolumeAttributesClass",
}
STATUSLESS: frozenset[tuple[str, str]] = frozenset(
    (group, kind) for group, names in _STATUSLESS.items() for kind in names.split()
)
# With the groups that have no dot. A suffix will not do: CRDs live under k8s.io too.
_BUILT_IN_GROUPS = {
    *_STATUSLESS,
    *(group for group, _ in built_in.RULES),
    "certificates.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "storagemigration.k8s.io",
}
# Built-in kinds whose controller gives a verdict that we do not read.
_UNREAD = {("networking.k8s.io", "Ingress"), ("autoscaling", "HorizontalPodAutoscaler")}


@dataclass(frozen=True, slots=True)
class Health:
    """How a live object is doing, and why."""

    state: Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Unknown"]
    message: str = ""
    recheck_at: float | None = None  # when time alone changes the answer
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
    """Work out an object's built-in health. `body` is None if it does not exist.

    The two facts about its CRD matter only for a custom resource with no status and no rule of its own.
    With `expects_status`, it waits for a status however long that takes. Otherwise, with
    `declares_conditions`, it gets NO_STATUS_GRACE seconds to show one.
    """
    if body is None:
        return Health("NotFound", "not found", rule="existence")
    if dig(body, "metadata", "deletionTimestamp"):
        return Health("Terminating", deletion(body), rule="deletion")
    kind = status.group_kind(body)
    if not _is_custom(kind):
        found = _built_in(body, now, ignore_observed_generation)
        # Our own kinds are custom resources too, whose controller may be away.
        if kind not in status.OWN_KINDS or found.state != "Current" or not has_no_status(body):
            return found
        return _without_status(body, now, declares_conditions, expects_status)
    reading = custom.read(body)
    if stale := custom.staleness(body, reading, ignore_observed_generation):
        return Health("InProgress", custom.with_suspension(body, stale), rule=reading.rule or "generation")
    if (finding := reading.finding) is None:
        if has_no_status(body):
            return _without_status(body, now, declares_conditions, expects_status)
        return _UNJUDGED
    if finding.state == "InProgress":
        return Health("InProgress", custom.with_suspension(body, finding.message), rule=reading.rule)
    return Health(finding.state, words.line(finding.message), rule=reading.rule)


def is_costly(body: Json) -> bool:
    """Whether the status has so many values that judging it could hold an event loop. This is quick."""
    left = _MOST_VALUES
    level: list[Any] = [body.get("status")]
    while level := [each for each in level if type(each) in (dict, list)]:
        if (left := left - sum(map(len, level))) < 0:
            return True
        level = [child for each in level for child in (each.values() if type(each) is dict else each)]
    return False


def staleness(body: Json, ignore_observed_generation: bool = False) -> str | None:
    """Say why the status is too old to judge health by, or return None if it is current.

    Health rests on the whole status and on the conditions that decide, so both must be fresh. Only a
    custom resource's objection that names this generation stands by itself.
    """
    if _is_custom(status.group_kind(body)):
        stale = custom.staleness(body, custom.read(body), ignore_observed_generation)
        return stale and custom.with_suspension(body, stale)
    if stale := status.staleness(body, None, ignore_observed_generation):
        return stale
    deciding = _deciding_condition(body)
    return status.staleness(body, deciding, ignore_observed_generation) if deciding else None


def may_lag_unseen(body: Json) -> bool:
    """Whether an object has a status that its health may rest on, and that names no generation.

    A number above the object's own generation names none: it is a hash, or from before a restore.
    """
    kind = status.group_kind(body)
    if has_no_status(body) or not (kind == POD or _is_custom(kind)):
        return False
    latest = status.count(body, "metadata", "generation")

    def names_one(holder: object) -> bool:
        return (number := status.integer(dig(holder, "observedGeneration"))) is not None and number <= latest

    if names_one(body["status"]):
        return False
    found = None if kind == POD or is_costly(body) else custom.read(body).finding
    return not (found and any(map(names_one, found.sources)))


def finished(body: Json) -> Literal["Succeeded", "Failed"] | None:
    """Tell how a Job or a Pod ended, once nothing will run it again. Otherwise return None."""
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
    """Whether the status is absent or empty. Only then does `assess` need to know of the kind's CRD."""
    return status.is_empty(body)


def _is_custom(kind: tuple[str, str]) -> bool:
    """Whether a kind is neither Kubernetes' nor ours."""
    return "." in kind[0] and kind[0] not in _BUILT_IN_GROUPS and kind not in status.OWN_KINDS


def _built_in(body: Json, now: float, ignore_observed_generation: bool) -> Health:
    """Judge one of Kubernetes' kinds or of ours: by its rule, or else by Stalled, Reconciling and Ready."""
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
        state, message = rule(body)
        return Health(state, words.line(message), rule=name)
    if (deciding := _deciding_condition(body)) is None:
        return _UNJUDGED if kind in _UNREAD else Health("Current", rule=name)
    if deciding["type"].casefold() == "ready" and status.has_status(deciding, "True"):
        return Health("Current", rule=name)
    found = findings.because(deciding, "Failed" if deciding["type"].casefold() == "stalled" else "InProgress")
    return Health(found.state, words.line(found.message), rule=name)


@functools.cache
def _statusless(rule: str) -> Health:
    """The health of every object of a kind without a status. One copy serves them all."""
    return Health("Current", rule=rule)


def _deciding_condition(body: Json) -> Json | None:
    """Return the condition that decides for a built-in kind, unless the kind has a rule."""
    if status.group_kind(body) in built_in.RULES:
        return None
    return (
        status.condition(body, "Stalled", "True")
        or status.condition(body, "Reconciling", "True")
        or status.condition(body, "Ready")
    )


def _without_status(body: Json, now: float, declares_conditions: bool, expects_status: bool) -> Health:
    """Judge a custom resource with no status by what its CRD shows."""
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
