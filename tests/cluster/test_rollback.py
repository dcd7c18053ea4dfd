"""Stored releases and rollbacks, on the real server."""

import base64
import random

from applygate.model import names
from tests.support import manifests as m
from tests.support.promises import condition
from tests.support.releases import SECRETS, archives, rolled_back, stored
from tests.support.space import detail, message
from tests.support.waiting import until


def release(revision, image, *more):
    migrate = m.job("migrate", notes={names.RERUN: "OnChange"})
    settings = m.config_map("settings", {"revision": revision})
    return migrate, settings, m.deployment("web", image, notes=m.wave(1)), *more


def test_a_refused_release_is_rolled_back_by_itself_and_its_failure_stays(space):
    stored(space, space.set("app", *release("1", "app:1"), revision="1", onFailure="Rollback"))
    bad = m.service("web", ports=(), notes=m.wave(1))
    extra = m.config_map("extra"), m.secret("token", {"k": "v"})
    app = space.set("app", *release("2", "app:2", bad, *extra), revision="2", onFailure="Rollback")
    body = rolled_back(space, app)
    assert body["spec"] == app["spec"] and body["status"]["rolledBackTo"] == 1
    assert "revision 1" in message(body) and "spec.ports: Required value" in message(body)
    assert (
        condition(body, "Applied")["reason"] == detail(body, "web", "Service")["apply"]["reason"] == "Invalid"
    )
    assert space.get(m.deployment("web"))["spec"]["template"]["spec"]["containers"][0]["image"] == "app:1"
    assert space.get(m.job("migrate"))["metadata"]["annotations"][names.RELEASE].endswith(".2")
    assert [space.get(each) is not None for each in extra] == [False, True]

    space.delete(m.config_map("settings"))
    assert until(lambda: space.get(m.config_map("settings")))["data"] == {"revision": "1"}
    space.ready(space.set("app", *release("3", "app:3"), revision="3", onFailure="Rollback"))
    assert space.get(extra[1]) is None
    space.delete(app)
    space.gone(app)
    assert archives(space) == []


def test_a_bundle_of_megabytes_comes_back_after_a_restart_with_its_sources_gone(alone):
    dice = random.Random(1)
    big = [
        m.config_map(f"big-{n}", {"blob": base64.b64encode(dice.randbytes(500_000)).decode()})
        for n in range(4)
    ]
    sources = [m.config_map(f"part-{n}", {"all.yaml": m.text(each)}) for n, each in enumerate(big)]
    for source in sources:
        alone.apply(source)
    references = [{"kind": "ConfigMap", "name": each["metadata"]["name"]} for each in sources]
    app = stored(alone, alone.set("app", manifestsFrom=references))
    orphan = stored(alone, alone.set("orphan", m.config_map("c")))
    assert len(archives(alone)) == 3
    alone.operator.kill()
    for each in (sources[0], big[1], orphan):
        alone.delete(each)
    alone.patch(orphan, {"metadata": {"finalizers": None}})
    alone.operator.start()
    assert until(lambda: alone.get(big[1]))["data"] == big[1]["data"]
    alone.reason(app, "SourceNotReady")
    until(lambda: not archives(alone, "orphan"))
    assert len(archives(alone)) == 3


def test_an_archive_that_was_tampered_with_is_not_used(alone):
    stored(alone, alone.set("app", m.config_map("c", {"v": "1"})))
    [secret] = archives(alone)
    app = stored(alone, alone.set("app", m.config_map("c", {"v": "2"})))
    [other] = (each for each in archives(alone) if each != secret)
    alone.operator.kill()  # or it would see the Secret go, and give up the archive without reading it
    alone.api.request("DELETE", f"{SECRETS}/{secret['metadata']['name']}")
    metadata = {key: secret["metadata"][key] for key in ("name", "labels", "annotations")}
    alone.api.request("POST", SECRETS, other | {"metadata": metadata})
    alone.annotate(app, names.ROLLBACK_TO, "1")
    alone.operator.start()
    status = alone.wait(app, lambda body: "sha256" not in body["status"]["history"][1])["status"]
    assert "rolledBackTo" not in status and "do not match the hash" in status["rollbackError"]


def test_asking_for_a_rollback_takes_the_right_that_writing_the_spec_does(space):
    app = stored(space, space.set("app", m.config_map("c"), serviceAccountName=space.account()))
    rule = {"apiGroups": [names.GROUP], "resources": ["manifestsets"], "verbs": ["get", "patch"]}
    space.apply(m.obj("rbac.authorization.k8s.io/v1", "ClusterRole", space.name, rules=[rule]))
    space.account("oncall", space.name, everywhere=False)

    def refusal(change):
        oncall = f"--as=system:serviceaccount:{space.name}:oncall"
        return space.kubectl("annotate", "mset/app", change, oncall, check=False).stderr

    assert "may not impersonate" in refusal(f"{names.ROLLBACK_TO}=1")
    space.annotate(app, names.ROLLBACK_TO, "1")
    assert refusal("note=harmless") == refusal(f"{names.ROLLBACK_TO}-") == ""
