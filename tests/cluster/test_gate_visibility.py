"""A gate with no account shows nothing that its author may not read."""

import uuid

import orjson
import pytest
import yaml

from applygate.checks import visibility
from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.space import RBAC, message, watched_space
from tests.support.waiting import until

CANARY = "c4nary-dsn"
ADVICE = "Set spec.serviceAccountName"
NEEDS_VIEW = "takes the right to view the namespace"


def database(space, **rest):
    space.apply(m.crd(space.group, "Database"))
    body = m.obj(f"{space.group}/v1", "Database", "db", labels={"tier": "gold"}, notes={"dsn": CANARY})
    space.apply(body | {"spec": {"dsn": CANARY}, "status": {"phase": "Ready"}} | rest)
    return body


def everything_shown(space):
    return orjson.dumps([each["status"] for each in space.gates.versions()] + space.events()).decode()


def listable_kinds(plane):
    """Map the group and kind of each served, namespaced, built-in kind that has `list` to its plural."""
    versions = {"": "/api/v1"}
    for group in plane.api.request("GET", "/apis")["groups"]:
        if "." not in group["name"] or group["name"].endswith(".k8s.io"):
            versions[group["name"]] = f"/apis/{group['preferredVersion']['groupVersion']}"
    return {
        (group, each["kind"]): each["name"]
        for group, path in versions.items()
        for each in plane.api.request("GET", path)["resources"]
        if each["namespaced"] and "list" in each["verbs"]
    }


def test_the_viewable_kinds_are_those_of_the_servers_view_role_and_the_policy_asks_for_them(space):
    viewer = f"system:serviceaccount:{space.name}:{space.account('viewer', 'view', everywhere=False)}"
    served = listable_kinds(space.plane)
    viewable = {kind for kind, plural in served.items() if space.may(viewer, "list", kind[0], plural)}
    # Kubernetes has served resource.k8s.io, and covered it by `view`, only since 1.34.
    recent = {kind for kind in visibility.VIEWABLE_KINDS if kind[0] == "resource.k8s.io"}
    assert viewable == visibility.VIEWABLE_KINDS - (recent - served.keys())

    policy = space.get(m.obj("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "applygate"))
    expressions = " ".join(each["expression"] for each in policy["spec"]["validations"])
    for group, kind in viewable - recent:
        assert f"group('{group}').resource('{served[group, kind]}')" in expressions


def test_a_check_on_a_hidden_field_is_forbidden_until_the_gate_names_an_account(space):
    db = database(space)
    role = space.apply(m.obj(f"{RBAC}/v1", "Role", "role", notes={"dsn": CANARY}))
    checks = [
        m.check(db, "jsonpath={.spec.dsn}"),
        m.check(db, "jsonpath={..dsn}"),
        m.check(db, "jsonpath={.metadata.annotations.dsn}"),
        m.check(db, "cel=!has(self.spec.paused)"),
        m.check(db, "create", failWhen="cel=self.spec.dsn == ''"),
        m.check(role, "jsonpath={.metadata.*.dsn}"),
    ]
    unserved = m.check(m.obj(f"{space.group}/v1", "Unserved", "none"), "jsonpath={.spec.dsn}")
    gate = space.reason(space.gate("g", *checks, unserved), "Forbidden", ADVICE)
    assert gate["status"]["phase"] == "Failed"
    assert {each["reason"] for each in gate["status"]["checks"]} == {"Forbidden"}
    assert CANARY not in everything_shown(space)
    space.ready(space.gate("g", *checks, serviceAccountName=space.account()))


def test_status_labels_and_every_field_of_a_viewable_kind_may_be_checked(space):
    db = database(space, status={"phase": "Starting"})
    settings = space.apply(m.config_map("settings", notes={"owner": "shop"}))
    gate = space.gate(
        "g",
        m.check(db, "jsonpath={.status.phase}=Ready"),
        m.check(db, "cel=self.metadata.labels.tier == 'gold'"),
        m.check(settings, "cel=self.data.mode == 'live' && self.metadata.annotations.owner == 'shop'"),
    )
    space.reason(gate, "ValueDiffers", "it is Starting")
    space.patch(db, {"status": {"phase": "Ready"}})
    space.ready(gate)


def test_health_reads_the_spec_and_does_not_quote_it(space):
    db = database(space, spec={"replicas": 7919}, status={"readyReplicas": 1})
    gate = space.reason(space.gate("g", m.check(db)), "ValueDiffers", "without serviceAccountName")
    space.patch(db, {"spec": {"replicas": 1}})
    space.ready(gate)
    assert "of 7919" not in everything_shown(space)

    stalled = {"type": "Stalled", "status": "True", "message": "the disk is full"}
    space.patch(db, {"status": {"conditions": [stalled]}})
    space.reason(gate, "CheckFailed", "the disk is full")


def test_the_operators_health_rules_read_the_spec_and_do_not_quote_it(installed, tmp_path):
    rule = {
        "target": {"kind": "Database"},
        "for": "cel=!has(self.spec.dsn)",
        "failWhen": "jsonpath={.spec.error}",
    }
    (tmp_path / "rules.yaml").write_text(yaml.dump([rule]))
    shard = uuid.uuid4().hex[:8]
    with (
        operators.Operator(installed, f"--shard={shard}", f"--health-rules={tmp_path}/rules.yaml") as running,
        watched_space(installed, running, {"applygate.dev/shard": shard}) as space,
    ):
        db = database(space)
        gate = space.gate("g", m.check(db, failWhen="jsonpath={.status.phase}=Lost"))
        space.reason(gate, "ValueDiffers")
        space.patch(db, {"spec": {"error": CANARY}})
        space.reason(gate, "CheckFailed")
        space.patch(db, {"spec": {"dsn": None, "error": None}})
        space.ready(gate)
        assert CANARY not in everything_shown(space)


def test_a_gate_inside_a_set_sees_the_spec_only_through_the_sets_account(space):
    check = m.check(database(space), "jsonpath={.spec.dsn}")
    gate = m.obj(m.API, "WaitGate", "inner", spec={"checks": [check]})
    body = space.reason(space.set("app", gate), "Unhealthy", "serviceAccountName")
    assert CANARY not in everything_shown(space) + message(body)
    space.ready(space.set("app", gate, serviceAccountName=space.account()))


@pytest.mark.parametrize("readable", [[], ["pods", "configmaps"]])
def test_choosing_what_a_gate_with_no_account_reads_takes_the_right_to_view(space, readable):
    rules = [{"apiGroups": ["applygate.dev"], "resources": ["waitgates"], "verbs": ["*"]}]
    if readable:
        rules.append({"apiGroups": [""], "resources": readable, "verbs": ["get", "list"]})
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    approver = space.account("approver", space.name, everywhere=False)
    first, second = m.check(m.config_map("first")), m.check(m.config_map("second"))
    space.gate("approval", first)

    def refusal(*arguments, **options):
        user = f"--as=system:serviceaccount:{space.name}:{approver}"
        return space.kubectl(*arguments, user, check=False, **options).stderr

    def create(name, **spec):
        gate = m.obj(m.API, "WaitGate", name, spec={"checks": [first]} | spec)
        return refusal("create", "-f", "-", input=m.text(gate))

    def patch(name, **spec):
        return refusal("patch", "gate", name, "--type=merge", "-p", orjson.dumps({"spec": spec}).decode())

    assert NEEDS_VIEW in create("new")
    assert NEEDS_VIEW in patch("approval", checks=[second])
    assert patch("approval", revision="2") == ""
    assert create("own", serviceAccountName=approver) == ""
    assert NEEDS_VIEW in patch("own", serviceAccountName=None)

    space.kubectl(
        "create", "rolebinding", "view", "--clusterrole=view", f"--serviceaccount={space.name}:{approver}"
    )
    until(lambda: create("new") == "")
    assert patch("approval", checks=[second]) == patch("own", serviceAccountName=None) == ""
