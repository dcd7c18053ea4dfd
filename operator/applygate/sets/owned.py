"""Every object that has our owner label, a few hundred bytes each. One watch for each kind."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from applygate.checks import health
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope, Stream
from applygate.model import fields, inventory, names, objects
from applygate.model.objects import Json, ObjectId
from applygate.sets import marks

log = logging.getLogger(__name__)
_SYNC_SECONDS = 20.0
_PAGE, _BRIEF_PAGE = 250, 2000


class Seen(NamedTuple):
    version: int
    uid: str
    owner: str
    fields: str
    health: health.Health
    bare: bool  # it has no status, which may or may not be the whole story
    brake: str | None
    plain: bool  # nothing about it calls for a read before a write
    deleting: bool
    finished: inventory.Outcome | None


# The object, what is known of it now or was at its end, and whether more than its version changed.
Listener = Callable[[ObjectId, Seen, bool], None]


def summarise(body: Json) -> Seen:
    owner, brake = sys.intern(marks.owner(body)), marks.brake(body)
    deleting = "deletionTimestamp" in body["metadata"]
    return Seen(
        version=objects.resource_version(body),
        uid=body["metadata"].get("uid", ""),
        owner=owner,
        fields=fields.fingerprint(body, names.field_manager(owner)),
        health=health.assess(body, time.time()),
        bare=not body.get("status"),
        brake=brake,
        plain=brake is None and not deleting and not marks.rivals(body),
        deleting=deleting,
        finished=health.finished(body),
    )


def _summarise_safely(body: Json) -> Seen:
    """Anyone can put our label on an object. One that cannot be read must not end everyone's watch."""
    try:
        return summarise(body)
    except Exception as error:
        log.warning("cannot read %s: %s", objects.identify(body), type(error).__name__)
        kept = {key: body["metadata"].get(key) for key in ("uid", "resourceVersion", "labels")}
        unknown = health.Health("Unknown", "it cannot be read")
        return summarise({"metadata": kept})._replace(health=unknown, plain=False)


class Feed:
    """A sighting never replaces a later one, whether it comes from the watch or from a reply."""

    def __init__(self, cluster: Cluster, scope: Scope, listeners: dict[str, Listener]) -> None:
        self.scope, self._listeners = scope, listeners
        self.items: dict[ObjectId, Seen] = {}
        self.users: set[Callable[[], None]] = set()
        self.synced = False
        self.error = ""
        self._answered = asyncio.Event()
        self._pages = 0
        hooks = self._on_list, self._on_event, self._on_error
        page_size = _BRIEF_PAGE if scope.brief else _PAGE
        self.stream = Stream(cluster.client, scope, cluster.watches.seconds, *hooks, page_size=page_size)

    async def ready(self) -> None:
        """A long list is waited for while its pages keep coming: giving up would turn its sets Unknown."""
        while not self._answered.is_set():
            pages = self._pages
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), _SYNC_SECONDS)
            if pages == self._pages and not self._answered.is_set():
                self._on_error(ApiError(0, "the list is taking long"))

    def put(self, body: Json) -> None:
        """From a reply. If the watch is past it, the watch knows better, even of a deletion."""
        position = self.stream.position
        if marks.owner(body) and not (
            position.isdecimal() and 0 < objects.resource_version(body) <= int(position)
        ):
            self._on_event("MODIFIED", body)

    def _on_event(self, type_: str, body: Json) -> None:
        id_, version = objects.identify(body), objects.resource_version(body)
        old = self.items.get(id_)
        if not (old and 0 < version <= old.version - (type_ == "DELETED")):
            self._store(id_, _summarise_safely(body), gone=type_ == "DELETED")

    def _store(self, id_: ObjectId, seen: Seen, gone: bool = False) -> None:
        old = self.items.pop(id_, None)
        if not gone:
            self.items[id_] = seen
        for owner in {seen.owner, (old or seen).owner} & self._listeners.keys():
            self._listeners[owner](id_, seen, gone or old is None or old[1:] != seen[1:])

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        listed: set[ObjectId] = set()
        async for page in pages:
            self._pages += 1
            for body in page["items"]:
                listed.add(objects.identify(body))
                self._on_event("MODIFIED", body)
        version = objects.resource_version(page)
        for id_ in self.items.keys() - listed:
            if not 0 < version < self.items[id_].version:
                self._store(id_, self.items[id_], gone=True)
        recovered = bool(self.error)
        self.synced, self.error = True, ""
        self._answer(recovered)
        return str(page["metadata"]["resourceVersion"])

    def _on_error(self, error: ApiError) -> None:
        """While the server is merely away, what we have stays the best that is known."""
        if not self.synced or error.code in (403, 404, 405):
            news = not self.error
            self.synced, self.error = False, error.message
            self.stream.position = ""
            self._answer(news)

    def _answer(self, wake: bool) -> None:
        self._answered.set()
        for user in tuple(self.users) if wake else ():
            user()


class Owned:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.feeds: dict[Scope, Feed] = {}
        self.listeners: dict[str, Listener] = {}

    def acquire(self, account: Account, resource: Resource, namespace: str, user: Callable[[], None]) -> Feed:
        brief = resource.group_kind in health.STATUSLESS
        scope = self._cluster.scope(account, resource, namespace if self._cluster.namespaces else "", brief)
        scope = scope._replace(selector=names.OWNER)
        if scope not in self.feeds:
            self.feeds[scope] = Feed(self._cluster, scope, self.listeners)
        self.feeds[scope].users.add(user)
        return self.feeds[scope]

    def release(self, feed: Feed, user: Callable[[], None]) -> None:
        feed.users.discard(user)
        if not feed.users and self.feeds.get(feed.scope) is feed:
            del self.feeds[feed.scope]
            feed.stream.close()
