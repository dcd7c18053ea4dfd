"""Caches the states of the sets and gates that others depend on, and keeps them current with watches.

Each resource is read once, however many depend on it. The read may use the operator's rights, so a caller
that shows a state to a tenant must first check that the tenant may read the resource.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from applygate.kube import access, resources, watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model.objects import Json
from applygate.sets import causes
from applygate.sets.causes import Prerequisite, ResourceRef, ResourceState

_MOST_FOLLOWED = 1024

# Called with a resource's new state, or with None if the watch may have missed changes.
Listener = Callable[[ResourceRef, ResourceState | None], None]


class Tracked:
    """One watched resource, with its last state and its listeners."""

    def __init__(self, cluster: Cluster, account: access.Account, node: ResourceRef) -> None:
        self._node = node
        self._resource = resources.OURS[node.kind]
        self.reader = cluster.reader_for(account, node.namespace)
        scope = cluster.scope(account, self._resource, node.namespace)
        self.subscription = cluster.watches.subscribe(scope, node.name, self._on_event)
        self.listeners: set[Listener] = set()
        self._state: ResourceState | None = None
        self._events = 0  # counts watch events, to notice an event that comes during a read
        self._reading = asyncio.Lock()

    async def state(self) -> ResourceState:
        """Return the resource's state, from the watch if possible and otherwise by a request."""
        async with self._reading:
            if self._state is not None:
                return self._state
            events = self._events
            state = await read(self.reader, self._node)
            if state != causes.UNREADABLE:
                self.subscription.start()
                if events == self._events:
                    self._state = state
            return self._state or state

    def _on_event(self, type_: str, body: Json) -> None:
        self._events += 1
        self._state = None if type_ == watches.SYNC else causes.state_of(None if type_ == "DELETED" else body)
        for listener in tuple(self.listeners):
            listener(self._node, self._state)


# The tracked resources that all followers share, by the watching user and the resource.
Registry = dict[tuple[str | None, ResourceRef], Tracked]


class Follower:
    """Subscribes one listener to the changes of several resources."""

    def __init__(self, cluster: Cluster, registry: Registry, listener: Listener) -> None:
        self._cluster = cluster
        self._registry = registry
        self._listener = listener
        self._followed: dict[ResourceRef, Tracked] = {}

    def follow(self, account: access.Account, node: ResourceRef) -> Tracked:
        """Subscribe to a resource on behalf of an account. The watch starts with the first read."""
        key = self._cluster.reader_for(account, node.namespace).user, node
        if node in self._followed and self._followed[node].reader.user != key[0]:
            self._drop(node)
        if key not in self._registry:
            self._registry[key] = Tracked(self._cluster, account, node)
        tracked = self._registry[key]
        self._followed[node] = tracked
        tracked.listeners.add(self._listener)
        return tracked

    def keep(self, nodes: Collection[ResourceRef] = ()) -> None:
        """Unsubscribe from all resources except `nodes`."""
        for node in [each for each in self._followed if each not in nodes]:
            self._drop(node)

    def _drop(self, node: ResourceRef) -> None:
        tracked = self._followed.pop(node)
        tracked.listeners.discard(self._listener)
        if not tracked.listeners:
            del self._registry[tracked.reader.user, node]
            tracked.subscription.close()


async def read(account: access.Account, node: ResourceRef) -> ResourceState:
    """Read a resource's state from the server. A 403 gives UNREADABLE."""
    try:
        return causes.state_of(await account.get(resources.OURS[node.kind], node.namespace, node.name))
    except ApiError as error:
        if error.code != 403:
            raise
        return causes.UNREADABLE


async def explore(
    start: Iterable[ResourceState],
    known: dict[ResourceRef, ResourceState],
    state_of: Callable[[ResourceRef], Awaitable[ResourceState]],
    following: Callable[[ResourceState], Sequence[Prerequisite]] = causes.waits_for,
) -> None:
    """Add to `known` everything that these sets wait for, directly or indirectly."""
    queue = list(start)
    most = len(known) + _MOST_FOLLOWED
    for state in queue:
        for need in following(state):
            if need.node not in known and len(known) < most:
                known[need.node] = await state_of(need.node)
                if not causes.is_met(need, known[need.node]):
                    queue.append(known[need.node])
