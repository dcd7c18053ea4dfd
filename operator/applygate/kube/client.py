"""HTTP to the API server. Every failure is an ApiError.

A 429, an expired token, and a read whose connection was dropped are retried here.
"""

import asyncio
import contextlib
import functools
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from yarl import URL

from applygate.kube import decoding
from applygate.kube.credentials import Credentials, Login
from applygate.kube.errors import ApiError
from applygate.model.objects import Json

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

_ATTEMPTS = 6
_DROPPED = "Dropped"
# The server gives up on a request, and on a webhook inside it, after 34 s.
_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)
# An apply body is parsed as YAML, which rejects these characters or turns them into others.
_NOT_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_WARNING = re.compile(r'^299 \S+ "(.*)"$')


class Reply(NamedTuple):
    """A successful response: its body, and the texts of its Warning headers."""

    body: Json
    warnings: list[str]


def encode(body: Any) -> bytes:
    """Serialise a body as JSON that means the same when the server parses it as YAML."""
    raw = orjson.dumps(body)
    if raw.isascii() and b"\x7f" not in raw:
        return raw
    return _NOT_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", raw.decode()).encode()


async def lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Yield the whole lines of a reply as they arrive.

    aiohttp's own reader refuses a line as long as an object.
    """
    rest = b""
    async for chunk in content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line


class Client:
    """A pool of HTTP connections to one API server."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        # How many were sent, by verb and code; 0 is no reply.
        self.requests: Counter[tuple[str, int]] = Counter()
        self.may_write: Callable[[], bool] = lambda: True  # asked before each fenced write
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            headers={"User-Agent": "applygate"},
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compressing a large reply costs the server more than sending it does.
            skip_auto_headers=["Accept-Encoding"],
            max_field_size=1 << 20,
            max_headers=4096,
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None = None,
        *,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
        user: str | None = None,
        fenced: bool = True,
    ) -> Reply:
        """Send one request and return its reply, or raise ApiError.

        `user` is whom to impersonate. A `fenced` write is refused here unless we hold the Lease; only the
        Lease's own writes, and access reviews, are not fenced.
        """
        data = None if body is None else encode(body)
        if data and content_type != JSON and decoding.CUT_MARK in data:
            raise ApiError(422, f"the live object is nested more than {decoding.MAX_DEPTH} levels deep")
        headers = {"Accept": accept} if data is None else {"Accept": accept, "Content-Type": content_type}
        fence = fenced and method != "GET"
        retries = _ATTEMPTS - 1 if method == "GET" else 0
        while True:
            try:
                async with self._open(
                    method, path, params, headers, user=user, data=data, timeout=_TIMEOUT, fenced=fence
                ) as response:
                    return Reply(decoding.decode(await response.read()), _warnings(response))
            except ApiError as error:
                if error.reason != _DROPPED or not retries:
                    raise
                retries -= 1

    async def stream(
        self,
        path: str,
        params: Mapping[str, str],
        seconds: int,
        accept: str,
        user: str | None,
        on_open: Callable[[], None] = lambda: None,
    ) -> AsyncIterator[Json]:
        """Yield the events of one watch request. An ERROR event raises ApiError.

        The server ends the request after `seconds`. If it stays silent for longer, the connection counts as
        dead. `on_open` is called once the server has accepted the request.
        """
        params = {**params, "watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        timeout = aiohttp.ClientTimeout(sock_read=seconds + 5, sock_connect=10)
        async with self._open(
            "GET", path, params, {"Accept": accept}, user=user, data=None, timeout=timeout, fenced=False
        ) as response:
            on_open()
            async for line in lines(response.content):
                event = decoding.decode(line)
                if event["type"] == "ERROR":
                    raise _refusal(event["object"].get("code", 500), event["object"])
                yield event

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: dict[str, str],
        *,
        user: str | None,
        data: bytes | None,
        timeout: aiohttp.ClientTimeout,
        fenced: bool,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request and yield its successful response. A 429 is retried, and so is the first 401."""
        query = _query(tuple(params.items())) if params else ""
        verb = "WATCH" if params and "watch" in params else method
        if user:
            headers["Impersonate-User"] = user
        refused: Login | None = None
        for attempt in range(1, _ATTEMPTS + 1):
            login = await self.credentials.current(refused)
            if login.authorization:
                headers["Authorization"] = login.authorization
            if fenced and not self.may_write():
                raise ApiError(0, "this replica does not hold the Lease")
            try:
                async with self._session.request(
                    method,
                    # Already encoded: left to itself, the library resolves `..` into another namespace.
                    URL(login.server + path + query, encoded=True),
                    data=data,
                    headers=headers,
                    timeout=timeout,
                    ssl=login.tls,
                    server_hostname=login.server_name,
                    proxy=login.proxy,
                    allow_redirects=False,
                ) as response:
                    self.requests[verb, response.status] += 1
                    if response.status < 300:
                        yield response
                        return
                    code, status = response.status, _parse_status(await response.read())
                    pause = response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as lost:
                self.requests[verb, 0] += 1
                reason = _DROPPED if isinstance(lost, aiohttp.ServerDisconnectedError) else ""
                raise ApiError(
                    0, f"no reply from the API server: {_describe_lost_reply(lost)}", reason
                ) from None
            if code == 401 and refused is None and attempt < _ATTEMPTS:
                refused = login
            elif code == 429 and attempt < _ATTEMPTS:
                await asyncio.sleep(min(int(pause), 30) if pause.isdecimal() else 1)
            else:
                raise _refusal(code, status)


@functools.lru_cache(maxsize=256)
def _query(params: tuple[tuple[str, str], ...]) -> str:
    return "?" + urlencode(params, quote_via=quote)


def _warnings(response: aiohttp.ClientResponse) -> list[str]:
    found = (_WARNING.match(line) for line in response.headers.getall("Warning", ()))
    return [re.sub(r"\\(.)", r"\1", each[1]) for each in found if each]


def _describe_lost_reply(error: Exception) -> str:
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return "it closed the connection"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect to {error.host}:{error.port} ({error.os_error.strerror or error.os_error})"
    return "timed out" if isinstance(error, TimeoutError) else type(error).__name__


def _parse_status(raw: bytes) -> Json:
    """Read the Status in an error's body. A body that is not one, such as a proxy's, becomes its message."""
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(status := orjson.loads(raw), dict):
            return status
    return {"message": raw[:1024].decode(errors="replace").strip()}


def _refusal(code: int, status: Json) -> ApiError:
    message = status.get("message") or f"HTTP {code}"
    return ApiError(code, message, status.get("reason") or "", status.get("details"))
