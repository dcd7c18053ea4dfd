"""Input that is costly or odd. The fixtures fail a test in which the operator raises an exception."""

import contextlib
import os
import threading

import psutil
import pytest

from tests.support import manifests as m
from tests.support.hostile import Hostile
from tests.support.space import message
from tests.support.waiting import until

SEEDS = [int(each) for each in os.environ.get("APPLYGATE_SEEDS", "1 2").split()]
LONGEST_PAUSE = 0.5  # seconds; without workers, the costly inputs here take 1 to 2


def widgets(space):
    """Serve Widgets, and return their apiVersion and an account that may write anything in the namespace."""
    space.apply(m.crd(space.group))
    space.list(f"{space.group}/v1", "Widget")
    return f"{space.group}/v1", space.account(everywhere=False)


@contextlib.contextmanager
def staying_responsive(operator):
    """Fail if the operator computes for long during the block without answering /healthz.

    CPU time is measured, and not the clock, so that a busy machine does not count.
    """
    process, done, pauses = psutil.Process(operator.process.pid), threading.Event(), []

    def ask():
        while not done.wait(0.02):
            before = process.cpu_times().user
            operator.get("/healthz")
            pauses.append(process.cpu_times().user - before)

    asking = threading.Thread(target=ask)
    asking.start()
    try:
        yield
    finally:
        done.set()
        asking.join()
    assert max(pauses) < LONGEST_PAUSE


@pytest.mark.parametrize("seed", SEEDS)
def test_every_hostile_set_and_gate_gets_an_answer(space, operator, seed):
    logged = operator.log.stat().st_size
    version, account = widgets(space)
    hostile, names = Hostile(seed, version), [f"s{number}" for number in range(12)]
    for _ in ("created", "updated"):
        made = [space.set(name, serviceAccountName=account, **hostile.set_spec(name)) for name in names]
        for name in names[:6]:
            spec = hostile.gate_spec()
            made.append(space.gate(name, *spec.pop("checks"), **spec))
        for each in made:
            space.wait(each, message)
        # Drawn for every name, so that the inputs do not depend on which Widgets exist by now.
        edits = {name: {"spec": hostile.value(), "status": hostile.value()} for name in names}
        for each in space.list(version, "Widget"):
            space.patch(each, edits[each["metadata"]["name"]], manager="kubectl-edit")
    space.ready(space.set("plain", m.config_map("plain")))
    assert b"cannot be read" not in operator.log.read_bytes()[logged:]


def test_a_set_that_is_slow_to_plan_is_planned(space, operator):
    """Every object is matched against every ignore rule."""
    ignore = [{"target": {"name": f"(x|y)*{number}"}, "paths": [".data.a"]} for number in range(64)]
    maps = [m.config_map(f"map-{number}") for number in range(4900)]
    with staying_responsive(operator):
        waiting = space.set(
            "app", *maps, drift={"ignore": ignore}, dependsOn=[{"kind": "WaitGate", "name": "never"}]
        )
        assert space.reason(waiting, "DependencyNotReady", seconds=120)["status"]["summary"]["total"] == len(
            maps
        )


def test_a_large_status_is_judged_by_all_of_it(space):
    version, account = widgets(space)
    widget, conditions = m.obj(version, "Widget", "w"), [{"type": f"T{number}"} for number in range(20_000)]
    created = space.ready(space.set("app", widget, serviceAccountName=account))
    stuck = {"type": "Ready", "status": "False", "reason": "Needle"}
    space.patch(widget, {"status": {"conditions": [*conditions, stuck, *conditions]}})
    space.reason(created, "Progressing", "Needle")
    space.patch(widget, {"status": {"conditions": [*conditions, stuck | {"status": "True"}]}})
    space.ready(created)


def test_a_long_list_is_updated_around_its_ignored_fields(space, operator):
    version, account = widgets(space)

    def widget(value):
        items = [{"name": f"n{number}", "kept": value, "value": value} for number in range(12_000)]
        return m.obj(version, "Widget", "w", spec={"items": items})

    drift = {"ignore": [{"paths": [".spec.items[*].kept"]}]}
    with staying_responsive(operator):
        for value in ("old", "new"):
            space.ready(space.set("app", widget(value), serviceAccountName=account, drift=drift), seconds=120)
    assert {(each["kept"], each["value"]) for each in space.get(widget(""))["spec"]["items"]} == {
        ("old", "new")
    }


def test_a_set_whose_workers_are_killed_says_so_and_recovers(alone):
    def kill_workers():
        for worker in psutil.Process(alone.operator.process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
        return alone.get(created)["status"]

    # So much work that no worker can finish between two looks.
    patches = [{"target": {"kind": "ConfigMap"}, "patch": "data: {mode: patched}"}] * 512
    created = alone.set("app", *(m.config_map(f"c{number}") for number in range(2000)), patches=patches)
    until(lambda: "was killed (signal 9)" in str(kill_workers()))
    alone.set("app", m.config_map("a"), patches=patches[:1])
    until(lambda: kill_workers()["observedGeneration"] == 2)  # a retry of the long render may have begun
    alone.ready(created)
    assert "Stalled" not in str([each["status"] for each in alone.sets.versions()])


def test_a_watch_or_list_that_is_refused_begins_again(proxied):
    refusals = [(True, 400), (False, 410)]

    def fault(request):
        is_next = (
            refusals and request.path.endswith("/waitgates") and refusals[0][0] == ("watch" in request.query)
        )
        return refusals.pop(0)[1] if is_next else None

    proxied.proxy.fault = fault
    proxied.proxy.cut_watches()
    until(lambda: not refusals)
    proxied.ready(proxied.gate("g", m.check(m.config_map("absent"), "delete")))
