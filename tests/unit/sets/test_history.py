"""What the history records, where a rollback goes by default, and what holds it, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import Applied, ApplyError
from applygate.cli.releases import preview
from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.objects import ObjectId
from applygate.plan import changes
from applygate.plan.releases import History
from applygate.sets.rollback.rules import RollbackAnnotation
from tests.support import manifests as m
from tests.support.space import message
from tests.unit.sets.test_rollback import B, a, ask, fails, good, ship, stored, value

pytestmark = pytest.mark.looptime(start=0)


def target(app):
    found = History.of(app.status).rollback_target
    return found and found.number


async def test_a_rollback_skips_builds_with_the_same_objects_and_then_goes_further_back(world):
    app = await good(world)
    await ship(app, "2")
    await ship(app, "3")
    app.edit(revision="4")
    await sleep(2)
    assert target(app) == 2
    await ask(app, "2")
    assert target(app) == 1
    await ask(app, "1")
    assert target(app) is None
    await ship(app, "5")
    assert target(app) == 1, "2, 3 and 4 were rolled back from"


async def test_a_release_that_wrote_nothing_is_not_what_a_rollback_undoes(world):
    app = await good(world)
    await ship(app, "2")
    app.edit(revision="3", manifestsYaml="{")
    await sleep(2)
    assert target(app) == 1
    app.edit(manifestsYaml=None)
    await fails(world, app, revision="4")
    assert target(app) == 2


async def test_builds_with_the_same_objects_do_not_push_out_the_release_before_them(world):
    app = await good(world, keepReleases=2)
    await ship(app, "2")
    for build in range(3, 10):
        app.edit(revision=str(build))
        await sleep(2)
    assert stored(app) == [9, 1] and target(app) == 1


async def test_failed_attempts_do_not_push_out_stored_releases(world):
    app = await good(world, keepReleases=3)
    await ship(app, "2")
    for attempt in range(3, 12):
        await fails(world, app, revision=str(attempt))
    assert stored(app) == [2, 1]


async def test_a_store_that_fails_makes_room_but_keeps_the_last_stored_release(world):
    app = await good(world, keepReleases=3)
    await ship(app, "2")
    await ship(app, "3")
    world.store.error = ApiError(403, "exceeded quota")
    await ship(app, "4")
    assert app.state == "Succeeded" and stored(app) == [3, 2] and len(world.store.archives) == 2
    app.edit(keepReleases=1)
    await sleep(2)
    assert stored(app) == [3] and len(world.store.archives) == 1
    world.store.error = None
    await sleep(60)
    assert stored(app) == [4] and len(world.store.archives) == 1


@pytest.mark.parametrize("second", [{}, {"manifestsYaml": "{"}], ids=["same objects", "does not render"])
async def test_a_second_push_does_not_disarm_on_failure(world, second):
    app = await good(world, onFailure="Rollback", timeout="1m")
    world.health["a"] = "InProgress"
    await ship(app, "2")
    app.edit(revision="3", **second)
    await sleep(70)
    assert (value(world), app.status["rolledBackTo"]) == ("1", 1)
    assert app.status["history"][0]["rolledBackBy"] == "onFailure"


async def test_a_rollback_holds_while_the_sources_of_the_fix_arrive(world):
    app = await good(world)
    await ship(app, "2")
    await ask(app, "1")
    app.edit(revision="3", manifestsYaml="{")
    await sleep(2)
    assert (app.state, app.status["rolledBackTo"]) == ("RenderFailed stalled", 1)
    app.edit(manifestsYaml=None)
    await sleep(2)
    assert (app.state, value(world)) == ("RolledBack stalled", "1")


async def test_a_refusal_that_lag_may_cause_neither_stalls_nor_rolls_back(world):
    app = await good(world, onFailure="Rollback")
    world.outcomes["apply", "b"] = ApplyError("Invalid", "unknown field", may_be_lag=True)
    await ship(app, "2", B)
    assert app.state == "ApplyFailed"
    world.outcomes["apply", "b"] = ApplyError("Invalid", "unknown field")
    await sleep(10)
    assert app.state == "RolledBack stalled"


async def test_a_release_does_not_inherit_a_cause_even_from_beyond_the_history(world):
    app = await good(world, keepReleases=0)
    app.annotate(names.CHANGE_CAUSE, "Fix a typo")
    await sleep(1)
    for number in range(2, 9):
        await ship(app, str(number))
        assert "changeCause" not in app.status["history"][0]


async def test_a_rollback_names_who_asked_and_the_secrets_and_crds(world):
    def crd(field):
        return m.crd("example.com", schema={"type": "object", "description": field})

    app = await good(world, m.secret("login", {"k": "revoked"}), m.secret("same", {"k": "v"}), crd("old"))
    await ship(app, "2", m.secret("login", {"k": "rotated"}), m.secret("same", {"k": "v"}), crd("new"))
    await ask(app, RollbackAnnotation(1, "ops@example.com", 'it "crashes"').write("token"))
    entry = app.status["history"][0]
    assert (entry["rolledBackBy"], entry["rollbackCause"]) == ("ops@example.com", 'it "crashes"')
    assert "values back: shop/login. These CRDs are left as they are: widgets." in message(app.body)


async def test_the_preview_undoes_each_release_since_the_target(world):
    async def release(revision, *bodies, **actions):
        for name, (action, *images) in actions.items():
            uid = world.cache[name].uid
            world.outcomes["apply", name] = Applied(uid, "applied", action=action, images=tuple(images))
        app.edit(*bodies, revision=revision, drift={"mode": "Ignore"})
        await sleep(10)

    app = await good(world, B)
    await release("2", a("2"), a=("changed", changes.Image("app", "v1", "v2")))
    await release("3", a("3"), a=("changed", changes.Image("app", "v2", "v3")))
    assert app.status["history"][1]["changes"] == {
        "changed": ["ConfigMap shop/a (app: v1 -> v2)"],
        "pruned": ["ConfigMap shop/b"],
    }
    found = preview.of(app.status, History.of(app.status).find(1))
    assert sorted((each.action, each.line) for each in found.changed) == [
        ("changed", "ConfigMap shop/a (app: v3 -> v1)"),
        ("created", "ConfigMap shop/b"),
    ]
    assert not found.gaps


def test_a_long_list_of_changes_keeps_the_secrets_and_counts_the_rest():
    recorded = None
    for number in range(300):
        kind = "Secret" if number == 299 else "ConfigMap"
        recorded = changes.added(recorded, [changes.of("changed", ObjectId("", kind, "shop", f"n{number}"))])
    assert (recorded["changed"][0], len(recorded["changed"]), recorded["omitted"]) == (
        "Secret shop/n299",
        30,
        270,
    )


def test_images_are_compared_by_container_and_read_back():
    before, after = (m.deployment("web", image) for image in ("r:5000/app:1", "r:5000/app@sha256:ab"))
    after["spec"]["template"]["spec"]["initContainers"] = [{"name": "init", "image": "tool"}]
    change = changes.Change("changed", "Deployment shop/web", changes.changed_images(before, after))
    assert change.line.endswith("(app: r:5000/app:1 -> r:5000/app@sha256:ab, init: none -> tool)")
    assert changes.read(changes.added(None, [change])) == [change]
