"""What people do to a set's objects with kubectl, and edits that hide behind our own field manager."""

import json

import pytest

from applygate.model import names
from tests.cluster.test_updates import fresh, pod_of, policy, service, web
from tests.support import manifests as m
from tests.support.promises import is_true
from tests.support.space import message
from tests.support.waiting import until

CONTAINER = "/spec/template/spec/containers/0"
EDITED = web(
    {
        "ports": [{"name": "http", "containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": "http"}},
        "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}}],
    }
)


def edit(space, body, op, path, value):
    patch = json.dumps([{"op": op, "path": path, "value": value}])
    space.kubectl("patch", body["kind"], body["metadata"]["name"], "--type=json", "-p", patch)


def drifted(space, resource):
    return message(space.wait(resource, lambda body: is_true(body, "Drifted")), "Drifted")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("ports/0/containerPort", 81),
        ("readinessProbe", {"tcpSocket": {"port": 80}}),
        ("env/0", {"name": "TOKEN", "value": "by hand"}),
    ],
)
def test_an_edit_that_contradicts_the_manifest_is_repaired(space, path, value):
    resource = space.ready(space.set("app", EDITED))
    edit(space, EDITED, "replace", f"{CONTAINER}/{path}", value)
    wanted = fresh(space, EDITED)["spec"]
    until(lambda: space.get(EDITED)["spec"] == wanted)
    space.wait(resource, lambda body: is_true(body, "Ready") and not is_true(body, "Drifted"))


def test_an_addition_is_reported_and_kept_until_it_is_to_be_removed(space):
    resource = space.ready(space.set("app", web()))
    edit(space, web(), "add", f"{CONTAINER}/livenessProbe", {"exec": {"command": ["true"]}})
    space.kubectl("set", "env", "deploy/web", "DEBUG=1")
    space.wait(resource, lambda body: is_true(body, "Drifted") and "kubectl-set" in message(body, "Drifted"))
    assert "containers[0].livenessProbe was added by kubectl-patch" in drifted(space, resource)

    later = web({"image": "app:2"})
    assert "containers[0].env was added" in drifted(space, space.ready(space.set("app", later)))
    assert not is_true(space.ready(space.set("app", later, drift={"additions": "Ignore"})), "Drifted")
    assert drifted(space, space.set("app", later, drift={"additions": "Remove", "mode": "Report"}))
    assert "env" in pod_of(space.get(later))["containers"][0]

    space.set("app", later, drift={"additions": "Remove"})
    until(lambda: space.get(later)["spec"] == fresh(space, later)["spec"])
    assert "was added" in until(lambda: space.events("DriftRepaired"))[0]["message"]


def test_what_is_no_addition_stays(space):
    unscaled, login = web(), m.secret("login", {"a": "b"})
    del unscaled["spec"]["replicas"]
    drift = {"additions": "Remove", "ignore": [{"paths": [".spec.minReadySeconds"]}]}
    resource = space.ready(space.set("app", unscaled, login, service(), drift=drift))
    space.kubectl("label", "deploy/web", "team=a")
    space.kubectl("rollout", "restart", "deploy/web")
    edit(space, unscaled, "replace", "/spec/replicas", 0)
    edit(space, unscaled, "add", "/spec/minReadySeconds", 4)
    edit(space, login, "add", "/data/extra", "eA==")
    space.patch(unscaled, {"spec": {"template": {"spec": {"subdomain": "x"}}}}, manager="some-controller")
    before = space.get(unscaled)["spec"]

    edit(space, unscaled, "add", f"{CONTAINER}/args", ["debug"])
    edit(space, service(), "add", "/spec/publishNotReadyAddresses", True)
    until(lambda: space.get(unscaled)["spec"] == before and len(space.events("DriftRepaired")) == 2)
    space.wait(resource, lambda body: not is_true(body, "Drifted"))
    assert space.get(unscaled)["metadata"]["labels"]["team"] == "a" and "extra" in space.get(login)["data"]


@pytest.mark.parametrize(
    ("body", "forged"),
    [
        (m.config_map("c"), m.config_map("c", {"mode": "forged"})),
        (web({"args": ["a"]}), web({"args": ["a", "b"]})),
        (policy(egress=[{"ports": [{"port": 53}]}]), policy(egress=[{"ports": [{"port": 53}]}, {}])),
    ],
    ids=["ConfigMap", "Deployment", "NetworkPolicy"],
)
def test_an_edit_under_our_own_manager_is_drift_also_while_the_operator_is_down(alone, body, forged):
    def forge():
        metadata = {key: applied["metadata"][key] for key in ("name", "labels", "annotations")}
        metadata["annotations"].pop("deployment.kubernetes.io/revision", None)
        manager = names.field_manager(metadata["labels"][names.OWNER])
        assert content(alone.apply(forged | {"metadata": metadata}, manager)) != content(applied)

    def content(live):
        return live.get("spec") or live["data"]

    alone.ready(alone.set("app", body))
    applied = alone.get(body)
    forge()
    until(lambda: content(alone.get(body)) == content(applied) and alone.events("DriftRepaired"))
    alone.operator.kill()
    forge()
    alone.operator.start()
    until(lambda: content(alone.get(body)) == content(applied))
