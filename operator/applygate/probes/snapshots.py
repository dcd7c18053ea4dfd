"""Short-lived lists for a restart, when every gate needs a read. One serves a kind in a namespace.

A snapshot may lag as its watch does, so it only confirms a stored status, and never changes a phase.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NamedTuple

import orjson

from applygate.kube import watches
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import Json, packed

_WORTH_A_LIST = 64  # lookups
_MOST_BYTES = 16 << 20
_IDLE_SECONDS = 2.0


class SnapshotKey(NamedTuple):
    """What a snapshot lists. Only reads that agree in all of this may share one."""

    account: Account
    resource: Resource
    namespace: str
    brief: bool  # metadata alone


class _Snapshot:
    """One list, made once enough lookups have come, and dropped when they stop or its watch has a gap."""

    def __init__(self, cluster: Cluster, key: SnapshotKey, expire: Callable[[], None]) -> None:
        self._cluster = cluster
        self._key = key
        self._expire = expire
        self._lookups = 0
        self._bodies: dict[str, bytes] = {}  # packed, by name
        self._changed: set[str] = set()  # names with an event since the list, which need a read of their own
        self._complete = False  # the list was read to its end, so a name that is not in it does not exist
        self._closed = False
        self._lock = asyncio.Lock()
        self._subscription: watches.Subscription | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def find(self, name: str) -> list[Json] | None:
        self._lookups += 1
        if self._timer:
            self._timer.cancel()
        async with self._lock:
            if self._lookups > _WORTH_A_LIST and not (self._subscription or self._closed):
                with contextlib.suppress(ApiError):  # an account that may only `get` goes on doing that
                    await self._fill()
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close)
        if self._closed or name in self._changed:
            return None
        return [orjson.loads(self._bodies[name])] if name in self._bodies else [] if self._complete else None

    async def _fill(self) -> None:
        account, resource, namespace, brief = self._key
        scope = self._cluster.scope(account, resource, namespace, brief)
        self._subscription = self._cluster.watches.subscribe(scope, None, self._on_event)
        size = 0
        async for page in account.pages(resource, namespace, {}, brief):
            for body in page["items"]:
                self._bodies[body["metadata"]["name"]] = raw = packed(body)
                size += len(raw)
            if size > _MOST_BYTES:
                return
        self._complete = True

    def _on_event(self, type_: str, body: Json) -> None:
        if type_ == watches.SYNC:
            self._close()
        else:
            self._changed.add(body["metadata"]["name"])

    def _close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._subscription:
                self._subscription.close()
            self._expire()


class Snapshots:
    """The snapshots that exist now."""

    def __init__(self) -> None:
        self._snapshots: dict[SnapshotKey, _Snapshot] = {}

    async def find(self, cluster: Cluster, key: SnapshotKey, name: str) -> list[Json] | None:
        """Look an object up in its snapshot.

        Returns a list of that one object, an empty list if it does not exist, or None if it takes a read to
        tell.
        """
        if key not in self._snapshots:
            self._snapshots[key] = _Snapshot(cluster, key, lambda: self._snapshots.__delitem__(key))
        return await self._snapshots[key].find(name)
