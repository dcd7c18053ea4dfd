"""A set's state machine, on a virtual clock: no sleep here takes real time."""

import itertools
from asyncio import sleep

import pytest

from applygate.actions.outcomes import ApplyError, RemovalError, Waiting
from applygate.actions.recover import Recovered
from applygate.model import names
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from tests.support import manifests as m
from tests.support import promises, virtual

pytestmark = pytest.mark.looptime(start=0)

A, B = m.config_map("a"), m.config_map("b")
LATE = m.config_map("late", notes=m.wave(1))


def pauses(times):
    return [after - before for before, after in itertools.pairwise(times)]


async def test_a_ready_set_takes_no_further_pass(world):
    app = world.set(A, B)
    await sleep(1)
    passes = app.passes
    await sleep(86_400)
    assert (app.state, app.passes, len(world.tasks)) == ("Succeeded", passes, 2)


async def test_nothing_is_written_until_the_inventory_is_stored(world):
    app = world.set(A)
    app.store_fails = True
    await sleep(60)
    assert app.passes > 3 and world.tasks == []
    app.store_fails = False
    await sleep(11)
    assert app.state == "Succeeded"


async def test_a_wave_waits_for_the_health_of_the_last_and_has_a_timeout_of_its_own(world):
    world.health = {"a": "InProgress", "late": "InProgress"}
    app = world.set(m.deployment("a"), LATE)
    await sleep(500)
    assert world.times("apply", "late") == []
    world.turn("a", "Current")
    await sleep(599)
    assert world.times("apply", "late") == [500] and app.state == "Progressing"
    await sleep(2)
    assert app.state == "TimedOut stalled"
    world.turn("late", "Current")
    await sleep(1)
    assert app.state == "Succeeded"


async def test_a_late_refusal_of_the_last_spec_is_not_why_the_next_one_stalls(world, monkeypatch):
    monkeypatch.setattr(virtual, "TASK_SECONDS", 5)
    world.outcomes["apply", "a"] = ApplyError("Invalid", "no")
    app = world.set(A)
    await sleep(1)
    app.edit(manifestsYaml="{")
    await sleep(60)
    reasons = [promises.condition(app.body, each)["reason"] for each in ("Ready", "Stalled")]
    assert reasons == ["ApplyFailed", "RenderFailed"]


async def test_the_timeout_and_a_failure_outlive_a_restart(world):
    world.outcomes["apply", "a"] = ApplyError("UnknownKind", "not served")
    app = world.set(A)
    await sleep(400)
    await app.kill()
    app.start()
    await sleep(199)
    assert app.state == "ApplyFailed" and "not served" in promises.condition(app.body, "Ready")["message"]
    await sleep(2)
    assert app.state == "ApplyFailed stalled"


async def test_a_refusal_is_retried_ever_more_slowly_until_it_passes(world):
    world.outcomes["apply", "a"] = ApplyError("Invalid", "no")
    app = world.set(A, B)
    await sleep(3600)
    gaps = pauses(world.times("apply", "a"))
    assert gaps[0] < 0.3 and gaps[:8] == sorted(gaps[:8]) and all(48 <= gap <= 60.1 for gap in gaps[9:])
    assert app.state == "ApplyFailed stalled" and len(world.times("apply", "b")) == 1
    world.outcomes.clear()
    await sleep(61)
    assert app.state == "Succeeded"


async def test_forbidden_is_tried_once_more_just_before_it_stalls(world):
    world.outcomes["apply", "a"] = ApplyError("Forbidden", "no right")
    app = world.set(A)
    await sleep(9.9)
    assert app.state == "ApplyFailed"
    await sleep(0.3)
    assert app.state == "ApplyFailed stalled" and world.times("apply")[-1] == pytest.approx(10, abs=0.1)


async def test_a_request_and_a_new_kind_each_end_the_pause(world):
    world.outcomes["apply", "a"] = ApplyError("UnknownKind", "not served")
    app = world.set(A)
    await sleep(300)
    [observer] = world.observers
    observer.listener.on_kinds(observer.awaited)
    await sleep(1)
    app.annotate(names.REQUESTED_AT, "now")
    await sleep(0.1)
    assert world.times("apply")[-2:] == [300, 301]


async def test_a_wait_ends_when_its_object_changes(world):
    app = world.set(A)
    await sleep(1)
    world.outcomes["apply", "a"] = Waiting("suspended", world.cache["a"].version, seconds=30, held=True)
    app.edit(m.config_map("a", {"new": "1"}))
    await sleep(10)
    assert app.state == "Suspended" and world.times("apply") == [0, 1]
    world.outcomes.clear()
    world.change("a", suspension=None)
    await sleep(0.1)
    assert app.state == "Succeeded"


@pytest.mark.parametrize("verb", ["apply", "delete"])
async def test_a_waiting_object_that_cannot_be_watched_is_polled_ever_more_slowly(world, verb):
    app = world.set(A, B)
    await sleep(1)
    world.watchable = False
    world.outcomes[verb, "b"] = Waiting("held", version=7, seconds=float("inf"), held=True)
    app.edit(A, *[m.config_map("b", {"new": "1"})] * (verb == "apply"))
    await sleep(600)
    assert 30 < len(world.times(verb, "b")) < 80
    world.outcomes.clear()
    await sleep(11)
    assert app.state == "Succeeded" and app.status["summary"].get("pruning") is None


async def test_an_apply_of_a_spec_that_changed_on_the_way_does_not_count(world):
    app = world.set(A)
    await sleep(0.005)
    app.edit(m.config_map("a", {"new": "1"}))
    await sleep(1)
    assert len(world.times("apply")) == 2 and app.state == "Succeeded"


async def test_preflight_holds_every_apply_until_all_have_passed(world):
    world.outcomes["preflight", "late"] = ApplyError("Invalid", "no")
    app = world.set(A, LATE, preflight=True)
    await sleep(100)
    assert app.state == "ApplyFailed stalled" and world.times("apply") == []
    world.outcomes.clear()
    await sleep(61)
    assert app.state == "Succeeded" and len(world.times("preflight", "a")) == 1


async def test_pruning_waits_for_health_and_goes_in_reverse_order(world):
    app = world.set(A, LATE)
    await sleep(1)
    world.health["b"] = "InProgress"
    app.edit(B)
    await sleep(99)
    assert world.times("delete") == []
    world.turn("b", "Current")
    await sleep(1)
    assert [name for _, verb, name in world.tasks if verb == "delete"] == ["late", "a"]
    assert app.state == "Succeeded" and len(app.status["inventory"]) == 1


async def test_pruning_gives_other_sets_time_to_claim_the_object(world):
    app = world.set(A, B)
    await sleep(10)
    app.edit(A)
    await sleep(60)
    assert world.times("delete") == [pytest.approx(11, abs=0.11)]


async def test_a_search_that_was_not_whole_is_made_again_beside_the_work(world):
    lost = Entry(ObjectId("", "ConfigMap", "shop", "b"), "v1", fields_hash="applied", leaving=True)
    world.write("b", names.owner_value(names.Key("shop", "app")))
    world.searches = [Recovered([], "429"), Recovered([], "429"), Recovered([lost])]
    app = world.set(A, status={"observedGeneration": 1, "unsearched": "429"})
    await sleep(3)
    assert app.state == "Succeeded" and app.status["unsearched"] == "429"
    await sleep(10)
    assert world.times("delete", "b") == [pytest.approx(6, abs=0.2)] and "unsearched" not in app.status


async def test_a_refused_prune_stalls_after_ten_seconds(world):
    world.outcomes["delete", "b"] = RemovalError("no right", lasting=True)
    app = world.set(A, B)
    await sleep(1)
    app.edit(A)
    await sleep(10.9)
    assert app.state == "PruneFailed"
    await sleep(0.3)
    assert app.state == "PruneFailed stalled"


@pytest.mark.parametrize(("policy", "verb"), [("Delete", "delete"), ("Orphan", "orphan")])
async def test_a_deleted_set_keeps_its_finalizer_until_its_objects_are_dealt_with(world, policy, verb):
    world.outcomes[verb, "a"] = RemovalError("away", lasting=False)
    app = world.set(A, deletionPolicy=policy, prune=False)
    await sleep(1)
    app.delete()
    await sleep(100)
    assert not app.finalized and world.times(verb)[0] == 1
    world.outcomes.clear()
    await sleep(61)
    assert app.finalized and ("a" in world.cache) == (policy == "Orphan")


async def test_a_spec_that_does_not_render_prunes_nothing(world):
    app = world.set(A, B)
    await sleep(1)
    app.edit({"kind": "ConfigMap"})
    await sleep(3600)
    assert app.state == "RenderFailed stalled" and len(world.tasks) == 2


async def test_repairs_back_off_in_a_fight_and_are_prompt_again_after_it(world):
    world.set(A)
    for _ in range(240):
        await sleep(0.5)
        world.change("a", fields_hash="edited")
    gaps = [round(gap) for gap in pauses(world.times("apply"))]
    assert max(gaps[:6]) <= 1 and gaps[6:] == [2, 4, 8, 16, 32]
    await sleep(1000)
    world.change("a", fields_hash="edited")
    await sleep(0.1)
    assert world.cache["a"].fields_hash == "applied"


async def test_reported_drift_stays_until_a_request_and_a_suspended_set_only_looks(world):
    app = world.set(A, drift={"mode": "Report"})
    await sleep(1)
    world.change("a", fields_hash="edited")
    await sleep(100)
    assert promises.is_true(app.body, "Drifted") and len(world.times("apply")) == 1
    app.edit(suspend=True)
    app.annotate(names.REQUESTED_AT, "now")
    await sleep(3600)
    assert app.state == "Suspended" and len(world.times("apply")) == 1
    app.edit(suspend=False)
    await sleep(1)
    assert app.state == "Succeeded" and not promises.is_true(app.body, "Drifted")


async def test_a_request_runs_a_failed_job_again_and_no_other(world):
    world.health["broken"] = "Failed"
    app = world.set(m.job("broken"), m.job("fine"))
    await sleep(100)
    assert app.state == "Unhealthy stalled"
    app.annotate(names.REQUESTED_AT, "now")
    await sleep(100)
    assert world.tasks[2:] == [(100, "redo", "broken")]


async def test_a_crowd_of_failures_is_tried_slowly_until_one_is_cured(world):
    crowd = [m.config_map(f"c{number}") for number in range(300)]
    world.outcomes = {("apply", f"c{number}"): ApplyError("AdmissionDenied", "no") for number in range(300)}
    app = world.set(*crowd)
    await sleep(100)
    tries, passes = len(world.tasks), app.passes
    await sleep(200)
    assert 2 < (len(world.tasks) - tries) / 200 < 5 and app.passes - passes < 70
    world.outcomes = {}
    await sleep(21)
    assert app.state == "Succeeded"
