"""A second API server on the same etcd, which can be made to hear late from etcd, as under load."""

import contextlib
import socket
import socketserver
import threading
import time
from types import SimpleNamespace

from applygate.sandbox import api, commands, processes
from tests.support.relays import serving
from tests.support.waiting import until


@contextlib.contextmanager
def second_server(plane):
    """Yield an object with the server's URL in `server`. Set its `lag` to a number of seconds."""
    state = SimpleNamespace(lag=0.0)

    def copy(source, sink, is_late):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                time.sleep(state.lag if is_late else 0)
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)

    class Link(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", plane._etcd_port)) as etcd:
                threading.Thread(target=copy, args=[self.request, etcd, False], daemon=True).start()
                copy(etcd, self.request, True)

    port = processes.free_port()
    state.server = f"https://127.0.0.1:{port}"
    with (
        serving(Link) as link,
        contextlib.closing(api.Api(state.server, plane.ca_file, plane.token)) as client,
    ):
        command = commands.apiserver(plane.bin, plane.directory, port, link)
        command = [each for each in command if not each.startswith("--service-account-issuer")]
        command.append(f"--service-account-issuer={plane.server}")  # so that both accept the same tokens
        process = processes.spawn(command, plane.directory / "second-apiserver.log", plane.env)

        def is_ready():
            with contextlib.suppress(api.StatusError, *api.UNREACHABLE):
                return client.request("GET", "/readyz")

        try:
            until(is_ready, seconds=120)
            yield state
        finally:
            processes.stop(process, grace=0)
