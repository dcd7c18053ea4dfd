"""The time that a set of Argo CD's allows for the other half of a move, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import ApplyError
from tests.support import manifests as m

pytestmark = pytest.mark.looptime(start=0)

A, B = m.config_map("a"), m.config_map("b")


async def ready_set(world, by_argo, **spec):
    """A set with A and B, at second 100."""
    app = world.set(A, B, **spec)
    if by_argo:
        app.annotate("argocd.argoproj.io/tracking-id", "shop:applygate.dev/ManifestSet:shop/app")
    await sleep(100)
    return app


@pytest.mark.parametrize(
    ("by_argo", "timeout", "at"), [(False, "10m", 101), (True, "10m", 110), (True, "6s", 103)]
)
async def test_a_prune_waits_and_so_does_ready(world, by_argo, timeout, at):
    app = await ready_set(world, by_argo, timeout=timeout)
    app.edit(B)
    await sleep(at - 100.1)
    assert app.state == "Progressing"
    await sleep(1)
    assert (world.times("delete", "a"), app.state) == ([at], "Succeeded")


@pytest.mark.parametrize(("by_argo", "at"), [(False, 100), (True, 110)])
async def test_a_deletion_waits(world, by_argo, at):
    app = await ready_set(world, by_argo)
    app.delete()
    await sleep(60)
    assert world.times("delete", "a") == [at] and app.finalized


async def test_orphaning_does_not_wait(world):
    app = await ready_set(world, by_argo=True, deletionPolicy="Orphan")
    app.delete()
    await sleep(1)
    assert app.finalized


@pytest.mark.parametrize(("by_argo", "at_first"), [(False, "ApplyFailed stalled"), (True, "ApplyFailed")])
async def test_another_owner_shows_at_once_and_stalls_when_the_time_is_up(world, by_argo, at_first):
    app = await ready_set(world, by_argo)
    world.outcomes["apply", "c"] = ApplyError("OwnedByOther", "it belongs to another set")
    app.edit(A, B, m.config_map("c"))
    await sleep(9.9)
    assert app.state == at_first
    await sleep(0.3)
    assert app.state == "ApplyFailed stalled"
