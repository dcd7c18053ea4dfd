"""A work queue of keys, like client-go's.

A key never runs twice at once, and a key that is added during its run runs once more afterwards. A run that
raises is retried with back-off. A key that is added all the time rests between runs for as long as the last
run took, so that one busy resource cannot take up the whole process.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from applygate.model.backoff import Backoff
from applygate.model.limiter import FairLimiter

K = TypeVar("K", bound=Hashable)
_RETRY = Backoff(0.1, 10.0, jitter=0.5)
_LONGEST_REST = 0.5


class WorkQueue(Generic[K]):
    """Calls `run` for each key that is added. Namespaces share the limit on concurrent runs fairly."""

    def __init__(
        self, run: Callable[[K], Awaitable[float | None]], namespace_of: Callable[[K], str] = lambda key: ""
    ) -> None:
        """`run` returns the seconds after which to run the key again, or None."""
        self._run = run
        self._limiter = FairLimiter()
        self._namespace_of = namespace_of
        self._due: set[K] = set()
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._due)

    def add(self, key: K) -> None:
        """Schedule a run of the key. Adding a key that is already due has no effect."""
        if not self._closed:
            self._due.add(key)
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._serve(key))

    async def close(self) -> None:
        """Cancel all runs and timers, and accept no more keys."""
        self._closed = True
        tasks = list(self._tasks.values())
        for timer in self._timers.values():
            timer.cancel()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, key: K) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                async with self._limiter.take(self._namespace_of(key)):
                    self._due.discard(key)
                    if timer := self._timers.pop(key, None):
                        timer.cancel()
                    began = loop.time()
                    delay = await self._attempt(key)
                if key not in self._due:
                    break
                await asyncio.sleep(min(loop.time() - began, _LONGEST_REST))
            if delay is not None:
                self._timers[key] = loop.call_later(max(delay, 0.001), self.add, key)
        finally:
            del self._tasks[key]

    async def _attempt(self, key: K) -> float | None:
        """Run the key once, and return the seconds until its next run."""
        try:
            delay = await self._run(key)
        except Exception:
            self._failures[key] = self._failures.get(key, 0) + 1
            return _RETRY.pause(self._failures[key])
        self._failures.pop(key, None)
        return delay
