"""Where an operator outside a Pod stores releases and the key, and how it moves them out of `default`."""

import base64
import contextlib
import json
import random

import pytest

from applygate.model import crds, names
from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane
from tests.support import manifests as m
from tests.support.proxy import Proxy
from tests.support.releases import rolled_back, stored
from tests.support.space import RBAC, Space
from tests.support.waiting import until

SYSTEM = operators.NAMESPACE
KEY = "applygate-config-key"


@pytest.fixture(scope="module")
def bare():
    """A control plane with the CRDs alone, so with no `applygate-system`."""
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", "-f", "-", input="\n---\n".join(crds.files().values()))
        yield plane


@pytest.fixture
def team(bare):
    """A namespace. `team.operator()` makes an operator, by default with an administrator's kubeconfig."""
    space = Space(bare)
    space.account()
    with contextlib.ExitStack() as stack:

        def operator(*arguments, namespace=None, kubeconfig=bare.kubeconfig, wait=True):
            running = operators.Operator(bare, *arguments, kubeconfig=kubeconfig, namespace=namespace)
            running.start(wait)
            stack.callback(running.kill)
            return running

        space.operator = operator
        yield space
    space.clear()
    for namespace in ("default", SYSTEM):
        bare.kubectl("delete", "secrets,leases", "--all", "-n", namespace)


def secrets_in(team, namespace):
    listed = team.api.request("GET", f"/api/v1/namespaces/{namespace}/secrets")["items"]
    return {each["metadata"]["name"]: each["data"] for each in listed}


def release(team, revision, *more, name="app", password="first"):
    """Ship a Deployment that restarts on a Secret, and wait until the release is stored."""
    web = m.deployment(name, notes={names.RESTART_ON: "Config"})
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": name}}]
    bodies = web, m.secret(name, {"password": password}), m.config_map(name, {"revision": revision}), *more
    return stored(team, team.set(name, *bodies, revision=revision, serviceAccountName="deployer"))


def store_two_releases_in_default(team, *more):
    """Leave in `default` what 0.2.0 did, which had the same format. Returns the set."""
    old = team.operator(namespace="default")
    release(team, "1", *more)
    app = release(team, "2")
    old.stop()
    return app


def assert_nothing_rolls_and_a_rollback_works(team):
    app = release(team, "3")
    team.annotate(app, names.ROLLBACK_TO, "1")
    rolled_back(team, app)
    assert team.get(m.config_map("app"))["data"] == {"revision": "1"}
    assert team.get(m.deployment("app"))["metadata"]["generation"] == 1


def with_context_namespace(team, path, namespace):
    config = json.loads(team.plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(json.dumps(config))
    return path


def limited_kubeconfig(team):
    """Return a kubeconfig with the rights that the chart gives outside the operator's own namespace."""
    rules = [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "impersonate"]},
        {"apiGroups": [names.GROUP], "resources": ["*"], "verbs": ["patch", "update"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
    ]
    team.apply(m.obj(f"{RBAC}/v1", "ClusterRole", team.name, rules=rules))
    return team.plane.kubeconfig_for(team.plane.token_for(team.name, team.account("limited", team.name)))


def test_releases_go_to_a_new_applygate_system_if_the_context_says_default(team, tmp_path):
    team.operator(kubeconfig=with_context_namespace(team, tmp_path / "config", "default"))
    release(team, "1")
    assert len(secrets_in(team, SYSTEM)) == 2
    assert not secrets_in(team, "default")


def test_a_context_that_names_a_namespace_gets_the_releases_and_what_was_in_default(team, tmp_path):
    store_two_releases_in_default(team)
    before, home = secrets_in(team, "default"), Space(team.plane).name
    team.operator(kubeconfig=with_context_namespace(team, tmp_path / "config", home))
    assert secrets_in(team, home) == before
    assert not secrets_in(team, "default") and not secrets_in(team, SYSTEM)


def test_a_kill_after_each_write_of_the_move_loses_nothing(team):
    blob = base64.b64encode(random.Random(1).randbytes(500_000)).decode()
    other = base64.b64encode(random.Random(2).randbytes(500_000)).decode()
    team.apply(m.config_map("first", {"all.yaml": m.text(m.config_map("big-1", {"blob": blob}))}))
    team.apply(m.config_map("second", {"all.yaml": m.text(m.config_map("big-2", {"blob": other}))}))
    sources = [{"kind": "ConfigMap", "name": name} for name in ("first", "second")]
    old = team.operator(namespace="default")
    stored(team, team.set("big", manifestsFrom=sources, serviceAccountName="deployer"))
    old.stop()
    store_two_releases_in_default(team)
    before = secrets_in(team, "default")
    assert len(before) == 5, "the key, two releases of one set, and the two parts of the other's"

    def progress():
        return len(secrets_in(team, SYSTEM)) - len(secrets_in(team, "default"))

    def kill_once_a_write_has_landed(request):
        if progress() == at_start:
            return None
        new.process.kill()
        return "cut"

    with Proxy(team.plane) as proxy:
        config = team.plane.kubeconfig_for(team.plane.token, proxy.server)
        for _ in range(2 * len(before)):
            at_start = progress()
            proxy.fault = kill_once_a_write_has_landed
            new = team.operator(kubeconfig=config, wait=False)
            new.process.wait(60)
            assert secrets_in(team, "default") | secrets_in(team, SYSTEM) == before
    assert not secrets_in(team, "default")
    team.operator()
    assert_nothing_rolls_and_a_rollback_works(team)


def test_with_a_key_in_both_places_each_workload_keeps_its_version_until_its_secret_changes(team):
    store_two_releases_in_default(team)
    team.apply(m.obj("v1", "Namespace", SYSTEM))
    team.apply(m.secret(KEY, {"key": "another key"}, namespace=SYSTEM))
    key = secrets_in(team, SYSTEM)[KEY]
    operator = team.operator()
    release(team, "1", name="later")
    operator.stop()
    team.apply(m.secret(KEY, {"key": "a key that nothing was signed with"}, namespace="default"))
    team.operator()
    assert not secrets_in(team, "default") and secrets_in(team, SYSTEM)[KEY] == key
    assert_nothing_rolls_and_a_rollback_works(team)
    release(team, "2", name="later")
    assert team.get(m.deployment("later"))["metadata"]["generation"] == 1
    release(team, "4", password="second")
    assert team.get(m.deployment("app"))["metadata"]["generation"] == 2


def test_a_new_operator_moves_nothing_until_the_old_one_gives_up_the_lease(team):
    old = team.operator("--leader-elect", namespace="default")
    release(team, "1")
    new = team.operator("--leader-elect")
    release(team, "2")
    assert "waiting for the Lease default/applygate" in new.log.read_text()
    assert len(secrets_in(team, "default")) == 3 and not secrets_in(team, SYSTEM)
    old.stop()
    assert_nothing_rolls_and_a_rollback_works(team)
    assert not secrets_in(team, "default")


def test_the_releases_of_another_shard_and_the_key_stay_until_that_shard_moves(team):
    store_two_releases_in_default(team)
    team.labels = {names.SHARD: "blue"}
    old = team.operator("--shard=blue", namespace="default")
    release(team, "1", name="blue")
    team.operator()
    assert len(secrets_in(team, "default")) == 2 and KEY in secrets_in(team, "default")
    old.stop()
    team.operator("--shard=blue")
    assert len(secrets_in(team, SYSTEM)) == 4 and not secrets_in(team, "default")


def test_without_rights_and_with_nothing_to_move_sets_run_and_nothing_is_stored(team):
    team.operator(kubeconfig=limited_kubeconfig(team))
    team.ready(team.set("app", m.secret("s", {"password": "first"}), serviceAccountName="deployer"))
    [warning] = until(lambda: team.events("StoreFailed"))
    assert SYSTEM in warning["message"] and "--leader-elect-namespace" in warning["message"]
    assert not secrets_in(team, "default")


def test_without_rights_the_move_waits_and_says_what_to_grant(team):
    app = store_two_releases_in_default(team)
    before = secrets_in(team, "default")
    operator = team.operator(kubeconfig=limited_kubeconfig(team), wait=False)
    until(lambda: "waiting: cannot move" in operator.log.read_text())
    readiness = operator.get("/readyz")
    assert readiness.code == 503 and "list, create and delete on secrets" in readiness.text
    assert team.get(app)["status"] == app["status"]

    team.apply(m.obj("v1", "Namespace", SYSTEM))
    binding = team.binding("limited", "edit")
    team.apply(binding | {"metadata": binding["metadata"] | {"namespace": SYSTEM}})
    until(lambda: "also remain in default" in operator.log.read_text())
    assert secrets_in(team, SYSTEM) == before
    assert_nothing_rolls_and_a_rollback_works(team)
