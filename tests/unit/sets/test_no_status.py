"""Sets with an object whose controller reports nothing, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.checks.health import Health
from tests.support import manifests as m

pytestmark = pytest.mark.looptime(start=0)

SILENT = Health("InProgress", "no status", awaits_status=True)
UNJUDGED = Health("Current", judged=False)


def widget(size):
    return m.obj("example.com/v1", "Widget", "w", spec={"size": size})


@pytest.mark.parametrize(("health", "state"), [(SILENT, "TimedOut"), ("InProgress", "RolledBack")])
async def test_a_timeout_for_silence_alone_is_not_rolled_back(world, health, state):
    app = world.set(widget(1), onFailure="Rollback", timeout="1m")
    await sleep(2)
    app.edit(widget(2))
    world.health["w"] = health
    await sleep(90)
    assert app.state == f"{state} stalled"


@pytest.mark.parametrize("from_0_2", [False, True])
async def test_an_object_that_has_passed_does_not_wait_until_it_changes(world, from_0_2):
    world.health["w"] = UNJUDGED
    app = world.set(widget(1))
    await sleep(2)
    await app.kill()
    if from_0_2:
        app.status["inventory"] = [line.replace(" p=y", "") for line in app.status["inventory"]]
    world.health["w"] = SILENT
    app.start()
    await sleep(2)
    app.edit(widget(1), m.config_map("more"))
    await sleep(2)
    assert (app.state, app.status["summary"]["unjudged"]) == ("Succeeded", 1)
    app.edit(widget(2))
    await sleep(60)
    assert app.state == "Progressing"


async def test_an_object_that_is_created_again_has_not_passed(world):
    world.health["w"] = UNJUDGED
    app = world.set(widget(1))
    await sleep(2)
    world.health["w"] = SILENT
    world.change("w")
    await sleep(5)
    await app.kill()
    app.start()
    await sleep(5)
    assert "w" in world.cache and app.state == "Progressing"
