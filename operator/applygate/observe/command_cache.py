"""The cache of one command: it follows known objects, with whatever rights the caller has.

A kind is watched in its objects' own namespaces. Where that is not allowed, each object is read by name.
Without an owner label to select by, the objects of a cluster-scoped kind are read by name and then watched.
"""

import asyncio
import collections
from collections.abc import AsyncIterator, Collection, Iterable

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope, Stream
from applygate.model import names, objects
from applygate.model.objects import Json, ObjectId
from applygate.observe.cache import Cache, KindCache, Listener

_AT_ONCE = 16
_PAUSE_SECONDS = 0.5
_READS_A_SECOND = 40


class CommandCache(Cache):
    """Follows the objects `ids` of one owner, whose label is empty if it marks nothing."""

    def __init__(self, cluster: Cluster, owner: str, ids: Iterable[ObjectId]) -> None:
        super().__init__(cluster)
        self._selector = f"{names.OWNER}={owner}" if owner else ""
        self._ids: dict[tuple[str, str, str], list[ObjectId]] = collections.defaultdict(list)
        for id_ in dict.fromkeys(ids):
            self._ids[id_[:3]].append(id_)

    def close(self) -> None:
        """Stop following every kind."""
        while self.kinds:
            self.kinds.popitem()[1].close()

    def _scope(self, account: Account, resource: Resource, namespace: str) -> Scope:
        return Scope(resource, namespace, self._selector)

    def _open(self, scope: Scope) -> KindCache:
        ids = self._ids[(*scope.resource.group_kind, scope.namespace)]
        kind = _NamedKind(self._cluster, scope, self.listeners, ids)
        if not scope.selector and not scope.resource.namespaced:  # a list of all CRDs can take 100 MB
            kind.watch_without_listing()
        return kind


class _NamedKind(KindCache):
    """A kind that turns to reading its objects by name when it may not be listed or watched."""

    def __init__(
        self, cluster: Cluster, scope: Scope, listeners: dict[str, Listener], ids: Collection[ObjectId]
    ) -> None:
        super().__init__(cluster, scope, listeners)
        self._cluster = cluster
        self._account = cluster.own
        self._ids = set(ids)
        self._limit = asyncio.Semaphore(_AT_ONCE)
        self._polling: asyncio.Task[None] | None = None

    def watch_without_listing(self) -> None:
        """Read the objects by name in place of the list that a watch begins with."""
        self.stream.close()
        client = self._cluster.client
        seconds = self._cluster.watches.seconds
        hooks = self._read_all, self._on_event, self._on_error
        self.stream = Stream(client, self.scope, seconds, *hooks, page_size=1)

    async def _read_all(self, pages: AsyncIterator[Json]) -> str:
        """Read each object, and return a resourceVersion from before those reads."""
        first_page = await anext(pages)
        for error in await asyncio.gather(*map(self._read, self._ids)):
            if error:
                raise error
        self._mark_synced()
        return str(first_page["metadata"]["resourceVersion"])

    def poll(self) -> None:
        """Give up the watch, and read the objects again and again."""
        self.stream.close()
        self.stream.list_again()
        self._polling = asyncio.create_task(self._poll())

    def close(self) -> None:
        super().close()
        if self._polling:
            self._polling.cancel()

    def _on_event(self, type_: str, body: Json) -> None:
        super()._on_event(type_, body)
        if not self.scope.brief:
            self._keep(body)

    def _keep(self, body: Json) -> None:
        """Attach a whole object to its summary, if the command has it among its own."""
        id_ = objects.identify(body)
        summary = self.items.get(id_)
        if id_ in self._ids and summary and 0 < summary.version == objects.resource_version(body):
            self.items[id_] = summary._replace(body=body)

    def _on_error(self, error: ApiError) -> None:
        if error.code in (403, 405) and self._polling is None:
            self.poll()
        else:
            super()._on_error(error)

    async def _poll(self) -> None:
        while True:
            if errors := list(filter(None, await asyncio.gather(*map(self._read, self._ids)))):
                self._on_error(errors[0])
            else:
                self._mark_synced()
            await asyncio.sleep(max(_PAUSE_SECONDS, len(self._ids) / _READS_A_SECOND))

    async def _read(self, id_: ObjectId) -> ApiError | None:
        """Bring one object up to date, or return why not. An unchanged one costs only its metadata."""
        resource = self.scope.resource
        try:
            async with self._limit:
                known = self.items.get(id_)
                body = await self._account.get(resource, *id_[2:], brief=known is not None)
                if body and known and objects.resource_version(body) == known.version != 0:
                    return None
                if body and known:
                    body = await self._account.get(resource, *id_[2:])
        except ApiError as error:
            return error
        self._pages += 1
        if body:
            self._on_event("MODIFIED", body)
            self._keep(body)
        elif known and self.items.get(id_) is known:  # or else a reply has shown it since
            self._store(id_, known, gone=True)
        return None
