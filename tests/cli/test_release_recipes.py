"""The examples of docs/releases.md, run as they are written."""

import re

import pytest
import yaml

from tests.cli.support import ROOT, shell_in
from tests.support import manifests as m
from tests.support.releases import rolled_back, stored
from tests.support.waiting import until

SECTIONS = dict(
    re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/releases.md").read_text(), re.S | re.M)
)


def blocks(heading, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[heading], re.S)


def resources(heading):
    return list(yaml.safe_load_all(blocks(heading, "yaml")[0]))


@pytest.fixture
def shell(space, tmp_path):
    """Runs scripts with the test's namespace as the context's."""
    config = yaml.safe_load(space.plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = space.name
    (tmp_path / "config").write_text(yaml.dump(config))
    return lambda script: shell_in(space, tmp_path)(f"export KUBECONFIG=$PWD/config\n{script}")


def test_a_bad_release(space, shell):
    [shop], (go_back, by_hand) = resources("When a release is bad"), blocks("When a release is bad", "sh")
    [settings] = shop["spec"]["manifests"]

    def ship_bad(revision, **spec):
        bodies = [settings | {"data": {"wishList": "off"}}, m.service("web", ports=())]
        return space.apply(shop | {"spec": shop["spec"] | {"revision": revision, "manifests": bodies} | spec})

    stored(space, space.apply(shop))
    space.stalled(ship_bad("1.5.0", onFailure="Stay"))
    said = shell(go_back)
    assert "Add the wish list" in said and "spec.ports" in said
    assert space.get(settings)["data"] == settings["data"]

    rolled_back(space, ship_bad("1.5.1"))
    suspend, resume = by_hand.splitlines()
    shell(suspend)
    space.wait(shop, lambda body: body["status"]["rollback"]["reason"] == "Suspended")
    space.delete(settings)
    space.wait(shop, lambda body: "deleted" in str(body["status"]["conditions"]))
    assert space.get(settings) is None
    shell(resume)
    assert until(lambda: space.get(settings))["data"] == settings["data"]


def test_a_manual_approval(space, shell):
    gate, billing = map(space.apply, resources("A manual approval"))
    space.ready(gate)
    space.reason(billing, "DependencyNotReady", "2.0.0")
    assert space.get(billing["spec"]["manifests"][0]) is None
    shell(*blocks("A manual approval", "sh"))
    assert space.get(billing["spec"]["manifests"][0])


def test_promotion(space, shell):
    staging, production = resources("Promotion")
    space.reason(space.apply(production), "DependencyNotReady")
    space.apply(staging)
    shell(*blocks("Promotion", "sh"))
    space.ready(space.apply(staging | {"spec": staging["spec"] | {"revision": "3.2.0"}}))
    [settings] = production["spec"]["manifests"]
    space.delete(settings)
    until(lambda: space.get(settings))
    assert space.ready(production)["status"]["revision"] == "3.1.0"
