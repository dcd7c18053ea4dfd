"""A fake kubelet. It starts no container, but writes Pod status so that the real controllers react.

A Pod chooses one of BEHAVIOURS by the annotation ANNOTATION, or else by the tag of its first image. By
default, a Pod that always restarts becomes ready, and any other Pod succeeds. A Pod does not start while a
ConfigMap or Secret that it mounts is missing.
"""

import logging
import threading
import time

from applygate.model import objects
from applygate.model.objects import Json, dig, dig_list
from applygate.sandbox import api

NODE = "sandbox"

_log = logging.getLogger(__name__)

ANNOTATION = "sandbox.applygate.dev/run"
_WAITING_REASONS = {
    "unpullable": "ImagePullBackOff",
    "misnamed": "InvalidImageName",
    "creating": "ContainerCreating",
}
_RESTARTS = {"crash": 3, "crashloop": 5}
_ENDED = {"succeed": "Succeeded", "fail": "Failed"}
BEHAVIOURS = ("ready", "running", *_ENDED, *_RESTARTS, *_WAITING_REASONS, "pending")

_MOUNT_RETRY_SECONDS = 0.3


class Kubelet:
    """A thread that watches Pods, writes the status that each one asks for, and completes their deletion."""

    def __init__(self, client: api.Api, log_port: int) -> None:
        self._client = client
        self._log_port = log_port
        self._unmounted: set[str] = set()  # the paths of the Pods that wait for a volume
        self._stopping = threading.Event()
        self._watch: api.Watch | None = None
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)

    def start(self) -> None:
        """Register the Node, and start watching Pods."""
        self._register()
        self._thread.start()
        threading.Thread(target=self._retry_mounts, name="kubelet mounts", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if self._watch:
            self._watch.close()
        self._thread.join(timeout=5)

    def _register(self) -> None:
        """Create one Node, so that a DaemonSet has a Pod, and the API server knows where logs are."""
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NODE}
        node = {
            "metadata": {"name": NODE, "labels": labels},
            "status": {
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self._log_port}},
            },
        }
        try:
            self._client.request("POST", "/api/v1/nodes", node)
        except api.StatusError as error:
            if error.code != 409:
                raise
            self._client.request("PATCH", f"/api/v1/nodes/{NODE}/status", node)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                # Version 0 replays every existing Pod, so a reconnect makes up for missed events.
                with self._client.watch("/api/v1/pods?resourceVersion=0") as self._watch:
                    if self._stopping.is_set():
                        return
                    for event in self._watch:
                        if event["type"] in ("ADDED", "MODIFIED"):
                            self._sync_pod(event["object"])
            except (api.StatusError, *api.UNREACHABLE) as error:
                _log.debug("watching Pods again after: %s", error)
            self._stopping.wait(0.2)

    def _retry_mounts(self) -> None:
        while not self._stopping.wait(_MOUNT_RETRY_SECONDS):
            for path in tuple(self._unmounted):
                self._unmounted.discard(path)
                try:
                    self._sync_pod(self._client.request("GET", path))
                except (api.StatusError, *api.UNREACHABLE) as error:
                    _log.debug("no longer retrying %s: %s", path, error)  # a new watch replays the Pod

    def _sync_pod(self, pod: Json) -> None:
        """Write the status that a Pod asks for or, if it has ended and is terminating, delete it."""
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        current = current_behaviour(pod)
        deleting = "deletionTimestamp" in metadata
        wanted = wanted_behaviour(pod)
        if deleting:  # a server exits with 0 when it is told to stop
            wanted = "succeed" if current == "ready" and pod["spec"]["restartPolicy"] == "Always" else "fail"
        try:
            missing = None
            is_starting = current in ("pending", "creating") and wanted != "pending" and not deleting
            if is_starting and (missing := self._missing_volume(pod)):
                wanted = "creating"
                self._unmounted.add(path)
            if current not in _ENDED and wanted not in (current, "pending"):
                # Only a Pod on a node has a log. The others stay off it, which makes their deletion instant.
                if wanted in ("fail", *_RESTARTS) and not deleting and not pod["spec"].get("nodeName"):
                    binding = {"metadata": {"name": metadata["name"]}, "target": {"name": NODE}}
                    self._client.request("POST", f"{path}/binding", binding)
                    return
                status = _pod_status(pod, wanted, _now())
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
                self._client.request("PATCH", f"{path}/status", patch)
                if missing:
                    self._warn(pod, "FailedMount", missing)
            elif deleting and metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.request("DELETE", path, options)
        except api.StatusError as error:
            if error.code == 429 or error.code >= 500:
                raise
            if error.code not in (404, 409):  # after a 404 or a 409, a newer event is on its way
                _log.warning("could not mark Pod %s: %s", metadata["name"], error)

    def _missing_volume(self, pod: Json) -> str | None:
        """Describe the first ConfigMap or Secret that a Pod must mount and that does not exist."""
        for volume in dig_list(pod, "spec", "volumes"):
            for kind, field in (("configMap", "name"), ("secret", "secretName")):
                if not (name := dig(volume, kind, field)) or volume[kind].get("optional"):
                    continue
                path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{name}"
                try:
                    self._client.request("GET", path)
                except api.StatusError as error:
                    if error.code != 404:
                        raise
                    return f'cannot mount the volume "{volume["name"]}": {error.message}'
        return None

    def _warn(self, pod: Json, reason: str, message: str) -> None:
        about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        event = {
            "metadata": {"generateName": f"{about['name']}-"},
            "involvedObject": about | {"apiVersion": "v1", "kind": "Pod"},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kubelet"},
            "lastTimestamp": _now(),
        }
        self._client.request("POST", f"/api/v1/namespaces/{about['namespace']}/events", event)


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def wanted_behaviour(pod: Json) -> str:
    """Return which of BEHAVIOURS a Pod asks for."""
    tag = pod["spec"]["containers"][0].get("image", "").partition("@")[0].partition(":")[2].split(":")[-1]
    for behaviour in (objects.annotations(pod).get(ANNOTATION), tag):
        if behaviour in BEHAVIOURS:
            return behaviour
    return "ready" if pod["spec"].get("restartPolicy") == "Always" else "succeed"


def _pod_status(pod: Json, behaviour: str, now: str) -> Json:
    """Build the status of a Pod with the given behaviour.

    Pods get no IP: nothing listens there, and Endpoints may not hold a loopback address.
    """
    spec = pod["spec"]
    names = " ".join(container["name"] for container in spec["containers"])
    if behaviour == "ready":
        ready = {"status": "True"}
    elif behaviour in ("succeed", "fail"):
        ready = {"status": "False", "reason": "PodCompleted" if behaviour == "succeed" else "PodFailed"}
    else:
        message = f"containers with unready status: [{names}]"
        ready = {"status": "False", "reason": "ContainersNotReady", "message": message}
    conditions = [
        {"type": "Initialized", "status": "True"},
        {"type": "Ready", **ready},
        {"type": "ContainersReady", **ready},
        {"type": "PodScheduled", "status": "True"},
    ]
    return {
        "phase": "Pending" if behaviour in _WAITING_REASONS else _ENDED.get(behaviour, "Running"),
        "startTime": objects.dig(pod, "status", "startTime") or now,
        "conditions": [condition | {"lastTransitionTime": now} for condition in conditions],
        "containerStatuses": [
            _container_status(pod, container, behaviour, now) for container in spec["containers"]
        ],
        "initContainerStatuses": [
            _container_status(pod, container, _init_behaviour(container, behaviour), now)
            for container in spec.get("initContainers", ())
        ],
    }


def current_behaviour(pod: Json) -> str:
    """Return which of BEHAVIOURS a Pod's status shows now."""
    phase = objects.dig(pod, "status", "phase")
    if phase in ("Succeeded", "Failed"):
        return "succeed" if phase == "Succeeded" else "fail"
    first = objects.dig(pod, "status", "containerStatuses", 0)
    if not first:
        return "pending"
    if reason := objects.dig(first, "state", "waiting", "reason"):
        if reason == "CrashLoopBackOff":
            return "crashloop" if first["restartCount"] >= _RESTARTS["crashloop"] else "crash"
        return next((word for word, each in _WAITING_REASONS.items() if each == reason), "unpullable")
    return "ready" if first.get("ready") else "running"


def _init_behaviour(container: Json, behaviour: str) -> str:
    """Return an init container's behaviour: it succeeds or, as a sidecar, is stopped when the Pod ends."""
    if behaviour == "creating":
        return behaviour
    if container.get("restartPolicy") != "Always":
        return "succeed"
    return "stopped" if behaviour in _ENDED else "ready"


def _container_status(pod: Json, container: Json, behaviour: str, now: str) -> Json:
    name = container["name"]
    image = container.get("image", "")
    ended = {"startedAt": now, "finishedAt": now}
    failed = {"terminated": {"exitCode": 1, "reason": "Error", "message": "told to fail", **ended}}
    back_off = f"back-off 40s restarting failed container={name} pod={pod['metadata']['name']}"
    states: dict[str, Json] = {
        "succeed": {"terminated": {"exitCode": 0, "reason": "Completed", **ended}},
        "fail": failed,
        "stopped": {"terminated": {"exitCode": 143, "reason": "Error", **ended}},
        **{word: {"waiting": {"reason": "CrashLoopBackOff", "message": back_off}} for word in _RESTARTS},
        **{word: {"waiting": {"reason": reason}} for word, reason in _WAITING_REASONS.items()},
    }
    states["unpullable"]["waiting"]["message"] = f'Back-off pulling image "{image}"'
    return {
        "name": name,
        "image": image,
        "imageID": "",
        "ready": behaviour == "ready",
        "started": behaviour in ("ready", "running"),
        "restartCount": _RESTARTS.get(behaviour, 0),
        "state": states.get(behaviour, {"running": {"startedAt": now}}),
        "lastState": failed if behaviour in _RESTARTS else {},
    }
