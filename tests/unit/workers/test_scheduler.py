"""Who gets the next worker. On a virtual clock."""

import asyncio
import random

import pytest

from applygate.workers import scheduler

pytestmark = pytest.mark.looptime


async def call(shared, tenant, seconds, after=0):
    """Hold a turn as the pool does, and give the time at which that was done."""
    await asyncio.sleep(after)
    scheduler.tenant.set(tenant)
    for may_preempt in (True, *[False] * 1000):
        try:
            async with shared.take(may_preempt):
                await asyncio.sleep(seconds)
            return asyncio.get_running_loop().time()
        except scheduler.Preempted:
            continue
    raise AssertionError("it never finishes")


async def test_one_tenant_leaves_a_worker_to_the_others():
    shared = scheduler.TenantScheduler(3)
    *slow, quick = await asyncio.gather(*(call(shared, "a", 100) for _ in range(6)), call(shared, "b", 1, 1))
    assert (quick, slow) == (2, [100, 100, 200, 200, 300, 300])


async def test_tenants_take_turns_at_a_single_worker():
    shared = scheduler.TenantScheduler(1)
    *_, late = await asyncio.gather(*(call(shared, "a", 1) for _ in range(50)), call(shared, "b", 1, 0.5))
    assert late == 2


async def test_slow_calls_of_several_tenants_give_way_and_still_finish():
    shared = scheduler.TenantScheduler(3)
    hogs = (call(shared, tenant, 100) for tenant in "abc")
    *slow, quick = await asyncio.gather(*hogs, call(shared, "d", 1, 10))
    assert (quick, slow) == (11, [100, 100, 111])


@pytest.mark.parametrize("seed", range(20))
async def test_no_mix_of_calls_and_cancellations_loses_a_worker(seed):
    shared, draw, loop = scheduler.TenantScheduler(3), random.Random(seed), asyncio.get_running_loop()
    calls = [
        asyncio.create_task(call(shared, draw.choice("abcde"), draw.choice([0, 1, 20]), draw.randrange(30)))
        for _ in range(40)
    ]
    for each in calls[:15]:
        loop.call_later(draw.randrange(40), each.cancel)
    await asyncio.wait(calls)
    assert all(each.result() >= 0 for each in calls[15:])
    now = loop.time()
    assert await asyncio.gather(*(call(shared, tenant, 1) for tenant in "abc")) == [now + 1] * 3
