"""What carries one HTTP request, with no retry and no knowledge of Kubernetes.

There are two carriers. The pooled one is aiohttp, which is quick for many requests but takes longer to import
than kubectl takes to run. The light one starts at once, and is for commands that make a few requests.
"""

import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

CONNECT_SECONDS = 10
IDLE_SECONDS = 30  # a connection that is unused for longer may have been forgotten on the way
USER_AGENT = "applygate"


class NoReply(Exception):
    """The request got no whole reply, and the message says why."""


class NotSent(NoReply):
    """No connection could be made, so the server has not seen the request."""


class Dropped(NoReply):
    """The other end closed the connection instead of replying, as it may with one that was idle."""

    def __init__(self) -> None:
        super().__init__("it closed the connection")


class Route(NamedTuple):
    """How to reach a server."""

    tls: ssl.SSLContext
    server_name: str | None  # the name to expect in its certificate, if not its host
    proxy: str | None


class Patience(NamedTuple):
    """How many seconds to wait. None is no limit."""

    total: float | None = None  # for the whole reply
    silence: float | None = None  # for its next bytes


class Request(NamedTuple):
    """What to send. The URL is already encoded, and is sent as it is."""

    method: str
    url: str
    headers: Sequence[tuple[str, str]]
    data: bytes | None
    patience: Patience
    follows_redirects: bool = False  # only the pooled carrier can


class Response(NamedTuple):
    """A reply whose body is still to be read, either whole or in chunks."""

    status: int
    header: Callable[[str], Sequence[str]]  # gives all the values of a header
    read: Callable[[], Awaitable[bytes]]
    chunks: Callable[[], AsyncIterator[bytes]]


class Transport(Protocol):
    """Sends requests, and keeps their connections for the next."""

    def open(self, route: Route, request: Request) -> AbstractAsyncContextManager[Response]:
        """Send a request and yield its response. Raises NoReply, also while the body is read."""

    async def aclose(self) -> None:
        """Close every connection."""


def pooled() -> Transport:
    """Make the carrier for many requests, or for a proxy."""
    # On import, aiohttp reads all the system's CAs for a default that we never use: each Route has its own.
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        from applygate.kube.http.aiohttp_transport import Pooled
    finally:
        if before is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = before
    return Pooled()


def light() -> Transport:
    """Make the carrier for a few requests. It knows no proxy."""
    from applygate.kube.http.h11_transport import Light

    return Light()


def cannot_connect(host: str, port: int | None, error: BaseException) -> NoReply:
    """Describe a connection that could not be made."""
    return NotSent(f"cannot connect to {host}:{port} ({getattr(error, 'strerror', None) or error})")
