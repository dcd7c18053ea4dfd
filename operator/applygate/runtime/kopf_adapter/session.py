"""The HTTP session that kopf makes its requests with: our credentials, our request count, our decoding."""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, cast

import aiohttp
from yarl import URL

from applygate.kube import client as http
from applygate.kube import decoding


class _Response(aiohttp.ClientResponse):
    """A reply whose JSON is never too deep to parse. kopf reads lists through `json`."""

    async def json(self, **_: Any) -> Any:
        return decoding.decode(await self.read())


class _ShallowEvents:
    """A watch's content, with no event too deep to parse. kopf reads it through `iter_chunked`."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        async for line in http.lines(self._content):
            yield decoding.shallow(line) + b"\n"


def authenticated_session(
    client: http.Client, on_success: Callable[[str, Mapping[str, str]], None]
) -> aiohttp.ClientSession:
    """Make the session. `on_success` is told the path and query of each request that succeeds."""

    async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        login = await client.credentials.current()
        if login.authorization:
            request.headers["Authorization"] = login.authorization
        # There is no setter, and a session's own context could not follow a rotation.
        request._ssl = login.tls
        request.server_hostname = login.server_name
        if login.proxy:
            request.update_proxy(URL(login.proxy), None, None)
        response, is_watch = await send(request), "watch" in request.url.query
        client.requests["WATCH" if is_watch else request.method, response.status] += 1
        if response.status == 401 or (response.status == 404 and request.url.query):
            # As a connection error, which is retried. kopf would give up on the session, or on the watch.
            response.close()
            await client.credentials.current(refused=login)
            raise aiohttp.ClientConnectionError(f"HTTP {response.status}")
        if response.status < 300:
            on_success(request.url.path, request.url.query)
            if is_watch:
                response.content = cast(aiohttp.StreamReader, _ShallowEvents(response.content))
        return response

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"User-Agent": "applygate"},
        skip_auto_headers=["Accept-Encoding"],
        middlewares=[sign],
        response_class=_Response,
    )
