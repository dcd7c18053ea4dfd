"""Loopback servers in front of the API server: HTTP and SOCKS5 proxies, and one with canned answers."""

import base64
import contextlib
import http.server
import json
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit


@contextlib.contextmanager
def serving(handler, tls=None):
    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def finish_request(self, request, address):
            with contextlib.suppress(OSError):
                super().finish_request(
                    tls.wrap_socket(request, server_side=True) if tls else request, address
                )

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def server_tls(certificate, key):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls


@contextlib.contextmanager
def proxy(plane, scheme, login):
    """Yield a proxy's port, and the host names that it is asked for. Every name leads to the API server."""
    asked = []

    def http_greeting(client):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += client.recv(1) or b"\r\n\r\n"
        allowed = base64.b64encode(login.encode()) in head
        client.sendall(b"HTTP/1.1 %s\r\n\r\n" % (b"200 OK" if allowed else b"407 Who are you"))
        return allowed and head.split()[1].decode().rpartition(":")[0]

    def socks_greeting(client):
        client.recv(512)
        client.sendall(b"\5\2")
        user, password = (bytes([len(each)]) + each.encode() for each in login.split(":", 1))
        allowed = client.recv(512) == b"\1" + user + password
        client.sendall(b"\1\0" if allowed else b"\1\1")
        if allowed:
            name = client.recv(512)[5:-2].decode()
            client.sendall(b"\5\0\0\1" + bytes(6))
        return allowed and name

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if name := (socks_greeting if scheme == "socks5" else http_greeting)(self.request):
                asked.append(name)
                with socket.create_connection(("127.0.0.1", urlsplit(plane.server).port)) as server:
                    _splice(self.request, server)

    with serving(Handler, server_tls(plane.cert_file, plane.key_file) if scheme == "https" else None) as port:
        yield port, asked


def _splice(one, other):
    """Copy both ways in one thread, since a TLS socket is not safe in two."""
    one.settimeout(0.005)
    other.settimeout(0.005)
    while True:
        for source, sink in ((one, other), (other, one)):
            with contextlib.suppress(TimeoutError):
                if not (chunk := source.recv(65536)):
                    return
                sink.sendall(chunk)


@contextlib.contextmanager
def front(answer, tls=None):
    """Yield the URL of a server that replies with `answer(request)`: a code, a body and any headers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers["Transfer-Encoding"] and self.rfile.readline() != b"\r\n":
                pass  # kubectl sends a pipe in chunks, which no answer here depends on
            code, body, *headers = answer(self)
            self.send_response(code)
            for name, value in [("Content-Type", "application/json"), *headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if body is None else json.dumps(body).encode() + b"\n")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler, tls) as port:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"
