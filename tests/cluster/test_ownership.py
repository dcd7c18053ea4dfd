"""Whose an object is, and how it changes hands."""

import subprocess

import pytest

from applygate.sandbox import programs
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.space import detail, message
from tests.support.waiting import until


def test_the_second_set_names_the_first_and_takes_over_when_it_goes(space):
    first = space.ready(space.set("first", m.config_map("c"), deletionPolicy="Orphan"))
    second = space.stalled(space.set("second", m.config_map("c")))
    assert detail(second, "c")["apply"]["reason"] == "OwnedByOther" and f"{space.name}/first" in message(
        second
    )
    space.delete(first)
    space.ready(second)


@pytest.mark.parametrize("exists", [False, True])
def test_sets_that_arrive_at_once_never_both_win(space, exists):
    names = [f"c{number}" for number in range(30)]
    if exists:
        space.kubectl("apply", "-f", "-", input=m.text(*map(m.config_map, names)))
    after = [{"kind": "WaitGate", "name": "go"}]
    sets = [
        space.set(who, *(m.config_map(name, {"by": who}) for name in names), dependsOn=after, adopt=True)
        for who in "ab"
    ]
    space.gate("go", m.check(m.config_map("never"), "delete"))
    bodies = [
        space.wait(
            each,
            lambda body: body["status"]["summary"]["applied"] + body["status"]["summary"]["failed"] == 30,
        )
        for each in sets
    ]
    for name in names:
        (winner,) = [
            body["metadata"]["name"] for body in bodies if detail(body, name)["apply"]["state"] == "Applied"
        ]
        assert space.get(m.config_map(name))["data"] == {"by": winner}
    assert not any(condition(each, "Drifted") for each in space.sets.versions())


@pytest.mark.parametrize(
    ("marks", "manager", "who"),
    [
        (
            {
                "labels": {
                    "kustomize.toolkit.fluxcd.io/name": "apps",
                    "kustomize.toolkit.fluxcd.io/namespace": "flux",
                }
            },
            "kustomize-controller",
            "Flux (flux/apps)",
        ),
        (
            {"notes": {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/c"}},
            "argocd-controller",
            "Argo CD (shop)",
        ),
        ({"labels": {"app.kubernetes.io/instance": "shop"}}, "argocd-controller", "Argo CD (shop)"),
    ],
)
def test_a_gitops_mark_is_respected_unless_adopt(space, marks, manager, who):
    theirs = space.apply(m.config_map("c", {"mode": "live", "old": "x"}, **marks), manager)
    assert who in message(space.stalled(space.set("app", m.config_map("c")))) and space.get(theirs) == theirs
    space.ready(space.set("app", m.config_map("c"), adopt=True))
    live = space.get(theirs)
    assert (live["metadata"]["uid"], live["data"]) == (theirs["metadata"]["uid"], {"mode": "live"})
    assert [*live["metadata"]["labels"], *live["metadata"]["annotations"]] == [
        "applygate.dev/owner",
        "applygate.dev/set",
    ]


@pytest.mark.parametrize("tool", ["client-side", "server-side", "helm"])
def test_adoption_is_in_place_and_a_dropped_field_really_goes(space, tool, tmp_path):
    def web(*names):
        body = m.deployment("web")
        body["spec"]["template"]["spec"]["containers"][0]["env"] = [
            {"name": name, "value": "1"} for name in names
        ]
        return body

    if tool == "helm":
        (tmp_path / "templates").mkdir()
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
        (tmp_path / "templates/all.yaml").write_text(m.text(web("A", "B")))
        helm = programs.fetch(["kubernetes-helm 4.*"]) / "helm"
        subprocess.run([helm, "install", "-n", space.name, "web", tmp_path], env=space.plane.env, check=True)
    else:
        space.kubectl(
            "apply", f"--server-side={tool == 'server-side'}", "-f", "-", input=m.text(web("A", "B"))
        )
    before = space.patch(web(), {"metadata": {"annotations": {"theirs": "stays"}}})
    space.ready(space.set("app", web("A", "B"), adopt=True))
    assert space.get(web())["spec"] == before["spec"]
    space.ready(space.set("app", web("A")))
    live = space.get(web())
    assert (
        live["metadata"]["uid"] == before["metadata"]["uid"]
        and live["metadata"]["annotations"]["theirs"] == "stays"
    )
    assert live["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "A", "value": "1"}]


def test_a_refused_adoption_leaves_the_object_as_it_was(space):
    theirs = space.apply(m.config_map("c", immutable=True), "kubectl")
    resource = space.stalled(space.set("app", m.config_map("c", {"mode": "new"}, immutable=True)))
    space.delete(resource)
    space.gone(resource)
    assert space.get(theirs) == theirs


def test_the_sets_own_labels_are_not_copied_down(space):
    space.labels = {"kustomize.toolkit.fluxcd.io/name": "apps"}
    space.ready(space.set("app", m.config_map("c")))
    assert list(space.get(m.config_map("c"))["metadata"]["labels"]) == ["applygate.dev/owner"]


def test_we_do_not_fight_flux_for_an_object_that_it_takes(space):
    resource = space.ready(space.set("app", m.config_map("c")))
    space.apply(
        m.config_map("c", {"mode": "flux"}, labels={"kustomize.toolkit.fluxcd.io/name": "apps"}),
        "kustomize-controller",
    )
    until(lambda: is_true(space.get(resource), "Stalled"))
    assert space.get(m.config_map("c"))["data"] == {"mode": "flux"}
