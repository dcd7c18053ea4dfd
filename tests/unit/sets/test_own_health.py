"""Whose health counts for a release, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import DriftResult, Waiting
from tests.support import manifests as m
from tests.support import promises

pytestmark = pytest.mark.looptime(start=0)

A, LATE = m.config_map("a"), m.config_map("late", notes=m.wave(1))


async def unfinished(world, **spec):
    world.health["a"] = "InProgress"
    app = world.set(m.deployment("a"), LATE, **spec)
    await sleep(1)
    return app


@pytest.mark.parametrize("mode", ["Repair", "Report", "Ignore"])
@pytest.mark.parametrize("change", [{"fields_hash": "undone"}, {"owner": ""}])
async def test_the_health_of_other_content_starts_no_wave(world, mode, change):
    app = await unfinished(world, drift={"mode": mode})
    world.outcomes["apply", "a"] = Waiting("so that the change stays")
    world.health["a"] = "Current"
    world.change("a", **change)
    await sleep(60)
    assert world.times("apply", "late") == [] and app.status["history"][0]["outcome"] == "Progressing"
    assert promises.is_true(app.body, "Drifted") == (mode != "Ignore")


async def test_a_suspended_set_is_not_ready_on_other_content(world):
    world.health["a"] = "InProgress"
    app = world.set(A)
    await sleep(1)
    app.edit(suspend=True)
    world.health["a"] = "Current"
    world.change("a", fields_hash="undone")
    await sleep(60)
    assert not promises.is_true(app.body, "Ready") and app.status["history"][0]["outcome"] == "Progressing"
    assert "it was changed. Its health does not count" in promises.condition(app.body, "Healthy")["message"]


async def test_a_failure_of_other_content_is_not_the_releases_either(world):
    app = await unfinished(world, drift={"mode": "Report"})
    world.health["a"] = "Failed"
    world.change("a", fields_hash="undone")
    await sleep(60)
    assert app.state == "Progressing"


async def test_a_change_that_proves_harmless_holds_nothing_up(world):
    app = await unfinished(world, drift={"mode": "Report"})
    world.change("a", fields_hash="shared")
    world.outcomes["inspect", "a"] = DriftResult(world.cache["a"].version, "replicas were scaled up")
    world.turn("a", "Current")
    await sleep(1)
    assert app.state == "Succeeded"


@pytest.mark.parametrize("additions", ["Report", "Ignore"])
async def test_an_addition_counts_against_the_release_that_it_came_during_and_not_the_next(world, additions):
    app = await unfinished(world, drift={"additions": additions})
    world.outcomes["inspect", "a"] = DriftResult(hash("env"), None, "applied", additions="env was added")
    world.health["a"] = "Current"
    world.change("a", by_hand="env")
    await sleep(60)
    assert "env was added" in promises.condition(app.body, "Ready")["message"]
    assert promises.is_true(app.body, "Drifted") == (additions == "Report")
    await app.kill()
    app.start()
    await sleep(60)
    assert app.state == "Progressing"
    app.edit(revision="next")
    await sleep(1)
    assert app.state == "Succeeded"


async def test_once_a_release_has_succeeded_drift_leaves_it_ready(world):
    app = world.set(A, drift={"mode": "Report"})
    await sleep(1)
    world.change("a", fields_hash="edited")
    await sleep(60)
    assert app.state == "Succeeded" and promises.is_true(app.body, "Drifted")


async def test_once_a_release_has_succeeded_no_health_holds_up_its_repair(world):
    world.set(A, LATE)
    await sleep(1)
    world.turn("a", "Failed")
    world.change("late")
    await sleep(1)
    assert "late" in world.cache


async def test_until_then_a_repair_waits_for_the_earlier_waves(world):
    world.health["late"] = "InProgress"
    world.set(A, LATE)
    await sleep(1)
    world.turn("a", "InProgress")
    world.change("late")
    await sleep(60)
    assert "late" not in world.cache
    world.turn("a", "Current")
    await sleep(1)
    assert "late" in world.cache
