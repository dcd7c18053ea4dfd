"""A real admission webhook: HTTPS on loopback."""

import base64
import contextlib
import http.server
import json
import ssl
import threading

from tests.support import manifests


class Webhook:
    """`judge(request)` returns None to allow, text to deny, or a JSON patch to mutate."""

    def __init__(self, plane, judge):
        self.judge, self._plane = judge, plane
        webhook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = json.dumps(webhook._answer(review)).encode()
                with contextlib.suppress(OSError):
                    self.send_response(200)
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(reply)))
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.cert_file, plane.key_file)
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def configuration(
        self, space, resources=("configmaps",), kind="Validating", operations=("CREATE", "UPDATE"), **rest
    ):
        """Build a webhook configuration that sends this server the requests of one test's namespace."""
        hook = {
            "name": f"guard.{space.group}",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/",
                "caBundle": base64.b64encode(self._plane.ca_file.read_bytes()).decode(),
            },
            "rules": [
                {
                    "apiGroups": ["*"],
                    "apiVersions": ["*"],
                    "resources": list(resources),
                    "operations": list(operations),
                    "scope": "Namespaced",
                }
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            **rest,
        }
        return manifests.obj(
            "admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration", space.name, webhooks=[hook]
        )

    def _answer(self, review):
        verdict = self.judge(review["request"])
        response = {"uid": review["request"]["uid"], "allowed": not isinstance(verdict, str)}
        if isinstance(verdict, str):
            response["status"] = {"message": verdict}
        elif verdict:
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(verdict).encode()).decode(),
            }
        return {"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}
