"""Replaces thousands of GETs with one short-lived list, when the operator restarts and rereads every gate.

A snapshot is one list of a kind in a namespace. It may lag as its watch does, so it only confirms a gate's
stored status, and never changes a phase. It halves the CPU time of a restart with many gates.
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

_LOOKUPS_BEFORE_LIST = 64  # this many lookups are cheaper as GETs
_MOST_BYTES = 16 << 20
_IDLE_SECONDS = 2.0


class SnapshotKey(NamedTuple):
    """What a snapshot lists. Only reads with the same key may share a snapshot."""

    account: Account
    resource: Resource
    namespace: str
    metadata_only: bool  # metadata alone


class _Snapshot:
    """One list, made after enough lookups, and dropped when they stop or its watch has a gap."""

    def __init__(self, cluster: Cluster, key: SnapshotKey, expire: Callable[[], None]) -> None:
        self._cluster = cluster
        self._key = key
        self._expire = expire
        self._lookups = 0
        self._bodies: dict[str, bytes] = {}  # as JSON, by name
        self._changed: set[str] = set()  # objects that have changed since the list, and so need a GET
        self._complete = False  # the whole list was read, so an object that is not in it does not exist
        self._closed = False
        self._lock = asyncio.Lock()
        self._subscription: watches.Subscription | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def find(self, name: str) -> list[Json] | None:
        self._lookups += 1
        if self._timer:
            self._timer.cancel()
        async with self._lock:
            if self._lookups > _LOOKUPS_BEFORE_LIST and not (self._subscription or self._closed):
                with contextlib.suppress(ApiError):  # a service account that may not list keeps using GETs
                    await self._fill()
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close)
        if self._closed or name in self._changed:
            return None
        if name in self._bodies:
            return [orjson.loads(self._bodies[name])]
        return [] if self._complete else None

    async def _fill(self) -> None:
        account, resource, namespace, metadata_only = self._key
        scope = self._cluster.scope(account, resource, namespace, metadata_only)
        self._subscription = self._cluster.watches.subscribe(scope, None, self._on_event)
        size = 0
        async for page in account.pages(resource, namespace, {}, metadata_only):
            for body in page["items"]:
                raw = packed(body)
                self._bodies[body["metadata"]["name"]] = raw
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
    """The current snapshots of a process."""

    def __init__(self) -> None:
        self._snapshots: dict[SnapshotKey, _Snapshot] = {}

    async def find(self, cluster: Cluster, key: SnapshotKey, name: str) -> list[Json] | None:
        """Look an object up in a snapshot.

        Returns a list of that one object, an empty list if it does not exist, or None if a GET is needed.
        """
        if key not in self._snapshots:
            self._snapshots[key] = _Snapshot(cluster, key, lambda: self._snapshots.__delitem__(key))
        return await self._snapshots[key].find(name)
