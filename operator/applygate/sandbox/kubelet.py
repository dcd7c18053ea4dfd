"""A fake kubelet. It starts no container, but writes Pod status so that the real controllers react.

A Pod chooses one of BEHAVIOURS by the annotation ANNOTATION, or else by the tag of its first image. By
default, a Pod that always restarts becomes ready, and any other Pod succeeds.
"""

import logging
import threading
import time

from applygate.model import objects
from applygate.model.objects import Json
from applygate.sandbox import api

NODE = "sandbox"

_log = logging.getLogger(__name__)

ANNOTATION = "sandbox.applygate.dev/run"
BEHAVIOURS = ("ready", "running", "succeed", "fail", "crash", "unpullable", "pending")

_PHASES = {"succeed": "Succeeded", "fail": "Failed", "unpullable": "Pending"}


class Kubelet:
    """A thread that watches Pods, writes the status that each one asks for, and completes their deletion."""

    def __init__(self, client: api.Api) -> None:
        self._client = client
        self._stopping = threading.Event()
        self._watch: api.Watch | None = None
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)

    def start(self) -> None:
        """Register the Node, and start watching Pods."""
        self._register()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._watch:
            self._watch.close()
        self._thread.join(timeout=5)

    def _register(self) -> None:
        """Create one Node, so that a DaemonSet has a Pod. It has no address, so nothing connects to it."""
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NODE}
        node = {
            "metadata": {"name": NODE, "labels": labels},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        try:
            self._client.request("POST", "/api/v1/nodes", node)
        except api.StatusError as error:
            if error.code != 409:
                raise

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

    def _sync_pod(self, pod: Json) -> None:
        """Write the status that a Pod asks for or, if it has ended and is terminating, delete it."""
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        current = current_behaviour(pod)
        deleting = "deletionTimestamp" in metadata
        wanted = "fail" if deleting else wanted_behaviour(pod)
        try:
            if current not in ("succeed", "fail") and wanted not in (current, "pending"):
                status = _pod_status(pod, wanted, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
                self._client.request("PATCH", f"{path}/status", patch)
            elif deleting and metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.request("DELETE", path, options)
        except api.StatusError as error:
            if error.code == 429 or error.code >= 500:
                raise
            if error.code not in (404, 409):  # after a 404 or a 409, a newer event is on its way
                _log.warning("could not mark Pod %s: %s", metadata["name"], error)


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
        "phase": _PHASES.get(behaviour, "Running"),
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
        return "crash" if reason == "CrashLoopBackOff" else "unpullable"
    return "ready" if first.get("ready") else "running"


def _init_behaviour(container: Json, behaviour: str) -> str:
    """Return an init container's behaviour: it succeeds or, as a sidecar, is ready until the Pod ends."""
    sidecar = container.get("restartPolicy") == "Always"
    return "ready" if sidecar and behaviour not in ("succeed", "fail") else "succeed"


def _container_status(pod: Json, container: Json, behaviour: str, now: str) -> Json:
    name = container["name"]
    image = container.get("image", "")
    ended = {"startedAt": now, "finishedAt": now}
    failed = {"terminated": {"exitCode": 1, "reason": "Error", "message": "told to fail", **ended}}
    back_off = f"back-off 40s restarting failed container={name} pod={pod['metadata']['name']}"
    states = {
        "succeed": {"terminated": {"exitCode": 0, "reason": "Completed", **ended}},
        "fail": failed,
        "crash": {"waiting": {"reason": "CrashLoopBackOff", "message": back_off}},
        "unpullable": {
            "waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
        },
    }
    return {
        "name": name,
        "image": image,
        "imageID": "",
        "ready": behaviour == "ready",
        "started": behaviour in ("ready", "running"),
        "restartCount": 3 if behaviour == "crash" else 0,
        "state": states.get(behaviour, {"running": {"startedAt": now}}),
        "lastState": failed if behaviour == "crash" else {},
    }
