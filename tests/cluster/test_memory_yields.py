"""What the operator remembers gives way when the server turns out otherwise."""

import asyncio
import threading

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane
from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.space import Space, detail, message
from tests.support.waiting import until

BROKEN = {"conditions": [{"type": "Stalled", "status": "True", "reason": "Broken", "message": "broken"}]}


@pytest.mark.external
def test_after_a_restore_of_etcd_the_running_operator_goes_by_the_snapshot():
    with ControlPlane() as plane:
        operators.install(plane)
        with operators.Operator(plane) as running:
            space = Space(plane)
            account, widget = space.account(), m.obj(f"{space.group}/v1", "Widget", "w")
            space.apply(m.crd(space.group))
            app = space.ready(
                space.set("app", widget, m.config_map("c", {"v": "1"}), serviceAccountName=account)
            )
            doomed = space.ready(space.set("doomed", m.config_map("d")))
            gate = space.ready(space.gate("gate", m.check(m.config_map("c"), "jsonpath={.data.v}=1")))
            space.patch(widget, {"status": BROKEN})
            space.reason(app, "Unhealthy")
            restore = plane.snapshot()

            space.patch(widget, {"status": None})
            later = m.config_map("c", {"v": "2"}), m.config_map("later")
            space.ready(space.set("app", widget, *later, serviceAccountName=account))
            space.delete(doomed)
            space.gone(doomed)
            # The revision is not bumped, so it must stay behind the watches while the servers start.
            for number in range(300):
                space.annotate(gate, "example.com/count", str(number))
            restore()

            space.request_again(app)
            assert len(space.reason(app, "Unhealthy")["status"]["history"]) == 1
            assert space.get(later[0])["data"] == {"v": "1"} and space.get(later[1]) is None
            space.delete(m.config_map("d"))
            until(lambda: space.get(m.config_map("d")))
            space.patch(widget, {"status": None})
            space.ready(app)
            space.request_again(gate)
            space.ready(gate)
            log = running.log.read_text()
            assert running.is_running and "etcd has been restored" in log and "Traceback" not in log


def test_an_object_that_is_deleted_while_its_kind_is_first_listed_is_put_back(proxied):
    is_deleted = threading.Event()

    def hold_the_list(request):
        return after_the_deletion() if request.path == "/api/v1/configmaps" else None

    async def after_the_deletion():
        await asyncio.to_thread(is_deleted.wait, 45)

    proxied.proxy.fault = hold_the_list
    proxied.ready(proxied.set("app", body := m.config_map("c")))
    proxied.delete(body)
    is_deleted.set()
    until(lambda: proxied.get(body))


@pytest.mark.parametrize(("before", "after"), [("Namespaced", "Cluster"), ("Cluster", "Namespaced")])
def test_a_crd_that_comes_back_with_another_scope(space, before, after):
    definition, widget = m.crd(space.group, scope=before), m.obj(f"{space.group}/v1", "Widget", "w")
    space.apply(definition)
    app = space.ready(space.set("app", widget, serviceAccountName=space.account()))
    space.delete(definition)
    space.gone(definition)
    space.apply(m.crd(space.group, scope=after))
    found = space.wait(
        app,
        lambda body: is_true(body, "Ready") and ("namespace" in detail(body, "w")) == (after == "Namespaced"),
    )
    assert len(found["status"]["inventory"]) == len(found["status"]["history"]) == 1


def test_a_crd_that_stops_serving_our_version(space):
    widget = m.obj(f"{space.group}/v1", "Widget", "w", spec={"size": 1})
    space.apply(m.crd(space.group, versions=("v2", "v1")))
    app = space.ready(space.set("app", widget, serviceAccountName=space.account()))
    gate = space.gate("gone", m.check(widget, "delete"))
    space.apply(m.crd(space.group, versions=("v2",)))
    space.patch(widget | {"apiVersion": f"{space.group}/v2"}, {"spec": {"size": 2}})
    said = message(space.reason(app, "ApplyFailed"))
    assert f"does not serve the kind Widget in {space.group}/v1" in said
    assert not [each for each in space.sets.versions() if "deleted" in str(each["status"])]
    assert space.get(gate)["status"]["phase"] == "Pending"

    space.apply(m.crd(space.group, versions=("v2", "v1")))
    space.ready(app)
    assert space.get(widget)["spec"] == {"size": 1}
