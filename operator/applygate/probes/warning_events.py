"""Keeps the Warning Events of a namespace in memory, for as long as a workload there needs explaining.

To list even one object's Events, etcd reads every Event of the namespace. So all the workloads that one
account explains in a namespace share one list, and a watch keeps the result up to date.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from applygate.checks.health import causes
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.stream import Scope, Stream
from applygate.model.objects import Json, dig

_FIRST_LIST_SECONDS = 2.0
_MOST_OBJECTS = 5_000  # beyond that, the object whose last Event is oldest is forgotten


class _Namespace:
    """One account's view of the Warning Events of one namespace."""

    def __init__(self, cluster: Cluster, account: Account, namespace: str) -> None:
        self.subscribers: set[WarningEvents] = set()
        self.events: dict[str, dict[str, Json]] = {}  # by the UID of their object, and then by reason
        self.has_answer = asyncio.Event()
        scope = Scope(resources.EVENTS, namespace, user=account.user, field_selector="type=Warning")
        hooks = self._on_list, self._on_event, self._on_error
        self.stream = Stream(cluster.client, scope, cluster.watches.seconds, *hooks)

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        version = ""
        async for page in pages:
            version = page["metadata"]["resourceVersion"]
            for event in page["items"]:
                self._on_event("ADDED", event)
        self.has_answer.set()
        return version

    def _on_event(self, type_: str, event: Json) -> None:
        uid = dig(event, "involvedObject", "uid")
        if type_ == "DELETED" or not uid or event.get("reason") not in causes.WARNINGS:
            return
        known = self.events[uid] = self.events.pop(uid, {})
        if len(self.events) > _MOST_OBJECTS:
            del self.events[next(iter(self.events))]
        event["metadata"].pop("managedFields", None)
        known[event["reason"]] = max(event, known.get(event["reason"], event), key=causes.last_seen)
        for subscriber in self.subscribers:
            if uid in subscriber.uids:
                subscriber.on_change()

    def _on_error(self, error: ApiError) -> None:
        self.has_answer.set()
        if error.code == 403:  # without permission, there is simply no explanation
            self.stream.close()


_shared: dict[tuple[Account, str], _Namespace] = {}


class WarningEvents:
    """One reader of Warning Events. It makes no request before the first call of `about`."""

    def __init__(self, cluster: Cluster, account: Account) -> None:
        self._cluster = cluster
        self._account = account
        self._namespace = ""
        self.on_change: Callable[[], None] = lambda: None  # called for a new Event about one of `uids`
        self.uids: set[str] = set()

    async def about(self, bodies: Sequence[Json]) -> list[Json]:
        """Return the latest Event of each reason about objects of one namespace, and follow those objects."""
        if (namespace := bodies[0]["metadata"]["namespace"]) != self._namespace:
            self.close()
            self._namespace = namespace
        self.uids = {body["metadata"]["uid"] for body in bodies}
        key = self._account, namespace
        if key not in _shared:
            _shared[key] = _Namespace(self._cluster, *key)
        shared = _shared[key]
        shared.subscribers.add(self)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(shared.has_answer.wait(), _FIRST_LIST_SECONDS)
        shared.has_answer.set()  # a slow list delays only its first readers, and calls `on_change` later
        return [event for uid in self.uids for event in shared.events.get(uid, {}).values()]

    def close(self) -> None:
        """Stop following, and close the watch if nobody else needs it."""
        key = self._account, self._namespace
        if shared := _shared.get(key):
            shared.subscribers.discard(self)
            if not shared.subscribers:
                _shared.pop(key).stream.close()
