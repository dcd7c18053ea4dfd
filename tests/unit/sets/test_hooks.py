"""Helm's hooks over a set's life, on a virtual clock."""

from asyncio import sleep

import pytest

from applygate.actions.outcomes import ApplyError
from applygate.model import names
from applygate.plan import installs
from tests.support import manifests as m
from tests.support.promises import condition, entries

pytestmark = pytest.mark.looptime(start=0)

APP = m.config_map("app")


def job(name, when, weight=None):
    return m.job(name, notes=m.hook(when, weight))


CHART = (
    APP,
    job("seed", "post-install"),
    job("backup", "pre-upgrade"),
    job("schema", "post-install,pre-upgrade"),
)
LEAVING = APP, job("drain", "pre-delete"), job("sweep", "post-delete")


@pytest.fixture(autouse=True)
def found_in_the_world(world, monkeypatch):
    async def find(body):
        return {"metadata": {}} if body["metadata"]["name"] in world.cache else None

    monkeypatch.setattr(installs, "finder", lambda *_: find)


async def done(world, seconds=3):
    """What is applied, and with a `-` deleted, from the last call until some seconds from now."""
    await sleep(seconds)
    tasks, world.tasks = world.tasks, []
    return [
        ("-" if verb == "delete" else "") + name
        for _, verb, name in tasks
        if verb in ("apply", "redo", "delete")
    ]


async def restart(app):
    await app.kill()
    app.start()


def told(app):
    return [(each.reason, each.message) for each in app.events if each.reason.startswith("Hook")]


async def deleted(world, *bodies, **spec):
    app = world.set(*bodies, **({"helmHooks": ["delete"]} | spec))
    await done(world)
    app.delete()
    return app


async def test_a_release_keeps_its_event_and_the_next_is_an_upgrade(world):
    app = world.set(*CHART)
    assert await done(world) == ["app", "schema", "seed"]
    assert "backup" not in {id_.name for id_ in entries(app.body)}
    await restart(app)
    app.annotate(names.REQUESTED_AT, "again")
    app.edit(timeout="1h")
    assert await done(world) == [] and app.state == "Succeeded"

    app.edit(revision="2")
    assert await done(world) == ["backup", "schema"] and app.state == "Succeeded"
    assert [id_.name for id_, each in entries(app.body).items() if each.idle] == ["seed"]
    assert [each["event"] for each in app.status["history"]] == ["Upgrade", "Install"]
    app.edit(*CHART[:1], *CHART[2:])
    assert await done(world) == ["backup", "schema", "-seed"]


async def test_releases_are_installs_until_one_succeeds_whatever_they_have_created(world):
    world.health["schema"] = "Failed"
    app = world.set(*CHART)
    assert await done(world) == ["app", "schema"]
    await restart(app)
    world.turn("schema", "Current")
    app.edit(revision="2")
    assert await done(world) == ["schema", "seed"] and app.status["installed"]


@pytest.mark.parametrize(("there", "expected"), [("app", "backup schema app"), ("seed", "app schema seed")])
async def test_a_set_that_finds_an_object_other_than_a_hook_is_installed(world, there, expected):
    world.write(there, "")
    world.set(*CHART)
    assert await done(world) == expected.split()


async def test_a_release_that_an_earlier_operator_began_keeps_all_its_hooks(world, monkeypatch):
    async def unknown(*_):
        return None

    world.health["backup"] = "InProgress"
    with monkeypatch.context() as earlier:
        earlier.setattr(installs, "event_of", unknown)
        app = world.set(*CHART)
        assert await done(world) == ["backup", "schema"]
    await restart(app)
    world.turn("backup", "Current")
    assert await done(world) == ["app", "seed"] and app.state == "Succeeded"
    app.edit(revision="2")
    assert await done(world) == ["backup", "schema"]


async def test_hooks_go_in_turn_and_only_runs_are_waited_for(world):
    world.health |= {"a": "InProgress", "b": "InProgress"}
    server = m.deployment("a", notes=m.hook("pre-install"))
    world.set(
        m.config_map("c", notes=m.hook("pre-install")),
        job("b", "pre-install"),
        server,
        job("z", "pre-install", -1),
        APP,
    )
    assert await done(world) == ["z", "a", "b"]
    world.turn("b", "Current")
    assert await done(world) == ["c", "app"]


async def test_tests_gate_each_release_and_a_rollback_runs_no_hook(world):
    app = world.set(*CHART, job("a-test", "test-success", -5), helmHooks=["test"], onFailure="Rollback")
    assert await done(world) == ["app", "schema", "seed", "a-test"]
    world.health["a-test"] = "Failed"
    app.edit(m.config_map("app", {"new": "yes"}), *app.spec["manifests"][1:])
    assert await done(world) == ["backup", "schema", "app", "a-test"]
    world.change("a-test", finished="Failed")
    for name in ("backup", "schema", "seed"):
        world.change(name, finished="Succeeded")
    assert await done(world) == ["app"] and app.state == "RolledBack stalled"


async def test_delete_hooks_run_around_the_objects_and_a_kill_repeats_none(world):
    world.health |= {"drain": "InProgress", "sweep": "InProgress"}
    app = await deleted(world, *LEAVING)
    assert await done(world) == ["drain"] and app.state == "Deleting"
    await restart(app)
    world.turn("drain", "Current")
    assert await done(world) == ["-drain", "-app", "sweep"]
    await restart(app)
    assert await done(world) == [] and not app.finalized
    world.turn("sweep", "Current")
    assert await done(world) == ["-sweep"] and app.finalized and not world.store.archives


async def test_a_job_runs_for_each_event_that_names_it(world):
    await deleted(world, APP, job("hook", "pre-install"), job("hook", "pre-delete,post-delete"))
    assert await done(world) == ["hook", "-hook", "-app", "hook", "-hook"]


@pytest.mark.parametrize(
    ("health", "refusal", "words"),
    [
        ("Failed", None, "Job shop/drain"),
        ("InProgress", None, "timed out after 1m"),
        ("Current", ApplyError("Forbidden", "no such account"), "no such account"),
        ("Current", ApplyError("NamespaceNotFound", "it is going"), "it is going"),
        ("Current", ApplyError("Unavailable", "no answer"), "timed out"),
    ],
)
@pytest.mark.parametrize("way_out", [{"helmHooks": []}, {"deletionPolicy": "Orphan"}])
async def test_a_failed_pre_delete_hook_keeps_the_objects(world, health, refusal, words, way_out):
    world.health["drain"], world.outcomes["apply", "drain"] = health, refusal
    app = await deleted(world, *LEAVING, job("later", "pre-delete", 1), timeout="1m")
    assert set(await done(world, 300)) == {"drain"} and "app" in world.cache and not app.finalized
    await restart(app)
    assert set(await done(world, 300)) <= {"drain"}
    stalled = condition(app.body, "Stalled")
    assert stalled["reason"] == "HookFailed" and words in stalled["message"]
    app.edit(**way_out)
    await sleep(5)
    assert app.finalized and ("app" in world.cache) == ("deletionPolicy" in way_out)


async def test_a_failed_pre_delete_hook_runs_again_on_request(world):
    world.health["drain"] = "Failed"
    app = await deleted(world, *LEAVING)
    await sleep(30)
    app.annotate(names.REQUESTED_AT, "again")
    await sleep(1)
    assert world.times("redo", "drain") and not app.finalized
    world.turn("drain", "Current")
    await sleep(5)
    assert app.finalized and not world.cache


async def test_a_failed_post_delete_hook_holds_nothing_up(world):
    world.health["sweep"] = "Failed"
    app = await deleted(world, *LEAVING)
    await sleep(5)
    assert app.finalized and not world.cache
    assert [reason for reason, _ in told(app)] == ["HooksSucceeded", "HookFailed"]


@pytest.mark.parametrize("spec", [{"deletionPolicy": "Orphan"}, {"helmHooks": ["test"]}, {"suspend": True}])
async def test_when_no_delete_hook_runs(world, spec):
    app = await deleted(world, *LEAVING, **spec)
    assert not {"drain", "sweep"} & set(await done(world)) and app.finalized


async def test_a_set_that_never_got_its_objects_runs_no_delete_hook(world):
    world.outcomes["apply", "app"] = ApplyError("OwnedByOther", "it belongs to another set")
    app = await deleted(world, *LEAVING)
    assert "drain" not in await done(world) and app.finalized and told(app)[0][0] == "HooksSkipped"


@pytest.mark.parametrize("keep", [0, 1])
async def test_a_spec_that_does_not_render_leaves_the_stored_hooks(world, keep):
    app = world.set(*LEAVING, helmHooks=["delete"], keepReleases=keep)
    await done(world)
    app.edit(manifestsYaml="{")
    await restart(app)
    await done(world)
    app.delete()
    assert ("drain" in await done(world)) == bool(keep) and app.finalized
    assert told(app)[0][0] == ("HooksSucceeded" if keep else "HooksSkipped")


async def test_no_delete_hook_replaces_what_is_kept(world):
    kept = m.config_map("data", notes={names.PRUNE: "Never"})
    app = await deleted(world, kept, m.config_map("data", notes=m.hook("pre-delete,post-delete")))
    assert "data" not in await done(world) and app.finalized and "data" in world.cache
