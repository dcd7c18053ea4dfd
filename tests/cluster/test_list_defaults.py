"""Resources that the CRDs of release 0.1.0 filled with defaults, applied again under today's CRDs."""

import contextlib
import copy
import json
import re
from pathlib import Path

import pytest

from applygate.model import crds
from tests.support import manifests as m
from tests.support.promises import condition, is_true
from tests.support.waiting import until

RELEASED = (Path(__file__).parents[1] / "data/released-interface.txt").read_text()
IN_LISTS = re.findall(r"^default (\w+)/v1alpha1\.spec\.(\w+)\[\]\.(\w+) (.+)$", RELEASED, re.MULTILINE)
FLAG, NEVER = m.config_map("flag"), m.config_map("never")
CHECKED = {"healthChecks": [{"target": {"kind": "ConfigMap"}}]}
NEEDS_FLAG = {"dependsOn": [{"kind": "WaitGate", "name": "unlatched"}]}


def on(body):
    return {"target": m.check(body)["target"]}


@contextlib.contextmanager
def released_defaults(space):
    """Have the server write into lists the defaults that it did in release 0.1.0."""

    def install(with_defaults):
        for crd in copy.deepcopy(crds.definitions()):
            spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
            for kind, name, field, value in IN_LISTS if with_defaults else ():
                if kind == crd["spec"]["names"]["kind"]:
                    spec["properties"][name]["items"]["properties"][field]["default"] = json.loads(value)
            space.patch(crd, {"spec": {"versions": crd["spec"]["versions"]}}, manager="kubectl")

        def is_defaulted(kind, spec):
            body = m.obj(m.API, kind, "probe", spec=spec)
            stored = space.api.request("POST", f"{space.path(body, collection=True)}?dryRun=All", body)
            return any(stored["spec"][name] != items for name, items in spec.items())

        until(lambda: is_defaulted("ManifestSet", CHECKED) == with_defaults)
        until(lambda: is_defaulted("WaitGate", {"checks": [on(FLAG)]}) == with_defaults)

    try:
        install(with_defaults=True)
        yield
    finally:
        install(with_defaults=False)
        # The next test may install them again, by an apply that must meet no conflict.
        space.plane.kubectl(
            "apply", "--server-side", "--force-conflicts", "-f", "-", input=m.text(*crds.definitions())
        )


@pytest.mark.parametrize("operator_is_down", [False, True])
def test_dropping_the_defaults_restarts_nothing(alone, operator_is_down):
    space, migration = alone, m.job("migrate", notes={"applygate.dev/rerun": "OnChange"})
    declared = {
        "latched": lambda: space.gate("latched", on(FLAG), latch=True),
        "unlatched": lambda: space.gate("unlatched", on(FLAG)),
        "timed-out": lambda: space.gate("timed-out", on(NEVER), timeout="1ms"),
        "released": lambda: space.set("released", migration, **NEEDS_FLAG),
        "slow": lambda: space.set("slow", m.deployment("slow", "app:pending"), **CHECKED),
        "rolled-back": lambda: space.set(
            "rolled-back", m.service("web", ports=()), m.config_map("new"), onFailure="Rollback", **CHECKED
        ),
    }
    with released_defaults(space):
        space.apply(FLAG)
        good = space.set("rolled-back", m.service("web"), m.config_map("new", {"a": "b"}), **CHECKED)
        space.wait(good, lambda body: "sha256" in body["status"]["history"][0])
        made = {name: declare() for name, declare in declared.items()}
        space.ready(made["latched"])
        space.wait(made["released"], lambda body: "sha256" in body["status"]["history"][0])
        space.delete(FLAG)
        space.reason(made["unlatched"], "ObjectNotFound")
        space.stalled(made["timed-out"])
        space.reason(made["slow"], "Progressing", "Deployment")
        space.wait(made["rolled-back"], lambda body: body["status"].get("rollback", {}).get("succeededAt"))

    # As release 0.1.0 left them, which is with no hash. Today's operator adds it.
    space.operator.kill()
    for body in made.values():
        space.patch(body, {"status": {"specHash": None}}, subresource="/status")
    space.operator.start()
    before = {name: space.wait(body, lambda it: "specHash" in it["status"]) for name, body in made.items()}
    run = space.get(migration)["metadata"]["uid"]

    if operator_is_down:
        space.operator.kill()
    for name, declare in declared.items():
        assert declare()["metadata"]["generation"] == before[name]["metadata"]["generation"] + 1
    if operator_is_down:
        space.operator.start()

    def lasting(body):
        status = body["status"]
        fields = [status.get(each) for each in ("phase", "waitingSince", "history", "rolledBackTo")]
        return fields, condition(body, "Ready")["reason"], is_true(body, "Stalled")

    for name, body in before.items():
        assert lasting(space.wait(body, lambda _: True)) == lasting(body), name
    assert space.get(migration)["metadata"]["uid"] == run
    space.reason(space.gate("latched", on(FLAG), latch=True, revision="2"), "ObjectNotFound")
