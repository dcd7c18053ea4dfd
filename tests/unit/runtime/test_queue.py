"""On a virtual clock: no sleep here takes real time."""

import asyncio

import pytest

from applygate.runtime.queue import WorkQueue

pytestmark = pytest.mark.looptime


class Runs:
    def __init__(self, seconds=0.1, results=()):
        self.began, self._seconds, self._results = [], seconds, iter(results)
        self._zero = asyncio.get_running_loop().time()
        self.queue = WorkQueue(self._run, lambda key: key.partition("/")[0])

    async def _run(self, key):
        self.began.append((key, round(asyncio.get_running_loop().time() - self._zero, 3)))
        await asyncio.sleep(self._seconds)
        if isinstance(result := next(self._results, None), Exception):
            raise result
        return result


async def test_a_key_added_during_its_own_run_runs_once_more_after_a_rest():
    runs = Runs()
    runs.queue.add("a")
    await asyncio.sleep(0.05)
    for _ in range(3):
        runs.queue.add("a")
    await asyncio.sleep(60)
    assert runs.began == [("a", 0), ("a", 0.2)]


async def test_a_run_that_raises_is_retried_with_back_off():
    runs = Runs(0, [ValueError()] * 12)
    runs.queue.add("a")
    await asyncio.sleep(600)
    pauses = [after[1] - before[1] for before, after in zip(runs.began, runs.began[1:], strict=False)]
    assert len(pauses) == 12 and pauses[0] <= 0.1 and 5 <= pauses[-1] <= 10


async def test_a_run_replaces_the_timer_of_the_last():
    runs = Runs(0, [30, 5])
    runs.queue.add("a")
    await asyncio.sleep(10)
    runs.queue.add("a")
    await asyncio.sleep(600)
    assert runs.began == [("a", 0), ("a", 10), ("a", 15)]


async def test_nothing_runs_after_close():
    runs = Runs(0, [30])
    runs.queue.add("a")
    await asyncio.sleep(1)
    await runs.queue.close()
    runs.queue.add("b")
    await asyncio.sleep(600)
    assert runs.began == [("a", 0)]


async def test_hanging_runs_of_one_namespace_do_not_delay_another_namespace():
    runs = Runs(3600)
    for number in range(500):
        runs.queue.add(f"stuck/{number}")
    await asyncio.sleep(1)
    runs.queue.add("other/a")
    await asyncio.sleep(1)
    assert runs.began[-1] == ("other/a", 1) and len(runs.began) < 100
    await runs.queue.close()
