"""The engine's only view of the cluster. Tests replace it with a scripted one."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Protocol

from applygate.checks.health import Health
from applygate.kube.access import Account
from applygate.kube.catalog import Catalog
from applygate.model import inventory, objects
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.observe.cache import Cache, Summary
from applygate.observe.health import HealthTracker
from applygate.observe.objects import CachedObjects
from applygate.plan import steps
from applygate.probes.tools import ProbeTools


class Lookup(Protocol):
    """Finds objects in the cache. `CachedObjects` explains both methods."""

    def get(self, id_: ObjectId) -> Summary | None: ...
    def is_watched(self, id_: ObjectId) -> bool: ...


class Listener(Protocol):
    """Receives the changes that an observer sees between two refreshes."""

    def lists(self, id_: ObjectId) -> bool:
        """Return whether the object is in the inventory. Changes to other objects are not reported."""

    def wake(self) -> None:
        """Note that something has changed which a refresh would show."""

    def on_object(self, id_: ObjectId, matters: bool) -> None:
        """Note a new version of an object. `matters` is False if a refresh would show the same as before."""

    def on_kinds(self, ids: list[ObjectId]) -> None:
        """Note that the kinds of these objects may be served now."""


class Observer:
    """One set's live objects: their cached summaries, their health, and the kinds that they wait for."""

    def __init__(
        self,
        tools: ProbeTools,
        cache: Cache,
        owner: str,
        listener: Listener,
        endings: Mapping[ObjectId, inventory.Outcome],
    ) -> None:
        self._cache = cache
        self._owner = owner
        self._listener = listener
        self._objects = CachedObjects(tools.cluster, cache, listener.wake)
        self._tracker = HealthTracker(tools, owner, self._objects, listener.wake, endings)
        self._kinds = AwaitedKinds(tools.cluster.catalog, listener.on_kinds)
        cache.listen(owner, self._on_object)

    @property
    def objects(self) -> Lookup:
        return self._objects

    @property
    def health(self) -> Mapping[ObjectId, Health]:
        """The health of each object, as of the last refresh."""
        return self._tracker.health

    @property
    def over(self) -> set[ObjectId]:
        """The Jobs and Pods that have run and are gone, as of the last refresh."""
        return self._tracker.over

    @property
    def old_statuses(self) -> Container[ObjectId]:
        """The objects whose status is older than their spec, as of the last refresh."""
        return self._tracker.old_statuses

    @property
    def unserved(self) -> dict[ObjectId, str]:
        """A warning for each applied object whose API version is no longer served."""
        return {
            id_: f"{own} is no longer served, so the object cannot be repaired; use {served} in its manifest"
            for id_, (own, served) in self._tracker.unserved.items()
        }

    @property
    def due(self) -> float | None:
        """When to refresh next, even if no object changes."""
        return self._tracker.due

    async def refresh(
        self,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        uids: Mapping[ObjectId, str],
        planned: Mapping[ObjectId, steps.Step],
        now: float,
    ) -> None:
        """Watch these entries' kinds, and judge each object's health again."""
        # Without a set there is no inventory to say which objects exist, so wait for the first lists.
        await self._objects.follow(account, entries, wait_for_all=not self._owner)
        await self._tracker.refresh(account, entries, uids, planned, now)

    def version_judged(self, id_: ObjectId) -> int:
        """Return the resourceVersion at which an object's health was judged, or 0 if it did not exist."""
        return self._tracker.versions.get(id_, 0)

    def is_behind(self, id_: ObjectId) -> bool:
        """Return whether an object's content has changed since its health was judged."""
        summary = self._objects.get(id_)
        return summary is not None and 0 < self.version_judged(id_) < summary.content_version

    def ending(self, entry: Entry, uids: Mapping[ObjectId, str]) -> inventory.Outcome | None:
        """Return how a Job or Pod ended, if it has."""
        return self._tracker.ending(entry, uids)

    def forget_ending(self, id_: ObjectId) -> None:
        """Forget how a Job's last run ended, because its next run is about to be created."""
        self._tracker.forget_ending(id_)

    def put(self, body: Json) -> Summary | None:
        """Store an object from a reply in the cache. Return its summary, unless the cache has a later one."""
        self._objects.put(body)
        id_ = objects.identify(body)
        summary = self._objects.get(id_)
        kind = self._objects.kind_of(id_)
        is_same = kind and kind.scope.resource.api_version == body["apiVersion"]
        if not (is_same and summary and 0 < summary.version == objects.resource_version(body)):
            return None
        self._tracker.note_reply(id_, summary, body)
        return summary

    def await_kinds(self, ids: Iterable[ObjectId]) -> None:
        """Notify the listener when the kinds of these objects may have become served."""
        self._kinds.wait_for(ids)

    def close(self) -> None:
        self._cache.unlisten(self._owner, self._on_object)
        for part in (self._tracker, self._objects, self._kinds):
            part.close()

    def _on_object(self, id_: ObjectId, summary: Summary, changed: bool) -> None:
        if self._listener.lists(id_):
            self._tracker.note_ending(id_, summary)
            self._listener.on_object(id_, self._tracker.note_version(id_, summary) or changed)


class AwaitedKinds:
    """Calls `on_change` with the objects that wait for a kind, when a CRD or APIService of their group
    changes.
    """

    def __init__(self, catalog: Catalog, on_change: Callable[[list[ObjectId]], None]) -> None:
        self._catalog = catalog
        self._on_change = on_change
        self._waiting: list[ObjectId] = []

    def wait_for(self, ids: Iterable[ObjectId]) -> None:
        """Wait for the kinds of these objects, and stop waiting for any others."""
        self.close()
        self._waiting = list(ids)
        for id_ in self._waiting:
            self._catalog.listen(id_.group, self._announce)

    def close(self) -> None:
        while self._waiting:
            self._catalog.unlisten(self._waiting.pop().group, self._announce)

    def _announce(self) -> None:
        self._on_change(self._waiting)
