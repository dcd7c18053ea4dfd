"""The interface for sending one HTTP request, with no retry and no knowledge of Kubernetes.

There are two implementations. `aiohttp_transport` serves the operator and proxies, but takes longer to import
than kubectl takes to run. `h11_transport` starts at once, and serves the commands.
"""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

CONNECT_SECONDS = 10
IDLE_SECONDS = 30  # a load balancer may have dropped a connection that is idle for longer
USER_AGENT = "applygate"


class NoReply(Exception):
    """The request got no complete response. The message says why."""


class NotSent(NoReply):
    """No connection could be made, so the server has not seen the request."""


class Dropped(NoReply):
    """The server closed the connection without a response, as it may with an idle connection."""

    def __init__(self) -> None:
        super().__init__("it closed the connection")


class TimedOut(NoReply):
    """The connection has been silent for too long."""

    def __init__(self) -> None:
        super().__init__("timed out")


class Route(NamedTuple):
    """How to reach a server."""

    tls: ssl.SSLContext
    server_name: str | None  # the name to expect in its certificate, if not its host
    proxy: str | None


class Timeout(NamedTuple):
    """How many seconds to wait. None means no limit."""

    total: float | None = None  # for the whole response
    read: float | None = None  # for the response's next bytes


class HttpRequest(NamedTuple):
    """What to send. The URL is already encoded, and is sent as it is."""

    method: str
    url: str
    headers: Sequence[tuple[str, str]]
    data: bytes | None
    timeout: Timeout
    follows_redirects: bool = False  # only the aiohttp transport can


class Response(NamedTuple):
    """A response whose body is still to be read, either whole or in chunks."""

    status: int
    header: Callable[[str], Sequence[str]]  # gives all the values of a header
    read: Callable[[], Awaitable[bytes]]
    chunks: Callable[[], AsyncIterator[bytes]]


class Transport(Protocol):
    """Sends requests, and keeps their connections open for reuse."""

    def open(self, route: Route, request: HttpRequest) -> AbstractAsyncContextManager[Response]:
        """Send a request and yield its response. Raises NoReply, also while the body is read."""

    async def aclose(self) -> None:
        """Close every connection."""


def cannot_connect(host: str, port: int | None, error: BaseException) -> NoReply:
    """Build the error for a connection that could not be made."""
    return NotSent(f"cannot connect to {host}:{port} ({getattr(error, 'strerror', None) or error})")
