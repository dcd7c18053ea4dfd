"""Record every version of every object of a kind, through a watch."""

import contextlib
import threading
import time

from applygate.sandbox import api


class Recorder:
    def __init__(self, plane, path):
        self._plane, self._path = plane, path
        self.events = []
        self._closed = False
        self._watch = self._open()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        self._watch.close()
        self._thread.join(10)

    def versions(self, namespace=None, name=None):
        bodies = (body for type_, body in list(self.events) if type_ != "DELETED")
        return [
            body
            for body in bodies
            if namespace in (None, body["metadata"].get("namespace"))
            and name in (None, body["metadata"]["name"])
        ]

    def _open(self, version=None):
        version = (
            version or self._plane.api.request("GET", f"{self._path}?limit=1")["metadata"]["resourceVersion"]
        )
        self._version = version
        return self._plane.api.watch(f"{self._path}?resourceVersion={version}")

    def _run(self):
        while not self._closed:
            try:
                for event in self._watch:
                    self._version = event["object"]["metadata"]["resourceVersion"]
                    self.events.append((event["type"], event["object"]))
            except api.StatusError:
                self._version = None
            while not self._closed:
                with contextlib.suppress(api.StatusError, *api.UNREACHABLE):
                    self._watch = self._open(self._version)
                    break
                time.sleep(0.05)
