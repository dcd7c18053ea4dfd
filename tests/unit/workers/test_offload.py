"""Quick work stays on the event loop, and slow work leaves it."""

import asyncio
import contextvars
import gc
import os
import pickle
import time

import pytest

from applygate.model.parcel import Parcel
from applygate.runtime import lag
from applygate.workers import offload, pool
from tests.unit.workers import jobs


@pytest.fixture
async def workers():
    running = pool.Pool(1, 256 << 20)
    yield running
    await running.close()


async def test_only_a_call_that_outlasts_its_time_goes_to_a_worker(workers):
    offload.use(workers)
    assert await offload.run(jobs.spin_in, 0, here=30, timeout=30) == os.getpid()
    assert await offload.run(jobs.spin_in, os.getpid(), here=0.01, timeout=30) != os.getpid()


async def test_a_task_that_an_older_task_starts_uses_the_pool_too(workers):
    older = contextvars.copy_context()
    offload.use(workers)
    assert await asyncio.create_task(offload.run(os.getpid, here=0, timeout=30), context=older) != os.getpid()


async def test_no_finalizer_of_another_object_runs_where_it_could_be_interrupted(workers):
    offload.use(workers)
    assert not await offload.run(gc.isenabled, here=30, timeout=30)
    assert gc.isenabled()


async def test_a_heavy_parcel_is_opened_only_in_a_worker(workers):
    offload.use(workers)
    parcel = pickle.loads(pickle.dumps(Parcel(["a" * (2 << 20), "b"])))
    assert await offload.run(max, parcel, here=30, timeout=30) == "b"
    assert len(parcel) == 2 and parcel.is_heavy


async def test_the_loop_turns_between_quick_calls(workers):
    offload.use(workers)
    order = []
    asyncio.get_running_loop().call_soon(order.append, "other")
    for _ in range(2):
        await offload.run(time.sleep, 0.03, here=30, timeout=30)
        order.append("call")
    assert order == ["call", "other", "call"]


@pytest.mark.parametrize("works", [True, False], ids=["working", "kept from the processor"])
async def test_a_late_tick_is_a_stall_only_if_the_loop_was_working(works, monkeypatch, caplog):
    monkeypatch.setattr(lag, "STALL_SECONDS", 0.2)
    lags = asyncio.Queue()
    watching = asyncio.create_task(lag.watch(lags.put_nowait))
    await asyncio.sleep(0)
    clock = time.thread_time if works else time.monotonic
    end = clock() + 0.35
    while clock() < end:
        time.sleep(0 if works else 0.35)
    assert await lags.get() >= 0.09
    watching.cancel()
    assert (lag.STALLED in caplog.text) == works
