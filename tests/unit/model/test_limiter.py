import asyncio
import collections
import random

import pytest

from applygate.model.limiter import FairLimiter

pytestmark = pytest.mark.looptime


class Load:
    def __init__(self):
        self.seats, self.held, self.most, self.tasks = FairLimiter(192, 64), collections.Counter(), 0, []

    async def sit(self, group, member, seconds):
        async with self.seats.take(group, member):
            self.held[group] += 1
            self.most = max(self.most, self.held.total())
            assert self.held[group] <= 64
            try:
                await asyncio.sleep(seconds)
            finally:
                self.held[group] -= 1

    def start(self, *arguments):
        self.tasks.append(asyncio.create_task(self.sit(*arguments)))


@pytest.mark.parametrize(("groups", "members"), [(1, 1), (1, 20), (5, 3), (40, 2)])
async def test_a_newcomer_gets_a_seat_beside_those_that_are_stuck(groups, members):
    load = Load()
    for _ in range(40):
        for group in range(groups):
            for member in range(members):
                load.start(group, (group, member), 30)
    await asyncio.sleep(1)
    assert 32 <= load.held.total() < 192
    await asyncio.wait_for(load.sit("new", "set", 0), 0.1)
    if groups == 1:
        await asyncio.wait_for(load.sit(0, "sibling", 0), 0.1)
    await asyncio.gather(*load.tasks)
    assert load.most <= 192


@pytest.mark.parametrize("seed", range(3))
async def test_no_seat_is_lost_to_a_cancellation(seed):
    load, chance = Load(), random.Random(seed)
    for _ in range(1500):
        group = chance.randrange(6)
        load.start(group, (group, chance.randrange(4)), chance.choice((0, 1, 5)))
        if chance.random() < 0.3:
            chance.choice(load.tasks).cancel()
        if chance.random() < 0.02:
            await asyncio.sleep(chance.choice((0, 1)))
    ended = await asyncio.gather(*load.tasks, return_exceptions=True)
    assert not [each for each in ended if isinstance(each, Exception)]
    for _ in range(70):
        load.start("last", None, 10)
    await asyncio.sleep(1)
    assert load.held["last"] == 64
    await asyncio.gather(*load.tasks[-70:])
