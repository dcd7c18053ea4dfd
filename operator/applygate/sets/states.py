"""The states of the sets and gates that somebody waits for, kept current by watches.

Each is read once, however many wait for it. It may be read with the operator's rights, so whoever shows it to
a tenant must first ask whether the tenant may read it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from applygate.kube import access, resources, watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model.objects import Json
from applygate.sets import causes
from applygate.sets.causes import Need, Node, State

_MOST_FOLLOWED = 1024

# Called with a resource's new state, or with None when changes to it may have been missed.
Listener = Callable[[Node, State | None], None]


class Tracked:
    """One resource: its share of a watch, its last state, and who listens."""

    def __init__(self, cluster: Cluster, account: access.Account, node: Node) -> None:
        self._node = node
        self._resource = resources.OURS[node.kind]
        self.reader = cluster.observer(account, node.namespace)
        scope = cluster.scope(account, self._resource, node.namespace)
        self.subscription = cluster.watches.subscribe(scope, node.name, self._on_event)
        self.listeners: set[Listener] = set()
        self._state: State | None = None
        self._events = 0  # counts them, to notice one that comes during a read
        self._reading = asyncio.Lock()

    async def state(self) -> State:
        """Its state, which takes a request only if the watch has not told it."""
        async with self._reading:
            if self._state is not None:
                return self._state
            events = self._events
            state = await read(self.reader, self._node)
            if state != causes.UNREADABLE:
                self.subscription.start()
                self._state = state if events == self._events else self._state
            return self._state or state

    def _on_event(self, type_: str, body: Json) -> None:
        self._events += 1
        self._state = None if type_ == watches.SYNC else causes.state_of(None if type_ == "DELETED" else body)
        for listener in tuple(self.listeners):
            listener(self._node, self._state)


# What the followers of one cluster share, by the user who watches and the resource.
Registry = dict[tuple[str | None, Node], Tracked]


class Follower:
    """The resources that one listener follows."""

    def __init__(self, cluster: Cluster, registry: Registry, listener: Listener) -> None:
        self._cluster = cluster
        self._registry = registry
        self._listener = listener
        self._followed: dict[Node, Tracked] = {}

    def follow(self, account: access.Account, node: Node) -> Tracked:
        """Listen to a resource on behalf of an account. The watch runs once it is read or started."""
        key = self._cluster.observer(account, node.namespace).user, node
        if node in self._followed and self._followed[node].reader.user != key[0]:
            self._drop(node)
        if key not in self._registry:
            self._registry[key] = Tracked(self._cluster, account, node)
        self._followed[node] = tracked = self._registry[key]
        tracked.listeners.add(self._listener)
        return tracked

    def keep(self, nodes: Collection[Node] = ()) -> None:
        """Stop listening to all but these."""
        for node in [each for each in self._followed if each not in nodes]:
            self._drop(node)

    def _drop(self, node: Node) -> None:
        tracked = self._followed.pop(node)
        tracked.listeners.discard(self._listener)
        if not tracked.listeners:
            del self._registry[tracked.reader.user, node]
            tracked.subscription.close()


async def read(account: access.Account, node: Node) -> State:
    """Ask the server for a resource's state. A refusal gives UNREADABLE."""
    try:
        return causes.state_of(await account.get(resources.OURS[node.kind], node.namespace, node.name))
    except ApiError as error:
        if error.code != 403:
            raise
        return causes.UNREADABLE


async def explore(
    start: Iterable[State],
    known: dict[Node, State],
    state_of: Callable[[Node], Awaitable[State]],
    following: Callable[[State], Sequence[Need]] = causes.waits_for,
) -> None:
    """Add to `known` all that these sets wait for, at any depth."""
    queue = list(start)
    most = len(known) + _MOST_FOLLOWED
    for state in queue:
        for need in following(state):
            if need.node not in known and len(known) < most:
                known[need.node] = await state_of(need.node)
                if not causes.is_met(need, known[need.node]):
                    queue.append(known[need.node])
