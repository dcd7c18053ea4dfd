"""One watch that outlives its connections.

Between two calls of `on_list`, `on_event` misses nothing. After a gap that the server cannot
replay (a 410), `on_list` is called again. An aggregated API whose lists have no resourceVersion can replay
nothing, so there each connection begins with a list.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from applygate.kube import client as http
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.backoff import Backoff
from applygate.model.objects import Json, dig, resource_version

log = logging.getLogger(__name__)
_RECONNECT = Backoff(0.05, 5.0, jitter=0.5)


class Scope(NamedTuple):
    """What a stream lists and watches, and as whom."""

    resource: Resource
    namespace: str = ""  # empty for all namespaces
    selector: str = ""  # a label selector
    brief: bool = False  # metadata alone
    user: str | None = None  # whom to impersonate
    field_selector: str = ""


async def is_ahead(account: Account, resource: Resource, namespace: str, position: str) -> bool:
    """Whether a watch's position is past a restored server's. It would get no error, and no event."""
    if not position.isdecimal():
        return False
    page = await anext(account.pages(resource, namespace, {"limit": "1"}, brief=True))
    return account.client.restores.note(resource.full_name, int(position), resource_version(page))


class Stream:
    """A background task that lists a scope and then watches it, and reconnects with backoff until closed."""

    def __init__(
        self,
        client: http.Client,
        scope: Scope,
        seconds: int,
        on_list: Callable[[AsyncIterator[Json]], Awaitable[str]],
        on_event: Callable[[str, Json], None],
        on_error: Callable[[ApiError], None],
        page_size: int = 500,
    ) -> None:
        """Start the task. Each watch request is renewed after `seconds`.

        `on_list` reads as many pages as it likes, and returns the resourceVersion to go on from. `on_error`
        is told of every failed request but a 410, and the stream then tries again.
        """
        self._client = client
        self._scope = scope
        self._seconds = seconds
        self._on_list = on_list
        self._on_event = on_event
        self._on_error = on_error
        self._page_size = page_size
        self.position = ""  # the resourceVersion to resume from; empty until there has been a list
        self.is_unversioned = False  # the last list had no resourceVersion
        self.opened_at: float | None = None  # when the running watch request was accepted, in loop time
        self.is_refused = False  # the account may not watch, or the kind cannot be watched
        self._was_away = False  # the server has failed us since the position was last known to be good
        self._task = asyncio.create_task(self._run(), name=f"watch {scope.resource.full_name}")

    def list_again(self) -> None:
        """Begin the next connection with a list, instead of resuming."""
        self.position = ""

    def close(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        short_lived = 0
        while True:
            began = loop.time()
            try:
                await self._list_and_watch()
            except ApiError as error:
                self.is_refused = self.is_refused or error.code in (403, 405)
                if error.code == 0 or error.code >= 500:
                    self._was_away = True
                    self._client.restores.outages += error.code == 0
                # 504 is "too large resource version": etcd was restored, or this server lags.
                if error.code not in (0, 429, 500, 502, 503):
                    self.position = ""
                if error.code != 410:
                    log.debug("watch of %s: %s", self._scope.resource.full_name, error)
                    self._on_error(error)
            except Exception:
                log.exception("watch of %s failed", self._scope.resource.full_name)
                self.position = ""
            self.opened_at = None
            # Where each connection costs a list, one that ends early is not soon followed by the next.
            is_lasting = loop.time() - began > (self._seconds / 2 if self.is_unversioned else 1)
            short_lived = 0 if is_lasting else short_lived + 1
            await asyncio.sleep(_RECONNECT.pause(short_lived + 1))

    def _on_open(self) -> None:
        self.opened_at = asyncio.get_running_loop().time()
        self.is_refused = False

    async def _list_and_watch(self) -> None:
        """List if there is no position, then pass on the events of one watch request."""
        scope = self._scope
        resource = scope.resource
        namespace = scope.namespace
        brief = scope.brief
        user = scope.user
        selectors = {"labelSelector": scope.selector, "fieldSelector": scope.field_selector}
        params = {name: value for name, value in selectors.items() if value}
        if self._was_away and await is_ahead(Account(self._client, user), resource, namespace, self.position):
            self.position = ""
        self._was_away = False
        if not self.position:
            paged = params | {"limit": str(self._page_size)}
            pages = Account(self._client, user).pages(resource, namespace, paged, brief)
            self.position = await self._on_list(pages)
            self.is_unversioned = not self.position
        if self.position:
            params["resourceVersion"] = self.position
        accept = http.METADATA if brief else http.JSON
        events = self._client.stream(
            resource.path(namespace), params, self._seconds, accept, user, self._on_open
        )
        async with contextlib.aclosing(events):  # type: ignore[type-var]
            async for event in events:
                if not self.is_unversioned:
                    self.position = dig(event, "object", "metadata", "resourceVersion") or ""
                if event["type"] != "BOOKMARK":
                    self._on_event(event["type"], resource.typed(event["object"]))
