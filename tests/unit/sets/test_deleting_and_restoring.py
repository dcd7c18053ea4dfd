"""`--cascade=orphan` and a status from a backup, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import RemovalError
from applygate.engine.contract import read_stored
from applygate.model import conditions
from applygate.model.results import Request
from tests.support import manifests as m

pytestmark = pytest.mark.looptime(start=0)


async def test_orphaning_outlives_its_finalizer_and_a_restart(world):
    app = world.set(m.config_map("a"))
    await sleep(1)
    world.outcomes["orphan", "a"] = RemovalError("the server is away", lasting=False)
    app.metadata["finalizers"] = ["orphan"]
    app.delete()
    app.metadata["finalizers"] = []
    app.delete()
    await sleep(1)
    await app.kill()
    assert app.status["orphaning"] and not app.finalized
    world.outcomes.clear()
    app.start()
    await sleep(60)
    assert app.finalized and "a" in world.cache and world.times("delete") == []


@pytest.mark.parametrize(("stored", "restored"), [("before", True), ("now", False), (None, False)])
async def test_a_status_of_another_uid_is_a_restore_and_is_not_ready(world, stored, restored):
    app = world.set(m.config_map("a"))
    await sleep(1)
    await app.kill()
    app.metadata["uid"] = "now"
    app.status |= {"observedUID": stored} if stored else {}
    found = read_stored(app.body)
    assert found.lost == found.restored == Request.of(app.body).is_new(app.status) == restored
    app.start()
    first = (await app.controller.reconcile()).status
    assert conditions.holds(first, "Ready") != restored
    assert read_stored(app.body | {"status": first}).restored == restored
    await sleep(5)
    assert (app.state, app.status["observedUID"]) == ("Succeeded", "now")
