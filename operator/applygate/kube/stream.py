"""List and watch one kind, and reconnect for as long as needed, like client-go's Reflector.

Between two calls of `on_list`, `on_event` misses no event. After a gap that the server cannot replay (a 410),
`on_list` is called again. An aggregated API whose lists have no resourceVersion can replay nothing, so there
each connection begins with a list.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from applygate.kube.access import Account
from applygate.kube.client import JSON, METADATA, Client
from applygate.kube.errors import ApiError
from applygate.kube.resources import API_SERVICES, Resource
from applygate.model.backoff import Backoff
from applygate.model.objects import Json, dig, is_custom, resource_version

log = logging.getLogger(__name__)
_RECONNECT = Backoff(0.05, 5.0, jitter=0.5)


class Scope(NamedTuple):
    """What a stream lists and watches, and as whom."""

    resource: Resource
    namespace: str = ""  # empty for all namespaces
    selector: str = ""  # a label selector
    metadata_only: bool = False
    user: str | None = None  # whom to impersonate
    field_selector: str = ""


async def is_aggregated(account: Account, resource: Resource) -> bool:
    """Return whether a kind may be served by an aggregated API server, which has its own resourceVersions."""
    if not is_custom(resource.group):
        return False
    try:
        service = await account.get(API_SERVICES, "", f"{resource.version}.{resource.group}")
    except ApiError as error:
        if error.code != 403:
            raise
        return True
    return service is None or dig(service, "spec", "service") is not None


async def is_ahead(account: Account, resource: Resource, namespace: str, position: str) -> bool:
    """Return whether a watch's resourceVersion is newer than the server's, as after a restore of etcd.

    Such a watch would get no error, and no event.
    """
    if not position.isdecimal():
        return False
    page = await anext(account.pages(resource, namespace, {"limit": "1"}, metadata_only=True))
    if 0 < resource_version(page) < int(position) and await is_aggregated(Account(account.client), resource):
        return True  # only this kind is affected, and the cluster's etcd has not been restored
    return account.client.restores.note(resource.full_name, int(position), resource_version(page))


class Stream:
    """A background task that lists a scope and then watches it, and reconnects with backoff until closed."""

    def __init__(
        self,
        client: Client,
        scope: Scope,
        seconds: int,
        on_list: Callable[[AsyncIterator[Json]], Awaitable[str]],
        on_event: Callable[[str, Json], None],
        on_error: Callable[[ApiError], None],
        page_size: int = 500,
    ) -> None:
        """Start the task. Each watch request is renewed after `seconds`.

        `on_list` reads as many pages as it needs, and returns the resourceVersion to watch from. `on_error`
        is called for every failed request except a 410, and the stream then tries again.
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
        self._had_outage = False  # the server was down since `position` was last known to be valid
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
                    self._had_outage = True
                if error.code == 0:
                    self._client.restores.outages += 1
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
            # Back off after a short-lived connection, and sooner where each connection costs a list.
            is_lasting = loop.time() - began > (self._seconds / 2 if self.is_unversioned else 1)
            short_lived = 0 if is_lasting else short_lived + 1
            await asyncio.sleep(_RECONNECT.pause(short_lived + 1))

    def _on_open(self) -> None:
        self.opened_at = asyncio.get_running_loop().time()
        self.is_refused = False

    async def _list_and_watch(self) -> None:
        """List if there is no version to resume from, then deliver the events of one watch request."""
        scope = self._scope
        resource = scope.resource
        selectors = {"labelSelector": scope.selector, "fieldSelector": scope.field_selector}
        params = {name: value for name, value in selectors.items() if value}
        account = Account(self._client, scope.user)
        if self._had_outage and await is_ahead(account, resource, scope.namespace, self.position):
            self.position = ""
        self._had_outage = False
        if not self.position:
            paged = params | {"limit": str(self._page_size)}
            pages = account.pages(resource, scope.namespace, paged, scope.metadata_only)
            self.position = await self._on_list(pages)
            self.is_unversioned = not self.position
        if self.position:
            params["resourceVersion"] = self.position
        accept = METADATA if scope.metadata_only else JSON
        events = self._client.stream(
            resource.path(scope.namespace), params, self._seconds, accept, scope.user, self._on_open
        )
        async with contextlib.aclosing(events):  # type: ignore[type-var]
            async for event in events:
                if not self.is_unversioned:
                    self.position = dig(event, "object", "metadata", "resourceVersion") or ""
                if event["type"] != "BOOKMARK":
                    self._on_event(event["type"], resource.typed(event["object"]))
