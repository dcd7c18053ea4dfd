"""Send HTTP requests to the API server, and raise every failure as an ApiError.

The client retries after a 429, a 5xx with Retry-After, an expired token, and a dropped connection on a read.
"""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import orjson

from applygate.kube.auth.credentials import IMPERSONATE_USER, Credentials, Headers, Login
from applygate.kube.errors import GATEWAY, NOT_SENT, ApiError
from applygate.kube.http import decoding, transport
from applygate.kube.http.transport import Response, Timeout
from applygate.kube.restores import Restores
from applygate.kube.retries import CommandRetries
from applygate.model.limiter import FairLimiter
from applygate.model.objects import Json

JSON = "application/json"
APPLY_PATCH = "application/apply-patch+yaml"
MERGE_PATCH = "application/merge-patch+json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

_READ_ATTEMPTS = 6
_MAX_RETRY_AFTERS = 10  # how many times a Retry-After is obeyed, as in kubectl
_REVIEW_SECONDS = 10  # how long the permission to impersonate is cached
_IN_FLIGHT = 256
_IN_FLIGHT_PER_NAMESPACE = 64
_NAMESPACE = re.compile(r"/namespaces/([^/]+)/")
_DROPPED = "Dropped"
_REASONS: dict[type[Exception], str] = {transport.Dropped: _DROPPED, transport.NotSent: NOT_SENT}
# The server gives up on a request, including its webhook calls, after 34 s.
_REQUEST_SECONDS = 65.0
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
    """Yield each complete line of a response as it arrives.

    aiohttp's own line reader rejects a line as long as a large object.
    """
    rest = b""
    async for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line


class Client:
    """A client for one API server, which adds credentials, retries and a limit on concurrent requests."""

    def __init__(
        self, credentials: Credentials, light: bool = False, retries: CommandRetries | None = None
    ) -> None:
        """With `light`, use the transport that is quick to import, where no proxy rules it out."""
        self.credentials = credentials
        self.retries = retries
        # The count of requests by verb and HTTP code. Code 0 means no response.
        self.requests: Counter[tuple[str, int]] = Counter()
        # Says why no write may be sent now, such as a lost Lease or lock. None allows writes.
        self.why_not_write: Callable[[], str | None] = lambda: None
        self.restores = Restores()
        self._limiter = FairLimiter(_IN_FLIGHT, _IN_FLIGHT_PER_NAMESPACE)
        self._light = light
        self._transports: dict[bool, transport.Transport] = {}  # by whether light; each is made on first use
        self._retired: list[transport.Transport] = []  # they finish their requests, and get no new ones
        # Until when the kubeconfig's `as` is known to be allowed to impersonate a user, in monotonic time.
        self._allowed_until: dict[tuple[Headers, str], float] = {}

    async def close(self) -> None:
        self.reconnect()
        while self._retired:
            await self._retired.pop().aclose()

    def reconnect(self) -> None:
        """Send later requests on new connections, since the open ones may have gone silent."""
        self._retired += self._transports.values()
        self._transports = {}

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
        seconds: float = _REQUEST_SECONDS,
    ) -> Reply:
        """Send one request and return its reply, or raise ApiError.

        `user` is whom to impersonate. A `fenced` write is not sent while `why_not_write` gives a reason. A
        write that is not fenced must be safe to send twice, like a review or a conditional write to a lock.
        Unless it is `urgent`, a request waits while too many are in flight, in total or for its namespace.
        """
        data = None if body is None else encode(body)
        if data and content_type != JSON and decoding.CUT_MARK in data:
            raise ApiError(422, f"the live object is nested more than {decoding.MAX_DEPTH} levels deep")
        headers = {"Accept": accept} if data is None else {"Accept": accept, "Content-Type": content_type}
        fence = fenced and method != "GET"
        rereads_left = _READ_ATTEMPTS - 1 if method == "GET" else 0
        # Webhooks can hold up a tenant's writes. Those are limited separately, which leaves room for the
        # tenant's reads and status updates.
        namespace = _NAMESPACE.search(path)
        lane = namespace and namespace[1], fence and user is not None
        is_harmless = not fence or "dryRun" in (params or ())
        began = time.monotonic()
        while True:
            try:
                async with (
                    contextlib.nullcontext() if urgent else self._limiter.take(lane),
                    self._open(
                        method,
                        path,
                        params,
                        headers,
                        Timeout(seconds),
                        user=user,
                        data=data,
                        fenced=fence,
                        urgent=urgent,
                    ) as response,
                ):
                    return Reply(decoding.decode(await response.read()), _warnings(response))
            except ApiError as error:
                if error.reason == _DROPPED and rereads_left:
                    rereads_left -= 1
                elif not (self.retries and await self.retries.should_repeat(error, began, is_harmless)):
                    raise

    async def read_text(self, path: str, params: Mapping[str, str]) -> bytes:
        """GET a body that is not JSON, such as a container's log, or raise ApiError."""
        async with self._open("GET", path, params, {"Accept": "*/*"}, Timeout(_REQUEST_SECONDS)) as response:
            return await response.read()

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
        timeout = Timeout(read=seconds + 5)
        async with self._open("GET", path, params, {"Accept": accept}, timeout, user=user) as response:
            on_open()
            async for line in lines(response.chunks()):
                event = decoding.decode(line)
                if event["type"] == "ERROR":
                    raise _api_error(event["object"].get("code", 500), event["object"])
                yield event

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: dict[str, str],
        timeout: Timeout,
        *,
        user: str | None = None,
        data: bytes | None = None,
        fenced: bool = False,
        urgent: bool = True,
    ) -> AsyncIterator[Response]:
        """Send a request and yield its successful response.

        Retry after a Retry-After, and after the first 401.
        """
        query = "?" + urlencode(params, quote_via=quote) if params else ""
        verb = "WATCH" if params and "watch" in params else method
        rejected: Login | None = None
        for retries_left in range(_MAX_RETRY_AFTERS, -1, -1):
            login = await self.credentials.current(rejected)
            if user and login.acting_as:
                await self._check_impersonation(login, user)
            sent = [*headers.items(), *([(IMPERSONATE_USER, user)] if user else login.acting_as)]
            if login.authorization:
                sent.append(("Authorization", login.authorization))
            route = transport.Route(login.tls, login.server_name, login.proxy)
            request = transport.HttpRequest(method, login.server + path + query, sent, data, timeout)
            async with (
                self.retries.throttle() if self.retries and not urgent else contextlib.nullcontext(),
                self._send(route, request, verb, fenced) as response,
            ):
                if response.status < 300:
                    yield response
                    return
                error = _api_error(response.status, _parse_status(await response.read()))
                pause = _retry_delay(response, verb)
                if error.code >= 500 and not error.reason and not response.header("Audit-Id"):
                    error.reason = GATEWAY  # the API server gives each of its own replies that header
            # A 429 also says that the cache of a new kind is not filled yet, which is no overload.
            if self.retries and error.code == 429 and "initializing" not in error.message:
                self.retries.slow_down()
            if error.code == 401 and rejected is None and retries_left:
                rejected = login
            elif pause is not None and retries_left and not (self.retries and self.retries.is_late):
                await asyncio.sleep(self.retries.limit(pause) if self.retries else pause)
            else:
                raise error

    @contextlib.asynccontextmanager
    async def _send(
        self, route: transport.Route, request: transport.HttpRequest, verb: str, fenced: bool
    ) -> AsyncIterator[Response]:
        """Send a request once, and yield its response. Raises ApiError if none comes."""
        if fenced and (why_not := self.why_not_write()):
            raise ApiError(0, why_not, NOT_SENT)
        if self.retries and request.timeout.total:
            request = request._replace(timeout=Timeout(self.retries.limit(request.timeout.total)))
        used = self._transport(route)
        try:
            async with used.open(route, request) as response:
                self.requests[verb, response.status] += 1
                if self.retries and response.status < 500:
                    self.retries.note_reply()
                yield response
        except (transport.NoReply, orjson.JSONDecodeError) as lost:
            self.requests[verb, 0] += 1
            if self.retries and isinstance(lost, transport.TimedOut) and used not in self._retired:
                self.reconnect()
            why = lost if isinstance(lost, transport.NoReply) else "what it sent is not JSON"
            raise ApiError(0, f"no reply from the API server: {why}", _REASONS.get(type(lost), "")) from None

    def _transport(self, route: transport.Route) -> transport.Transport:
        light = self._light and not route.proxy
        if light not in self._transports:  # each is slow to import
            if light:
                from applygate.kube.http.h11_transport import H11Transport

                self._transports[light] = H11Transport()
            else:
                from applygate.kube.http.aiohttp_transport import AiohttpTransport

                self._transports[light] = AiohttpTransport()
        return self._transports[light]

    async def _check_impersonation(self, login: Login, user: str) -> None:
        """Raise a 403 unless the kubeconfig's `as` may impersonate this user.

        A request can impersonate only one identity, and the server checks that against our real credentials.
        Without this check, acting as a set's service account would be a way round the limits of `as`.
        """
        key = (login.acting_as, user)
        acting_as = dict(login.acting_as)[IMPERSONATE_USER]
        if time.monotonic() < self._allowed_until.get(key, 0):
            return
        match user.split(":"):
            case ["system", "serviceaccount", namespace, name]:
                target = {"resource": "serviceaccounts", "namespace": namespace, "name": name}
            case _:
                target = {"resource": "users", "name": user}
        review = {"spec": {"resourceAttributes": target | {"verb": "impersonate"}}}
        reply = await self.request("POST", ACCESS_REVIEWS, body=review, fenced=False, urgent=True)
        if not reply.body["status"]["allowed"]:
            message = f'User "{acting_as}", whom the kubeconfig acts as, cannot impersonate "{user}"'
            raise ApiError(403, message, "Forbidden")
        self._allowed_until[key] = time.monotonic() + _REVIEW_SECONDS


def _retry_delay(response: Response, verb: str) -> int | None:
    """Return the seconds to wait before retrying a failed request, or None if it must not be retried."""
    asked = next((min(int(each), 30) for each in response.header("Retry-After") if each.isdecimal()), None)
    if response.status == 429:
        return 1 if asked is None else asked
    # A watch has its own backoff, and after a 504 it must list instead.
    return asked if response.status >= 500 and verb != "WATCH" else None


def _warnings(response: Response) -> list[str]:
    found = (_WARNING.match(line) for line in response.header("Warning"))
    return [re.sub(r"\\(.)", r"\1", each[1]) for each in found if each]


def _parse_status(raw: bytes) -> Json:
    """Parse the Status in an error response. Any other body, such as a proxy's, becomes the message."""
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(status := orjson.loads(raw), dict):
            return status
    return {"message": raw[:1024].decode(errors="replace").strip()}


def _api_error(code: int, status: Json) -> ApiError:
    message = status.get("message") or f"HTTP {code}"
    return ApiError(code, message, status.get("reason") or "", status.get("details"))
