"""After each fault: converged, nothing leaked or wrongly deleted, no failure forgotten, no gate opened."""

import asyncio
import random
import threading
import time

import pytest

from tests.support import manifests as m
from tests.support.admission import refuses
from tests.support.faulty import is_apply, kill_at, proxied_space, revive
from tests.support.promises import condition, is_true
from tests.support.releases import stored
from tests.support.space import detail, message
from tests.support.waiting import until
from tests.support.webhook import Webhook

MINE = "labelSelector=applygate.dev/owner"


def maps(numbers, value="1"):
    return [m.config_map(f"map-{number}", {"value": value}) for number in numbers]


def owned(space):
    return {each["metadata"]["name"]: each["data"]["value"] for each in space.list("v1", "ConfigMap", MINE)}


def expected(bodies):
    return {each["metadata"]["name"]: each["data"]["value"] for each in bodies}


class Bystanders:
    """What no fault may change: a failure, a closed gate, and an object that is not ours."""

    def __init__(self, space):
        self.space = space
        self.foreign = space.apply(m.config_map("foreign", {"value": "theirs"}))
        self.broken = space.set("broken", m.service("cassandra", ports=()))
        self.gate = space.gate("closed", m.check(self.foreign, "jsonpath={.data.value}=never"))
        space.stalled(self.broken)
        space.reason(self.gate, "ValueDiffers")

    def check(self):
        space = self.space
        assert space.get(self.foreign)["metadata"]["uid"] == self.foreign["metadata"]["uid"]
        versions = [*space.sets.versions(name="broken"), space.get(self.broken)]
        failed = [condition(each, "Applied").get("status") == "False" for each in versions]
        assert all("spec.ports: Required value" in message(each) for each in versions[failed.index(True) :])
        assert not any(is_true(each, "Ready") for each in space.gates.versions(name="closed"))
        space.patch(self.foreign, {"data": {"value": "never"}})
        space.ready(self.gate)


@pytest.fixture
def impatient(installed):
    with proxied_space(installed, "--watch-timeout=1") as space:
        yield space


def test_a_kill_during_apply_leaks_nothing_even_if_the_spec_then_shrinks(proxied):
    space, bystanders = proxied, Bystanders(proxied)
    kill_at(space, lambda request: is_apply(request) and "/map-" in request.path, nth=20)
    space.set("app", *maps(range(60)))
    space.operator.process.wait(45)
    until(lambda: len(owned(space)) >= 2)
    app = space.set("app", *maps([0, 59]), maxPrune="100%")
    revive(space)
    space.ready(app)
    assert owned(space) == expected(maps([0, 59]))
    bystanders.check()


def test_a_kill_during_prune_is_finished_and_spares_a_newcomer_of_the_same_name(proxied):
    space, bystanders = proxied, Bystanders(proxied)
    space.ready(space.set("app", *maps(range(60))))
    kill_at(space, lambda request: request.method == "DELETE", nth=10)
    app = space.set("app", *maps([0]), maxPrune="100%")
    space.operator.process.wait(45)
    gone = until(lambda: expected(maps(range(60))).keys() - owned(space).keys())
    newcomer = space.apply(m.config_map(min(gone), {"value": "theirs"}))
    revive(space)
    space.ready(app)
    assert owned(space) == expected(maps([0])) and space.get(newcomer)
    bystanders.check()


@pytest.mark.parametrize("fault", [429, 500, 503, "lose", "cut"])
def test_a_third_of_all_requests_fail(proxied, fault):
    space, bystanders, dice, struck = proxied, Bystanders(proxied), random.Random(7), []

    def strike(request):
        # No run of bad luck is endless, or the test's length would be the back-off's.
        is_first = request.method not in dict(struck)
        if (dice.random() < 1 / 3 or is_first) and struck.count((request.method, request.path)) < 3:
            struck.append((request.method, request.path))
            return fault
        return None

    space.proxy.fault = strike
    space.proxy.cut_watches()
    space.request_again(bystanders.broken)
    space.ready(space.set("app", *maps(range(20))), 90)
    wanted = maps(range(10, 30), "2")
    space.ready(space.set("app", *wanted), 90)
    space.proxy.fault = lambda request: None
    assert owned(space) == expected(wanted)
    assert {"PATCH", "PUT", "DELETE"} <= {method for method, _ in struck}
    assert not any(is_true(each, "Stalled") for each in space.sets.versions(name="app"))
    bystanders.check()


def test_retry_after_is_honoured(proxied):
    space, asked = proxied, []

    def throttle(request):
        if not is_apply(request):
            return None
        asked.append(time.monotonic())
        return 429 if len(asked) == 1 else None

    space.proxy.fault = throttle
    space.ready(space.set("app", *maps([0])))
    assert asked[1] - asked[0] >= 0.95
    assert all(condition(each, "Applied").get("status") != "False" for each in space.sets.versions())


def test_a_status_write_that_conflicts_is_made_again(proxied):
    space, bystanders, conflicts = proxied, Bystanders(proxied), iter(range(4))
    app = m.obj(m.API, "ManifestSet", "app")

    def interfere(request):
        if request.path.endswith("/app/status") and (number := next(conflicts, None)) is not None:
            return asyncio.to_thread(lambda: space.annotate(app, "touched", str(number)) and None)
        return None

    space.proxy.fault = interfere
    space.stalled(space.set("app", *maps([0]), m.service("db", ports=())))
    assert any(each["responseStatus"]["code"] == 409 for each in space.requests())
    assert space.get(app)["metadata"]["annotations"] == {"touched": "3"}
    bystanders.check()


def test_a_status_that_someone_overwrites_is_put_back(space):
    broken = space.stalled(space.set("broken", m.service("cassandra", ports=())))
    space.patch(broken, {"status": {"observedGeneration": -1, "conditions": None}}, "/status")
    assert space.stalled(broken)["status"]["conditions"] == broken["status"]["conditions"]


def test_a_silent_watch_is_replaced(impatient):
    space, bystanders = impatient, Bystanders(impatient)
    app = space.ready(space.set("app", *maps([0, 1])))
    space.proxy.silence()
    space.patch(maps([0])[0], {"data": {"value": "drifted"}})
    other = space.set("other", *maps([2]))
    space.ready(other)
    until(lambda: owned(space) == expected(maps([0, 1, 2])))
    space.ready(app)
    bystanders.check()


def test_healthz_fails_while_no_watch_can_be_opened(impatient):
    space = impatient
    assert space.operator.get("/healthz")[0] == 200
    space.proxy.fault = lambda request: "cut"
    space.proxy.cut_watches()
    until(lambda: space.operator.get("/healthz")[0] == 503)
    assert "no watch" in space.operator.get("/healthz")[1]
    space.proxy.fault = lambda request: None
    until(lambda: space.operator.get("/healthz")[0] == 200)
    space.ready(space.set("app", *maps([0])))


def test_a_webhook_that_hangs_holds_up_only_its_own_objects(space):
    released, held = threading.Event(), []

    def hang(request):
        if request["name"] == "canary":
            return "no"
        held.append(request["name"])
        return released.wait(60) and None

    with Webhook(space.plane, hang) as webhook:
        space.apply(webhook.configuration(space, timeoutSeconds=30))
        until(lambda: refuses(space, m.config_map("canary")))
        stuck = [space.set(f"stuck-{n}", *maps(range(20 * n, 20 * n + 20))) for n in range(3)]
        until(lambda: len(held) >= 20)
        space.ready(space.set("free", m.service("web")), 25)
        released.set()
        for each in stuck:
            space.ready(each)
    assert owned(space) == expected(maps(range(60)))


def test_an_aggregated_api_that_is_down_harms_only_its_own_kinds(alone):
    space = alone
    thing = m.obj(f"{space.group}/v1", "Thing", "one")
    spec = {"group": space.group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": space.name, "name": "absent"}}
    service = space.apply(m.obj("apiregistration.k8s.io/v1", "APIService", f"v1.{space.group}", spec=spec))
    try:
        until(lambda: condition(space.get(service), "Available").get("reason") == "ServiceNotFound")
        space.operator.kill()
        space.operator.start()
        mixed = space.wait(
            space.set("mixed", thing, *maps([0])), lambda body: body["status"]["summary"]["applied"] == 1
        )
        space.wait(mixed, lambda body: detail(body, "one")["apply"].get("reason") == "Unavailable")
        assert not is_true(space.get(mixed), "Stalled")
        space.reason(space.gate("gone", m.check(thing, "delete")), "KindNotFound")
        space.ready(space.gate("plain", m.check(maps([0])[0], "create")))
    finally:
        space.delete(service)


def test_a_crd_that_is_removed_under_a_watch(space):
    crd, widget = m.crd(space.group), m.obj(f"{space.group}/v1", "Widget", "one", spec={"size": 1})
    space.apply(crd)
    app = space.ready(space.set("app", widget, *maps([0]), serviceAccountName=space.account()))
    gate = space.ready(space.gate("there", m.check(widget, "create")))
    space.delete(crd)
    space.reason(gate, "KindNotFound")
    space.wait(app, lambda body: detail(body, "one")["apply"].get("reason") == "UnknownKind")
    space.gone(crd)
    space.apply(crd)
    space.ready(app)
    space.ready(gate)
    assert space.get(widget)["spec"] == {"size": 1} and owned(space) == expected(maps([0]))


def test_a_restart_at_rest_writes_nothing(proxied):
    space = proxied
    bodies = [*maps(range(5)), m.deployment("web"), m.job("task"), m.secret("key", {"value": "1"})]
    app = stored(space, space.set("app", *bodies))
    gate = space.ready(space.gate("open", m.check(app), stableFor="1ms"))
    space.reason(space.gate("shut", m.check(m.config_map("absent")), timeout="1h"), "ObjectNotFound")
    until(lambda: space.events("Open"))
    space.operator.kill()
    del space.proxy.seen[:]
    space.operator.start()
    queue = 'applygate_reconcile_duration_seconds_count{kind="WaitGate"}'
    until(lambda: queue in space.operator.get("/metrics")[1])
    space.ready(space.set("later", m.config_map("later"), keepReleases=0))
    writes = [path for method, path, _ in space.proxy.seen if method != "GET"]
    assert [path for path in writes if "later" not in path and not path.endswith("/events")] == []
    assert space.get(app) == app and space.get(gate) == gate


def test_the_api_server_and_etcd_restart_in_the_middle_of_a_release(proxied):
    space, bystanders = proxied, Bystanders(proxied)
    for number, restart in enumerate((space.plane.restart_etcd, space.plane.restart_apiserver)):
        wanted = maps(range(100 * number, 100 * number + 200), str(number))
        del space.proxy.seen[:]
        app = space.set("app", *wanted)
        until(lambda: any("/map-" in path for _, path, _ in list(space.proxy.seen)))
        restart()
        space.ready(app, 90)
        assert owned(space) == expected(wanted)
    bystanders.check()


def test_what_was_deleted_behind_a_410_is_noticed(proxied):
    space, bystanders = proxied, Bystanders(proxied)
    target = space.apply(m.config_map("target"))
    app = space.ready(space.set("app", *maps([0, 1])))
    gate = space.ready(space.gate("there", m.check(target, "create")))
    doomed = space.ready(space.gate("doomed", m.check(app)))
    assert 'name="doomed"' in space.operator.get("/metrics")[1]

    space.proxy.fault = lambda request: "cut"
    space.proxy.cut_watches()
    for body in (doomed, target, *maps([1])):
        space.delete(body)
    space.plane.compact()
    space.plane.restart_apiserver()
    del space.proxy.seen[:]
    space.proxy.fault = lambda request: None

    space.reason(gate, "ObjectNotFound")
    until(lambda: owned(space) == expected(maps([0, 1])))
    until(lambda: 'name="doomed"' not in space.operator.get("/metrics")[1])

    def has_listed_again():
        listed = {path for _, path, query in list(space.proxy.seen) if "watch" not in query}
        return {"/api/v1/configmaps", f"/apis/{m.API}/waitgates"} <= listed

    until(has_listed_again, say=lambda: "there was no 410")
    bystanders.check()
