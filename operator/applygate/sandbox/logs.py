"""Serve container logs to the API server on loopback, as a kubelet does.

A container's log is the text of its Pod's annotation ANNOTATION, or else a few lines about its image.
"""

import contextlib
import http.server
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from applygate.model import objects
from applygate.model.objects import Json
from applygate.sandbox import api, kubelet

ANNOTATION = "sandbox.applygate.dev/log"


@contextlib.contextmanager
def serve(client: api.Api, cert_file: Path, key_file: Path) -> Iterator[int]:
    """Run the server in a thread, and yield its port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            try:
                _, _, namespace, name, container = url.path.split("/")  # /containerLogs/...
                pod = client.request("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")
                lines = _log(pod, container).removesuffix("\n").split("\n")
                tail = int(parse_qs(url.query).get("tailLines", [len(lines)])[0])
            except (ValueError, api.StatusError):
                self.send_error(404)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(f"{line}\n" for line in lines[max(len(lines) - tail, 0) :]).encode())

        def log_message(self, *_: object) -> None:
            """Keep requests off standard error."""

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert_file, key_file)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.1], name="kubelet logs", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _log(pod: Json, container: str) -> str:
    if (given := objects.annotations(pod).get(ANNOTATION)) is not None:
        return given
    image = next((each["image"] for each in pod["spec"]["containers"] if each["name"] == container), "")
    has_failed = kubelet.current_behaviour(pod) in ("fail", "crash", "crashloop")
    ending = "fatal: the sandbox was told to fail this container" if has_failed else "started"
    return f"starting {container} from {image}\n{ending}"
