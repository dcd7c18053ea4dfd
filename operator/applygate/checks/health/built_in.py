"""Health rules for Kubernetes' own kinds: one function for each, called only on an up-to-date status."""

import contextlib
import json
from collections.abc import Callable

from applygate.checks import status, words
from applygate.checks.health import causes, volumes
from applygate.checks.health.findings import CURRENT, NO_VERDICT, HealthFinding, because, text, waiting
from applygate.model import times
from applygate.model.objects import CRD, JOB, POD, Json, dig

_DEPLOYMENT = ("apps", "Deployment")
_DEFAULT_DEADLINE = 600
_NO_DEADLINE = 2**31 - 1


def _shortfall(body: Json, wanted: int, **fields: str) -> str:
    """Describe the first count below `wanted`, or else the old Pods still to stop. Otherwise return "".

    `fields` maps a word for the message to the field of status that holds the count.
    """
    for label, field in fields.items():
        if (have := status.count(body, "status", field)) < wanted:
            return f"{have} of {wanted} replicas {label}"
    extra = status.count(body, "status", "replicas") - wanted
    return f"{extra} old {'replica' if extra == 1 else 'replicas'} still to stop" if extra > 0 else ""


def _replicas(body: Json) -> int:
    return status.count(body, "spec", "replicas", default=1)


def _current_unless(missing: str) -> HealthFinding:
    """Return InProgress with the message `missing`, or Current if that is empty."""
    return HealthFinding("InProgress", missing) if missing else CURRENT


def renewed_deadline(body: Json) -> float | None:
    """Return a Deployment's real deadline, if its ProgressDeadlineExceeded is left from an earlier rollout.

    After a return to an earlier template, the controller keeps ProgressDeadlineExceeded until it sees
    progress. Only `managedFields` show that the template was written since. In any other case, return None.
    """
    progress = status.condition(body, "Progressing") if status.group_kind(body) == _DEPLOYMENT else None
    if dig(progress, "reason") != "ProgressDeadlineExceeded":
        return None
    writers = status.entries(body, "metadata", "managedFields")
    of_template = (each for each in writers if dig(each, "fieldsV1", "f:spec", "f:template"))
    written = max((_time(each.get("time")) for each in of_template), default=0.0)
    if not 0 < _time(dig(progress, "lastUpdateTime")) <= written:
        return None
    return written + status.count(body, "spec", "progressDeadlineSeconds", default=_DEFAULT_DEADLINE)


def _time(value: object) -> float:
    """Parse a timestamp into seconds, or return 0 if the value is not a timestamp."""
    try:
        return times.parse(str(value)) or 0.0
    except ValueError:
        return 0.0


def _deployment(body: Json) -> HealthFinding:
    progress = status.condition(body, "Progressing")
    replica_failure = words.cause(status.condition(body, "ReplicaFailure", "True"))
    if dig(progress, "reason") == "ProgressDeadlineExceeded":
        return HealthFinding("Failed", words.join(words.cause(progress), replica_failure, between="; "))
    missing = _shortfall(
        body, _replicas(body), updated="updatedReplicas", ready="readyReplicas", available="availableReplicas"
    )
    # Without a deadline the controller writes no Progressing condition.
    tracked = status.count(body, "spec", "progressDeadlineSeconds", default=_NO_DEADLINE) != _NO_DEADLINE
    paused = dig(body, "spec", "paused") is True
    if not missing and tracked and not paused and dig(progress, "reason") != "NewReplicaSetAvailable":
        missing = words.cause(progress) or "the rollout has not finished"
    if not missing and not status.condition(body, "Available", "True"):
        missing = words.cause(status.condition(body, "Available")) or "not available yet"
    return _current_unless(
        missing and words.join(missing, paused and "the rollout is paused", replica_failure, between="; ")
    )


def _stateful_set(body: Json) -> HealthFinding:
    wanted = _replicas(body)
    counts = {"ready": "readyReplicas", "created": "replicas"}
    if seconds := status.count(body, "spec", "minReadySeconds"):
        counts[f"ready for {seconds} s (minReadySeconds)"] = "availableReplicas"
    missing = _shortfall(body, wanted, **counts)
    if missing or dig(body, "spec", "updateStrategy", "type") == "OnDelete":
        return _current_unless(missing)
    partition = status.integer(dig(body, "spec", "updateStrategy", "rollingUpdate", "partition"))
    updated = status.count(body, "status", "updatedReplicas")
    due = wanted - (partition or 0)
    if partition is None:
        done = dig(body, "status", "currentRevision") == dig(body, "status", "updateRevision")
        done = done and status.count(body, "status", "currentReplicas") >= wanted
    else:
        done = updated >= due
    return _current_unless("" if done else f"rolling out: {updated} of {due} replicas updated")


def _daemon_set(body: Json) -> HealthFinding:
    fields = {"scheduled": "currentNumberScheduled"}
    if dig(body, "spec", "updateStrategy", "type") != "OnDelete":
        fields["updated"] = "updatedNumberScheduled"
    wanted = status.count(body, "status", "desiredNumberScheduled")
    return _current_unless(
        _shortfall(body, wanted, **fields, ready="numberReady", available="numberAvailable")
    )


def _replica_set(body: Json) -> HealthFinding:
    missing = _shortfall(
        body,
        _replicas(body),
        created="fullyLabeledReplicas",
        ready="readyReplicas",
        available="availableReplicas",
    )
    if failure := status.condition(body, "ReplicaFailure", "True"):
        missing = words.join(missing, words.cause(failure) or "ReplicaFailure", between="; ")
    return _current_unless(missing)


def _pod(body: Json) -> HealthFinding:
    phase = dig(body, "status", "phase")
    if phase == "Succeeded":
        is_server = dig(body, "spec", "restartPolicy") == "Always"
        return waiting("it was stopped, and will not start again") if is_server else CURRENT
    trouble = causes.pod_trouble(body)
    if phase == "Failed":
        return HealthFinding("Failed", trouble or "the Pod failed")
    for reason in ("CrashLoopBackOff", "InvalidImageName"):
        if causes.waits_for(body, reason):
            return HealthFinding("Failed", trouble or reason)
    if phase != "Running":
        return HealthFinding("InProgress", trouble or causes.pod_waiting(body) or "the Pod has not started")
    if dig(body, "spec", "restartPolicy") == "Never":
        return HealthFinding("InProgress", trouble or "running, and not finished yet")
    if status.condition(body, "Ready", "True"):
        return CURRENT
    return HealthFinding(
        "InProgress", trouble or words.cause(status.condition(body, "Ready")) or "running, but not ready"
    )


def _job(body: Json) -> HealthFinding:
    if status.condition(body, "Complete", "True"):
        return CURRENT
    if failed := status.condition(body, "Failed", "True"):
        return HealthFinding("Failed", words.cause(failed) or "the Job failed")
    if failing := status.condition(body, "FailureTarget", "True"):
        return HealthFinding("InProgress", words.join("stopping its Pods", words.cause(failing)))
    if dig(body, "spec", "suspend") is True:
        return HealthFinding("InProgress", "the Job is suspended")
    counts = {name: status.count(body, "status", name) for name in ("active", "succeeded", "failed")}
    seen = ", ".join(f"{number} {name}" for name, number in counts.items() if number)
    return HealthFinding("InProgress", f"not finished: {seen or 'no Pod yet'}")


def _service(body: Json) -> HealthFinding:
    balanced = dig(body, "spec", "type") == "LoadBalancer"
    if balanced and not status.entries(body, "status", "loadBalancer", "ingress"):
        return HealthFinding("InProgress", "the load balancer has no address yet")
    return CURRENT


def _ingress(body: Json) -> HealthFinding:
    """Accept an Ingress with an address. Some controllers never write one, so do not wait for it."""
    return CURRENT if status.entries(body, "status", "loadBalancer", "ingress") else NO_VERDICT


def _crd(body: Json) -> HealthFinding:
    if failure := status.condition(body, "NamesAccepted", "False"):
        return HealthFinding("Failed", words.cause(failure) or "its names were not accepted")
    failure = status.condition(body, "Established", "False")
    if failure and failure.get("reason") != "Installing":
        return HealthFinding("Failed", words.cause(failure) or "it cannot be established")
    return _current_unless("" if status.condition(body, "Established", "True") else "not established yet")


def _api_service(body: Json) -> HealthFinding:
    if status.condition(body, "Available", "True"):
        return CURRENT
    return HealthFinding(
        "InProgress", words.join("not available", words.cause(status.condition(body, "Available")))
    )


def _autoscaler(body: Json) -> HealthFinding:
    """Judge by AbleToScale alone: ScalingActive is False until there are metrics, which may need traffic."""
    # autoscaling/v1 has no field for the conditions.
    if stored := text(dig(body, "metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions")):
        with contextlib.suppress(ValueError, RecursionError):
            body = {"status": {"conditions": status.conditions(body) or json.loads(stored)}}
    able = status.condition(body, "AbleToScale")
    if able is None:
        return NO_VERDICT  # The controller may take 15 s to look at a new autoscaler, or may not run at all.
    return CURRENT if status.has_status(able, "True") else because(able)


def _disruption_budget(body: Json) -> HealthFinding:
    """Wait only on a budget that cannot be computed. One that allows no disruption is doing its job."""
    allowed = status.condition(body, "DisruptionAllowed", "False")
    return because(allowed) if allowed and allowed.get("reason") == "SyncFailed" else CURRENT


def _refusal(body: Json) -> HealthFinding | None:
    """Return Failed if a request has been denied or has failed. Both are final."""
    entry = status.condition(body, "Denied", "True") or status.condition(body, "Failed", "True")
    return because(entry, "Failed") if entry else None


def _signing_request(body: Json) -> HealthFinding:
    missing = "approved, but not issued yet" if status.condition(body, "Approved") else "not approved yet"
    return _refusal(body) or _current_unless("" if dig(body, "status", "certificate") else missing)


def _pod_certificate_request(body: Json) -> HealthFinding:
    return _refusal(body) or (
        CURRENT if status.condition(body, "Issued", "True") else waiting("not issued yet")
    )


def _storage_migration(body: Json) -> HealthFinding:
    done = status.condition(body, "Succeeded", "True")
    return _refusal(body) or (CURRENT if done else waiting("the migration has not finished"))


def _flow_schema(body: Json) -> HealthFinding:
    dangling = status.condition(body, "Dangling", "True")
    return because(dangling) if dangling else CURRENT


def _admission_policy(body: Json) -> HealthFinding:
    """Do not judge a policy with type warnings: it is in force, and its expressions may or may not work."""
    return NO_VERDICT if dig(body, "status", "typeChecking", "expressionWarnings") else CURRENT


def _resource_claim(body: Json) -> HealthFinding:
    """Wait on a device that is not ready. A claim is allocated only for a Pod, so do not wait for that."""
    for device in status.entries(body, "status", "devices"):
        if unready := status.condition({"status": device}, "Ready", "False"):
            return because(unready)
    return CURRENT if dig(body, "status", "allocation") else NO_VERDICT


RULES: dict[tuple[str, str], Callable[[Json], HealthFinding]] = {
    _DEPLOYMENT: _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    POD: _pod,
    JOB: _job,
    ("", "PersistentVolumeClaim"): volumes.claim,
    ("", "PersistentVolume"): volumes.volume,
    ("storage.k8s.io", "VolumeAttachment"): volumes.attachment,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
    ("policy", "PodDisruptionBudget"): _disruption_budget,
    ("certificates.k8s.io", "CertificateSigningRequest"): _signing_request,
    ("certificates.k8s.io", "PodCertificateRequest"): _pod_certificate_request,
    ("storagemigration.k8s.io", "StorageVersionMigration"): _storage_migration,
    ("flowcontrol.apiserver.k8s.io", "FlowSchema"): _flow_schema,
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicy"): _admission_policy,
    ("resource.k8s.io", "ResourceClaim"): _resource_claim,
    ("", "Service"): _service,
    ("networking.k8s.io", "Ingress"): _ingress,
    CRD: _crd,
    ("apiregistration.k8s.io", "APIService"): _api_service,
}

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
# A group without a dot is built in too. The suffix k8s.io does not tell, since CRDs use it as well.
GROUPS = {
    *_STATUSLESS,
    *(group for group, _ in RULES),
    "events.k8s.io",
    "internal.apiserver.k8s.io",
}
# Built-in kinds with a verdict that no rule here reads. Without a Ready condition, they are not `judged`.
UNREAD = {
    ("", "Node"),
    ("internal.apiserver.k8s.io", "StorageVersion"),
    ("networking.k8s.io", "ServiceCIDR"),
    ("resource.k8s.io", "DeviceTaintRule"),
}
