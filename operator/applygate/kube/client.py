"""HTTP to the API server. Every failure is an ApiError.

These are retried here: a 429, a 5xx with Retry-After, an expired token, and a read whose connection was
dropped.
"""

import asyncio
import contextlib
import functools
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import orjson

from applygate.kube.auth import impersonation
from applygate.kube.auth.credentials import Credentials, Login
from applygate.kube.errors import NOT_SENT, ApiError
from applygate.kube.http import decoding, transport
from applygate.kube.http.transport import Patience, Response
from applygate.kube.restores import Restores
from applygate.model.limiter import FairLimiter
from applygate.model.objects import Json

JSON = "application/json"
APPLY = "application/apply-patch+yaml"
MERGE = "application/merge-patch+json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

_ATTEMPTS = 6
_PAUSES = 10  # how often a server may ask us to come back later, as with kubectl
_REVIEW_SECONDS = 10  # how long the right to impersonate is remembered
_IN_FLIGHT = 256
_IN_FLIGHT_EACH = 64
_NAMESPACE = re.compile(r"/namespaces/([^/]+)/")
_DROPPED = "Dropped"
_REASONS: dict[type[Exception], str] = {transport.Dropped: _DROPPED, transport.NotSent: NOT_SENT}
# The server gives up on a request, and on a webhook inside it, after 34 s.
_PATIENCE = Patience(total=65)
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


async def lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield the whole lines of a reply as they arrive.

    aiohttp's own reader refuses a line as long as an object.
    """
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line


class Client:
    """A pool of HTTP connections to one API server."""

    def __init__(self, credentials: Credentials, light: bool = False) -> None:
        """A `light` client starts sooner, and is slower for each request."""
        self.credentials = credentials
        # How many were sent, by verb and code; 0 is no reply.
        self.requests: Counter[tuple[str, int]] = Counter()
        self.may_write: Callable[[], bool] = lambda: True  # asked before each fenced write
        self.restores = Restores()
        self._seats = FairLimiter(_IN_FLIGHT, _IN_FLIGHT_EACH)
        self._light = transport.light() if light else None
        self._pooled = None if light else transport.pooled()
        # Until when the kubeconfig's `as` counts as allowed to impersonate a user, on the monotonic clock.
        self._allowed_until: dict[tuple[impersonation.Headers, str], float] = {}

    async def close(self) -> None:
        for each in filter(None, (self._light, self._pooled)):
            await each.aclose()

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
        urgent: bool = False,
    ) -> Reply:
        """Send one request and return its reply, or raise ApiError.

        `user` is whom to impersonate. A `fenced` write is refused here unless we hold the Lease; only the
        Lease's own writes, and access reviews, are not fenced. Unless it is `urgent`, a request waits while
        too many are in flight, in all or for its namespace.
        """
        data = None if body is None else encode(body)
        if data and content_type != JSON and decoding.CUT_MARK in data:
            raise ApiError(422, f"the live object is nested more than {decoding.MAX_DEPTH} levels deep")
        headers = {"Accept": accept} if data is None else {"Accept": accept, "Content-Type": content_type}
        fence = fenced and method != "GET"
        retries = _ATTEMPTS - 1 if method == "GET" else 0
        # A tenant's writes are what webhooks hold up, and must leave room for its reads and its status.
        lane = (found := _NAMESPACE.search(path)) and found[1], fence and user is not None
        while True:
            try:
                async with (
                    contextlib.nullcontext() if urgent else self._seats.take(lane),
                    self._open(
                        method, path, params, headers, user=user, data=data, patience=_PATIENCE, fenced=fence
                    ) as response,
                ):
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
        patience = Patience(silence=seconds + 5)
        async with self._open(
            "GET", path, params, {"Accept": accept}, user=user, data=None, patience=patience, fenced=False
        ) as response:
            on_open()
            async for line in lines(response.chunks()):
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
        patience: Patience,
        fenced: bool,
    ) -> AsyncIterator[Response]:
        """Send a request and yield its successful response. It is retried if asked, and at the first 401."""
        query = _query(tuple(params.items())) if params else ""
        verb = "WATCH" if params and "watch" in params else method
        refused: Login | None = None
        for pauses_left in range(_PAUSES, -1, -1):
            login = await self.credentials.current(refused)
            if user and login.acting_as:
                await self._check_impersonation(login, user)
            sent = [*headers.items(), *([(impersonation.USER, user)] if user else login.acting_as)]
            if login.authorization:
                sent.append(("Authorization", login.authorization))
            if fenced and not self.may_write():
                raise ApiError(0, "this replica does not hold the Lease", NOT_SENT)
            route = transport.Route(login.tls, login.server_name, login.proxy)
            request = transport.Request(method, login.server + path + query, sent, data, patience)
            try:
                async with self._transport(route).open(route, request) as response:
                    self.requests[verb, response.status] += 1
                    if response.status < 300:
                        yield response
                        return
                    code = response.status
                    status = _parse_status(await response.read())
                    pause = _pause(response, verb)
            except (transport.NoReply, orjson.JSONDecodeError) as lost:
                self.requests[verb, 0] += 1
                reason = _REASONS.get(type(lost), "")
                why = lost if isinstance(lost, transport.NoReply) else "what it sent is not JSON"
                raise ApiError(0, f"no reply from the API server: {why}", reason) from None
            if code == 401 and refused is None and pauses_left:
                refused = login
            elif pause is not None and pauses_left:
                await asyncio.sleep(pause)
            else:
                raise _refusal(code, status)

    def _transport(self, route: transport.Route) -> transport.Transport:
        if self._light and not route.proxy:
            return self._light
        self._pooled = self._pooled or transport.pooled()
        return self._pooled

    async def _check_impersonation(self, login: Login, user: str) -> None:
        """Raise a 403 unless the kubeconfig's `as` may impersonate this user.

        A request has room for one identity, and the server checks only that our credentials may take it on.
        Without this, acting as a set's account would be a way round `as`.
        """
        key = (login.acting_as, user)
        acting_as = dict(login.acting_as)[impersonation.USER]
        if time.monotonic() < self._allowed_until.get(key, 0):
            return
        review = impersonation.review(user)
        reply = await self.request("POST", impersonation.REVIEWS, body=review, fenced=False, urgent=True)
        if not reply.body["status"]["allowed"]:
            message = f'User "{acting_as}", whom the kubeconfig acts as, cannot impersonate "{user}"'
            raise ApiError(403, message, "Forbidden")
        self._allowed_until[key] = time.monotonic() + _REVIEW_SECONDS


def _pause(response: Response, verb: str) -> int | None:
    """Return the seconds after which to send a failed request again, or None if it is not to be."""
    asked = next((min(int(each), 30) for each in response.header("Retry-After") if each.isdecimal()), None)
    if response.status == 429:
        return 1 if asked is None else asked
    # A watch has its own backoff, and after a 504 it must list instead.
    return asked if response.status >= 500 and verb != "WATCH" else None


@functools.lru_cache(maxsize=256)
def _query(params: tuple[tuple[str, str], ...]) -> str:
    return "?" + urlencode(params, quote_via=quote)


def _warnings(response: Response) -> list[str]:
    found = (_WARNING.match(line) for line in response.header("Warning"))
    return [re.sub(r"\\(.)", r"\1", each[1]) for each in found if each]


def _parse_status(raw: bytes) -> Json:
    """Read the Status in an error's body. A body that is not one, such as a proxy's, becomes its message."""
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(status := orjson.loads(raw), dict):
            return status
    return {"message": raw[:1024].decode(errors="replace").strip()}


def _refusal(code: int, status: Json) -> ApiError:
    message = status.get("message") or f"HTTP {code}"
    return ApiError(code, message, status.get("reason") or "", status.get("details"))
