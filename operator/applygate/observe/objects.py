"""One set's view of the shared cache: the kinds that its inventory lists."""

import contextlib
from collections.abc import Callable, Mapping

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import objects
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.observe.cache import Cache, KindCache, Summary

_Place = tuple[str, str, str]  # group, kind and namespace


def _place(id_: ObjectId) -> _Place:
    return id_.group, id_.kind, id_.namespace


class CachedObjects:
    """Looks up an inventory's objects in the cache, and keeps their kinds watched."""

    def __init__(self, cluster: Cluster, cache: Cache, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._cache = cache
        self._wake = wake
        self._kinds: dict[_Place, KindCache] = {}

    def kind_of(self, id_: ObjectId) -> KindCache | None:
        """Return the cache of an object's kind, or None if the kind is not served or is off limits."""
        return self._kinds.get(_place(id_))

    def is_watched(self, id_: ObjectId) -> bool:
        """Return whether the cache would see a change to this object, provided that it has our label."""
        kind = self.kind_of(id_)
        return kind is not None and kind.synced

    async def served_instead(self, entry: Entry) -> str | None:
        """Return the API version in which an object is watched, if its own version is no longer served."""
        kind = self.kind_of(entry.id)
        if kind is None or kind.scope.resource.version == entry.version:
            return None
        with contextlib.suppress(ApiError):
            if await self._cluster.catalog.resolve(entry.api_version, entry.id.kind) is None:
                return kind.scope.resource.api_version
        return None

    def get(self, id_: ObjectId) -> Summary | None:
        """Return an object's summary, whichever set's label it has."""
        kind = self.kind_of(id_)
        return kind.items.get(id_) if kind else None

    def put(self, body: Json) -> None:
        """Store an object from a reply, which often arrives before the watch event."""
        if kind := self.kind_of(objects.identify(body)):
            kind.put(body)

    async def follow(self, account: Account, entries: Mapping[ObjectId, Entry], wait_for_all: bool) -> None:
        """Watch these entries' kinds and no others. Wait until the applied objects, or all, are cached.

        The end of a kind's first list wakes no set, so a set must wait here for every object that it judges.
        """
        places = {_place(id_): entry for id_, entry in reversed(list(entries.items()))}
        kinds = {}
        try:
            for place, entry in places.items():
                if kind := await self._acquire(account, entry):
                    kinds[place] = kind
        except BaseException:
            self._kinds |= kinds
            raise
        self._keep(kinds)
        if not all(kind.synced for kind in kinds.values()):
            awaited = (id_ for id_, entry in entries.items() if wait_for_all or entry.was_applied)
            unknown = (id_ for id_ in awaited if self.get(id_) is None)
            for kind in set(filter(None, map(self.kind_of, unknown))):
                await kind.ready()

    def close(self) -> None:
        self._keep({})

    async def _acquire(self, account: Account, entry: Entry) -> KindCache | None:
        try:
            resource = await self._cluster.catalog.resolve_any(entry.api_version, entry.id.kind)
            if resource is None:
                return None
            account.check(resource, entry.id.namespace)
        except ApiError as error:
            if error.code == 0:
                raise
            return None if error.code == 403 else self.kind_of(entry.id)
        return self._cache.acquire(account, resource, entry.id.namespace, self._wake)

    def _keep(self, kinds: dict[_Place, KindCache]) -> None:
        for kind in set(self._kinds.values()) - set(kinds.values()):
            self._cache.release(kind, self._wake)
        self._kinds = kinds
