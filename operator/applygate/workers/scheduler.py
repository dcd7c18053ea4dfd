"""Decides which tenant's call gets the next worker, so that no tenant can keep the others waiting.

Tenants are served round-robin, and the last free worker is reserved for a tenant that has no call running. If
several tenants fill every worker with slow calls, one call is preempted for a waiting tenant and repeated
later. `FairLimiter` cannot preempt, so a few slow renders would block everyone for minutes.
"""

import asyncio
import collections
import contextlib
import contextvars
from collections.abc import AsyncIterator
from dataclasses import dataclass

# The namespace of the resource that the current task works for. Child tasks inherit it.
tenant = contextvars.ContextVar("tenant", default="")
SLOW_SECONDS = 3.0  # a call that runs longer may be preempted


class Preempted(Exception):
    """A slow call was cancelled to make room for another tenant's."""


@dataclass(eq=False)
class _Call:
    """One call that waits for a worker, or runs on one."""

    tenant: str
    may_preempt: bool
    granted: asyncio.Future[None]
    limit: asyncio.Timeout | None = None  # cancels the call; None unless it is running
    is_slow: bool = False


class TenantScheduler:
    """Lets `count` calls run at once, and shares them fairly among tenants."""

    def __init__(self, count: int) -> None:
        self._count = count
        # by tenant, in the order in which they will be served
        self._waiting: dict[str, collections.deque[_Call]] = {}
        self._running: list[_Call] = []  # oldest first

    @contextlib.asynccontextmanager
    async def take(self, may_preempt: bool = True) -> AsyncIterator[None]:
        """Wait for a worker for the current tenant, and hold it for the block. Raises Preempted."""
        loop = asyncio.get_running_loop()
        call = _Call(tenant.get(), may_preempt, loop.create_future())
        self._waiting.setdefault(call.tenant, collections.deque()).append(call)
        self._grant()
        try:
            await call.granted
            timer = loop.call_later(SLOW_SECONDS, self._on_slow, call)
            try:
                async with asyncio.timeout(None) as call.limit:
                    yield
            except TimeoutError:
                if call.limit and call.limit.expired():
                    raise Preempted from None
                raise
            finally:
                timer.cancel()
        finally:
            self._leave(call)
            self._grant()

    def _leave(self, call: _Call) -> None:
        if call in self._running:
            self._running.remove(call)
            if call.tenant in self._waiting:
                self._waiting[call.tenant] = self._waiting.pop(call.tenant)
        elif call in (queue := self._waiting.get(call.tenant, collections.deque())):
            queue.remove(call)
            if not queue:
                del self._waiting[call.tenant]

    def _on_slow(self, call: _Call) -> None:
        call.is_slow = True
        self._grant()

    def _grant(self) -> None:
        """Give free workers to waiting calls. If none is free, preempt a call for a tenant that has none."""
        while True:
            held = collections.Counter(each.tenant for each in self._running)
            newcomers = [name for name in self._waiting if not held[name]]
            free = self._count - len(self._running)
            if not free:
                if any(self._waiting[name][0].may_preempt for name in newcomers):
                    self._preempt(held)
                return
            first_in_line = sorted(newcomers, key=lambda name: not self._waiting[name][0].may_preempt)
            if not (names := first_in_line or (list(self._waiting) if free > 1 else [])):
                return
            queue = self._waiting.pop(names[0])
            call = queue.popleft()
            if queue:
                self._waiting[call.tenant] = queue
            if not call.granted.cancelled():
                self._running.append(call)
                call.granted.set_result(None)

    def _preempt(self, held: collections.Counter[str]) -> None:
        """If all calls are slow, cancel the newest of the busiest tenant. The oldest always finishes."""
        if len(self._running) > 1 and all(each.is_slow for each in self._running):
            call = max(reversed(self._running), key=lambda each: held[each.tenant])
            call.is_slow = False  # so that no second call is preempted while this one ends
            if call.limit:
                call.limit.reschedule(0)
