"""Ready needs evidence: old statuses, absent statuses, addresses, endpoints and API versions."""

import json

import pytest

from applygate.model import times
from tests.cli.support import at, cli
from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.space import detail, message
from tests.support.waiting import until

OLD = "from before its spec changed"
OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def define(space, status=OPEN, **rest):
    """Define the kind Widget with a status subresource, and return a builder of its manifests."""
    crd = m.crd(
        space.group, schema={"type": "object", "properties": {"spec": OPEN, "status": status}}, **rest
    )
    for version in crd["spec"]["versions"]:
        version["subresources"] = {"status": {}}
    space.apply(crd)
    return crd, lambda size=0: m.obj(f"{space.group}/v1", "Widget", "w", spec={"size": size})


def report(space, body, manager="controller", **status):
    until(lambda: space.get(body))
    return space.patch(body, {"status": status}, "/status", manager)


def after(value):
    return m.config_map("after", {"release": value}, notes=m.wave(1))


def test_an_old_status_holds_sets_and_gates_through_heartbeats_and_a_restart(alone):
    space = alone
    _, widget = define(space)
    account = {"serviceAccountName": space.account()}
    app = space.set("app", widget(1), after("1"), **account)
    report(space, widget(), phase="Ready", seen="2030-01-01T00:00:00Z")
    space.ready(app)
    gate = space.ready(space.gate("g", m.check(widget())))
    space.reason(space.set("app", widget(2), after("2"), **account), "Progressing", OLD)
    report(space, widget(), seen="2030-01-01T00:00:01Z")
    report(space, widget(), "scanner", findings=3)
    space.reason(space.request_again(gate), "StaleStatus", OLD)
    space.operator.kill()
    space.operator.start()
    space.reason(space.request_again(app), "Progressing", OLD)
    assert space.get(after(""))["data"] == {"release": "1"}
    report(space, widget(), size=2)
    assert "unjudged" not in space.ready(app)["status"]["summary"]
    assert "not judged" not in message(space.ready(gate))


def test_wait_reads_the_age_of_a_status_from_managed_fields(space):
    _, widget = define(space)
    space.apply(widget(1))
    report(space, widget(), phase="Ready")
    live = space.apply(widget(2))

    def backdate(seconds):
        written = times.parse(live["metadata"]["creationTimestamp"])
        entries = [
            each | {"time": times.stamp(written - seconds - 5 * ("subresource" in each))}
            for each in live["metadata"]["managedFields"]
        ]
        # The server drops a write that changes only these times.
        space.patch(widget(), {"metadata": {"managedFields": entries, "labels": {"age": str(seconds)}}})
        return cli("wait", f"widgets.{space.group}/w", *at(space), "--timeout=0", "-o", "json")

    assert json.loads(backdate(0).out)["objects"][0]["reason"] == "StaleStatus"
    done = backdate(60)
    assert done.code == 0 and "not judged" in done.err and OLD in done.err


@pytest.mark.parametrize("field", ["phase", "ready"])
def test_a_status_that_the_crd_declares_is_awaited(space, field):
    declared = {"phase": {"type": "string"}, "ready": {"type": "boolean"}}
    fields = {field: declared[field], "observedGeneration": {"type": "integer"}}
    _, widget = define(space, {"type": "object", "properties": fields})
    app = space.set("app", widget(), serviceAccountName=space.account())
    space.reason(app, "Progressing", "has not written a status")
    report(space, widget(), observedGeneration=1)
    space.reason(app, "Progressing", "no verdict yet")
    report(space, widget(), **{field: {"phase": "Ready", "ready": True}[field]})
    space.ready(app)


def ingress(name):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    return m.obj("networking.k8s.io/v1", "Ingress", name, spec={"defaultBackend": backend})


def test_an_ingress_with_an_address_stays_until_its_successor_has_one(space):
    address = {"ingress": [{"ip": "127.0.0.1"}]}
    space.ready(space.set("app", ingress("old")))
    gate = space.ready(space.gate("g", m.check(ingress("old")), m.check(ingress("old"), "create")))
    assert "not judged" in message(gate)
    report(space, ingress("old"), loadBalancer=address)
    space.wait(gate, lambda body: message(body) == "all 2 checks are met")
    app = space.reason(space.set("app", ingress("new")), "Progressing", "waiting for an address")
    assert space.get(ingress("old"))
    report(space, ingress("new"), loadBalancer=address)
    space.ready(app)
    space.gone(ingress("old"))


def test_a_service_is_ready_while_it_has_a_ready_endpoint(space):
    service = m.obj("v1", "Service", "web", spec={"ports": [{"port": 80}]})

    def endpoints(name, ready):
        entries = [{"addresses": ["10.9.9.9"], "conditions": {"ready": ready}}]
        labels = {"kubernetes.io/service-name": "web"}
        kind = "discovery.k8s.io/v1", "EndpointSlice"
        return space.apply(m.obj(*kind, name, labels=labels, addressType="IPv4", endpoints=entries))

    checks = [{"target": {"kind": "Service"}, "for": "condition=Ready"}]
    app = space.reason(space.set("app", service, healthChecks=checks), "Progressing", "no ready endpoint")
    gate = space.reason(space.gate("g", m.check(service, "condition=Ready")), "ValueDiffers", "endpoint")
    endpoints("a", False)
    assert cli("wait", "svc/web", "--for=condition=Ready", "--timeout=0", *at(space)).code == 1
    second = endpoints("b", True)
    space.ready(app)
    space.ready(gate)
    assert cli("wait", "svc", "--all", "--for=condition=Ready", "--timeout=0", *at(space)).code == 0
    space.delete(second)
    space.reason(gate, "ValueDiffers", "no ready endpoint")


def test_a_set_says_that_its_api_version_is_no_longer_served(space):
    crd, widget = define(space, versions=("v2", "v1"))
    app = space.ready(space.set("app", widget(), serviceAccountName=space.account()))
    crd["spec"]["versions"][1]["served"] = False
    space.apply(crd)
    body = space.wait(app, lambda each: is_true(each, "Ready") and "no longer served" in message(each))
    assert f"{space.group}/v1 is" in message(body)
    assert f"use {space.group}/v2" in detail(body, "w")["apply"]["message"]
    until(lambda: any("no longer served" in each["message"] for each in space.events("ManifestWarning")))
    assert not any("deleted" in json.dumps(each.get("status")) for each in space.sets.versions())
