"""Work on objects, in the background, so that a slow one holds up neither status nor a new generation.

One object has one task at a time. Outcomes wait in an inbox, so the ledger changes only between steps.
"""

import asyncio
import collections
import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from applygate.actions import outcomes
from applygate.model import masking
from applygate.model.objects import ObjectId
from applygate.plan import steps
from applygate.workers import turns
from applygate.workers.slots import Slots

log = logging.getLogger(__name__)
_AT_ONCE = 32
_TIER_PATIENCE = 2.0
_RUN_AHEAD_SECONDS = 1.0  # for which a step's view of the earlier waves may start later ones
_FIRST_REPORT = 2.0
_LONGEST_SILENCE = 60.0


class Task(NamedTuple):
    """One piece of work on one object: an apply, a dry run, an inspection or a removal."""

    id: ObjectId
    step: steps.Step | None  # None for a removal
    run: Callable[[], Awaitable[outcomes.Outcome]]
    urgent: bool = False  # something is waiting for its outcome
    is_retry: bool = False  # the last try was refused, so another refusal is no news
    stage: int | None = None  # it starts only if every task of the earlier stages has applied its object


Finished = Sequence[tuple[Task, outcomes.Outcome]]


class Tasks:
    """Runs one engine's tasks, tier by tier, and calls `wake` when there are outcomes worth a step."""

    def __init__(self, slots: Slots, wake: Callable[[], None]) -> None:
        self._slots = slots
        self._wake = wake
        self.busy: set[ObjectId] = set()  # the objects whose task has started and is not taken yet
        self._inbox: list[tuple[Task, outcomes.Outcome]] = []
        self._epoch = 0  # counts the calls of `abandon`
        self._began = 0.0  # when this stretch of work began, by the loop's clock
        self._running: set[asyncio.Task[None]] = set()
        self._progress: asyncio.TimerHandle | None = None  # wakes the engine to report on long work

    def start(self, tasks: Sequence[Task]) -> None:
        """Begin these in the background."""
        if tasks:
            if not self.busy:
                self._began = asyncio.get_running_loop().time()
            self.busy.update(task.id for task in tasks)
            self._spawn(self._run_all(tasks, self._epoch))

    def abandon(self) -> None:
        """Drop the tasks that have not begun. The others end, so that their outcomes are known."""
        self._epoch += 1

    async def finish(self) -> None:
        """Abandon what has not begun, and wait until nothing runs."""
        self.abandon()
        while self._running:
            await asyncio.wait(self._running)

    def take(self) -> list[tuple[Task, outcomes.Outcome]]:
        """Empty the inbox. Each of its objects is free for another task from now on."""
        inbox = self._inbox
        self._inbox = []
        self.busy.difference_update(task.id for task, _ in inbox)
        if self._progress:
            self._progress.cancel()
            self._progress = None
        return inbox

    def close(self) -> None:
        """Cancel everything, begun or not."""
        self.take()
        for future in self._running:
            future.cancel()

    def _spawn(self, work: Awaitable[None]) -> asyncio.Task[None]:
        future = asyncio.ensure_future(work)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    async def _run_all(self, tasks: Sequence[Task], epoch: int) -> None:
        loop = asyncio.get_running_loop()
        until = loop.time() + _RUN_AHEAD_SECONDS
        by_stage = itertools.groupby(sorted(tasks, key=_stage), key=_stage)
        stages = collections.deque(list(members) for _, members in by_stage)
        while stages:
            stage = stages.popleft()
            applied = set[ObjectId]()
            running = self._spawn(self._run_tiers(stage, epoch, applied))
            await asyncio.wait([running], timeout=max(until - loop.time(), 0))
            is_applied = applied.issuperset(task.id for task in stage if task.stage is not None)
            if stages and not (is_applied and loop.time() < until):
                self.busy.difference_update(task.id for later in stages for task in later)
                stages.clear()
                self._wake()
            await running
        self._wake()

    async def _run_tiers(self, tasks: Sequence[Task], epoch: int, applied: set[ObjectId]) -> None:
        """Run these, and add to `applied` the objects that they apply."""
        workers: list[asyncio.Task[None]] = []
        for _, members in itertools.groupby(sorted(tasks, key=_tier), key=_tier):
            if workers:
                await asyncio.wait(workers, timeout=_TIER_PATIENCE)
            queue = collections.deque(members)
            at_once = min(_AT_ONCE, len(queue))
            workers += (self._spawn(self._work(queue, epoch, applied)) for _ in range(at_once))
            waiting = len(queue) + 1
            while 0 < len(queue) < waiting:  # the next tier goes ahead only if this one is stuck
                waiting = len(queue)
                await asyncio.wait(workers, timeout=_TIER_PATIENCE)
        await asyncio.wait(workers)

    async def _work(self, queue: collections.deque[Task], epoch: int, applied: set[ObjectId]) -> None:
        while queue:
            task = queue.popleft()
            async with self._slots.take(turns.tenant.get(), self):
                if epoch != self._epoch:
                    self.busy.difference_update(each.id for each in (task, *queue))
                    queue.clear()
                    self._wake()
                    return
                try:
                    outcome = await task.run()
                except Exception as error:
                    # The type alone: its text could quote a Secret.
                    log.error(
                        "%s: unexpected %s",
                        task.id,
                        type(error).__name__,
                        exc_info=masking.without_text(error),
                    )
                    outcome = outcomes.Waiting(
                        f"internal error ({type(error).__name__}); see the operator's log"
                    )
            self._inbox.append((task, outcome))
            if isinstance(outcome, outcomes.Applied):
                applied.add(task.id)
            if _is_news(task, outcome):
                self._wake()
            elif self._progress is None:
                # Ever more rarely, or with many sets at work the reports would crowd out the work.
                loop = asyncio.get_running_loop()
                pause = min(max(_FIRST_REPORT, 2 * (loop.time() - self._began)), _LONGEST_SILENCE)
                self._progress = loop.call_later(pause, self._wake)


def _is_news(task: Task, outcome: outcomes.Outcome) -> bool:
    """Whether an outcome is worth a step of its own, and cannot wait for the rest of its tasks."""
    if isinstance(outcome, outcomes.Refused | outcomes.Stuck):
        return not task.is_retry
    return task.urgent or not isinstance(outcome, outcomes.Applied | outcomes.Gone | outcomes.Passed)


def _stage(task: Task) -> int:
    return task.stage or 0


def _tier(task: Task) -> int:
    return steps.tier(task.id)
