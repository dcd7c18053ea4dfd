"""An aggregated API has its own resourceVersions. When they go back, the cluster's etcd is not in doubt."""

import contextlib
import http.server
import json
import ssl
import threading

import pytest

from applygate.model import conditions
from tests.support import manifests as m
from tests.support.waiting import until


class Things(http.server.ThreadingHTTPServer):
    """An aggregated API on loopback, which keeps one Thing in memory."""

    def __init__(self, plane, group):
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.cert_file, plane.key_file)
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.api_version, self.thing, self.version = f"{group}/v1", None, 1000
        self.watching, self.restarted, self.watch_error = threading.Event(), threading.Event(), 410

    def handle_error(self, *_):
        pass

    def store(self, thing, ready):
        self.version += 1
        metadata = thing["metadata"] | {"uid": "u", "resourceVersion": str(self.version)}
        status = {"conditions": [{"type": "Ready", "status": ready, "reason": "Reported"}]}
        self.thing = thing | {"metadata": metadata, "status": status}

    def restart(self, ready):
        """Count versions from the start again, and end the watches."""
        self.version = 0
        self.store(self.thing, ready)
        restarted, self.restarted = self.restarted, threading.Event()
        restarted.set()


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, code=200):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n" if body else b"")

    def do_PATCH(self):
        self.server.store(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), "False")
        self.answer(self.server.thing)

    def do_GET(self):
        things = self.server
        path, _, query = self.path.partition("?")
        if path == f"/apis/{things.api_version}":
            verbs = ["get", "list", "watch", "create", "patch", "delete"]
            kinds = [{"name": "things", "kind": "Thing", "namespaced": True, "verbs": verbs}]
            listed = {"groupVersion": things.api_version, "resources": kinds}
            self.answer({"apiVersion": "v1", "kind": "APIResourceList"} | listed)
        elif "watch=" in query:
            restarted = things.restarted
            self.answer(None)
            things.watching.set()
            restarted.wait()
            status = {"kind": "Status", "code": things.watch_error, "message": "restarted"}
            self.wfile.write(json.dumps({"type": "ERROR", "object": status}).encode() + b"\n")
        elif path.endswith("/things"):
            items = [things.thing] if things.thing else []
            self.answer({"metadata": {"resourceVersion": str(things.version)}, "items": items})
        elif path.endswith("/things/one") and things.thing:
            self.answer(things.thing)
        else:
            self.answer({"kind": "Status", "code": 404, "reason": "NotFound", "message": "not found"}, 404)


@contextlib.contextmanager
def serving(space, plane):
    with Things(plane, space.group) as things:
        threading.Thread(target=things.serve_forever, args=(0.05,), daemon=True).start()
        space.apply(
            m.obj("v1", "Service", "things", spec={"type": "ExternalName", "externalName": "127.0.0.1"})
        )
        spec = {"group": space.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
        spec["service"] = {"namespace": space.name, "name": "things", "port": things.server_port}
        spec["insecureSkipTLSVerify"] = True
        service = space.apply(
            m.obj("apiregistration.k8s.io/v1", "APIService", f"v1.{space.group}", spec=spec)
        )
        try:
            until(lambda: conditions.find(space.get(service)["status"], "Available").get("status") == "True")
            yield things
        finally:
            space.delete(service)
            things.restarted.set()
            things.shutdown()


@pytest.mark.parametrize("watch_error", [410, 503])
def test_only_that_kind_is_listed_again(alone, installed, watch_error):
    account = alone.account()
    with serving(alone, installed) as things:
        things.watch_error = watch_error
        thing = m.obj(things.api_version, "Thing", "one")
        created = alone.set("app", thing, serviceAccountName=account, drift={"mode": "Ignore"})
        alone.reason(created, "Progressing", "Reported")
        until(things.watching.is_set)
        things.restart(ready="True")
        alone.ready(created)
        assert "etcd has been restored" not in alone.operator.log.read_text()
