"""Claims that bind on first use, and have no user yet. Waiting for one would keep its user from coming."""

import functools
from collections.abc import Callable, Mapping

from applygate.checks.health import Health
from applygate.kube import watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.inventory import Entry, Wave
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps, volumes

_STORAGE_CLASSES = Resource("storage.k8s.io", "v1", "StorageClass", "storageclasses", False)
_RETRY_SECONDS = 5.0
_UNUSED = Health("Current", "the claim is Pending, as it binds on first use and has no user yet")
_USED = Health("InProgress", "the claim is Pending: it binds once a Pod that uses it is scheduled")


class FirstUse:
    """Judges one owner's Pending claims. Each StorageClass is read once, with the operator's own rights."""

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._wake = wake
        self.due: float | None = None  # when to repeat a read that got no answer
        self._on_first_use: dict[str, bool] = {}  # by class; False too if it is absent or may not be read
        self._awaited: dict[str, watches.Subscription] = {}  # the classes that were absent
        self._planned: Mapping[ObjectId, steps.Step] = {}
        self._first_uses: dict[ObjectId, Wave] = {}  # in `_planned`

    async def judge(
        self,
        classes: Mapping[ObjectId, str],
        entries: Mapping[ObjectId, Entry],
        planned: Mapping[ObjectId, steps.Step],
        now: float,
    ) -> dict[ObjectId, Health]:
        """The health of those claims that bind on first use. `classes` has each one's StorageClass."""
        await self._read(set(classes.values()), now)
        waiting = [id_ for id_, name in classes.items() if self._on_first_use.get(name)]
        if not waiting:
            self._planned = {}
            self._first_uses = {}
            return {}
        if planned is not self._planned:
            claims = {id_ for id_ in planned if id_.group_kind == volumes.CLAIM}
            self._planned = planned
            self._first_uses = volumes.first_uses(planned.values(), claims)
        # A claim that closed its wave any sooner would hold back what its user needs in order to start.
        unapplied = (step.order[:2] for id_, step in planned.items() if entries[id_].state != "Applied")
        reached = min(unapplied, default=None)
        used = {id_ for id_, wave in self._first_uses.items() if reached is None or wave < reached}
        return {id_: _USED if id_ in used else _UNUSED for id_ in waiting}

    def close(self) -> None:
        while self._awaited:
            self._awaited.popitem()[1].close()

    async def _read(self, wanted: set[str], now: float) -> None:
        """Learn how these classes bind, and forget the others."""
        self._on_first_use = {name: mode for name, mode in self._on_first_use.items() if name in wanted}
        for name in self._awaited.keys() - wanted:
            self._awaited.pop(name).close()
        if wanted and self.due and now < self.due:
            return
        self.due = None
        for name in wanted - self._on_first_use.keys():
            self._on_first_use[name] = False  # before the read, so that an event during it is not lost
            try:
                body = await self._cluster.own.get(_STORAGE_CLASSES, "", name)
            except ApiError as error:
                body = {}
                if error.code not in (403, 422):
                    self._on_first_use.pop(name, None)
                    self.due = now + _RETRY_SECONDS
            if body is None:
                self._await(name)
                continue
            if body:
                self._on_first_use[name] = body.get("volumeBindingMode") == "WaitForFirstConsumer"
            if name in self._awaited:
                self._awaited.pop(name).close()

    def _await(self, name: str) -> None:
        if name not in self._awaited:
            scope = self._cluster.scope(self._cluster.own, _STORAGE_CLASSES, "", brief=True)
            listener = functools.partial(self._on_event, name)
            self._awaited[name] = self._cluster.watches.subscribe(scope, name, listener)
            self._awaited[name].start()
            self._on_event(name, watches.SYNC, {})  # it may have come between the read and the watch

    def _on_event(self, name: str, type_: str, body: Json) -> None:
        self._on_first_use.pop(name, None)
        self._wake()
