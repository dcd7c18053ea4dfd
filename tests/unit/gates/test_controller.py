"""The gate controller in virtual time, with scripted probes and no server."""

import pytest

from applygate.checks.evaluate import Verdict
from applygate.gates.controller import Gate
from applygate.kube.auth.credentials import Credentials
from applygate.kube.catalog import Catalog
from applygate.kube.client import Client
from applygate.kube.cluster import Cluster
from applygate.kube.watches import Watches
from applygate.model import conditions, names
from applygate.model.reasons import Reason
from applygate.probes.tools import ProbeTools
from applygate.workers.pool import Pool
from tests.support import manifests as m
from tests.support import promises

START = 1_900_000_000.0
MET = Verdict("Met", Reason.MET, "there")
ABSENT = Verdict("Pending", Reason.FIELD_ABSENT, "not yet")
FAILED = Verdict("Failed", Reason.CHECK_FAILED, "broken")


class ScriptedProbe:
    """Like a real probe, it keeps the verdict of its last read until it is touched."""

    cause = ""

    def __init__(self, truth, question, resumed):
        self._truth, self._resumed = truth, resumed
        self._must_read = True
        self.subject = question.name
        self.read_at, self.reads, self.due = 0.0, 0, None
        self.was_unmet = self.seen_unmet = self.closed = False

    def touch(self):
        self._must_read = True

    def reset_unmet(self):
        self.was_unmet = self.seen_unmet = False

    def forget_runs(self):
        pass

    async def catch_up(self, now, strict):
        pass

    def close(self):
        self.closed = True

    async def refresh(self, now):
        assert not self.closed
        if self._resumed:
            self._verdict = self._truth.snapshot[self.subject]
        elif self._must_read:
            self._verdict, self.read_at = self._truth.live[self.subject], now
            self.reads += 1
            self._truth.after_read(self.subject)
        self._must_read = self._resumed = False
        return self._verdict


class World:
    """One gate, its clock, and what a read of each of its targets would find."""

    def __init__(self, cluster):
        self.now = START
        self.live, self.snapshot, self.probes = {}, {}, {}
        self.after_read = lambda name: None
        self._tools = ProbeTools(cluster, Pool(1, 1 << 28), clock=lambda: self.now)

    def create(self, verdicts, **spec):
        self.live = dict(verdicts)
        checks = [m.check(m.config_map(name)) for name in verdicts]
        self.body = m.obj(m.API, "WaitGate", "g", namespace="shop", spec={"checks": checks, **spec})
        self.body["metadata"]["generation"] = 1
        self.restart()

    def restart(self):
        self.gate = Gate(self._tools, self.body, lambda: None, self._make_probe)

    def _make_probe(self, tools, account, question, wake, *, resumed):
        self.probes[question.name] = ScriptedProbe(self, question, resumed)
        return self.probes[question.name]

    def change(self, name, verdict):
        """Change a target, and let its watch say so. A write to `live` alone is a watch that is silent."""
        self.live[name] = verdict
        self.probes[name].touch()
        self.probes[name].was_unmet |= verdict != MET
        self.probes[name].seen_unmet |= verdict != MET

    def edit(self, **metadata):
        self.body["metadata"] |= metadata
        if "generation" in metadata:
            self.body["spec"]["revision"] = str(metadata["generation"])
        self.gate.update(self.body)

    async def at(self, seconds):
        """Run a pass at this time. Returns the phase, the reason, and the time of the next pass."""
        self.now = START + seconds
        result = await self.gate.reconcile()
        self.body["status"] = result.status
        promises.check(self.body)
        reason = conditions.find(result.status, "Ready")["reason"]
        return result.status["phase"], reason, result.again_at and result.again_at - START


@pytest.fixture
async def world(tmp_path):
    # There is no such kubeconfig, so any request would fail the test.
    client = Client(Credentials(str(tmp_path / "absent")))
    yield World(Cluster(client, Catalog(client), Watches(client, 60), ()))
    await client.close()


async def test_it_fails_at_the_timeout_and_still_opens_later(world):
    world.create({"a": ABSENT}, timeout="1m")
    assert await world.at(0) == ("Pending", "FieldAbsent", 60)
    assert await world.at(59.9) == ("Pending", "FieldAbsent", 60)
    assert await world.at(60) == ("Failed", "TimedOut", None)
    assert await world.at(61) == ("Failed", "TimedOut", None)
    world.change("a", MET)
    assert await world.at(500) == ("Open", "Open", None)


async def test_a_probe_that_is_due_before_the_timeout_sets_the_next_pass(world):
    world.create({"a": ABSENT}, timeout="1m")
    await world.at(0)
    world.probes["a"].due = START + 15
    assert await world.at(1) == ("Pending", "FieldAbsent", 15)


async def test_it_opens_once_all_checks_have_held_for_stable_for(world):
    world.create({"a": MET, "b": ABSENT}, stableFor="30s")
    assert await world.at(0) == ("Pending", "FieldAbsent", None)
    world.change("b", MET)
    assert await world.at(10) == ("Pending", "Stabilizing", 40)
    assert await world.at(39.9) == ("Pending", "Stabilizing", 40)
    assert await world.at(40) == ("Open", "Open", None)


async def test_a_break_between_two_passes_restarts_stable_for_once(world):
    world.create({"a": MET, "b": MET}, stableFor="30s")
    assert await world.at(0) == ("Pending", "Stabilizing", 30)
    world.change("b", ABSENT)
    world.change("b", MET)
    assert await world.at(20) == ("Pending", "Stabilizing", 50)
    assert await world.at(30) == ("Pending", "Stabilizing", 50)
    assert await world.at(50) == ("Open", "Open", None)


async def test_without_a_latch_it_closes_again_with_a_new_timeout(world):
    world.create({"a": MET}, timeout="1m")
    assert await world.at(0) == ("Open", "Open", None)
    world.change("a", ABSENT)
    assert await world.at(100) == ("Pending", "FieldAbsent", 160)


async def test_a_latched_gate_stays_open_and_stops_watching_even_after_a_restart(world):
    world.create({"a": MET}, latch=True)
    assert await world.at(0) == ("Open", "Open", None)
    assert world.probes.pop("a").closed
    world.live["a"] = FAILED
    assert await world.at(10) == ("Open", "Open", None)
    world.restart()
    assert await world.at(20) == ("Open", "Open", None)
    assert world.probes == {}


@pytest.mark.parametrize("edit", [{"generation": 2}, {"annotations": {names.REQUESTED_AT: "now"}}])
async def test_a_new_generation_or_request_undoes_the_latch(world, edit):
    world.create({"a": MET}, latch=True)
    await world.at(0)
    world.live["a"] = ABSENT
    world.edit(**edit)
    assert await world.at(10) == ("Pending", "FieldAbsent", None)


async def test_a_new_generation_gets_new_probes_and_a_new_timeout(world):
    world.create({"a": ABSENT}, timeout="1m")
    await world.at(0)
    assert await world.at(60) == ("Failed", "TimedOut", None)
    old = world.probes["a"]
    world.edit(generation=2)
    assert await world.at(70) == ("Pending", "FieldAbsent", 130)
    assert old.closed and not world.probes["a"].closed
    assert world.body["status"]["observedGeneration"] == 2


async def test_a_new_generation_must_be_stable_afresh(world):
    world.create({"a": MET}, stableFor="30s")
    await world.at(0)
    world.edit(generation=2)
    assert await world.at(30) == ("Pending", "Stabilizing", 60)


async def test_it_does_not_open_on_an_old_read(world):
    world.create({"a": MET, "b": ABSENT})
    await world.at(0)
    world.live["a"] = ABSENT
    world.change("b", MET)
    assert await world.at(10) == ("Pending", "FieldAbsent", None)
    assert [each["state"] for each in world.body["status"]["checks"]] == ["Pending", "Met"]


async def test_it_does_not_time_out_on_an_old_read(world):
    world.create({"a": ABSENT}, timeout="1m")
    await world.at(0)
    world.live["a"] = MET
    assert await world.at(30) == ("Pending", "FieldAbsent", 60)
    assert world.probes["a"].read_at == START, "a pass that changes no phase needs no read"
    assert await world.at(60) == ("Open", "Open", None)


@pytest.mark.parametrize("snapshot", [ABSENT, MET, FAILED])
async def test_a_restart_keeps_the_timeout_and_changes_no_phase_on_a_snapshot(world, snapshot):
    world.create({"a": ABSENT}, timeout="1m")
    await world.at(0)
    world.snapshot["a"] = snapshot
    world.restart()
    assert await world.at(45) == ("Pending", "FieldAbsent", 60)
    assert world.probes["a"].read_at == (0.0 if snapshot == ABSENT else START + 45)


async def test_it_does_not_open_on_checks_that_were_met_one_after_the_other(world):
    world.create({"a": MET, "b": ABSENT})
    world.after_read = lambda name: world.live.update(a=ABSENT, b=MET)
    assert await world.at(0) == ("Pending", "FieldAbsent", None)


@pytest.mark.parametrize("restless", ["a", "b", "ab"])
async def test_it_opens_beside_one_check_that_keeps_breaking_but_not_two(world, restless):
    def flap(_):
        for name in restless:
            world.probes[name].was_unmet = True

    world.create({"a": MET, "b": MET})
    world.after_read = flap
    assert await world.at(0) == (
        ("Pending", "Stabilizing", 1) if restless == "ab" else ("Open", "Open", None)
    )


async def test_opening_takes_one_read_of_each_check_after_the_last_is_met(world):
    world.create({"a": MET, "b": ABSENT})
    await world.at(0)
    world.change("b", MET)
    assert await world.at(1) == ("Open", "Open", None)
    assert [probe.reads for probe in world.probes.values()] == [2, 2]
    world.create({"c": MET})
    assert await world.at(2) == ("Open", "Open", None) and world.probes["c"].reads == 1


async def test_a_gap_in_a_watch_restarts_stable_for_but_closes_no_open_gate(world):
    world.create({"a": MET}, stableFor="30s")
    await world.at(0)
    world.probes["a"].was_unmet = True
    assert await world.at(10) == ("Pending", "Stabilizing", 40)
    await world.at(40)
    world.probes["a"].was_unmet = True
    assert await world.at(50) == ("Open", "Open", None)
    world.change("a", ABSENT)
    world.change("a", MET)
    assert await world.at(60) == ("Pending", "Stabilizing", 90)
