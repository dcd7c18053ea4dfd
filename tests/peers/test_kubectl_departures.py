"""Where `apply` without --set differs from `kubectl apply` on purpose. Each test shows what both tools do."""

import base64
import json

import pytest

from applygate.model import names
from applygate.sandbox.plane import KubectlError
from tests.cli.applying import applied, apply
from tests.cli.support import at, cli
from tests.peers.twins import TOO_LARGE
from tests.support import manifests as m
from tests.support.space import RBAC, Space
from tests.support.waiting import until

SKIP = {"applygate.dev/health": "Skip"}


def by_kubectl(space, *bodies, flags=()):
    space.kubectl("apply", *flags, "-f", "-", input=m.text(*bodies))


def by_applygate(space, *bodies):
    applied(space, *bodies, flags=["--no-wait"])


def endings(plane, before, after, edit=None, first_flags=()):
    """The object after kubectl has applied `before`, an edit, and each tool in turn has applied `after`."""
    found = []
    for tool in (by_kubectl, by_applygate):
        space = Space(plane)
        by_kubectl(space, before, flags=first_flags)
        if edit:
            space.kubectl(*edit, "-f", "-", input=m.text(before))
        tool(space, after)
        found.append(space.get(after))
    return found


def patch(body):
    return "patch", f"--patch={json.dumps(body)}"


def web(container=None, pod=None, **spec):
    body = m.deployment("web", spec={"paused": True} | spec, notes=SKIP)
    pod_of(body)["containers"][0] |= container or {}
    pod_of(body).update(pod or {})
    return body


def pod_of(body):
    return body["spec"]["template"]["spec"]


@pytest.fixture
def space(plane):
    return Space(plane)


def test_other_writers_keys_stay_when_the_manifest_drops_a_whole_map(plane):
    before, after = m.config_map("c", {"a": "1"}, labels={"a": "1"}), m.obj("v1", "ConfigMap", "c")
    theirs = {"theirs": "1"}
    kubectl, ours = endings(plane, before, after, patch({"data": theirs, "metadata": {"labels": theirs}}))
    assert "data" not in kubectl and "labels" not in kubectl["metadata"]
    assert ours["data"] == theirs and ours["metadata"]["labels"] == theirs


def test_other_writers_items_stay_when_the_manifest_drops_a_whole_list(plane):
    before, after = web({"env": [{"name": "OURS", "value": "1"}]}), web()
    before["spec"]["template"]["metadata"]["annotations"] = {"ours": "1"}
    template = {
        "metadata": {"annotations": {"theirs": "1"}},
        "spec": {"containers": [{"name": "app", "env": [{"name": "THEIRS"}]}]},
    }
    kubectl, ours = endings(plane, before, after, patch({"spec": {"template": template}}))
    assert "env" not in pod_of(kubectl)["containers"][0]
    assert "annotations" not in kubectl["spec"]["template"]["metadata"]
    assert pod_of(ours)["containers"][0]["env"] == [{"name": "THEIRS"}]
    assert ours["spec"]["template"]["metadata"]["annotations"] == {"theirs": "1"}


def test_other_writers_finalizers_stay_on_a_custom_resource(plane, space):
    space.apply(m.crd(space.group))
    widget = m.obj(f"{space.group}/v1", "Widget", "w", notes=SKIP)
    space.list(widget["apiVersion"], "Widget")
    widget["metadata"]["finalizers"] = ["example.com/ours"]
    both = ["example.com/ours", "example.com/theirs"]
    kubectl, ours = endings(
        plane, widget, widget, (*patch({"metadata": {"finalizers": both}}), "--type=merge")
    )
    assert (kubectl["metadata"]["finalizers"], ours["metadata"]["finalizers"]) == (["example.com/ours"], both)


def test_a_string_data_key_that_leaves_the_file_is_removed(plane):
    before, after = m.secret("s", {"a": "1", "b": "2"}), m.secret("s", {"a": "1"})
    kubectl, ours = endings(plane, before, after, patch({"stringData": {"theirs": "3"}}))
    assert (set(kubectl["data"]), set(ours["data"])) == ({"a", "b", "theirs"}, {"a", "theirs"})


def test_derived_defaults_follow(plane):
    before, after = web({"image": "app:latest"}, {"serviceAccountName": "robot"}), web()
    kubectl, ours = map(pod_of, endings(plane, before, after))
    assert (kubectl["containers"][0]["imagePullPolicy"], kubectl["serviceAccountName"]) == ("Always", "robot")
    assert ours["containers"][0]["imagePullPolicy"] == "IfNotPresent" and "serviceAccountName" not in ours


def test_an_autoscaler_keeps_its_replicas(space):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 9}
    by_kubectl(space, web(), m.obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec))
    for tool, replicas in ((by_applygate, 5), (by_kubectl, 1)):
        space.patch(web(), {"spec": {"replicas": 5}}, "/scale")
        tool(space, web({"image": "app:2"}))
        assert space.get(web())["spec"]["replicas"] == replicas


def test_a_secrets_values_are_never_copied_into_the_annotation(space):
    def secret(value):
        return m.secret("s", {"plain": value}) | {
            "data": {"encoded": base64.b64encode(value.encode()).decode()}
        }

    def recorded_values():
        record = json.loads(space.get(secret(""))["metadata"]["annotations"][names.LAST_APPLIED])
        return [*record["data"].values(), *record["stringData"].values()]

    by_applygate(space, secret("first"))
    assert recorded_values() == ["", ""]
    by_kubectl(space, secret("second"))
    assert "second" in recorded_values()
    by_applygate(space, secret("second"))
    assert recorded_values() == ["", ""]
    # The price: kubectl cannot tell from the annotation that an apply has set the live value.
    with pytest.raises(KubectlError, match="conflict"):
        by_kubectl(space, m.obj("v1", "Secret", "s", data={"encoded": "AA=="}), flags=["--server-side"])


def test_what_only_a_server_side_apply_has_set_is_removed_too(plane):
    before, after = m.config_map("c", {"a": "1", "b": "2"}), m.config_map("c", {"a": "1"})
    kubectl, ours = endings(plane, before, after, patch({"data": {"theirs": "3"}}), ["--server-side"])
    assert (set(kubectl["data"]), set(ours["data"])) == ({"a", "b", "theirs"}, {"a", "theirs"})


def test_two_ports_of_one_number_are_told_apart(space):
    def service(*protocols):
        ports = [{"name": each.lower(), "port": 53, "protocol": each} for each in protocols]
        return m.obj("v1", "Service", "dns", spec={"ports": ports})

    by_kubectl(space, service("TCP", "UDP"))
    with pytest.raises(KubectlError, match="ports: Required value"):  # it removes both
        by_kubectl(space, service("UDP"))
    by_applygate(space, service("UDP"))
    assert [port["name"] for port in space.get(service())["spec"]["ports"]] == ["udp"]


def test_an_object_that_is_too_large_for_kubectl_is_applied(space):
    large = m.config_map("c", {"large": TOO_LARGE, "leaves": "1"})
    with pytest.raises(KubectlError, match="Too long"):
        by_kubectl(space, large)
    by_applygate(space, large)
    by_applygate(space, m.config_map("c", {"large": TOO_LARGE}))
    assert set(space.get(large)["data"]) == {"large"}


def test_a_change_that_the_server_would_ignore_is_refused(space):
    headless = m.service("web")
    headless["spec"]["clusterIP"] = "None"
    by_kubectl(space, headless)
    done = apply(space, m.service("web"))
    assert done.code == 1 and "spec.clusterIP" in done.out
    by_kubectl(space, m.service("web"))
    assert space.get(headless)["spec"]["clusterIP"] == "None"


def test_what_a_controller_has_filled_in_stays_although_the_file_has_a_placeholder(space):
    hook = {
        "name": f"never.{space.group}",
        "clientConfig": {"url": space.plane.server, "caBundle": "Cg=="},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    hooks = m.obj(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", space.name, webhooks=[hook]
    )
    rule = {
        "clusterRoleSelectors": [{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]
    }
    role = m.obj(f"{RBAC}/v1", "ClusterRole", space.name, aggregationRule=rule, rules=[])
    by_kubectl(space, hooks, role)
    until(lambda: space.get(role)["rules"])
    assert cli("diff", "-f", "-", *at(space), input=m.text(hooks, role)).code == 0

    injected = {"webhooks": [{"name": hook["name"], "clientConfig": {"caBundle": "Q0E="}}]}
    space.kubectl(*patch(injected), "-f", "-", input=m.text(hooks))
    by_applygate(space, hooks)
    assert space.get(hooks)["webhooks"][0]["clientConfig"]["caBundle"] == "Q0E="
    space.delete(hooks)
