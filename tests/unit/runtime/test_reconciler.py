"""Which controllers run, whatever order their events come in. On a virtual clock."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest

from applygate.kube import resources
from applygate.kube.restores import Restores
from applygate.model import waitgate
from applygate.model.results import ReconcileResult
from applygate.runtime import metrics
from applygate.runtime.reconciler import Reconciler

pytestmark = pytest.mark.looptime


def gate(uid, version, generation=1):
    metadata = {"namespace": "shop", "name": "g", "uid": uid, "resourceVersion": str(version)}
    return resources.GATES.typed({"metadata": metadata | {"generation": generation}, "spec": {}})


class Rig:
    """Its controllers ask for a pass every minute, and report no status."""

    def __init__(self):
        self.open, self.passes, self.listed, self.posted = [], [], [], []
        self.meters, clock = metrics.Metrics({}), asyncio.get_running_loop().time
        rig = self

        class Controller:
            def __init__(self, body, wake):
                self.update(body)
                self.uid = body["metadata"]["uid"]
                rig.open.append(self.uid)

            def update(self, body):
                if body["spec"]:
                    waitgate.Spec.model_validate(body["spec"])

            async def reconcile(self):
                rig.passes.append(self.uid)
                await asyncio.sleep(1)
                return ReconcileResult(None, again_at=clock() + 59)

            def close(self):
                rig.open.remove(self.uid)

        async def list_(*_, **__):
            return self.listed

        cluster = SimpleNamespace(
            own=SimpleNamespace(list=list_), client=SimpleNamespace(restores=Restores())
        )
        recorder = SimpleNamespace(post=lambda *args: self.posted.append(args[-1].message))
        self.reconciler = Reconciler(cluster, resources.GATES, Controller, recorder, self.meters, clock)


@pytest.fixture
async def rig():
    rig = Rig()
    yield rig
    await rig.reconciler.close()
    assert rig.open == []


@pytest.mark.parametrize("gap", [0, 0.5, 5])
@pytest.mark.parametrize("places", list(itertools.combinations(range(4), 2)))
async def test_a_gate_that_is_created_again_runs_however_the_events_of_the_two_interleave(rig, places, gap):
    rig.reconciler.on_event("ADDED", gate("old", 1))
    old = iter([("MODIFIED", gate("old", 2, generation=2)), ("DELETED", gate("old", 3))])
    new = iter([("ADDED", gate("new", 4)), ("MODIFIED", gate("new", 5))])
    for place in range(4):
        await asyncio.sleep(gap)
        rig.reconciler.on_event(*next(old if place in places else new))
    await asyncio.sleep(10)
    rig.passes.clear()
    await asyncio.sleep(600)
    assert rig.open == ["new"] and rig.passes == ["new"] * 10 and len(rig.meters.samples) == 1


async def test_a_deleted_gate_is_closed_after_its_pass_and_has_no_other(rig):
    rig.reconciler.on_event("ADDED", gate("only", 1))
    await asyncio.sleep(0.5)
    rig.reconciler.on_event("DELETED", gate("only", 2))
    assert rig.open == ["only"]
    await asyncio.sleep(600)
    assert (rig.open, rig.passes, rig.meters.samples) == ([], ["only"], {})


async def test_an_earlier_gate_that_a_restore_brings_back_takes_over(rig):
    rig.reconciler.on_event("ADDED", gate("new", 9))
    rig.listed = [gate("old", 2)]
    rig.reconciler.on_event(None, *rig.listed)
    await rig.reconciler.sweep("", "")
    await asyncio.sleep(10)
    assert rig.open == ["old"]


async def test_an_event_that_cannot_be_read_is_reported_and_the_next_one_counts(rig):
    wrong = {"spec": {"checks": "hunter2"}}
    rig.reconciler.on_event("ADDED", gate("only", 1) | wrong)
    rig.reconciler.on_event("MODIFIED", gate("only", 2, generation=2))
    rig.reconciler.on_event("MODIFIED", gate("only", 3, generation=3) | wrong)
    await asyncio.sleep(10)
    assert rig.passes == ["only"] and "hunter2" not in str(rig.posted)
    assert [each.split(": ")[:2] for each in rig.posted] == [
        [f"generation {number} cannot be read", "spec.checks"] for number in (1, 3)
    ]
