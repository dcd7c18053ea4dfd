"""Send requests with h11 over asyncio streams, which are much quicker to import than aiohttp."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from urllib.parse import SplitResult, urlsplit

import h11

from applygate.kube.http import transport
from applygate.kube.http.transport import Dropped, HttpRequest, NoReply, Response, Route

_CHUNK = 1 << 16


class _Connection:
    """One connection, which serves one request at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=1 << 20)
        self._read_timeout: float | None = None  # how long the current request waits for more bytes
        self._deadline: float | None = None  # when the current request times out, in loop time
        self.idle_since = time.monotonic()

    @property
    def is_reusable(self) -> bool:
        return self._http.our_state is self._http.their_state is h11.DONE and not self._reader.at_eof()

    def close(self) -> None:
        self._writer.transport.abort()

    async def send(self, url: SplitResult, request: HttpRequest) -> Response:
        """Send a request, and read the status and the headers of its response."""
        if self.is_reusable:
            self._http.start_next_cycle()
        self._read_timeout = request.timeout.read
        self._deadline = request.timeout.total and asyncio.get_running_loop().time() + request.timeout.total
        data = request.data or b""
        headers = [("Host", url.netloc), ("User-Agent", transport.USER_AGENT), *request.headers]
        if data:
            headers.append(("Content-Length", str(len(data))))
        head = h11.Request(
            method=request.method,
            target=f"{url.path}?{url.query}" if url.query else url.path,
            headers=[(name.encode(), value.strip().encode()) for name, value in headers],
        )
        self._writer.write(self._http.send(head) + self._http.send(h11.Data(data)))
        self._http.send(h11.EndOfMessage())
        try:
            while not isinstance(reply := await self._next_event(), h11.Response):
                pass
        except (h11.RemoteProtocolError, ConnectionResetError) as error:
            if isinstance(error, ConnectionResetError) or self._reader.at_eof():
                raise Dropped from None
            raise

        def header(name: str) -> list[str]:
            wanted = name.lower().encode()
            return [value.decode(errors="replace") for key, value in reply.headers if key == wanted]

        return Response(reply.status_code, header, self._read, self._chunks)

    async def _read(self) -> bytes:
        return b"".join([chunk async for chunk in self._chunks()])

    async def _chunks(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout_at(self._deadline), asyncio.timeout(self._read_timeout):
                self._http.receive_data(await self._reader.read(_CHUNK))
        return event


class H11Transport:
    """A Transport for one server. It cannot use a proxy."""

    def __init__(self) -> None:
        self._idle: dict[Route, list[_Connection]] = {}

    async def aclose(self) -> None:
        for connections in self._idle.values():
            while connections:
                connections.pop().close()

    @contextlib.asynccontextmanager
    async def open(self, route: Route, request: HttpRequest) -> AsyncIterator[Response]:
        url = urlsplit(request.url)
        idle = self._idle.setdefault(route, [])
        oldest = time.monotonic() - transport.IDLE_SECONDS
        while idle and (not idle[-1].is_reusable or idle[-1].idle_since < oldest):
            idle.pop().close()
        connection = idle.pop() if idle else await _connect(route, url)
        try:
            yield await connection.send(url, request)
        except h11.ProtocolError:  # its message may quote a header, such as Authorization
            raise NoReply("the reply is cut short, or is not HTTP") from None
        except TimeoutError:
            raise transport.TimedOut from None
        except OSError as error:
            raise NoReply(type(error).__name__) from None
        finally:
            if connection.is_reusable:
                connection.idle_since = time.monotonic()
                idle.append(connection)
            else:
                connection.close()


async def _connect(route: Route, url: SplitResult) -> _Connection:
    tls = route.tls if url.scheme == "https" else None
    host = url.hostname or ""
    port = url.port or (443 if tls else 80)
    try:
        async with asyncio.timeout(transport.CONNECT_SECONDS):
            streams = await asyncio.open_connection(
                host, port, ssl=tls, server_hostname=tls and route.server_name, happy_eyeballs_delay=0.25
            )
    except TimeoutError:
        raise transport.NotSent("timed out") from None
    except OSError as error:
        raise transport.cannot_connect(host, port, error) from None
    return _Connection(*streams)
