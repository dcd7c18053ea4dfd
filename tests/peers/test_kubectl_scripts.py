"""The same command lines, given to kubectl and to applygate, end in the same objects."""

import json
import os

import pytest

from tests.cli.applying import applied, apply
from tests.cli.support import Running, at, cli
from tests.support import manifests as m
from tests.support.space import Space
from tests.support.waiting import until

KEEP = {"helm.sh/resource-policy": "keep"}


@pytest.fixture
def both(plane, monkeypatch):
    """Runs a command line with each tool in its own namespace, and compares the results."""
    monkeypatch.setenv("PATH", f"{plane.bin}{os.pathsep}{os.environ['PATH']}")
    theirs, ours = Space(plane), Space(plane)

    def state(space):
        found = {}
        for each in space.list("v1", "ConfigMap"):
            owned = {
                entry["manager"]: entry["fieldsV1"].get("f:data")
                for entry in each["metadata"]["managedFields"]
            }
            found[each["metadata"]["name"]] = each.get("data"), {k: v for k, v in owned.items() if v}
        found.pop("kube-root-ca.crt", None)
        return found

    def run(line, *bodies):
        expected = theirs.kubectl(*line.split(), input=m.text(*bodies), check=False)
        done = cli(*line.split(), *at(ours), input=m.text(*bodies))
        assert (done.code == 0) == (expected.returncode == 0), done.out + done.err + expected.stderr
        assert state(ours) == state(theirs)
        return done

    return run


def test_server_side(both):
    both("apply -f -", m.config_map("a", {"old": "1", "kept": "1"}))
    both("apply --server-side -f -", m.config_map("a", {"kept": "2"}), m.config_map("b"))
    theirs = m.config_map("a", {"kept": "3"})
    assert "--force-conflicts" in both("apply --server-side --field-manager=ci -f -", theirs).err
    both("apply --server-side=true --field-manager=ci --force-conflicts -f -", theirs)
    assert both("diff --server-side --field-manager=ci -f -", theirs).code == 0


def test_selectors_dry_runs_validation_and_impersonation(both):
    bodies = m.config_map("a", labels={"stage": "one"}), m.config_map("b")
    both("apply --dry-run=client -f -", *bodies)
    both("apply --dry-run=server -f -", *bodies)
    assert both("apply --dry-run=server -f -", m.config_map("Bad")).code == 1
    assert both("apply --as nobody --dry-run=server -f -", *bodies).code == 1
    assert both("apply --as nobody --as-group system:masters -l stage=one -f -", *bodies).code == 0
    assert both("apply --validate=false -f -", m.config_map("c") | {"typo": 1}).code == 0
    both("delete --dry-run=server -l stage=one -f -", *bodies)
    assert both("delete -f -", *bodies).code == 1
    assert both("delete --ignore-not-found=true --wait=false -f -", *bodies, m.config_map("c")).code == 0


def test_kustomizations(both, tmp_path):
    (tmp_path / "a.yaml").write_text(m.text(m.config_map("a")))
    (tmp_path / "kustomization.yaml").write_text("namePrefix: p-\nresources: [a.yaml]\n")
    for verb in ("apply", "diff", "delete"):
        assert both(f"{verb} -k {tmp_path}").code == 0


def test_a_server_side_apply_waits_for_health(plane):
    space = Space(plane)
    done = apply(space, m.deployment("web"), flags=["--server-side"])
    live = space.get(m.deployment("web"))
    assert done.code == 0 and live["status"]["readyReplicas"] == 1
    writers = [each for each in live["metadata"]["managedFields"] if "subresource" not in each]
    assert [(each["manager"], each["operation"]) for each in writers] == [("kubectl", "Apply")]


def test_a_conflict_recreates_nothing(plane):
    space = Space(plane)
    applied(space, m.config_map("a"), flags=["--server-side"])
    uid = space.apply(m.config_map("a", {"mode": "theirs"}), manager="other")["metadata"]["uid"]
    changed = m.config_map("a", {"mode": "new"}, notes={"applygate.dev/on-immutable": "Recreate"})
    assert apply(space, changed, flags=["--server-side"]).code == 1
    assert space.get(changed)["metadata"]["uid"] == uid


def delete(space, *bodies, flags=()):
    done = cli("delete", "-f", "-", "-o", "json", *flags, *at(space), input=m.text(*bodies))
    return done.code, {each["name"]: each["state"] for each in json.loads(done.out)["objects"]}


def test_delete_spares_what_a_set_owns_or_a_mark_keeps_and_what_holds_those(plane):
    space = Space(plane)
    owned, marked, plain = map(m.config_map, ("owned", "marked", "plain"))
    home = m.obj("v1", "Namespace", space.name)
    applied(space, owned, flags=["--set", "app"])
    applied(space, m.config_map("marked", notes=KEEP), plain)
    states = {"owned": "Refused", "marked": "Refused", "plain": "Deleted", space.name: "Refused"}
    assert delete(space, home, owned, marked, plain, flags=["--force"]) == (1, states)
    assert space.get(owned) and space.get(marked) and not space.get(plain)
    assert "deletionTimestamp" not in space.get(home)["metadata"]
    listed = json.loads(cli("status", "-o", "json", *at(space)).out)["commandSets"]
    assert listed == [{"namespace": space.name, "name": "app", "outcome": "Succeeded"}]
    assert "app" in cli("status", *at(space)).out.split()


def test_delete_keeps_the_controller_until_its_resources_are_gone(plane):
    space = Space(plane)
    group = f"{space.name}.example.com"
    widget = m.obj(f"{group}/v1", "Widget", "w")
    bodies = m.crd(group), m.config_map("controller"), widget
    applied(space, *bodies, flags=["--no-wait"])
    space.patch(widget, {"metadata": {"annotations": KEEP}})
    assert delete(space, bodies[0]) == (1, {f"widgets.{group}": "Refused"})
    space.patch(widget, {"metadata": {"annotations": None, "finalizers": ["example.com/hold"]}})
    states = {f"widgets.{group}": "Pending", "controller": "Pending", "w": "Deleting"}
    assert delete(space, *bodies, flags=["--timeout=3s"]) == (1, states)
    space.patch(widget, {"metadata": {"finalizers": None}})
    assert delete(space, *bodies, flags=["--ignore-not-found"])[0] == 0
    assert not space.get(bodies[0]) and not space.get(bodies[1])


def test_delete_follows_an_object_whose_version_is_no_longer_served(plane, tmp_path):
    space = Space(plane)
    widget = m.obj(f"{space.group}/v1", "Widget", "w")
    applied(space, m.crd(space.group, versions=("v2", "v1")), widget, flags=["--no-wait"])
    space.patch(widget, {"metadata": {"finalizers": ["example.com/hold", "example.com/later"]}})
    (tmp_path / "widget.yaml").write_text(m.text(widget))
    with Running("delete", "-f", tmp_path, *at(space)) as deleting:
        until(lambda: "deletionTimestamp" in space.get(widget)["metadata"])
        space.apply(m.crd(space.group, versions=("v2",)))
        until(lambda: space.get(widget) is None)
        served = widget | {"apiVersion": f"{space.group}/v2"}
        space.patch(served, {"metadata": {"finalizers": ["example.com/later"]}})
        deleting.expect("finalizers example.com/later")
        space.patch(served, {"metadata": {"finalizers": None}})
        assert deleting.end() == 0
