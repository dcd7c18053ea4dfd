"""Two operators with no election come to rest, and neither writes over a failure that the other has seen."""

import asyncio
import threading
import time

import pytest

from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.faulty import is_apply
from tests.support.promises import condition
from tests.support.waiting import until

SLOW_REQUESTS = {
    "finalizer": lambda request: request.method == "PATCH" and request.path.endswith("/manifestsets/app"),
    "status": lambda request: request.path.endswith("/app/status"),
    "apply": is_apply,
}


def test_two_operators_with_no_election_come_to_rest(alone):
    def versions():
        return len(alone.sets.versions()) + len(alone.gates.versions())

    def has_rested():
        if versions() != last[0]:
            last[:] = versions(), time.monotonic()
        return time.monotonic() - last[1] > 5  # longer than one steps back for

    with operators.Operator(alone.plane, f"--shard={alone.labels['applygate.dev/shard']}"):
        gate = alone.gate("gate", m.check(m.config_map("absent")))
        app = alone.set("app", m.config_map("a"), m.service("bad", ports=()))
        alone.reason(gate, "ObjectNotFound")
        alone.stalled(app)
        last = [0, 0.0]
        until(has_rested, 40, lambda: f"{versions()} versions")
        alone.operator.kill()
        alone.ready(alone.set("app", m.config_map("a")))


@pytest.mark.parametrize(
    ("slow", "is_watch_late"), [("finalizer", True), ("status", True), ("status", False), ("apply", False)]
)
def test_the_slower_operator_keeps_the_failure_that_the_faster_one_stored(proxied, slow, is_watch_late):
    space, held, release = proxied, threading.Event(), threading.Event()

    def hold(request):
        if not SLOW_REQUESTS[slow](request):
            return None
        held.set()
        return asyncio.to_thread(lambda: release.wait(60) and None)

    def has_acted():
        return "something else writes its status" in space.operator.log.read_text() or failures_shown()[1:]

    def failures_shown():
        """Whether each status shows the failure, from the first that does."""
        shown = [condition(each, "Applied").get("status") == "False" for each in space.sets.versions()]
        return shown[shown.index(True) :] if True in shown else []

    space.proxy.fault = hold
    app = space.set("app", m.service("bad", ports=()))
    try:
        until(held.is_set)
        if is_watch_late:
            space.proxy.silence("/manifestsets")
        with operators.Operator(space.plane, f"--shard={space.labels['applygate.dev/shard']}"):
            space.stalled(app)
    finally:
        release.set()
    until(has_acted)
    space.proxy.cut_watches()
    space.request_again(app)
    space.stalled(app)
    assert all(failures_shown()) and failures_shown()
