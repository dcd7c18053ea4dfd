"""Built-in health: kstatus's, except where that would mislead a pipeline. No shape of object raises."""

import datetime
from dataclasses import dataclass, field
from typing import Literal

from applygate.checks import kinds, status, words
from applygate.model.objects import JOB, POD, Json, dig

NO_STATUS_GRACE = 30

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
_BUILT_IN_GROUPS = {*_STATUSLESS, "certificates.k8s.io", "flowcontrol.apiserver.k8s.io"}


@dataclass(frozen=True, slots=True)
class Health:
    """How a live object is doing, and why."""

    state: Literal["Current", "InProgress", "Failed", "Terminating", "NotFound", "Unknown"]
    message: str = ""
    recheck_at: float | None = None  # when time alone changes the answer
    judged: bool = True  # False if it is Current only because no rule found a signal
    rule: str = field(default="", compare=False)  # the name of the rule that decided


_CURRENT = Health("Current")


def assess(
    body: Json | None,
    now: float,
    declares_conditions: bool = False,
    ignore_observed_generation: bool = False,
    expects_status: bool = False,
) -> Health:
    """Work out an object's built-in health. `body` is None if it does not exist.

    A built-in kind has its own rule, and any other goes by Stalled, Reconciling and Ready. With
    `declares_conditions`, a custom resource gets NO_STATUS_GRACE seconds to show a status. With
    `expects_status`, it waits for one however long that takes.
    """
    if body is None:
        return Health("NotFound", "not found")
    if dig(body, "metadata", "deletionTimestamp"):
        return Health("Terminating", deletion(body))
    kind = status.group_kind(body)
    if kind in STATUSLESS:
        return _CURRENT
    if stale := staleness(body, ignore_observed_generation):
        return Health("InProgress", stale)
    if rule := kinds.RULES.get(kind):
        state, message = rule(body)
        return Health(state, words.line(message))
    if expects_status and has_no_status(body):
        return Health("InProgress", "its controller has not written a status yet")
    if declares_conditions and "." in kind[0] and kind[0] not in _BUILT_IN_GROUPS and has_no_status(body):
        return _without_status(body, now)
    if (deciding := _deciding_condition(body)) is None:
        return _CURRENT
    if deciding["type"].casefold() == "ready" and status.has_status(deciding, "True"):
        return _CURRENT
    message = words.line(words.join(f"{deciding['type']}={deciding.get('status')}", words.cause(deciding)))
    return Health("Failed" if deciding["type"].casefold() == "stalled" else "InProgress", message)


def staleness(body: Json, ignore_observed_generation: bool = False) -> str | None:
    """Say why the status is too old to judge health by, or return None if it is current.

    Health rests on the whole status and on the condition that decides, so both must be fresh.
    """
    if stale := status.staleness(body, None, ignore_observed_generation):
        return stale
    deciding = None if status.group_kind(body) in kinds.RULES else _deciding_condition(body)
    return status.staleness(body, deciding, ignore_observed_generation) if deciding else None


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


def _deciding_condition(body: Json) -> Json | None:
    return (
        status.condition(body, "Stalled", "True")
        or status.condition(body, "Reconciling", "True")
        or status.condition(body, "Ready")
    )


def has_no_status(body: Json) -> bool:
    """Whether the status is absent or empty. Only then does `assess` need to know of the kind's CRD."""
    value = body.get("status")
    return not value or (isinstance(value, dict) and all(part in (None, [], {}) for part in value.values()))


def _without_status(body: Json, now: float) -> Health:
    """Judge a custom resource with no status: InProgress during the grace period, and Current after."""
    try:
        created = datetime.datetime.fromisoformat(dig(body, "metadata", "creationTimestamp"))
        deadline = created.replace(tzinfo=created.tzinfo or datetime.UTC).timestamp() + NO_STATUS_GRACE
    except (TypeError, ValueError):
        deadline = now
    if now < deadline:
        return Health("InProgress", "its controller has not written a status yet", deadline)
    return Health(
        "Current", f"no status after {NO_STATUS_GRACE} s: taken as healthy; is its controller running?"
    )
