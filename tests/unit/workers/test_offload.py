"""Small inputs stay on the event loop, and others go to a worker."""

import asyncio
import contextvars
import os
import pickle
import time

import pytest

from applygate.model.parcel import Parcel
from applygate.plan import steps
from applygate.runtime import metrics
from applygate.workers import offload, pool


@pytest.fixture
async def workers():
    running = pool.Pool(1, 256 << 20)
    yield running
    await running.close()


async def test_only_a_call_that_is_not_small_goes_to_a_worker(workers):
    offload.use(workers)
    assert await offload.run(os.getpid, small=True, timeout=30) == os.getpid()
    assert await offload.run(os.getpid, small=False, timeout=30) != os.getpid()


async def test_a_task_that_an_older_task_starts_uses_the_pool_too(workers):
    older = contextvars.copy_context()
    offload.use(workers)
    call = offload.run(os.getpid, small=False, timeout=30)
    assert await asyncio.create_task(call, context=older) != os.getpid()


def aliased(levels):
    value = []
    for _ in range(levels):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda size: {"spec": {"items": list(range(size))}},
        lambda size: "a" * 64 * size,
        lambda size: {"k" * 64 * size: None},
        lambda size: aliased(size // 2),
        lambda size: Parcel(range(size)),
        lambda size: steps.Step(*[b"12345678" * (size // 5)] * 15),
    ],
    ids=["list", "text", "key", "aliases", "parcel", "dataclass"],
)
def test_size_counts_all_that_is_nested(make):
    assert offload.is_small(make(10), 100)
    assert not offload.is_small(make(200), 100)


def test_a_parcel_is_measured_without_being_opened():
    parcel = pickle.loads(pickle.dumps(Parcel(["a" * (2 << 20), "b"])))
    assert not offload.is_small(parcel, 100_000)
    assert len(parcel) == 2


def test_paths_that_multiply_the_work_are_not_simple():
    assert offload.is_simple_path('.status.conditions[?(@.type=="Ready")].status')
    assert not any(map(offload.is_simple_path, ["..name", "['a','a']['b','b']", ".*.*.*.*"]))


async def test_the_loop_turns_between_quick_calls(workers):
    offload.use(workers)
    order = []
    asyncio.get_running_loop().call_soon(order.append, "other")
    for _ in range(2):
        await offload.run(time.sleep, 0.03, small=True, timeout=30)
        order.append("call")
    assert order == ["call", "other", "call"]


@pytest.mark.parametrize("works", [True, False], ids=["working", "kept from the processor"])
async def test_a_late_tick_is_a_stall_only_if_the_loop_was_working(works, monkeypatch, caplog):
    monkeypatch.setattr(metrics, "STALL_SECONDS", 0.2)
    lags = asyncio.Queue()
    watching = asyncio.create_task(metrics.watch_event_loop(lags.put_nowait))
    await asyncio.sleep(0)
    clock = time.thread_time if works else time.monotonic
    end = clock() + 0.35
    while clock() < end:
        time.sleep(0 if works else 0.35)
    assert await lags.get() >= 0.09
    watching.cancel()
    assert (metrics.STALLED in caplog.text) == works
