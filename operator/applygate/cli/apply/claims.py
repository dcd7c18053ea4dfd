"""Who else claims an object, as far as the caller may see."""

import asyncio
import time
from collections.abc import Callable, Mapping

from applygate.cli import claims
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.resources import Resource
from applygate.model import names
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.sets.claims import SetClaims

_FRESH_SECONDS = 1.0


class LiveClaims:
    """The engine's `Claims` for a command. The sets that wait for an object are read when it is to go."""

    is_complete = True

    def __init__(self, cluster: Cluster, entries: Callable[[], Mapping[ObjectId, Entry]]) -> None:
        self._cluster, self._entries = cluster, entries
        self._holders = SetClaims(cluster)
        self._takers: asyncio.Task[SetClaims] | None = None
        self._fresh_until = 0.0

    async def holder(self, live: Json, account: Account) -> names.Key | None:
        return await self._holders.holder(live, account)

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        if self._takers is None or (self._takers.done() and time.monotonic() > self._fresh_until):
            ours = claims.FileSet(asker, self._cluster.own, self._entries())
            self._takers = asyncio.create_task(claims.gather(self._cluster, [ours]))
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return await (await asyncio.shield(self._takers)).taker(id_, resource, asker)
