"""A limit on concurrent work that slow work cannot exhaust."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class Slots:
    """Lets `count` holders work at once, first come, first served.

    A holder that outlasts `patience` seconds carries on, but frees its slot: one tenant's hanging webhook
    must not hold up the others.
    """

    def __init__(self, count: int, patience: float = 1.0) -> None:
        self._semaphore = asyncio.Semaphore(count)
        self._patience = patience

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        """Wait for a slot, and hold it until the block ends or the patience runs out."""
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
