"""Decides whose call gets the next worker, so that no tenant can keep the others waiting.

Tenants take turns, and the last free worker is kept for a tenant that has none. If several tenants fill
every worker with slow calls, one of those gives way to a newcomer, and is run again later.
"""

import asyncio
import collections
import contextlib
import contextvars
from collections.abc import AsyncIterator
from dataclasses import dataclass

# The namespace whose resource the running task works for. The tasks that it starts inherit that.
tenant = contextvars.ContextVar("tenant", default="")
PATIENCE = 3.0  # the seconds after which a call counts as slow


class Displaced(Exception):
    """A slow call was cancelled to make room for another tenant's."""


@dataclass(eq=False)
class _Turn:
    """One call's wait for a worker, and then its hold on it."""

    tenant: str
    may_displace: bool
    granted: asyncio.Future[None]
    limit: asyncio.Timeout | None = None  # cancels the call; None unless it is running
    is_slow: bool = False


class Turns:
    """Lets `count` calls run at once."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._waiting: dict[str, collections.deque[_Turn]] = {}  # by tenant; who was served last is last
        self._running: list[_Turn] = []  # oldest first

    @contextlib.asynccontextmanager
    async def take(self, may_displace: bool = True) -> AsyncIterator[None]:
        """Wait for the current tenant's turn, and hold it for the block. Raises Displaced if that ends it."""
        loop = asyncio.get_running_loop()
        turn = _Turn(tenant.get(), may_displace, loop.create_future())
        self._waiting.setdefault(turn.tenant, collections.deque()).append(turn)
        self._grant()
        try:
            await turn.granted
            timer = loop.call_later(PATIENCE, self._on_slow, turn)
            try:
                async with asyncio.timeout(None) as turn.limit:
                    yield
            except TimeoutError:
                if turn.limit and turn.limit.expired():
                    raise Displaced from None
                raise
            finally:
                timer.cancel()
        finally:
            self._leave(turn)
            self._grant()

    def _leave(self, turn: _Turn) -> None:
        if turn in self._running:
            self._running.remove(turn)
            if turn.tenant in self._waiting:
                self._waiting[turn.tenant] = self._waiting.pop(turn.tenant)
        elif turn in (queue := self._waiting.get(turn.tenant, collections.deque())):
            queue.remove(turn)
            if not queue:
                del self._waiting[turn.tenant]

    def _on_slow(self, turn: _Turn) -> None:
        turn.is_slow = True
        self._grant()

    def _grant(self) -> None:
        """Give the free workers away, or else free one if a newcomer is owed that."""
        while True:
            held = collections.Counter(each.tenant for each in self._running)
            newcomers = [name for name in self._waiting if not held[name]]
            free = self._count - len(self._running)
            if not free:
                if any(self._waiting[name][0].may_displace for name in newcomers):
                    self._displace(held)
                return
            owed = sorted(newcomers, key=lambda name: not self._waiting[name][0].may_displace)
            if not (names := owed or (list(self._waiting) if free > 1 else [])):
                return
            queue = self._waiting.pop(names[0])
            turn = queue.popleft()
            if queue:
                self._waiting[turn.tenant] = queue
            if not turn.granted.cancelled():
                self._running.append(turn)
                turn.granted.set_result(None)

    def _displace(self, held: collections.Counter[str]) -> None:
        """If all calls are slow, end the newest of the tenant with the most. The oldest always finishes."""
        if len(self._running) > 1 and all(each.is_slow for each in self._running):
            turn = max(reversed(self._running), key=lambda each: held[each.tenant])
            turn.is_slow = False  # so that no second call is ended while this one leaves
            if turn.limit:
                turn.limit.reschedule(0)
