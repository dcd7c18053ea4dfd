"""Runs tasks in the background, so that a slow request delays neither the status nor a new generation.

An object has one task at a time. Outcomes wait in an inbox, so the ledger changes only during a step.
"""

import asyncio
import collections
import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from applygate.actions import outcomes
from applygate.model import masking
from applygate.model.limiter import FairLimiter
from applygate.model.objects import ObjectId
from applygate.plan import steps
from applygate.workers import scheduler

log = logging.getLogger(__name__)
_WORKERS = 32
_TIER_TIMEOUT = 2.0  # the seconds without progress after which the next tier starts anyway
_FIRST_REPORT = 2.0
_LONGEST_SILENCE = 60.0


class Task(NamedTuple):
    """One piece of work on one object: an apply, a dry run, a drift check or a removal."""

    id: ObjectId
    step: steps.Step | None  # None for a removal
    run: Callable[[], Awaitable[outcomes.Outcome]]
    urgent: bool = False  # another object waits for the outcome
    is_retry: bool = False  # the last try failed, so another failure need not be reported at once


Finished = Sequence[tuple[Task, outcomes.Outcome]]


class Tasks:
    """Runs one engine's tasks in the order of `steps.tier`, and calls `wake` when there are outcomes to
    record.
    """

    def __init__(self, limiter: FairLimiter, wake: Callable[[], None]) -> None:
        self._limiter = limiter
        self._wake = wake
        # the objects with a task that has started, until its outcome is taken
        self.busy: set[ObjectId] = set()
        self._inbox: list[tuple[Task, outcomes.Outcome]] = []
        self._epoch = 0  # counts the calls of `abandon`
        self._began = 0.0  # when the engine last went from idle to busy, on the event loop's clock
        self._running: set[asyncio.Task[None]] = set()
        self._progress: asyncio.TimerHandle | None = None  # wakes the engine to report on long work

    def start(self, tasks: Sequence[Task]) -> None:
        """Start tasks in the background."""
        if tasks:
            if not self.busy:
                self._began = asyncio.get_running_loop().time()
            self.busy.update(task.id for task in tasks)
            self._spawn(self._run_all(tasks, self._epoch))

    def abandon(self) -> None:
        """Drop the tasks that have not begun. Running tasks finish, so that their outcomes are known."""
        self._epoch += 1

    async def finish(self) -> None:
        """Drop the tasks that have not begun, and wait for the running tasks."""
        self.abandon()
        while self._running:
            await asyncio.wait(self._running)

    def take(self) -> list[tuple[Task, outcomes.Outcome]]:
        """Return the finished tasks with their outcomes. Their objects may get new tasks from now on."""
        inbox = self._inbox
        self._inbox = []
        self.busy.difference_update(task.id for task, _ in inbox)
        if self._progress:
            self._progress.cancel()
            self._progress = None
        return inbox

    def close(self) -> None:
        """Cancel all tasks, including the running ones."""
        self.take()
        for future in self._running:
            future.cancel()

    def _spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        future = asyncio.ensure_future(work)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    async def _run_all(self, tasks: Sequence[Task], epoch: int) -> None:
        workers: list[asyncio.Task[None]] = []
        for _, members in itertools.groupby(sorted(tasks, key=_tier), key=_tier):
            if workers:
                await asyncio.wait(workers, timeout=_TIER_TIMEOUT)
            queue = collections.deque(members)
            at_once = min(_WORKERS, len(queue))
            workers += (self._spawn(self._work(queue, epoch)) for _ in range(at_once))
            waiting = len(queue) + 1
            while 0 < len(queue) < waiting:  # start the next tier early only if this tier is stuck
                waiting = len(queue)
                await asyncio.wait(workers, timeout=_TIER_TIMEOUT)
        await asyncio.wait(workers)
        self._wake()

    async def _work(self, queue: collections.deque[Task], epoch: int) -> None:
        while queue:
            task = queue.popleft()
            async with self._limiter.take(scheduler.tenant.get(), self):
                if epoch != self._epoch:
                    self.busy.difference_update(each.id for each in (task, *queue))
                    queue.clear()
                    self._wake()
                    return
                try:
                    outcome = await task.run()
                except Exception as error:
                    # Only the type is logged, because the error's text could quote a Secret.
                    log.error(
                        "%s: unexpected %s",
                        task.id,
                        type(error).__name__,
                        exc_info=masking.without_text(error),
                    )
                    outcome = outcomes.Waiting(
                        f"internal error ({type(error).__name__}); its traceback is logged"
                    )
            self._inbox.append((task, outcome))
            if _is_urgent(task, outcome):
                self._wake()
            elif self._progress is None:
                # Back off progress updates, so that status writes do not slow applies.
                loop = asyncio.get_running_loop()
                pause = min(max(_FIRST_REPORT, 2 * (loop.time() - self._began)), _LONGEST_SILENCE)
                self._progress = loop.call_later(pause, self._wake)


def _is_urgent(task: Task, outcome: outcomes.Outcome) -> bool:
    """Return whether an outcome needs a step at once, without waiting for the other tasks."""
    if isinstance(outcome, outcomes.ApplyError | outcomes.RemovalError):
        return not task.is_retry
    return task.urgent or not isinstance(outcome, outcomes.Applied | outcomes.Gone | outcomes.Passed)


def _tier(task: Task) -> int:
    return steps.tier(task.id)
