"""The cache for the command line, which follows a known list of objects with the caller's own permissions.

A kind is watched only in the namespaces of those objects. Where that is forbidden, the objects are polled by
name. If there is no owner label to select by, cluster-scoped objects are read by name and then watched.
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

_PAUSE_SECONDS = 0.5
_READS_A_SECOND = 40


class CommandCache(Cache):
    """Follows the objects `ids`. `owner` is the value of their owner label, or empty if they have none."""

    def __init__(self, cluster: Cluster, owner: str, ids: Iterable[ObjectId]) -> None:
        super().__init__(cluster)
        self._selector = f"{names.OWNER}={owner}" if owner else ""
        self._ids: dict[tuple[str, str, str], list[ObjectId]] = collections.defaultdict(list)
        for id_ in dict.fromkeys(ids):
            self._ids[id_.group, id_.kind, id_.namespace].append(id_)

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
    """The cache of one kind, which falls back to polling its objects if it may not list or watch them."""

    def __init__(
        self, cluster: Cluster, scope: Scope, listeners: dict[str, Listener], ids: Collection[ObjectId]
    ) -> None:
        super().__init__(cluster, scope, listeners)
        self._cluster = cluster
        self._account = cluster.own
        self._ids = set(ids)
        self._polling: asyncio.Task[None] | None = None

    def watch_without_listing(self) -> None:
        """Restart the watch so that it begins by reading the objects by name, instead of listing the kind."""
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

    def _start_polling(self) -> None:
        self.stream.close()
        self.stream.list_again()
        self._polling = asyncio.create_task(self._poll())

    def close(self) -> None:
        super().close()
        if self._polling:
            self._polling.cancel()

    def _on_event(self, type_: str, body: Json) -> None:
        super()._on_event(type_, body)
        if not self.scope.metadata_only:
            self._keep(body)

    def _keep(self, body: Json) -> None:
        """Keep the whole object with its summary, if it is one of the objects that the command follows."""
        id_ = objects.identify(body)
        summary = self.items.get(id_)
        if id_ in self._ids and summary and 0 < summary.version == objects.resource_version(body):
            self.items[id_] = summary._replace(body=body)

    def _on_error(self, error: ApiError) -> None:
        if error.code in (403, 405) and self._polling is None:
            self._start_polling()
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
        """Refresh one object, and return any error. An unchanged object costs only a metadata read."""
        resource = self.scope.resource
        try:
            known = self.items.get(id_)
            body = await self._account.get(resource, id_.namespace, id_.name, metadata_only=known is not None)
            if body and known and objects.resource_version(body) == known.version != 0:
                return None
            if body and known:
                body = await self._account.get(resource, id_.namespace, id_.name)
        except ApiError as error:
            return error
        self._pages += 1
        if body:
            self._on_event("MODIFIED", body)
            self._keep(body)
        elif known and self.items.get(id_) is known:  # unless a reply has shown the object since
            self._store(id_, known, gone=True)
        return None
