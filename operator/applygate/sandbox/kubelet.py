"""A stand-in for the kubelet. It runs nothing: it marks Pods, so that the real controllers give real status.

At rest it is one thread blocked on a watch.
"""

import logging
import threading
import time

from applygate.model.objects import Json
from applygate.sandbox import api, pods

NODE = "sandbox"

_log = logging.getLogger(__name__)


class Kubelet:
    """A thread that gives every Pod the status that it asks for, and finishes the deletion of Pods."""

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
        """Create one Node, so that a DaemonSet has a Pod. It has no address, so nothing dials it."""
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NODE}
        node = {
            "metadata": {"name": NODE, "labels": labels},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }
        try:
            self._client.request("POST", "/api/v1/nodes", node)
        except api.Refused as refusal:
            if refusal.code != 409:
                raise

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                # Version 0 starts with every Pod, so a reconnect also makes up for what was missed.
                with self._client.watch("/api/v1/pods?resourceVersion=0") as self._watch:
                    if self._stopping.is_set():
                        return
                    for event in self._watch:
                        if event["type"] in ("ADDED", "MODIFIED"):
                            self._sync_pod(event["object"])
            except (api.Refused, *api.UNREACHABLE) as error:
                _log.debug("watching Pods again after: %s", error)
            self._stopping.wait(0.2)

    def _sync_pod(self, pod: Json) -> None:
        """Take one step for a Pod: write the status that it asks for, or else finish deleting it."""
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        shown = pods.shown(pod)
        deleting = "deletionTimestamp" in metadata
        wanted = "fail" if deleting else pods.behaviour(pod)
        try:
            if shown not in ("succeed", "fail") and wanted not in (shown, "pending"):
                status = pods.status(pod, wanted, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
                self._client.request("PATCH", f"{path}/status", patch)
            elif deleting and metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._client.request("DELETE", path, options)
        except api.Refused as refusal:
            if refusal.code == 429 or refusal.code >= 500:
                raise
            if refusal.code not in (404, 409):  # for those, a newer event is on its way
                _log.warning("could not mark Pod %s: %s", metadata["name"], refusal)
