"""`helm install`, `upgrade` and `uninstall`, on a control plane that has nothing else of ours."""

import json
import shutil

import pytest

from applygate.sandbox.plane import ControlPlane
from tests.deploy import chart
from tests.support import manifests as m
from tests.support.space import Space, message
from tests.support.waiting import until

OPERATOR = f"system:serviceaccount:{chart.NAMESPACE}:applygate"


@pytest.fixture(scope="module")
def bare():
    with ControlPlane() as plane:
        yield plane


def system(plane, kinds):
    return json.loads(plane.kubectl("-n", chart.NAMESPACE, "get", kinds, "-o=json").stdout)["items"]


def test_install_upgrade_and_uninstall(bare, tmp_path):
    older = shutil.copytree(chart.PATH, tmp_path / "older")
    definition = older / "definitions/manifestsets.yaml"
    definition.write_text(definition.read_text().replace("- mset\n", "- older\n"))
    crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/manifestsets.applygate.dev"
    chart.install(bare, older)
    assert bare.api.request("GET", crd)["spec"]["names"]["shortNames"] == ["older"]
    until(lambda: system(bare, "pdb")[0]["status"].get("disruptionsAllowed") == 1)

    space = Space(bare)
    with chart.Replica(bare):
        gate = space.gate("web", m.check(m.deployment("web")))
        space.reason(gate, "ObjectNotFound")
        shop = space.stalled(space.set("shop", m.deployment("web"), m.service("web", ports=())))
        assert "spec.ports: Required value" in message(shop)
        space.ready(space.set("shop", m.deployment("web"), m.service("web")))
        space.ready(gate)

    chart.install(bare, shards=[{"name": "blue"}], defaultUser={"clusterRole": "admin"})
    assert bare.api.request("GET", crd)["spec"]["names"]["shortNames"] == ["mset"]
    space.labels = {"applygate.dev/shard": "blue"}
    with chart.Replica(bare, "applygate-blue"):
        role = m.obj("rbac.authorization.k8s.io/v1", "Role", "beyond-edit")
        space.delete(blue := space.ready(space.set("blue", role)))
        space.gone(blue)
    assert [each["metadata"]["name"] for each in system(bare, "leases")] == ["applygate", "applygate-blue"]

    chart.uninstall(bare)
    until(lambda: not system(bare, "deployments"))
    assert "deletionTimestamp" not in bare.api.request("GET", crd)["metadata"]
    assert space.get(shop) and space.get(gate) and space.get(m.deployment("web"))

    # A new install carries on, and the manual's way to remove everything of ours leaves the user's objects.
    chart.install(bare)
    space.labels = None
    with chart.Replica(bare):
        space.ready(space.set("shop", m.deployment("web")))
        space.gone(m.service("web"))
        bare.kubectl(
            "delete", "crd", "manifestsets.applygate.dev", "waitgates.applygate.dev", "--timeout=45s"
        )
    chart.uninstall(bare)
    assert space.get(m.deployment("web"))


def test_an_operator_confined_to_some_namespaces(bare):
    doomed, kept, outside = Space(bare), Space(bare), Space(bare)
    scheduling = {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-cluster-critical",
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
        "podLabels": {"team": "platform"},
    }
    chart.install(bare, namespaces=[doomed.name, kept.name], **scheduling)
    stranger = outside.set("app", m.config_map("c"))
    with chart.Replica(bare) as replica:
        doomed.ready(doomed.set("plain", m.deployment("web"), m.config_map("c")))
        account = doomed.account(role="edit", everywhere=False)
        doomed.ready(doomed.set("named", m.config_map("d"), serviceAccountName=account))
        kept.ready(kept.set("app", m.config_map("c")))

        # Where a service account has more permissions than the operator, its objects are watched as that
        # account.
        far = m.config_map("far", namespace=outside.name)
        kept.ready(kept.set("wide", far, m.crd(kept.group), serviceAccountName=kept.account()))
        kept.ready(kept.gate("far", m.check(far, "create"), serviceAccountName="deployer"))

        assert not outside.may(OPERATOR, "get", "", "secrets")
        assert not outside.may(OPERATOR, "impersonate", "", "serviceaccounts")
        assert not outside.may("applygate:default", "create", "", "configmaps")
        label = "label", "mset/app", "a=b", f"--as={OPERATOR}", "--dry-run=server"
        until(lambda: "this operator is confined" in outside.kubectl(*label, check=False).stderr)

        # The worst case: every permission in the namespace is gone before the operator sees the deletion.
        replica.stop()
        namespace = m.obj("v1", "Namespace", doomed.name)
        doomed.delete(namespace)
        until(lambda: not doomed.may(OPERATOR, "get", "", "configmaps"))
        assert len(doomed.list(m.API, "ManifestSet")) == 2
        replica.start()
        until(lambda: not doomed.list(m.API, "ManifestSet"), say=replica.log.read_text)
        doomed.gone(namespace)

        kept.ready(kept.set("app", m.config_map("c", {"mode": "later"})))
        assert replica.get("/readyz")[0] == 200
        assert outside.get(stranger)["status"] == {"observedGeneration": -1}
    assert "Traceback" not in replica.log.read_text()
    chart.uninstall(bare)
