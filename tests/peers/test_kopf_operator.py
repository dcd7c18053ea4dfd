"""Releases of a kind whose real controller starts late, runs slowly, ticks a timestamp, fails and stops."""

import contextlib
import sys
from pathlib import Path

from applygate.sandbox import processes
from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.waiting import until

OPERATOR = Path(__file__).parents[1] / "support/database_operator.py"
AFTER = m.config_map("after")


@contextlib.contextmanager
def database_operator(space):
    command = [sys.executable, "-m", "kopf", "run", "--standalone", "--namespace", space.name, OPERATOR]
    env = space.plane.env | {"DATABASE_GROUP": space.group}
    log = space.plane.directory / f"{space.name}-kopf.log"
    process = processes.spawn(command, log, env)
    try:
        yield
    finally:
        processes.stop(process, grace=0)
        print(processes.tail(log))


def install(space):
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status = anything | {"properties": {"phase": {"type": "string"}}}
    schema = {"type": "object", "properties": {"spec": anything, "status": status}}
    crd = m.crd(space.group, "Database", schema)
    crd["spec"]["versions"][0]["subresources"] = {"status": {}}
    space.apply(crd)
    space.account()


def database(space, **spec):
    return m.obj(f"{space.group}/v1", "Database", "db", spec=spec)


def release(space, revision, seconds=0, fails=False, **spec):
    """Send a Database, and a ConfigMap in the next wave that names the revision."""
    first = database(space, revision=revision, seconds=seconds, fails=fails)
    second = m.config_map("after", {"at": revision}, notes=m.wave(1))
    return space.set("app", first, second, revision=revision, serviceAccountName="deployer", **spec)


def test_the_last_success_of_a_stopped_operator_passes_no_set_and_no_gate(space):
    install(space)
    app = space.reason(release(space, "1"), "Progressing", "Database")
    with database_operator(space):
        space.ready(app)
    app = release(space, "2", timeout="7s")
    until(lambda: space.get(database(space))["spec"]["revision"] == "2")
    gate = space.gate("g", m.check(database(space)), timeout="7s", serviceAccountName="deployer")
    space.reason(app, "TimedOut", seconds=20)
    space.reason(gate, "TimedOut", seconds=20)
    assert space.get(AFTER)["data"] == {"at": "1"}
    with database_operator(space):
        space.ready(app)


def test_a_handler_that_fails_late_does_not_start_the_next_wave(space):
    install(space)
    with database_operator(space):
        space.ready(release(space, "1"))
        space.stalled(release(space, "2", seconds=10, fails=True))
    assert space.get(AFTER)["data"] == {"at": "1"}


def test_an_old_failure_does_not_roll_back_its_fix(space):
    install(space)
    with database_operator(space):
        space.ready(release(space, "1"))
        space.stalled(release(space, "2", fails=True))
        fix = release(space, "3", seconds=7, onFailure="Rollback")
        status = space.wait(fix, lambda body: is_true(body, "Ready") or is_true(body, "Stalled"))["status"]
    assert status["history"][0]["outcome"] == "Succeeded" and "rolledBackTo" not in status
