"""Share watches between subscribers. No object is cached: an event only tells a subscriber to read again.

One watch serves every subscriber to a kind in a namespace, and closes with the last subscriber.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable

from applygate.kube.client import Client
from applygate.kube.errors import ApiError
from applygate.kube.stream import Scope, Stream
from applygate.model.objects import Json

log = logging.getLogger(__name__)
# Called with the event's type and object, or with ("SYNC", {}) when events may have been missed.
Listener = Callable[[str, Json], None]
SYNC = "SYNC"
# The server does not mark the end of the events that it replays to a resumed watch, so allow this long.
_REPLAY_SECONDS = 0.2


class Subscription:
    """One listener's subscription to a shared watch.

    The listener gets events at once if the watch is already running. `start` is separate, so that the caller
    can first make a read that proves it is authorised.
    """

    __slots__ = ("_name", "_shared", "_watches", "listener")

    def __init__(
        self, watches: "Watches", shared: "_SharedWatch", name: str | None, listener: Listener
    ) -> None:
        self._watches = watches
        self._shared = shared
        self._name = name
        self.listener = listener
        shared.subscribers.setdefault(name, set()).add(self)

    @property
    def has_begun(self) -> bool:
        """Whether the watch has made its first list. Until it has, a SYNC is still to come."""
        stream = self._shared.stream
        return bool(stream and (stream.position or stream.is_unversioned))

    @property
    def is_open(self) -> bool:
        """Whether the watch is connected, and has had the time to replay what it missed."""
        opened_at = self._shared.stream.opened_at if self._shared.stream else None
        return opened_at is not None and asyncio.get_running_loop().time() - opened_at > _REPLAY_SECONDS

    @property
    def is_refused(self) -> bool:
        """Whether the server forbids the watch, so that listeners only get a SYNC every few seconds."""
        return bool(self._shared.stream and self._shared.stream.is_refused)

    def start(self) -> None:
        """Start the shared watch, unless it is running."""
        shared = self._shared
        watches = self._watches
        if shared.stream is None and shared.subscribers:
            shared.stream = Stream(
                watches.client,
                shared.scope,
                watches.seconds,
                shared.on_list,
                shared.on_event,
                shared.on_error,
                page_size=1,
            )

    def close(self) -> None:
        """Stop listening, and close the watch if nobody else listens. Safe to call twice."""
        shared = self._shared
        peers = shared.subscribers.get(self._name, set())
        if self not in peers:
            return
        peers.remove(self)
        if not peers:
            del shared.subscribers[self._name]
        if not shared.subscribers:
            del self._watches.shared[shared.scope]
            if shared.stream:
                shared.stream.close()


class _SharedWatch:
    """The stream of one scope, and the subscriptions that its events go to."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.subscribers: dict[str | None, set[Subscription]] = {}  # by object name; None for every object
        self.stream: Stream | None = None  # None until a subscriber starts it

    async def on_list(self, pages: AsyncIterator[Json]) -> str:
        first = await anext(pages)
        self._send_sync()
        return str(first["metadata"]["resourceVersion"])

    def on_event(self, type_: str, body: Json) -> None:
        for name in (body["metadata"]["name"], None):
            for subscription in tuple(self.subscribers.get(name, ())):
                self._notify(subscription, type_, body)

    def on_error(self, error: ApiError) -> None:
        if error.code in (403, 404, 405):  # no event will come, so subscribers must poll
            self._send_sync()

    def _send_sync(self) -> None:
        for subscription in [each for group in self.subscribers.values() for each in group]:
            self._notify(subscription, SYNC, {})

    def _notify(self, subscription: Subscription, type_: str, body: Json) -> None:
        """Call one listener. If it raises, it alone has missed the event, so send it a SYNC."""
        try:
            subscription.listener(type_, body)
        except Exception:
            log.exception("an event of %s could not be handled", self.scope.resource.full_name)
            if type_ != SYNC:
                self._notify(subscription, SYNC, {})


class Watches:
    """The shared watches of one cluster, at most one for each scope. `len()` counts the running ones."""

    def __init__(self, client: Client, seconds: int) -> None:
        self.client = client
        self.seconds = seconds
        self.shared: dict[Scope, _SharedWatch] = {}

    def subscribe(self, scope: Scope, name: str | None, listener: Listener) -> Subscription:
        """Send `listener` the events of one name, or of every object if that is None."""
        if scope not in self.shared:
            self.shared[scope] = _SharedWatch(scope)
        return Subscription(self, self.shared[scope], name, listener)

    def __len__(self) -> int:
        return sum(shared.stream is not None for shared in self.shared.values())
