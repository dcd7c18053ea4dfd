"""However much goes on, the operator's requests, status writes and Events stay few."""

import threading
import time

from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.space import Space, message
from tests.support.waiting import until
from tests.support.webhook import Webhook

LAST = "200 rows"


def test_a_hanging_webhook_gets_only_its_namespaces_share(space):
    held, release, neighbour = [], threading.Event(), Space(space.plane)

    def hang(request):
        if request["name"].startswith("hung") and not release.is_set():
            held.append(request["name"])
            release.wait(30)

    with Webhook(space.plane, hang) as hook:
        configuration = space.apply(hook.configuration(space, timeoutSeconds=30))
        seen = []
        hook.judge = seen.append
        until(lambda: space.apply(m.config_map("probe", {"at": str(time.time())})) and seen)
        hook.judge = hang
        try:
            sets = [space.set(f"s{n}", *(m.config_map(f"hung-{n}-{k}") for k in range(32))) for n in range(4)]
            until(lambda: len(held) >= 48)
            neighbour.ready(neighbour.set("app", m.config_map("a")), 20)
            space.ready(space.set("sibling", m.service("web")), 20)
            assert len(held) <= 64
        finally:
            release.set()
        for each in sets:
            space.ready(each)
        space.delete(configuration)
    neighbour.clear()


def test_progress_is_written_once_a_second_and_its_last_word_stays(space):
    widget = m.obj(f"{space.group}/v1", "Widget", "w")
    space.apply(m.crd(space.group))
    app = space.ready(space.set("app", widget, serviceAccountName=space.account()))
    gate = space.gate("gate", m.check(widget))
    began = time.monotonic()
    for number in range(201):
        busy = {"type": "Reconciling", "status": "True", "reason": "Copying", "message": f"{number} rows"}
        space.patch(widget, {"status": {"conditions": [busy]}})
    for resource, recorded in ((app, space.sets), (gate, space.gates)):
        space.wait(resource, lambda body: LAST in message(body))
        written = [each for each in recorded.versions() if " rows" in str(each["status"])]
        assert len(written) <= time.monotonic() - began + 2


def test_a_flapping_gate_counts_its_events_and_stops_posting(space):
    target = m.config_map("db", {"k": "up"})
    gate = space.gate("gate", m.check(target, "jsonpath={.data.k}=up"))
    for _ in range(25):
        space.apply(target)
        space.ready(gate)
        space.apply(m.config_map("db", {"k": "down"}))
        space.reason(gate, "ValueDiffers")
    until(lambda: [each["count"] >= 20 for each in space.events()] == [True, True], say=space.events)
    posts = [each for each in space.requests() if each["objectRef"]["resource"] == "events"]
    assert len(posts) <= 44


def test_the_lease_has_the_priority_of_an_election(installed):
    schema = Space(installed).get(m.obj("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "applygate-lease"))
    config = installed.kubeconfig_for(installed.token_for(operators.NAMESPACE, operators.ACCOUNT))
    path = f"/apis/coordination.k8s.io/v1/namespaces/{operators.NAMESPACE}/leases/applygate"
    done = installed.kubectl("--kubeconfig", config, "get", "--raw", path, "-v=8", check=False)
    assert schema["metadata"]["uid"] in done.stderr
