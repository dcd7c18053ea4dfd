"""Send raw JSON requests to the sandbox's API server, through the official `kubernetes` package.

Tests need any path and any kind, so this uses the package's generic `ApiClient` and not its typed models.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import orjson
import urllib3
from kubernetes import client
from kubernetes.watch.watch import iter_resp_lines

from applygate.kube.http import decoding
from applygate.model.objects import Json

APPLY_PATCH = "application/apply-patch+yaml"

# The exceptions that a request raises while the server is down. ApiException wraps a TLS error.
UNREACHABLE = (OSError, urllib3.exceptions.HTTPError, client.ApiException)

_TIMEOUT_SECONDS = 90


class StatusError(Exception):
    """An error response from the server, with its HTTP code and its message."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Watch(Iterator[Json]):
    """The events of one watch request, until the stream ends or any thread calls `close`.

    An ERROR event raises StatusError.
    """

    def __init__(self, response: urllib3.HTTPResponse) -> None:
        self._response = response
        self._lines = filter(None, iter_resp_lines(response))
        self._reading = threading.Lock()

    def __next__(self) -> Json:
        with self._reading:
            try:
                event: Json = decoding.decode(next(self._lines).encode())
            except (*UNREACHABLE, ValueError):  # a stream that is closed may end in half a line
                raise StopIteration from None
        if event["type"] == "ERROR":
            raise StatusError(event["object"].get("code", 500), event["object"].get("message", ""))
        return event

    def close(self) -> None:
        """End the watch, even while another thread waits for an event."""
        with contextlib.suppress(OSError, RuntimeError, ValueError):  # the stream has already ended
            self._response.shutdown()
        with self._reading:
            self._lines = filter(None, ())
            self._response.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Api:
    """A client for one API server and one bearer token. Threads may share it."""

    def __init__(self, server: str, ca_file: Path | str, token: str) -> None:
        self._server = server
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "User-Agent": "sandbox",
        }
        # The empty proxy overrides $HTTPS_PROXY. The package's retries would hide errors from tests.
        configuration = client.Configuration(
            server, ssl_ca_cert=str(ca_file), proxy="", retries=False, connection_pool_maxsize=64
        )
        self._client = client.ApiClient(configuration)

    def request(self, method: str, path: str, body: Any = None, content_type: str | None = None) -> Json:
        """Send one request and return the response's body, or raise StatusError.

        A PATCH is a merge patch by default. A body that is already text is sent as YAML, which includes JSON.
        A response that is not JSON is returned as {"text": ...}.
        """
        if isinstance(body, str | bytes):
            content_type = content_type or "application/yaml"
        elif content_type == APPLY_PATCH:
            # The package would write an emoji as an escaped surrogate pair, which YAML forbids.
            body = orjson.dumps(body)
        elif content_type is None:
            content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self._headers | {"Content-Type": content_type}
        response = self._send(method, path, headers, body, _TIMEOUT_SECONDS)
        return _parse_body(response.status, response.read())

    def watch(self, path: str) -> Watch:
        """Start a watch. It is established on return, so it sees whatever the caller does next."""
        response = self._send("GET", f"{path}{'&' if '?' in path else '?'}watch=true", self._headers)
        if response.status >= 400:
            _parse_body(response.status, response.read())
        return Watch(response.response)

    def close(self) -> None:
        """Close the idle connections."""
        self._client.close()

    def _send(
        self, method: str, path: str, headers: dict[str, str], body: Any = None, seconds: int | None = None
    ) -> Any:
        """Send a request, and repeat it while the server is still filling its cache of the kind."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            response = self._client.call_api(
                method, self._server + path, headers, body, _request_timeout=seconds
            )
            is_initializing = response.status == 429 and b"initializing" in response.read()
            if not is_initializing or time.monotonic() > deadline:
                return response
            time.sleep(0.05)


def _parse_body(code: int, content: bytes) -> Json:
    """Parse a response's body, and raise StatusError if the HTTP code is an error."""
    text = content.decode(errors="replace")
    body: Json = {"text": text}
    if text.startswith("{"):
        with contextlib.suppress(ValueError):
            body = decoding.decode(content)  # tests store objects that are too deep for `json.loads`
    if code >= 400:
        raise StatusError(code, body.get("message", text))
    return body
