"""The HTTP session for kopf's requests, which uses our credentials, request metrics and JSON decoder."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, cast

import aiohttp
import orjson
from yarl import URL

from applygate.kube.client import Client, lines
from applygate.kube.http import aiohttp_transport, decoding
from applygate.model.objects import Json, dig

log = logging.getLogger(__name__)
_GONE: Json = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
IsEcho = Callable[[Json], bool]


class _Response(aiohttp.ClientResponse):
    """A response that can parse JSON of any depth. kopf reads lists through `json`."""

    async def json(self, **_: Any) -> Any:
        return decoding.decode(await self.read())


class _ShallowEvents:
    """The body of a watch, filtered so that no event makes kopf exit. kopf reads it through `iter_chunked`.

    Deeply nested events are cut, and every error becomes a 410: kopf lists again after a 410, and exits after
    any other error. The echo of our own write becomes a bookmark, because kopf is slow to handle an event.
    """

    def __init__(self, content: aiohttp.StreamReader, is_echo: IsEcho = lambda body: False) -> None:
        self._content = content
        self._is_echo = is_echo

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        async for line in lines(self._content.iter_any()):
            event = _event_in(line)
            body = event["object"]
            if event["type"] == "ERROR" and body.get("code") != 410:
                log.warning("a watch has failed, and starts again: %s", body.get("message"))
                await asyncio.sleep(1)  # the next watch may fail too
                event = _GONE
            elif event["type"] == "MODIFIED" and self._is_echo(body):
                position = {"resourceVersion": body["metadata"]["resourceVersion"]}
                event = {"type": "BOOKMARK", "object": {"metadata": position}}
            yield orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE)


class _Gone(_ShallowEvents):
    """The body of a rejected watch: a single 410 event, which makes kopf list again."""

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        yield orjson.dumps(_GONE, option=orjson.OPT_APPEND_NEWLINE)


def _is_dead_end(code: int, is_watch: bool) -> bool:
    """Return whether kopf would exit after this status code, or for ever repeat a watch that is ahead of the
    server.
    """
    return (400 <= code < 500 and code not in (403, 429)) or (is_watch and code == 504)


def _event_in(line: bytes) -> Json:
    """Parse a line of a watch. A malformed line gives an ERROR event."""
    try:
        event = decoding.decode(line)
    except ValueError:
        event = None
    needed = ("object",) if dig(event, "type") == "ERROR" else ("object", "metadata")
    if isinstance(dig(event, "type"), str) and isinstance(dig(event, *needed), dict):
        return cast(Json, event)
    return {"type": "ERROR", "object": {"message": "the server sent something that is no event"}}


def authenticated_session(
    client: Client,
    on_success: Callable[[str, Mapping[str, str]], None],
    is_echo: IsEcho = lambda body: False,
) -> aiohttp.ClientSession:
    """Create the session. `on_success` is called with the path and query of each successful request."""

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        login = await client.credentials.current()
        if login.authorization:
            request.headers["Authorization"] = login.authorization
        request.headers.extend(login.acting_as)
        # aiohttp has no setter for this, and a session's own TLS context could not follow a rotation.
        request._ssl = login.tls
        request.server_hostname = login.server_name
        if login.proxy:
            request.update_proxy(URL(login.proxy), None, None)
        response = await send(request)
        is_watch = "watch" in request.url.query
        client.requests["WATCH" if is_watch else request.method, response.status] += 1
        if response.status == 401 or (response.status == 404 and request.url.query):
            # kopf retries a connection error, but would give up the session or the watch after this status.
            response.close()
            await client.credentials.current(refused=login)
            raise aiohttp.ClientConnectionError(f"HTTP {response.status}")
        if _is_dead_end(response.status, is_watch) and request.url.query:
            log.warning("a list or a watch has failed, and starts again: HTTP %s", response.status)
            await asyncio.sleep(1)  # the next request may fail too
            if not is_watch:
                response.close()
                raise aiohttp.ClientPayloadError(f"HTTP {response.status}")  # makes kopf restart the list
            response.status = 200
            response.content = cast(aiohttp.StreamReader, _Gone(response.content))
        elif response.status < 300:
            on_success(request.url.path, request.url.query)
            if is_watch:
                response.content = cast(aiohttp.StreamReader, _ShallowEvents(response.content, is_echo))
        return response

    return aiohttp.ClientSession(
        connector=aiohttp_transport.Connector(limit=0),
        headers={"User-Agent": "applygate"},
        skip_auto_headers=["Accept-Encoding"],
        middlewares=[sign],
        response_class=_Response,
    )
