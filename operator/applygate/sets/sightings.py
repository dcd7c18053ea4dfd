"""One set's window on the owned objects: the feeds that its inventory needs."""

from collections.abc import Callable, Mapping

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import objects
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.sets import owned


class Sightings:
    def __init__(self, cluster: Cluster, store: owned.Owned, wake: Callable[[], None]) -> None:
        self._cluster, self._store, self._wake = cluster, store, wake
        self._feeds: dict[tuple[str, str, str], owned.Feed] = {}

    def feed(self, id_: ObjectId) -> owned.Feed | None:
        """None where the kind is not served, or is out of the account's bounds."""
        return self._feeds.get(id_[:3])

    def get(self, id_: ObjectId) -> owned.Seen | None:
        feed = self._feeds.get(id_[:3])
        return feed.items.get(id_) if feed else None

    def put(self, body: Json) -> None:
        if feed := self.feed(objects.identify(body)):
            feed.put(body)

    async def follow(self, account: Account, entries: Mapping[ObjectId, Entry]) -> None:
        """Returns once every object that was applied before can be looked up."""
        kinds = {id_[:3]: entry for id_, entry in reversed(list(entries.items()))}
        feeds = {}
        try:
            for key, entry in kinds.items():
                if feed := await self._acquire(account, entry):
                    feeds[key] = feed
        except BaseException:
            self._feeds |= feeds
            raise
        self._keep(feeds)
        if not all(feed.synced for feed in feeds.values()):
            unknown = (id_ for id_, entry in entries.items() if entry.fields_hash and self.get(id_) is None)
            for feed in set(filter(None, map(self.feed, unknown))):
                await feed.ready()

    def close(self) -> None:
        self._keep({})

    async def _acquire(self, account: Account, entry: Entry) -> owned.Feed | None:
        try:
            resource = await self._cluster.catalog.resolve_any(entry.api_version, entry.id.kind)
            if resource is None:
                return None
            account.check(resource, entry.id.namespace)
        except ApiError as error:
            if error.code == 0:
                raise
            return None if error.code == 403 else self.feed(entry.id)
        return self._store.acquire(account, resource, entry.id.namespace, self._wake)

    def _keep(self, feeds: dict[tuple[str, str, str], owned.Feed]) -> None:
        for feed in set(self._feeds.values()) - set(feeds.values()):
            self._store.release(feed, self._wake)
        self._feeds = feeds
