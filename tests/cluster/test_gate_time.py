"""When a WaitGate opens, closes and gives up."""

from applygate.model import times
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.waiting import until

UP = m.check(m.config_map("c"), "jsonpath={.data.state}=up")


def state(space, value):
    space.apply(m.config_map("c", {"state": value}))


def test_a_timed_out_gate_still_opens_and_its_clock_then_starts_again(space):
    gate = space.gate("g", UP, timeout="1s")
    first = space.reason(gate, "TimedOut", "after 1s")["status"]
    assert first["phase"] == "Failed" and first["checks"][0]["reason"] == "ObjectNotFound"
    state(space, "up")
    space.ready(gate)
    state(space, "down")
    assert space.reason(gate, "TimedOut")["status"]["waitingSince"] > first["waitingSince"]


def test_stable_for_starts_again_after_the_briefest_break(space):
    state(space, "up")
    gate = space.gate("g", UP, stableFor="1h")
    since = space.reason(gate, "Stabilizing")["status"]["metSince"]
    state(space, "down")
    state(space, "up")
    space.wait(gate, lambda body: body["status"].get("metSince", "") > since)
    body = space.ready(space.gate("g", UP, stableFor="2s"))
    assert times.parse(condition(body, "Ready")["lastTransitionTime"]) >= int(
        times.parse(body["status"]["metSince"]) + 2
    )


def test_a_latch_holds_until_a_new_revision_or_request(space):
    state(space, "up")
    witness = space.ready(space.gate("witness", UP))
    gate = space.ready(space.gate("g", UP, latch=True, revision="1"))
    state(space, "down")
    space.reason(witness, "ValueDiffers")
    assert space.get(gate)["status"] == gate["status"]
    assert (
        space.reason(space.gate("g", UP, latch=True, revision="2"), "ValueDiffers")["status"]["revision"]
        == "1"
    )
    state(space, "up")
    assert space.ready(gate)["status"]["revision"] == "2"
    state(space, "down")
    space.request_again(gate)
    assert space.reason(gate, "ValueDiffers")["status"]["lastHandledRequest"] == "request-1"


def test_clocks_and_latches_survive_a_kill(alone):
    state(alone, "up")
    alone.apply(m.config_map("steady"))
    gates = [
        alone.ready(alone.gate("latched", UP, latch=True, revision="1")),
        alone.reason(
            alone.gate("stable", m.check(m.config_map("steady"), "create"), stableFor="1h"), "Stabilizing"
        ),
        alone.reason(
            alone.gate("timed", m.check(m.config_map("never"), "create"), timeout="1h"), "ObjectNotFound"
        ),
    ]
    short = alone.wait(alone.gate("short", m.check(m.config_map("never"), "create"), timeout="3s"), bool)
    alone.operator.kill()
    state(alone, "down")
    alone.operator.start()
    assert alone.reason(short, "TimedOut")["status"]["waitingSince"] == short["status"]["waitingSince"]
    until(
        lambda: (
            sum(
                each["verb"] == "get" and each["objectRef"].get("name") == "steady"
                for each in alone.requests()
            )
            >= 3
        )
    )
    assert [alone.get(gate) for gate in gates] == gates


def test_a_stale_status_neither_opens_nor_fails(space):
    space.apply(m.crd(space.group))
    widget = m.obj(f"{space.group}/v1", "Widget", "w", status={"observedGeneration": 0, "phase": "Down"})
    space.apply(widget)
    opens = space.gate("opens", m.check(widget, "jsonpath={.status.phase}=Down"))
    fails = space.gate(
        "fails", m.check(widget, "jsonpath={.status.phase}=Up", failWhen="jsonpath={.status.phase}=Down")
    )
    space.reason(opens, "StaleStatus")
    space.reason(fails, "StaleStatus")
    space.ready(
        space.gate("trusts", m.check(widget, "jsonpath={.status.phase}=Down", ignoreObservedGeneration=True))
    )


def test_a_new_revision_never_opens_on_the_last_rollout(proxied):
    """100 races. In the later half the watch of the targets is dead, as a lagging cache would be."""
    space, names = proxied, [f"web-{number}" for number in range(100)]
    for name in names:
        target = space.apply(m.deployment(name, "app:pending", replicas=0))
        space.gate(name, m.check(target, "condition=Available"), revision="old")
    until(
        lambda: (
            len({each["metadata"]["name"] for each in space.gates.versions() if is_true(each, "Ready")})
            == 100
        ),
        90,
    )
    for name in names:
        if name == names[50]:
            space.proxy.silence("/deployments")
        rollout = space.apply(m.deployment(name, "app:pending"))
        space.wait(space.gate(name, m.check(rollout, "condition=Available"), revision="new"), bool)
    judged = [each for each in space.gates.versions() if each["status"]["observedGeneration"] == 2]
    assert len({each["metadata"]["name"] for each in judged}) >= 99 and not any(
        is_true(each, "Ready") for each in judged
    )


def test_kubectl_wait_after_set_image_waits_for_the_new_rollout(space):
    check = m.check(space.apply(m.deployment("web")))
    space.ready(space.gate("g", check, revision="old"))
    space.kubectl("set", "image", "deployment/web", "app=app:running")
    space.gate("g", check, revision="new")
    assert space.kubectl("wait", "gate/g", "--for=condition=Ready", "--timeout=1s", check=False).returncode
    space.run_pods("app=web", "ready")
    space.kubectl("wait", "gate/g", "--for=condition=Ready", "--timeout=45s")


def test_stable_for_starts_again_if_the_target_changed_before_the_watch_was_open(proxied):
    space, target = proxied, proxied.apply(m.config_map("c", {"state": "up"}))
    space.proxy.fault = lambda request: "cut" if request.path.endswith("/configmaps") else None
    gate = space.gate("g", m.check(target, "jsonpath={.data.state}=up"), stableFor="1h")
    since = space.reason(gate, "Stabilizing")["status"]["metSince"]
    for state in ("down", "up"):
        space.patch(target, {"data": {"state": state}})
    space.proxy.fault = lambda request: None
    space.wait(gate, lambda body: body["status"].get("metSince", "") > since)
