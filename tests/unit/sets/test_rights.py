"""When a change of rights is looked for and told, in virtual time."""

import asyncio

import pytest

from applygate.sets import rights

pytestmark = pytest.mark.looptime


async def test_it_rests_allows_for_lag_and_tells_nothing_of_churn():
    changed, reads, told, rules = asyncio.Event(), [], [], ["none"]

    async def read():
        reads.append(rules[0])
        return rules[0]

    task = asyncio.create_task(rights.follow(read, changed, lambda: told.append(rules[0]), poll=None))
    await asyncio.sleep(600)
    assert reads == told == ["none"]
    for _ in range(600):
        changed.set()
        await asyncio.sleep(0.1)
    await asyncio.sleep(60)
    assert len(reads) < 30 and told == ["none"]
    changed.set()
    await asyncio.sleep(0.5)
    rules[0] = "granted"
    await asyncio.sleep(0.5)
    assert told == ["none", "granted"]
    task.cancel()
