"""A small synchronous JSON client, safe to share between threads."""

import collections
import contextlib
import http.client
import select
import socket
import ssl
import urllib.parse
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import orjson

from applygate.kube.http import decoding
from applygate.model.objects import Json

MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

# What a call raises while the server is down.
UNREACHABLE = (OSError, http.client.HTTPException)


class Refused(Exception):
    """The server answered with an error: its HTTP code and its message."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Watch(Iterator[Json]):
    """Iterates over events until the stream ends or any thread calls `close`.

    An ERROR event raises Refused.
    """

    def __init__(self, sock: socket.socket, response: http.client.HTTPResponse) -> None:
        self._socket = sock
        self._response = response

    def __next__(self) -> Json:
        line = b""
        with contextlib.suppress(ValueError, *UNREACHABLE):
            line = self._response.readline()
        if not line.endswith(b"\n"):
            self._response.close()
            self._socket.close()
            raise StopIteration
        event: Json = decoding.decode(line)
        if event["type"] == "ERROR":
            raise Refused(event["object"].get("code", 500), event["object"].get("message", ""))
        return event

    def close(self) -> None:
        """End the watch, even while another thread waits for an event."""
        # Below TLS: SSLSocket.shutdown would drop the TLS state under the thread that is reading.
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Api:
    """Sends requests to one API server with one token, and reuses idle connections."""

    def __init__(self, server: str, ca_file: Path | str, token: str) -> None:
        self._address = urllib.parse.urlsplit(server).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "User-Agent": "sandbox",
        }
        self._idle: collections.deque[http.client.HTTPSConnection] = collections.deque()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        """Send one request and return the reply, or raise Refused.

        PATCH is a merge patch unless told otherwise. A reply that is not JSON is {"text": ...}.
        """
        content_type = content_type or (MERGE_PATCH if method == "PATCH" else "application/json")
        if isinstance(body, str):
            body = body.encode()
        elif body is not None and not isinstance(body, bytes):
            body = orjson.dumps(body)
        connection = self._connection()
        try:
            sent = {**self._headers, "Content-Type": content_type, **(headers or {})}
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            content = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return _reply(response.status, content)

    def watch(self, path: str) -> Watch:
        """Start a watch. It is established on return, so it sees whatever the caller does next."""
        if "watch" not in urllib.parse.parse_qs(urllib.parse.urlsplit(path).query):
            path += ("&" if "?" in path else "?") + "watch=true"
        connection = self._connect()
        try:
            connection.request("GET", path, headers=self._headers)
            sock = connection.sock
            response = connection.getresponse()
            if response.status >= 400:
                _reply(response.status, response.read())
        except BaseException:
            connection.close()
            raise
        sock.settimeout(None)
        return Watch(sock, response)

    def close(self) -> None:
        """Close the idle connections."""
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> http.client.HTTPSConnection:
        """Take an idle connection that is still open, or make a new one."""
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.sock and not _hung_up(connection.sock):
                    return connection
                connection.close()
        return self._connect()

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=90)


def _hung_up(sock: socket.socket) -> bool:
    """Whether the server has closed an idle connection, which only then has something to read."""
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))


def _reply(code: int, content: bytes) -> Json:
    """Parse a response's body, and raise Refused if its code is an error."""
    text = content.decode(errors="replace")
    reply: Json = {"text": text}
    if text.startswith("{"):
        with contextlib.suppress(ValueError):
            reply = decoding.decode(content)
    if code >= 400:
        raise Refused(code, reply.get("message", text))
    return reply
