"""Who else claims an object, as far as the caller may see."""

import asyncio
import time
from collections.abc import Callable, Mapping

from applygate.actions.actor import Interest
from applygate.claims.index import SetClaims
from applygate.cli import claims
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.resources import Resource
from applygate.model import names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId

_FRESH_SECONDS = 1.0


class LiveClaims:
    """The engine's `Claims` for a command. The sets that wait for an object are read when it is to go."""

    def __init__(self, cluster: Cluster, entries: Callable[[], Mapping[ObjectId, Entry]]) -> None:
        self._cluster = cluster
        self._entries = entries
        self._holders = self._known = SetClaims(cluster)
        self._read_at = self._fresh_until = 0.0
        self._lock = asyncio.Lock()

    async def holder(self, live: Json, account: Account) -> names.Key | None:
        return await self._holders.holder(live, account)

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        return await (await self._others(asker, 0.0)).taker(id_, resource, asker)

    async def interest(
        self, id_: ObjectId, resource: Resource, asker: names.Key, not_before: float
    ) -> Interest | None:
        return await (await self._others(asker, not_before)).interest(id_, resource, asker, not_before)

    async def _others(self, asker: names.Key, not_before: float) -> SetClaims:
        async with self._lock:
            if self._read_at < not_before or time.time() > self._fresh_until:
                ours = claims.FileSet(asker, self._cluster.own, self._entries())
                began = time.time()
                self._known = await claims.gather(self._cluster, [ours], with_unplanned=True)
                self._read_at = began
                self._fresh_until = time.time() + _FRESH_SECONDS
            return self._known
