import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.checks.health import Health
from applygate.engine import waves
from applygate.model.inventory import Entry
from applygate.render.errors import RenderError
from tests.support import manifests as m
from tests.support.plans import needs, plan


def order(steps):
    return [id_.name for id_ in steps]


def test_hooks_run_before_and_after_all_waves_by_weight():
    def hook(name, when, weight):
        return m.job(name, notes={"helm.sh/hook": when, "helm.sh/hook-weight": weight})

    steps = plan(
        hook("after", "post-upgrade", "-9"),
        m.config_map("late", notes=m.wave(99)),
        hook("second", "pre-install,pre-upgrade", "10"),
        m.config_map("early", notes=m.wave(-99)),
        hook("first", "pre-upgrade", "2"),
    )
    assert order(steps) == ["first", "second", "early", "late", "after"]
    assert [step.rerun for step in steps.values()] == [True, True, False, False, True]


def test_a_namespace_moves_up_to_its_first_user_unless_it_names_a_wave():
    early = m.config_map("early", notes=m.wave(-1))
    assert order(plan(early, m.obj("v1", "Namespace", "shop"))) == ["shop", "early"]
    with pytest.raises(RenderError, match="dependency cycle"):
        plan(early, m.obj("v1", "Namespace", "shop", notes=m.wave(0)))


def test_a_dependency_outside_the_set_is_named():
    with pytest.raises(RenderError, match="names ConfigMap shop/typo, which is not in this set"):
        plan(m.config_map("a", notes=needs("typo")))


def test_what_a_webhook_admits_waits_for_it_and_its_server_but_the_server_waits_for_neither():
    hook = {
        "clientConfig": {"service": {"namespace": "shop", "name": "guard"}},
        "rules": [{"apiGroups": ["*"], "resources": ["*"]}],
    }
    steps = plan(
        m.obj("example.com/v1", "Widget", "widget"),
        m.obj("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "guard", webhooks=[hook]),
        m.deployment("guard"),
        m.service("guard"),
    )
    assert {id_.kind: {need.kind for need in step.needs} for id_, step in steps.items()} == {
        "Service": set(),
        "Deployment": set(),
        "ValidatingWebhookConfiguration": {"Service"},
        "Widget": {"ValidatingWebhookConfiguration", "Deployment"},
    }


@given(st.data())
def test_nothing_has_its_turn_before_all_that_it_waits_for_is_applied_and_healthy(data):
    numbers = sorted(data.draw(st.lists(st.integers(-1, 2), min_size=1, max_size=8)))
    bodies = []
    for number, wave in enumerate(numbers):
        wanted = data.draw(st.sets(st.sampled_from(range(number)))) if number else ()
        bodies.append(
            m.config_map(f"c{number}", notes=m.wave(wave) | needs(*(f"c{each}" for each in wanted)))
        )
    steps = plan(*data.draw(st.permutations(bodies)))
    states = st.sampled_from(["Applied", "Applied", "Applied", "Pending", "Failed"])
    entries = {id_: Entry(id_, "v1", data.draw(states)) for id_ in steps}
    health = {id_: Health(data.draw(st.sampled_from(["Current", "Current", "InProgress"]))) for id_ in steps}

    def before(id_):
        direct = {
            *steps[id_].needs,
            *(each for each in steps if steps[each].order.wave < steps[id_].order.wave),
        }
        return direct.union(*map(before, direct))

    turns = waves.state_of(steps, entries, health)
    done = {id_ for id_ in steps if entries[id_].state == "Applied" and health[id_].state == "Current"}
    assert {step.id for step in turns.unblocked} == {id_ for id_ in steps if before(id_) <= done}
    failed = {id_ for id_ in steps if entries[id_].state == "Failed"}
    assert turns.skipped.keys() == {id_ for id_ in steps if before(id_) & failed}
    assert all(cause in failed & before(id_) for id_, cause in turns.skipped.items())
    assert (turns.wave is None) == (done == steps.keys())


def test_of_many_webhooks_only_the_one_that_would_make_a_cycle_orders_nothing():
    def webhook(number):
        rule = {"apiGroups": [""], "resources": ["configmaps"]}
        name, notes = f"w{number}", needs("a") if number == 5 else None
        kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        return m.obj(*kind, name, notes=notes, webhooks=[{"rules": [rule]}])

    plurals = {("", "ConfigMap"): "configmaps"}
    steps = plan(*map(webhook, range(9)), m.config_map("a"), m.config_map("b"), plurals=plurals)
    first, second = (step.needs for id_, step in steps.items() if id_.kind == "ConfigMap")
    assert [each.name for each in first] == [f"w{number}" for number in range(9) if number != 5]
    assert first is second
