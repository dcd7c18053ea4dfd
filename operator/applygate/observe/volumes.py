"""The health of PersistentVolumeClaims whose StorageClass has `volumeBindingMode: WaitForFirstConsumer`.

Such a claim stays Pending until a Pod uses it. Waiting for it would keep a later wave from creating that Pod.
"""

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


class PendingClaims:
    """Judges one set's Pending claims. Each StorageClass is read once, with the operator's permissions."""

    def __init__(self, cluster: Cluster, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._wake = wake
        self.due: float | None = None  # when to retry a read that failed
        # by StorageClass; also False if the class is absent or unreadable
        self._on_first_use: dict[str, bool] = {}
        self._awaited: dict[str, watches.Subscription] = {}  # watches for the StorageClasses that were absent
        self._planned: Mapping[ObjectId, steps.Step] = {}
        self._first_uses: dict[ObjectId, Wave] = {}  # the first wave of `_planned` that uses each claim

    async def judge(
        self,
        classes: Mapping[ObjectId, str],
        entries: Mapping[ObjectId, Entry],
        planned: Mapping[ObjectId, steps.Step],
        now: float,
    ) -> dict[ObjectId, Health]:
        """Return the health of the claims that bind on first use. `classes` maps claims to StorageClasses."""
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
        # A claim holds up its wave only once its first consumer's whole wave is applied. Any sooner, and it
        # would hold back objects that the consumer needs in order to start.
        unapplied = (step.order for id_, step in planned.items() if entries[id_].state != "Applied")
        reached = min(((order.phase, order.wave) for order in unapplied), default=None)
        used = {id_ for id_, wave in self._first_uses.items() if reached is None or wave < reached}
        return {id_: _USED if id_ in used else _UNUSED for id_ in waiting}

    def close(self) -> None:
        while self._awaited:
            self._awaited.popitem()[1].close()

    async def _read(self, wanted: set[str], now: float) -> None:
        """Read the binding mode of these StorageClasses, and forget all others."""
        self._on_first_use = {name: mode for name, mode in self._on_first_use.items() if name in wanted}
        for name in self._awaited.keys() - wanted:
            self._awaited.pop(name).close()
        if wanted and self.due and now < self.due:
            return
        self.due = None
        for name in wanted - self._on_first_use.keys():
            # set before the read, so that an event during the read is not lost
            self._on_first_use[name] = False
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
            scope = self._cluster.scope(self._cluster.own, _STORAGE_CLASSES, "", metadata_only=True)
            listener = functools.partial(self._on_event, name)
            self._awaited[name] = self._cluster.watches.subscribe(scope, name, listener)
            self._awaited[name].start()
            self._on_event(name, watches.SYNC, {})  # it may have been created between the read and the watch

    def _on_event(self, name: str, type_: str, body: Json) -> None:
        self._on_first_use.pop(name, None)
        self._wake()
