"""A work queue of keys.

A key that is added during its own run runs once more afterwards, and never twice at once.
A run that raises is retried with back-off. A key that is added again and again rests between runs
for as long as the last one took, so one busy resource cannot take the whole process.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from applygate.model.backoff import Backoff
from applygate.workers.slots import Slots

K = TypeVar("K", bound=Hashable)
_RETRY = Backoff(0.1, 10.0, jitter=0.5)
_LONGEST_REST = 0.5


class Queue(Generic[K]):
    """Calls `run` for each key that is added, for at most `at_once` keys at a time."""

    def __init__(
        self,
        run: Callable[[K], Awaitable[float | None]],
        at_once: int,
        namespace_of: Callable[[K], str] = lambda key: "",
    ) -> None:
        """`run` returns in how many seconds to run the key again, if at all. Namespaces take turns."""
        self._run = run
        self._slots = Slots(at_once)
        self._namespace_of = namespace_of
        self._due: set[K] = set()
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._due)

    def add(self, key: K) -> None:
        """Have the key run soon, once however often it is added until then."""
        if not self._closed:
            self._due.add(key)
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._serve(key))

    async def close(self) -> None:
        """Cancel all runs and timers, and take no more keys."""
        self._closed = True
        tasks = list(self._tasks.values())
        for each in (*tasks, *self._timers.values()):
            each.cancel()  # type: ignore[attr-defined]
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, key: K) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                async with self._slots.take(self._namespace_of(key)):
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
        """Run the key once, and give the seconds until its next run."""
        try:
            delay = await self._run(key)
        except Exception:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            return _RETRY.pause(failures)
        self._failures.pop(key, None)
        return delay
