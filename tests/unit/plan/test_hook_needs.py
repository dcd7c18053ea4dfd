"""What a hook's Pods need is created before the hook, unless it exists."""

import dataclasses

import pytest

from applygate.model import manifestset, names
from applygate.model.inventory import PRE, Entry, Order
from applygate.plan import hook_needs, installs, preparing
from applygate.plan.releases import History
from applygate.render import placing, reading
from tests.support import manifests as m
from tests.support.plans import needs


def hook(name, when="pre-install", **pod):
    body = m.job(name, notes=m.hook(when))
    body["spec"]["template"]["spec"] |= pod
    return body


def account(name, **rest):
    return m.obj("v1", "ServiceAccount", name, **rest)


def mounting(*names, **rest):
    return [{"name": name, "configMap": {"name": name, **rest}} for name in names]


async def plan(*bodies, existing=(), entries=None, event="Install"):
    async def find(body):
        return body if body["metadata"]["name"] in existing else None

    placed = placing.place(reading.read(list(bodies), []), "shop", lambda *_: True)
    given = placed, manifestset.Spec(), preparing.Stamp(names.Key("shop", "app"), "d.1", None, event), {}
    missing = await hook_needs.missing(preparing.make(*given), entries or {}, find)
    return preparing.make(*given, missing=missing)


def order(found):
    return [id_.name for id_ in found.steps]


async def test_only_what_is_required_and_missing_moves_before_the_hook():
    volumes = mounting("new", "old") + mounting("extra", optional=True)
    found = await plan(
        hook("migrate", serviceAccountName="app", volumes=volumes),
        account("app", imagePullSecrets=[{"name": "registry"}]),
        m.secret("registry", {}, notes=m.wave(3)),
        *map(m.config_map, ("new", "old", "extra", "unused")),
        existing=["old"],
    )
    assert order(found) == ["app", "registry", "new", "migrate", "old", "extra", "unused"]
    job = next(step for step in found.steps.values() if step.id.name == "migrate")
    assert {need.name for need in job.needs} == {"app", "registry", "new"}


@pytest.mark.parametrize(("when", "event"), [("pre-install", "Install"), ("post-delete", "PostDelete")])
async def test_hooks_keep_their_order_when_the_account_of_one_sorts_last(when, event):
    bodies = hook("a", when, serviceAccountName="z"), hook("b", when), account("z", notes=m.hook(when))
    assert order(await plan(*bodies, event=event)) == ["z", "a", "b"]


@pytest.mark.parametrize(("existing", "event"), [("app", "Install"), ("rest", "Upgrade")])
async def test_what_was_created_for_a_failed_install_hook_is_no_sign_of_an_install(existing, event):
    async def find(body):
        return body if body["metadata"]["name"] == existing else None

    bodies = [hook("seed", serviceAccountName="app"), account("app"), m.config_map("rest")]
    placed = placing.place(reading.read(bodies, []), "shop", lambda *_: True)
    assert await installs.event_of(1, placed, History(), None, find) == event


async def test_an_object_with_depends_on_stays_with_a_warning():
    bodies = hook("job", volumes=mounting("c")), m.config_map("c", notes=needs("b")), m.config_map("b")
    found = await plan(*bodies)
    assert order(found) == ["job", "b", "c"]
    assert "Job shop/job cannot start without ConfigMap shop/c" in found.warnings[0]


@pytest.mark.parametrize(
    ("fields", "first"),
    [({}, "c"), ({"new": False}, "job"), ({"adopted": True}, "job"), ({"order": Order()}, "job")],
)
async def test_an_object_that_was_created_early_stays_early_until_a_release_succeeds(fields, first):
    bodies = hook("job", volumes=mounting("c")), m.config_map("c")
    (id_,) = (await plan(*bodies)).late_for_hooks
    entry = dataclasses.replace(Entry(id_, "v1", fields_hash="f", order=Order(PRE), new=True), **fields)
    assert order(await plan(*bodies, existing=["c"], entries={id_: entry}))[0] == first
