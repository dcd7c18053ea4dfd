"""Each wait case on a real API server, asked of the real `kubectl wait` and of us."""

import json

import pytest

from tests.unit.checks import samples

GROUP = "wait.example.com"  # Other tests install example.com kinds on the same server.
OBJECTS = f"/apis/{GROUP}/v1/namespaces/default/widgets"

# Where one of us passes and the other does not. docs/checks.md explains each.
ONLY_WE_PASS = {
    "bracket-key-plain-dots",
    "dollar-root",
    "filter-not-equal",
    "float-large",
    "path-shell-quoted",
    "slice-many-results",
    "value-with-equals",
    "wildcard-many-all-equal",
}
ONLY_KUBECTL_PASSES = {"bare-null", "stale-generation-as-string", "stale-jsonpath"}


def extra(name, text):
    status = {"phase": "Up", "nodes": [{"name": "a", "port": 80, "up": True}, {"name": "b", "port": 443}]}
    body = samples.widget(status, metadata={"name": name})
    return {"id": name, "for": text, "object": body}


CASES = [
    *samples.cases("wait"),
    extra("no-leading-dot", "jsonpath={status.phase}=Up"),
    extra("filter-less", "jsonpath={.status.nodes[?(@.port<100)].up}=true"),
    extra("filter-boolean", "jsonpath={.status.nodes[?(@.up==true)].name}=a"),
    extra("slice-with-step", "jsonpath={.status.nodes[0:2:2].name}=a"),
    extra("slice-from-end", "jsonpath={.status.nodes[-1:].name}=b"),
    extra("descent-from-root", "jsonpath={..phase}=Up"),
    extra("entry-without-key", "jsonpath={.status.nodes[*].up}=true"),
    extra("empty-string-value", 'jsonpath={.status.phase}=""'),
]


@pytest.fixture(scope="module")
def widgets(plane):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    plane.kubectl("create", "-f", "-", input=json.dumps(crd))
    established = 'jsonpath={.status.conditions[?(@.type=="Established")].status}=True'
    plane.kubectl("wait", f"crd/widgets.{GROUP}", f"--for={established}")
    yield f"widgets.{GROUP}"
    plane.kubectl("delete", f"crd/widgets.{GROUP}", "--wait=false")


@pytest.mark.parametrize("case", CASES, ids=samples.case_id)
def test_we_agree_with_kubectl_or_differ_as_documented(plane, widgets, case):
    live = plane.api.request("POST", OBJECTS, case["object"] | {"apiVersion": f"{GROUP}/v1"})
    # A timeout of 0 looks once.
    asked = plane.kubectl(
        "wait", f"{widgets}/{case['id']}", f"--for={case['for']}", "--timeout=0", check=False
    )
    theirs, ours = asked.returncode == 0, samples.verdict(case["for"], live)

    assert "NotFound" not in asked.stderr
    if "state" in case:
        assert ours.state == case["state"]
    if case["id"] in ONLY_WE_PASS:
        assert (ours.state, theirs) == ("Met", False)
    elif case["id"] in ONLY_KUBECTL_PASSES:
        assert (ours.state, theirs) == ("Pending", True)
    else:
        assert (ours.state == "Met") == theirs, asked.stderr


def test_only_kubectl_passes_on_an_object_that_is_being_deleted(plane, widgets):
    check, metadata = "condition=Ready", {"name": "going", "finalizers": [f"{GROUP}/hold"]}
    body = samples.widget({"conditions": [{"type": "Ready", "status": "True"}]}, metadata=metadata)
    plane.api.request("POST", OBJECTS, body | {"apiVersion": f"{GROUP}/v1"})
    plane.api.request("DELETE", f"{OBJECTS}/going")
    live = plane.api.request("GET", f"{OBJECTS}/going")
    asked = plane.kubectl("wait", f"{widgets}/going", f"--for={check}", "--timeout=0", check=False)
    plane.api.request("PATCH", f"{OBJECTS}/going", {"metadata": {"finalizers": None}})
    assert (samples.verdict(check, live).state, asked.returncode) == ("Pending", 0)
