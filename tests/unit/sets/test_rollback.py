"""Stored releases and rollbacks, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import ApplyError
from applygate.kube.errors import ApiError
from applygate.model import names
from tests.support import manifests as m
from tests.support.promises import condition, entries, is_true
from tests.support.space import detail, message

pytestmark = pytest.mark.looptime(start=0)

B = m.config_map("b")


def a(value):
    return m.config_map("a", {"value": value})


async def ship(app, revision, *more, **spec):
    app.edit(a(revision), *more, revision=revision, **spec)
    await sleep(2)


async def good(world, *more, **spec):
    app = world.set(a("1"), *more, revision="1", **spec)
    await sleep(2)
    return app


async def fails(world, app, *more, revision="2", reason="Invalid"):
    """Ship a release whose `a` is written, and whose `bad` is refused."""
    world.outcomes["apply", "bad"] = ApplyError(reason, "it has no ports")
    await ship(app, revision, m.config_map("bad"), *more)


async def ask(app, value):
    app.annotate(names.ROLLBACK_TO, value)
    await sleep(2)


def stored(app):
    return [each["number"] for each in app.status["history"] if "sha256" in each]


def value(world):
    return world.applied["a"]["data"]["value"]


async def test_releases_of_many_sets_at_once_are_all_stored_without_delay(world):
    apps = [world.set(m.config_map(f"c{number}"), name=f"app-{number}") for number in range(20)]
    await sleep(1)
    assert [stored(app) for app in apps] == [[1]] * 20


async def test_an_archive_whose_reply_was_lost_counts_as_stored_on_the_retry(world):
    world.store.lost_replies = 1
    app = world.set(a("1"))
    await sleep(5)
    assert stored(app) == [1] and len(world.store.secrets) == 1


async def test_a_release_is_stored_only_after_ready_and_only_once(world):
    world.health["a"] = "InProgress"
    app = await good(world)
    assert not world.store.archives
    world.turn("a", "Current")
    await sleep(1)
    await app.kill()
    app.start()
    await sleep(3600)
    assert stored(app) == [1] and len(world.store.archives) == 1


async def test_a_release_is_stored_although_the_next_one_follows_at_once(world):
    world.store.seconds = 30
    app = await good(world, onFailure="Rollback")
    await fails(world, app)
    await sleep(5)
    assert value(world) == "1", "the next release waits for the store"
    await sleep(5)
    assert app.state == "ApplyFailed stalled" and "(rolling back to revision 1" in message(app.body)
    await sleep(30)
    assert (app.state, value(world)) == ("RolledBack stalled", "1")


@pytest.mark.parametrize(
    ("keep", "kept", "listed"), [(0, [], 5), (2, [8, 7], 5), (7, [8, 7, 6, 5, 4, 3, 2], 8)]
)
async def test_only_so_many_are_kept(world, keep, kept, listed):
    app = await good(world, keepReleases=keep)
    for number in range(2, 9):
        await ship(app, str(number))
    assert (stored(app), len(world.store.archives), len(app.status["history"])) == (kept, keep, listed)


async def test_the_last_good_release_outlives_any_number_of_bad_ones(world):
    app = await good(world, keepReleases=1)
    for number in range(2, 12):
        await fails(world, app, revision=str(number))
    assert [each["number"] for each in app.status["history"]] == [11, 10, 9, 8, 7, 1] and stored(app) == [1]
    await ask(app, "1")
    assert value(world) == "1"


async def test_the_archives_go_with_the_set(world):
    app = await good(world)
    app.delete()
    await sleep(1)
    assert app.finalized and not world.store.archives


async def test_a_failure_to_store_is_one_warning_and_is_tried_again(world):
    world.store.error = ApiError(403, "no right")
    app = await good(world)
    await sleep(3600)
    assert app.state == "Succeeded" and [each.reason for each in app.events] == ["StoreFailed"]
    world.store.error = None
    await sleep(601)
    assert stored(app) == [1]


async def test_a_running_release_whose_archive_is_lost_is_stored_again(world):
    app = await good(world)
    world.store.secrets.clear()
    [listener] = world.store.listeners.values()
    listener.note_deleted(app.status["history"][0]["sha256"][:16])
    await sleep(1)
    assert world.store.archives == {app.status["history"][0]["sha256"][:16]}


async def test_a_rollback_keeps_the_failure_in_sight_through_a_restart_and_hands_it_back(world):
    app = await good(world, onFailure="Rollback")
    await fails(world, app, B)
    for _ in range(2):
        assert (app.state, app.status["rolledBackTo"], value(world)) == ("RolledBack stalled", 1, "1")
        assert all(
            words in message(app.body) for words in ("revision 1", "revision 2", "Invalid", "no ports")
        )
        assert condition(app.body, "Applied")["reason"] == "Invalid" and is_true(app.body, "Healthy")
        assert detail(app.body, "bad")["apply"]["message"] == "it has no ports" and "b" not in world.cache
        assert (
            app.status["rollback"]["state"] == "Succeeded"
            and "no ports" in app.status["history"][0]["message"]
        )
        tasks = len(world.tasks)
        await app.kill()
        app.start()
        await sleep(3600)
        assert len(world.tasks) == tasks
    app.annotate(names.REQUESTED_AT, "again")
    await sleep(3600)
    assert (app.state, value(world)) == ("RolledBack stalled", "1"), "a retry that fails is rolled back too"
    assert len(world.tasks) > tasks


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        ("Immutable", "RolledBack"),
        ("AdmissionDenied", "RolledBack"),
        ("UnknownKind", "RolledBack"),
        ("Forbidden", "ApplyFailed"),
        ("OwnedByOther", "ApplyFailed"),
    ],
)
async def test_only_a_failure_of_the_release_itself_rolls_back(world, reason, state):
    app = await good(world, onFailure="Rollback")
    await fails(world, app, reason=reason)
    await sleep(3600)
    assert app.state == f"{state} stalled"


@pytest.mark.parametrize(
    ("health", "seconds", "cause"), [("Failed", 1, "Unhealthy"), ("InProgress", 601, "TimedOut")]
)
async def test_ill_health_rolls_back(world, health, seconds, cause):
    app = await good(world, onFailure="Rollback")
    world.health["b"] = health
    await ship(app, "2", B)
    await sleep(seconds + 2)
    assert app.state == "RolledBack stalled" and cause in message(app.body) and is_true(app.body, "Applied")


async def test_a_release_that_has_written_nothing_or_has_succeeded_stays(world):
    app = await good(world, onFailure="Rollback")
    world.outcomes["apply", "a"] = ApplyError("Invalid", "no")
    await ship(app, "2")
    assert app.state == "ApplyFailed stalled"
    del world.outcomes["apply", "a"]
    await sleep(60)
    world.turn("a", "Failed")
    await sleep(3600)
    assert app.state == "Unhealthy stalled"


async def test_no_rollback_begins_while_a_job_runs_or_the_set_is_suspended(world):
    app = await good(world, onFailure="Rollback")
    await fails(world, app, m.job("migrate"))
    assert "not rolled back: waiting for Job shop/migrate to end" in message(app.body)
    app.annotate(names.SUSPEND, "looking")
    world.change("migrate", finished="Succeeded")
    await sleep(60)
    assert "rolledBackTo" not in app.status
    app.annotate(names.SUSPEND, None)
    await sleep(2)
    assert app.state == "RolledBack stalled"


async def test_with_nothing_stored_it_stays_and_says_why(world):
    app = await good(world, onFailure="Rollback", keepReleases=0)
    await fails(world, app)
    assert message(app.body).endswith("revision 1 (release 1) is not stored, as spec.keepReleases is 0)")


@pytest.mark.parametrize(("automatic", "left"), [(True, {"login", "db", "w"}), (False, set())])
async def test_what_a_rollback_leaves_alone(world, automatic, left):
    rerun = {names.RERUN: "OnChange"}
    untouched = [
        m.job("migrate", notes=rerun),
        m.crd("example.com"),
        m.obj(m.API, "WaitGate", "gate", spec={}),
    ]
    app = await good(world, *untouched, onFailure="Rollback" if automatic else "Stay")
    world.change("migrate", finished="Succeeded")
    data = m.secret("login", {"k": "v"}), m.stateful_set("db"), m.obj("example.com/v1", "Widget", "w")
    untouched[1] = m.crd("example.com", versions=("v1", "v2"))
    world.health["gate"] = "InProgress"
    await fails(world, app, *untouched, *data, B)
    world.change("migrate", finished="Failed")
    began = world.now
    await (sleep(2) if automatic else ask(app, "1"))
    assert app.status["rollback"]["state"] == "Succeeded"
    assert {name for at, verb, name in world.tasks if at >= began and verb == "apply"} == {"a"}
    assert world.cache.keys() == {"a", "migrate", "gate", "widgets.example.com"} | left
    assert {id_.name for id_ in entries(app.body)} == world.cache.keys()
    await ship(app, "3")
    assert world.cache.keys() <= {"a", "widgets.example.com"}


@pytest.mark.parametrize(
    ("change", "ends"),
    [
        (lambda app: app.edit(suspend=True), False),
        (lambda app: app.annotate(names.ROLLBACK_TO, None), False),
        (lambda app: app.annotate(names.ROLLBACK_TO, "99"), False),
        (lambda app: app.edit(timeout="1h"), False),
        (lambda app: app.edit(revision="3"), False),
        (lambda app: app.edit(a("2"), B, revision="3"), True),
        (lambda app: app.annotate(names.REQUESTED_AT, "again"), True),
        (lambda app: app.annotate(names.ROLLBACK_TO, "2"), True),
    ],
)
async def test_what_ends_a_rollback(world, change, ends):
    app = await good(world)
    await ship(app, "2")
    await ask(app, "1 first")
    assert (value(world), app.status["lastHandledRollback"]) == ("1", "1 first")
    change(app)
    await sleep(3600)
    assert (value(world), app.state) == (("2", "Succeeded") if ends else ("1", "RolledBack stalled"))


@pytest.mark.parametrize(
    ("asked", "words"), [("2", "never succeeded"), ("7 x", "has no release 7"), ("last", "must be a number")]
)
async def test_a_request_that_cannot_be_carried_out_is_echoed_with_the_reason(world, asked, words):
    app = await good(world)
    await fails(world, app)
    await ask(app, asked)
    assert app.status["lastHandledRollback"] == asked and words in app.status["rollbackError"]
    assert app.state == "ApplyFailed stalled" and app.events[-1].reason == "RollbackRefused"


async def test_a_rollback_whose_archive_is_lost_does_not_bring_the_bad_release_back(world):
    app = await good(world, onFailure="Rollback")
    await fails(world, app)
    await app.kill()
    world.store.secrets.clear()
    app.start()
    await sleep(3600)
    assert value(world) == "1" and "applygate-system are gone" in message(app.body)


async def test_the_next_failure_goes_back_to_what_ran_and_not_to_what_a_person_rolled_away_from(world):
    app = await good(world, onFailure="Rollback")
    await ship(app, "2")
    await ask(app, "1")
    await fails(world, app, revision="3")
    assert (app.status["rolledBackTo"], value(world)) == (1, "1")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("rolled_back", [False, True])
async def test_a_spec_that_does_not_render_leaves_the_running_release_repaired(world, restart, rolled_back):
    app = await good(world, B, onFailure="Rollback")
    if rolled_back:
        await fails(world, app)
    app.edit(revision="broken", manifestsYaml="kind: [")
    await sleep(1)
    if restart:
        await app.kill()
        app.start()
    world.change("a")
    await sleep(60)
    assert value(world) == "1" and world.cache.keys() == {"a", "b"} and "RenderFailed" in str(app.status)
    assert not is_true(app.body, "Ready") and is_true(app.body, "Stalled")


async def test_a_half_applied_release_is_not_repaired_to_the_one_before(world):
    app = await good(world, B)
    await fails(world, app, B)
    app.edit(revision="broken", manifestsYaml="kind: [")
    world.change("b")
    await sleep(60)
    assert "b" not in world.cache and value(world) == "2"


@pytest.mark.parametrize("order", [("cause", "ship"), ("ship", "cause")])
async def test_the_change_cause_is_recorded_whether_it_comes_before_or_after_the_apply(world, order):
    app = await good(world)
    app.annotate(names.CHANGE_CAUSE, "first")
    await sleep(1)
    for each in order:
        app.annotate(names.CHANGE_CAUSE, "second") if each == "cause" else app.edit(revision="2")
        await sleep(1)
    assert [each["changeCause"] for each in app.status["history"]] == ["second", "first"]


@pytest.mark.parametrize("preflight", [False, True])
async def test_what_a_refused_release_does_not_change_is_still_repaired(world, preflight):
    late = m.config_map("late", notes=m.wave(1))
    app = await good(world, late, preflight=preflight)
    world.outcomes["preflight", "bad"] = ApplyError("Invalid", "it has no ports")
    await fails(world, app, late)
    world.change("late")
    await sleep(1)
    assert "late" in world.cache and value(world) == ("1" if preflight else "2")
