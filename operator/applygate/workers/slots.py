"""A limit on concurrent work that slow work cannot exhaust."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable

from applygate.model.limiter import FairLimiter


class Slots:
    """Lets `count` holders work at once, first come, first served.

    A holder that outlasts `patience` seconds carries on, but frees its slot: one tenant's hanging webhook
    must not hold up the others. It keeps its seat, and the seats bound how many are at work in all.
    """

    def __init__(self, count: int, patience: float = 1.0) -> None:
        self._seats = FairLimiter(total=192, each=64)
        self._semaphore = asyncio.Semaphore(count)
        self._patience = patience

    @contextlib.asynccontextmanager
    async def take(self, namespace: str = "", member: Hashable = None) -> AsyncIterator[None]:
        """Wait for a seat of this namespace and for a slot, and hold them for the block."""
        async with self._seats.take(namespace, member), self._slot():
            yield

    @contextlib.asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        await self._semaphore.acquire()
        held = True

        def release() -> None:
            nonlocal held
            if held:
                held = False
                self._semaphore.release()

        timer = asyncio.get_running_loop().call_later(self._patience, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
