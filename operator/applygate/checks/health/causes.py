"""Explain from Pods and Events why a workload is not ready, and why a PersistentVolumeClaim is Pending."""

from collections.abc import Iterator, Sequence

from applygate.checks import status, words
from applygate.model.objects import JOB, POD, Json, annotations, dig

_WORKLOADS = {JOB, *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"))}

# The reasons of the Warning Events that tell what no status does.
_SETUP_WARNINGS = ("FailedAttachVolume", "FailedCreatePodSandBox", "FailedMapVolume", "FailedMount")
_PROBE_WARNING = "Unhealthy"
WARNINGS = (*_SETUP_WARNINGS, _PROBE_WARNING, "FailedCreate")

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
    """Say why a workload or a Pod does not become ready, or return None if Pods and Events show no cause.

    Report the newest failing Pod, since it belongs to the newest rollout or attempt. Without such a Pod,
    report the newest Pod with a Warning Event, or else the latest FailedCreate Event.
    """
    if status.group_kind(body) == POD:
        return pod_trouble(body) or _pod_warning(body, events)
    if old := blocking_pod(body, pods):
        name = dig(old, "metadata", "name")
        trouble = pod_trouble(old) or _pod_warning(old, events) or pod_waiting(old)
        advice = (
            f"Pod {name} is of an old revision and is not ready, so the StatefulSet does not replace it. "
            f"To go on, delete that Pod"
        )
        return words.join(advice, trouble and f"Pod {name}: {words.line(trouble, 250)}", between=". ")
    newest_first = [pod for pod in sorted(pods, key=_creation_order, reverse=True) if is_relevant(body, pod)]
    for describe in (pod_trouble, lambda pod: _pod_warning(pod, events)):
        for pod in newest_first:
            if trouble := describe(pod):
                return words.line(f"Pod {dig(pod, 'metadata', 'name')}: {trouble}")
    failures = [event for event in events if _is_failed_create(body, event)]
    return words.cause(max(failures, key=last_seen)) if failures else None


def cannot_start(run: Json, pods: Sequence[Json], events: Sequence[Json]) -> bool:
    """Return whether nothing of a Job or a Pod is at work, and an error keeps it that way.

    Either each unfinished Pod is broken, or there is none and the server refuses to create one.
    """
    unfinished = [pod for pod in pods if dig(pod, "status", "phase") not in ("Succeeded", "Failed")]
    if unfinished:
        return all(is_broken(pod, events) and not is_at_work(pod) for pod in unfinished)
    if status.count(run, "status", "active"):  # Pods that the caller may not list
        return False
    last_created = max((_creation_order(pod)[0] for pod in pods), default="")
    return any(_is_failed_create(run, event) and last_seen(event)[0] > last_created for event in events)


def is_broken(pod: Json, events: Sequence[Json]) -> bool:
    """Return whether a Pod cannot be scheduled or set up, or has a container that cannot start or crashes."""
    return (
        dig(status.condition(pod, "PodScheduled", "False"), "reason") == "Unschedulable"
        or any(_waiting_reason(container) in _START_ERRORS for _, container in containers(pod))
        or (_is_being_set_up(pod) and _pod_warning(pod, events) is not None)
    )


def is_at_work(pod: Json) -> bool:
    """Return whether a container of the Pod is running, not counting sidecars."""
    running = (each for _, each in containers(pod) if dig(each, "state", "running") is not None)
    return any(not _is_sidecar(pod, each) for each in running)


def crashed_containers(pod: Json) -> list[Json]:
    """Return the status of each container whose last run has failed, and that has not become ready since."""
    return [
        container
        for _, container in _blamable_containers(pod)
        if not container.get("ready")
        and dig(
            dig(container, "state", "terminated") or dig(container, "lastState", "terminated"), "exitCode"
        )
    ]


def mentions_crash(message: str) -> bool:
    """Return whether a message from this module may be about a container that has crashed."""
    return "exited with code" in message or "CrashLoopBackOff" in message


def pod_trouble(pod: Json) -> str | None:
    """Say what is wrong with a Pod, or return None if nothing is."""
    phase = dig(pod, "status", "phase")
    if phase == "Succeeded":
        return None
    if phase == "Failed" and dig(pod, "status", "reason"):
        return words.cause(pod["status"])  # such as Evicted; the exit codes only follow from that
    for label, container in _blamable_containers(pod):
        if trouble := _container_trouble(container):
            return words.line(f"{label} {trouble}")
    if unscheduled := status.condition(pod, "PodScheduled", "False"):
        return words.cause(unscheduled) or "not scheduled"
    return (words.cause(pod["status"]) or "the Pod failed") if phase == "Failed" else None


def pod_waiting(pod: Json) -> str | None:
    """Say what a container of the Pod waits for, even if it is as ordinary as ContainerCreating."""
    for label, container in containers(pod):
        if cause := words.cause(dig(container, "state", "waiting")):
            return f"{label} is waiting: {cause}"
    return None


def waits_for(pod: Json, reason: str) -> bool:
    """Return whether any container of the Pod waits for this reason, such as CrashLoopBackOff."""
    return any(_waiting_reason(container) == reason for _, container in containers(pod))


def unbound_class(body: Json) -> str | None:
    """Return the StorageClass of a Pending PersistentVolumeClaim whose binding has not begun, or None."""
    if status.group_kind(body) != ("", "PersistentVolumeClaim") or dig(body, "status", "phase") != "Pending":
        return None
    marks = annotations(body)
    if dig(body, "spec", "volumeName") or "volume.kubernetes.io/selected-node" in marks:
        return None
    return marks.get("volume.beta.kubernetes.io/storage-class", dig(body, "spec", "storageClassName")) or None


def blocking_pod(body: Json, pods: Sequence[Json]) -> Json | None:
    """Return the unready Pod of an old revision that blocks a StatefulSet's rollout, if there is one."""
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
    unready = [pod for pod in pods if not status.condition(pod, "Ready", "True") and ordinal(body, pod) >= 0]
    revisions = [dig(pod, "metadata", "labels", "controller-revision-hash") for pod in unready]
    # While a new Pod is not ready or an old Pod is terminating, deleting another would not help.
    if wanted in revisions or not all(revisions) or not all(is_relevant(body, pod) for pod in unready):
        return None
    # A Pod below the partition would be recreated at the old revision.
    first = status.count(body, "spec", "ordinals", "start")
    first += status.count(body, "spec", "updateStrategy", "rollingUpdate", "partition")
    due = (pod for pod in unready if ordinal(body, pod) >= first)
    return min(due, key=lambda each: ordinal(body, each), default=None)


def ordinal(body: Json, pod: Json) -> int:
    """Return a Pod's ordinal in a StatefulSet, or -1 if its name belongs to no Pod of the StatefulSet."""
    owner, _, number = str(dig(pod, "metadata", "name")).rpartition("-")
    return int(number) if owner == dig(body, "metadata", "name") and number.isdecimal() else -1


def containers(pod: Json) -> Iterator[tuple[str, Json]]:
    """Yield a label for messages and the status of each container, init containers first."""
    for label, field in (("init container", "initContainerStatuses"), ("container", "containerStatuses")):
        for container in status.entries(pod, "status", field):
            yield f"{label} {container.get('name')}", container


def _is_sidecar(pod: Json, container: Json) -> bool:
    declared = status.entries(pod, "spec", "initContainers")
    return any(
        (each.get("name"), each.get("restartPolicy")) == (container.get("name"), "Always")
        for each in declared
    )


def _blamable_containers(pod: Json) -> list[tuple[str, Json]]:
    """Return `containers`, without the sidecars once the kubelet has begun to stop those."""
    found = list(containers(pod))
    own = [(label, container) for label, container in found if not _is_sidecar(pod, container)]
    # The sidecars exit a moment before the Pod gets its last phase.
    is_ending = dig(pod, "spec", "restartPolicy") != "Always" and all(
        dig(container, "state", "terminated") for _, container in own
    )
    return own if is_ending or dig(pod, "status", "phase") in ("Succeeded", "Failed") else found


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


def _is_being_set_up(pod: Json) -> bool:
    """Return whether the kubelet has yet to prepare a Pod's volumes and network."""
    return (
        dig(pod, "status", "phase") == "Pending"
        and not status.condition(pod, "PodReadyToStartContainers", "True")
        and all(_waiting_reason(container) for _, container in containers(pod))
    )


def _pod_warning(pod: Json, events: Sequence[Json]) -> str | None:
    """Quote a Pod's latest Warning Event about the stage that the Pod is in: its set-up, or its probes."""
    if status.condition(pod, "Ready", "True") or dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return None
    reasons = _SETUP_WARNINGS if _is_being_set_up(pod) else (_PROBE_WARNING,)
    uid = dig(pod, "metadata", "uid")
    found = [
        each for each in events if each.get("reason") in reasons and dig(each, "involvedObject", "uid") == uid
    ]
    return words.cause(max(found, key=last_seen)) if found else None


def is_relevant(body: Json, pod: Json) -> bool:
    """Return whether a Pod's state says anything about its workload.

    Every Pod of a Job does, and so does a Pod about itself. For other workloads, a Pod that is terminating,
    or was evicted and replaced, does not.
    """
    if status.group_kind(body) in (JOB, POD):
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


def last_seen(event: Json) -> tuple[str, ...]:
    """Return a sort key that orders Events by when they were last seen."""
    seen = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return str(seen or _creation_order(event)[0]), *_creation_order(event), str(event.get("message"))
