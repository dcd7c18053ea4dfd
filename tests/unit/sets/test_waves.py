"""Waves of objects that have no status are applied in order."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import ApplyError, Waiting
from tests.support import manifests as m
from tests.support import virtual

pytestmark = pytest.mark.looptime(start=0)


def waves(count):
    return [m.config_map(f"c{number}", notes=m.wave(number)) for number in range(count)]


def applied(world):
    return [name for _, verb, name in world.tasks if verb == "apply"]


async def test_waves_go_one_after_the_other(world):
    app = world.set(*waves(30))
    await sleep(10)
    assert app.state == "Succeeded"
    assert applied(world) == [f"c{number}" for number in range(30)]
    assert len(set(world.times("apply"))) == 30


@pytest.mark.parametrize("outcome", [ApplyError("Invalid", "no"), Waiting("it is being deleted")])
async def test_a_wave_that_is_not_applied_holds_the_next(world, outcome):
    world.outcomes["apply", "c2"] = outcome
    app = world.set(*waves(5))
    await sleep(60)
    assert set(applied(world)) == {"c0", "c1", "c2"} and app.passes < 100
    del world.outcomes["apply", "c2"]
    await sleep(600)
    assert app.state == "Succeeded"


async def test_a_check_of_its_own_makes_a_kind_without_status_wait(world):
    world.health["c1"] = "InProgress"
    world.set(*waves(3), healthChecks=[{"target": {"name": "c1"}, "for": "jsonpath={.data.done}"}])
    await sleep(60)
    assert applied(world) == ["c0", "c1"]


async def test_an_earlier_wave_that_turns_unhealthy_stops_later_waves_at_once(world):
    world.set(m.deployment("web", notes=m.wave(-1)), *waves(100))
    await sleep(0.5)
    world.turn("web", "InProgress")
    await sleep(60)
    assert 0.45 < max(world.times("apply")) <= 0.5


async def test_a_slow_wave_does_not_keep_later_objects_from_the_next_release(world, monkeypatch):
    monkeypatch.setattr(virtual, "TASK_SECONDS", 30)
    app = world.set(*waves(2))
    await sleep(5)
    app.edit(waves(2)[1])
    await sleep(1)
    assert applied(world) == ["c0", "c1"]
