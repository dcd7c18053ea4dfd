"""Each wait case on a real API server, asked of the real `kubectl wait`, our checks and `applygate wait`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cli.support import cli
from tests.support import manifests as m
from tests.support.space import Space
from tests.support.waiting import until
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


def ask_both(plane, *arguments):
    """Run `kubectl wait` and `applygate wait` side by side, with the same arguments. Each looks once."""
    with ThreadPoolExecutor(1) as thread:
        theirs = thread.submit(plane.kubectl, "wait", *arguments, "--timeout=0", check=False)
        ours = cli("wait", *arguments, "--timeout=0", "--kubeconfig", plane.kubeconfig)
        return theirs.result(), ours


@pytest.mark.parametrize("case", CASES, ids=samples.case_id)
def test_we_agree_with_kubectl_or_differ_as_documented(plane, widgets, case):
    live = plane.api.request("POST", OBJECTS, case["object"] | {"apiVersion": f"{GROUP}/v1"})
    asked, done = ask_both(plane, f"{widgets}/{case['id']}", f"--for={case['for']}")
    theirs, ours = asked.returncode == 0, samples.verdict(case["for"], live)

    assert "NotFound" not in asked.stderr
    assert done.code == (2 if ours.reason == "InvalidCheck" else 0 if ours.state == "Met" else 1), done.err
    assert done.out == (f"widget.{GROUP}/{case['id']} condition met\n" if done.code == 0 else "")
    if done.code == 0 and theirs:
        assert done.out == asked.stdout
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
    asked, done = ask_both(plane, f"{widgets}/going", f"--for={check}")
    plane.api.request("PATCH", f"{OBJECTS}/going", {"metadata": {"finalizers": None}})
    assert (samples.verdict(check, live).state, done.code, asked.returncode) == ("Pending", 1, 0)


@pytest.fixture(scope="module")
def shop(plane):
    """A namespace with built-in kinds, and two custom kinds that share their names with each other."""
    space = Space(plane)
    for group in ("b", "a"):
        crd = m.crd(f"{group}.{space.group}", "Gizmo")
        crd["spec"]["names"] |= {"shortNames": ["gzm", "cm"], "categories": [space.name]}
        space.apply(crd)
        space.apply(m.obj(f"{group}.{space.group}/v1", "Gizmo", "web"))
    for name in ("web", "api"):
        for body in (m.deployment(name, replicas=0), m.service(name), m.config_map(name)):
            space.apply(body | {"metadata": {"name": name, "labels": {"tier": name}}})
    until(lambda: space.kubectl("get", space.name, "-oname", check=False).stdout.count("/web") == 2)
    yield space
    for group in ("b", "a"):
        space.delete(m.crd(f"{group}.{space.group}", "Gizmo"))


@pytest.mark.parametrize(
    "arguments",
    [
        "deploy/web svc/api",
        "Deployment.apps/web",
        "deployments.v1.apps web api",
        "deploy.ap/web",
        "configmaps.v1./web",
        "deploy,cm web",
        "svc,cm -l tier=web",
        "cm --selector tier!=web,tier",
        "deploy --all",
        "all -l tier=api",
        "{name} --all",
        "svc -A --field-selector metadata.namespace={name}",
        "ns/{name}",
        "gizmo/web",
        "gzm/web",
        "gzm.b.{name}.example.com/web",
        "deploy",
        "deploy/web -A",
        "deploy web -l tier=web",
        "deploy/web api",
        "deployments.v1/web",
        "all/web",
        "deploy -l tier=none",
    ],
)
def test_the_same_words_name_the_same_objects(shop, arguments):
    words = arguments.format(name=shop.name).split()
    words += [] if "-A" in words else [f"-n={shop.name}"]  # kubectl refuses the two together
    asked, done = ask_both(shop.plane, *words, "--for=jsonpath={.metadata.uid}")
    assert (done.code == 0) == (asked.returncode == 0), asked.stderr + done.err
    assert sorted(done.out.splitlines()) == sorted(asked.stdout.splitlines())
    assert ("is taken as gizmos.a." in done.err) == (words[0] in ("gizmo/web", "gzm/web"))
