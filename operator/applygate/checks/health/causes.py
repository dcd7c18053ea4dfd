"""Explain from Pods and Events why a workload is not ready, and why a PersistentVolumeClaim is Pending."""

from collections.abc import Iterator, Sequence

from applygate.checks import status, words
from applygate.model.objects import JOB, Json, annotations, dig

_WORKLOADS = {JOB, *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"))}

# A tuple and not a set, because a malformed reason may not be hashable.
_START_ERRORS = (
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RegistryUnavailable",
    "RunContainerError",
    "SignatureValidationFailed",
)


def pod_selector(body: Json) -> Json | None:
    """Return the label selector of a workload's Pods, or None if the object is not a workload."""
    selector = dig(body, "spec", "selector") if status.group_kind(body) in _WORKLOADS else None
    return selector if selector and isinstance(selector, dict) else None


def explain(body: Json, pods: Sequence[Json], events: Sequence[Json]) -> str | None:
    """Say why a workload does not become ready, or return None if its Pods and Events show no cause.

    Report the newest failing Pod, since it belongs to the newest rollout or attempt. Without such a Pod,
    report the latest FailedCreate Event.
    """
    if held_up := _held_up_by_old_pod(body, pods):
        return held_up
    for pod in sorted(pods, key=_creation_order, reverse=True):
        if _is_relevant(body, pod) and (trouble := pod_trouble(pod)):
            return words.line(f"Pod {dig(pod, 'metadata', 'name')}: {trouble}")
    failures = [event for event in events if _is_failed_create(body, event)]
    return words.cause(max(failures, key=_recency)) if failures else None


def cannot_start(pods: Sequence[Json]) -> bool:
    """Return whether there are unfinished Pods, and each is stuck on an error with no container running."""
    unfinished = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    return bool(unfinished) and all(_is_stuck(pod) for pod in unfinished)


def pod_trouble(pod: Json) -> str | None:
    """Say what is wrong with a Pod, or return None if nothing is."""
    phase = dig(pod, "status", "phase")
    if phase == "Succeeded":
        return None
    if phase == "Failed" and dig(pod, "status", "reason"):
        return words.cause(pod["status"])  # such as Evicted; the exit codes only follow from that
    for label, container in _containers(pod):
        if trouble := _container_trouble(container):
            return words.line(f"{label} {trouble}")
    if unscheduled := status.condition(pod, "PodScheduled", "False"):
        return words.cause(unscheduled) or "not scheduled"
    return (words.cause(pod["status"]) or "the Pod failed") if phase == "Failed" else None


def pod_waiting(pod: Json) -> str | None:
    """Say what a container of the Pod waits for, even if it is as ordinary as ContainerCreating."""
    for label, container in _containers(pod):
        if cause := words.cause(dig(container, "state", "waiting")):
            return f"{label} is waiting: {cause}"
    return None


def crash_looping(pod: Json) -> bool:
    """Return whether any container of the Pod is in CrashLoopBackOff."""
    return any(_waiting_reason(container) == "CrashLoopBackOff" for _, container in _containers(pod))


def unbound_class(body: Json) -> str | None:
    """Return the StorageClass of a Pending PersistentVolumeClaim whose binding has not begun, or None."""
    if status.group_kind(body) != ("", "PersistentVolumeClaim") or dig(body, "status", "phase") != "Pending":
        return None
    marks = annotations(body)
    if dig(body, "spec", "volumeName") or "volume.kubernetes.io/selected-node" in marks:
        return None
    return marks.get("volume.beta.kubernetes.io/storage-class", dig(body, "spec", "storageClassName")) or None


def _held_up_by_old_pod(body: Json, pods: Sequence[Json]) -> str | None:
    """Name the unready Pod of an old revision that blocks a StatefulSet's rollout, if there is one."""
    wanted = dig(body, "status", "updateRevision")
    if (
        status.group_kind(body) != ("apps", "StatefulSet")
        or not wanted
        or status.staleness(body, None, False)
    ):
        return None
    on_delete = dig(body, "spec", "updateStrategy", "type") == "OnDelete"
    if dig(body, "spec", "podManagementPolicy") == "Parallel" and not on_delete:
        return None  # its controller replaces Pods whether or not they are ready
    unready = [pod for pod in pods if not status.condition(pod, "Ready", "True") and _ordinal(body, pod) >= 0]
    revisions = [dig(pod, "metadata", "labels", "controller-revision-hash") for pod in unready]
    # While a new Pod is not ready or an old Pod is terminating, deleting another would not help.
    if wanted in revisions or not all(revisions) or not all(_is_relevant(body, pod) for pod in unready):
        return None
    # A Pod below the partition would be recreated at the old revision.
    first = status.count(body, "spec", "ordinals", "start")
    first += status.count(body, "spec", "updateStrategy", "rollingUpdate", "partition")
    due = (pod for pod in unready if _ordinal(body, pod) >= first)
    if (pod := min(due, key=lambda each: _ordinal(body, each), default=None)) is None:
        return None
    name = dig(pod, "metadata", "name")
    trouble = pod_trouble(pod) or pod_waiting(pod)
    advice = (
        f"Pod {name} is of an old revision and is not ready, so the StatefulSet does not replace it. "
        f"To go on, delete that Pod"
    )
    return words.join(advice, trouble and f"Pod {name}: {words.line(trouble, 250)}", between=". ")


def _ordinal(body: Json, pod: Json) -> int:
    """Return a Pod's ordinal in a StatefulSet, or -1 if its name belongs to no Pod of the StatefulSet."""
    owner, _, number = str(dig(pod, "metadata", "name")).rpartition("-")
    return int(number) if owner == dig(body, "metadata", "name") and number.isdecimal() else -1


def _containers(pod: Json) -> Iterator[tuple[str, Json]]:
    """Yield a label for messages and the status of each container, init containers first."""
    for label, field in (("init container", "initContainerStatuses"), ("container", "containerStatuses")):
        for container in status.entries(pod, "status", field):
            yield f"{label} {container.get('name')}", container


def _waiting_reason(container: Json) -> object:
    return dig(container, "state", "waiting", "reason")


def _container_trouble(container: Json) -> str | None:
    reason = _waiting_reason(container)
    if reason == "CrashLoopBackOff":
        # The kubelet's own message holds the back-off time, which changes and explains nothing.
        return words.join("is in CrashLoopBackOff", _describe_exit(dig(container, "lastState", "terminated")))
    if reason in _START_ERRORS:
        cause = words.cause(container["state"]["waiting"])
        image = str(container.get("image") or "")
        named = "Image" not in str(reason) or image in cause
        return f"cannot start: {cause}" if named else f"cannot start: {cause} (image {image})"
    terminated = dig(container, "state", "terminated")
    return _describe_exit(terminated) if dig(terminated, "exitCode") else None


def _describe_exit(terminated: object) -> str | None:
    if not isinstance(terminated, dict):
        return None
    reason = terminated.get("reason")
    outcome = f"exited with code {terminated.get('exitCode')}" + (f" ({reason})" if reason else "")
    return words.join(outcome, words.line(terminated.get("message") or "", 200))


def _is_stuck(pod: Json) -> bool:
    containers = [container for _, container in _containers(pod)]
    if any(dig(container, "state", "running") is not None for container in containers):
        return False
    unschedulable = dig(status.condition(pod, "PodScheduled", "False"), "reason") == "Unschedulable"
    return unschedulable or any(_waiting_reason(container) in _START_ERRORS for container in containers)


def _is_relevant(body: Json, pod: Json) -> bool:
    """Return whether a Pod's state says anything about its workload.

    Every Pod of a Job does. For other workloads, a Pod that is terminating, or was evicted and replaced, does
    not.
    """
    if status.group_kind(body) == JOB:
        return True
    return not dig(pod, "metadata", "deletionTimestamp") and dig(pod, "status", "phase") != "Failed"


def _is_failed_create(body: Json, event: Json) -> bool:
    """Return whether the Event is a FailedCreate about this workload, or about one of its ReplicaSets."""
    if event.get("type") != "Warning" or event.get("reason") != "FailedCreate":
        return False
    about = event.get("involvedObject")
    name = dig(body, "metadata", "name")
    if dig(about, "namespace") not in (None, dig(body, "metadata", "namespace")):
        return False
    if body.get("kind") == "Deployment" and dig(about, "kind") == "ReplicaSet":
        return bool(str(dig(about, "name")).rpartition("-")[0] == name)
    uids = dig(about, "uid"), dig(body, "metadata", "uid")
    same = uids[0] == uids[1] or not all(uids)
    return same and (dig(about, "kind"), dig(about, "name")) == (body.get("kind"), name)


def _creation_order(body: Json) -> tuple[str, str]:
    return str(dig(body, "metadata", "creationTimestamp") or ""), str(dig(body, "metadata", "name"))


def _recency(event: Json) -> tuple[str, ...]:
    """Return a sort key that orders Events by when they were last seen."""
    seen = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(seen or _creation_order(event)[0]), *_creation_order(event), str(event.get("message"))
