"""Sets and gates behind the real Argo CD, and what docs/guides/argo-cd.md says to expect and to do.

One control plane and one Argo CD serve them all. Argo CD mostly waits, so the tests run side by side, each
with an Application and a namespace of its own; pytest only collects how each has ended.
"""

import json
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane
from tests.deploy import tools
from tests.support import argocd, pages
from tests.support import manifests as m
from tests.support.argocd_story import Story, gate, in_wave, mset
from tests.support.promises import is_true
from tests.support.space import watched_space

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]

A, B, FLAG, AFTER = (m.config_map(name) for name in ("a", "b", "flag", "after"))
BROKEN = m.service("web", ports=())
STORIES = {}
# An Argo CD worker sleeps between two waves, so each Application gets a worker of its own.
_FOR_MANY = {"ARGOCD_APPLICATION_CONTROLLER_OPERATION_PROCESSORS": "40", "GOGC": "400"}
# Some tests need Argo CD to get through a wave in 10 s, so they let it fall idle. One changes its settings.
FIRST, UNHURRIED, ALONE = range(3)


def story(*options, turn=FIRST):
    """Turn a function of a `Story` into a test, with these sync options and this turn for `await_turn`."""

    def register(function):
        STORIES[function.__name__] = function, options, turn

        def test(endings):
            endings[function.__name__].result()

        return test

    return register


@pytest.fixture(scope="module")
def endings(request):
    """Run the selected tests concurrently, and provide the future of each."""
    lacking = argocd.missing()
    tools.require(not lacking, lacking)
    selected = [item.name for item in request.session.items if item.module is request.module]
    futures: dict[str, Future] = {}
    with argocd.isolated(), ControlPlane(audit=True) as plane:
        operators.install(plane)
        with (
            operators.Operator(plane) as operator,
            argocd.ArgoCD(plane, _FOR_MANY) as argo,
            ThreadPoolExecutor(len(selected)) as pool,
        ):

            def run(function, options, earlier):
                with watched_space(plane, operator) as space:
                    function(Story(argo, space, earlier, *options))

            for turn in (FIRST, UNHURRIED, ALONE):
                due = [name for name in selected if STORIES[name][2] == turn]
                earlier = list(futures.values())
                futures |= {name: pool.submit(run, *STORIES[name][:2], earlier) for name in due}
    return futures


# Gating


@story()
def test_the_example_holds_its_second_wave_until_the_database_is_up(app):
    app.begin((tools.ROOT / "deploy/argocd/sync-waves.yaml").read_text())
    app.held_by(gate("database"), "ObjectNotFound")
    assert app.space.get(mset("web")) is None
    app.space.apply(m.deployment("db", kind="StatefulSet", spec={"serviceName": "db"}))
    app.ends("Succeeded")
    app.settled("web")
    assert app.space.get(m.deployment("web"))["status"]["readyReplicas"] == 1
    app.becomes("Healthy")
    # The tree has the gate and the set, and not the set's Deployment.
    assert {node["kind"] for node in app.tree()} == {"WaitGate", "ManifestSet"}


@story()
def test_a_second_commit_waits_although_the_first_was_ready(app):
    def release(number):
        opens = gate("g", m.check(FLAG, f"jsonpath={{.data.mode}}={number}"), latch=True)
        return in_wave(1, opens), in_wave(2, mset("s", m.config_map("a", {"mode": number})))

    app.space.apply(m.config_map("flag", {"mode": "1"}))
    app.release(*release("1"))
    app.space.ready(mset("s"))
    app.begin(*release("2"))
    app.held_by(gate("g"), "ValueDiffers")
    assert app.space.get(A)["data"] == {"mode": "1"}
    app.space.apply(m.config_map("flag", {"mode": "2"}))
    app.ends("Succeeded")
    app.space.ready(mset("s"))
    assert app.space.get(A)["data"] == {"mode": "2"}


@story()
def test_a_failing_set_fails_the_sync_with_its_cause_and_a_fix_goes_through(app):
    app.begin(mset("s", BROKEN), in_wave(1, AFTER))
    assert "spec.ports: Required value" in app.ends("Failed")
    assert app.space.get(AFTER) is None
    app.release(mset("s", m.service("web")), in_wave(1, AFTER))
    assert app.space.get(AFTER)
    app.becomes("Healthy")


@story()
def test_a_failing_set_in_the_last_wave_fails_the_sync_only_with_a_hook_after_it(app):
    app.release(in_wave(-1, B), mset("s", BROKEN))
    app.becomes("Degraded", "spec.ports: Required value")
    hook = m.config_map("synced", notes={"argocd.argoproj.io/hook": "PostSync"})
    app.begin(mset("s", BROKEN, revision="2"), hook)
    assert "spec.ports: Required value" in app.ends("Failed")
    app.release(mset("s", A), hook)
    assert is_true(app.space.get(mset("s")), "Ready")


@story()
def test_a_suspended_set_holds_later_waves_although_it_is_ready(app):
    app.release(mset("s", A))
    app.space.ready(mset("s"))
    app.space.annotate(mset("s"), "applygate.dev/suspend", "incident")
    app.becomes("Suspended")
    app.begin(mset("s", A, timeout="1h"), in_wave(1, AFTER))
    assert is_true(app.held_by(mset("s"), "Suspended"), "Ready")
    assert app.space.get(AFTER) is None
    app.space.annotate(mset("s"), "applygate.dev/suspend", None)
    app.ends("Succeeded")
    assert app.space.get(AFTER)


# Staying in sync


def stays_synced(app):
    with_nulls = B | {"metadata": {"name": "b", "creationTimestamp": None}}
    selector = {"matchExpressions": [{"key": "absent", "operator": "DoesNotExist"}]}
    sets = [
        mset(
            "waits",
            A,
            dependsOn=[{"kind": "WaitGate", "name": "g"}],
            drift={"ignore": [{"paths": [".data"]}]},
        ),
        mset("judges", with_nulls, healthChecks=[{"target": {"kind": "ConfigMap"}}]),
    ]
    app.release(gate("g", {"target": {"apiVersion": "v1", "kind": "ConfigMap", "selector": selector}}), *sets)
    for each in sets:
        app.space.ready(each)
    app.becomes("Healthy")
    assert app.out_of_sync() == []


@story()
def test_resources_that_leave_out_defaults_are_synced(app):
    stays_synced(app)


@story("ServerSideApply=true")
def test_they_are_synced_under_server_side_apply_too(app):
    stays_synced(app)


@story()
def test_the_output_of_pack_is_synced_and_loses_its_old_parts(app):
    def release(*manifests):
        pack = [sys.executable, "-m", "applygate", "pack", "shop", "-f", "-"]
        app.release(subprocess.check_output(pack, input=m.text(*manifests), text=True), in_wave(1, AFTER))
        app.settled("shop")
        assert app.out_of_sync() == []
        found = app.space.list("v1", "Secret", "labelSelector=applygate.dev/pack")
        return [each["metadata"]["name"] for each in found]

    for password, stored in (("one", "b25l"), ("two", "dHdv")):
        assert release(m.secret("login", {"password": password}), A) == ["shop-pack-secrets-1"]
        assert app.space.get(m.secret("login", {}))["data"] == {"password": stored}
    assert release(A) == [] and app.space.get(m.secret("login", {})) is None


@story()
def test_a_chart_passes_the_commit_on_as_the_revision(app):
    [block] = pages.blocks("guides/argo-cd.md", "Use the commit as the revision")
    app.source = tools.documents(block.text)[0]["spec"]["source"]
    template = json.dumps(mset("s", A, revision="{{ .Values.revision }}"))
    app.release(
        files={"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/set.yaml": template}
    )
    assert app.space.ready(mset("s"))["status"]["revision"] == app.revision


@story()
def test_a_plain_folder_does_not(app):
    app.release(mset("s", A, revision="$ARGOCD_APP_REVISION"))
    assert app.space.ready(mset("s"))["status"]["revision"] == "$ARGOCD_APP_REVISION"


@story(turn=ALONE)
def test_label_tracking_prunes_an_object_of_a_set_that_has_the_instance_label(app):
    labelled = m.config_map("labelled", labels={"app.kubernetes.io/instance": app.name})
    app.release(mset("s", labelled, A))
    app.space.ready(mset("s"))
    before = app.uids(labelled, A)
    assert app.out_of_sync() == []  # with tracking by annotation
    app.await_turn()
    app.argo.configure({"application.resourceTrackingMethod": "label"})
    app.until(lambda: "ConfigMap/labelled" in app.out_of_sync())
    app.sync()
    app.finished()
    app.until(lambda: app.uids(labelled) not in ([None], before[:1]))  # the set puts it back
    assert app.uids(A) == before[1:]


# Going back


@story()
def test_a_rollback_leaves_the_application_synced_and_degraded_until_a_new_commit(app):
    def release(mode, *more):
        return mset("s", m.config_map("a", {"mode": mode}), *more, revision=mode, onFailure="Rollback")

    app.release(release("good"))
    app.space.wait(mset("s"), lambda body: "sha256" in body["status"]["history"][0])
    app.release(release("bad", BROKEN))
    app.space.wait(mset("s"), lambda body: body["status"].get("rollback", {}).get("state") == "Succeeded")
    app.becomes("Degraded", "RolledBack", "spec.ports: Required value")
    assert app.out_of_sync() == []
    app.sync()  # of the same commit
    app.finished()
    assert app.space.stalled(mset("s"))["status"]["rolledBackTo"] == 1
    assert app.space.get(A)["data"] == {"mode": "good"}
    app.release(release("fixed"))
    app.becomes("Healthy")
    assert app.space.get(A)["data"] == {"mode": "fixed"}


@story()
def test_going_back_to_an_older_commit_is_a_new_release_that_reruns_its_jobs(app):
    migration = m.job("migrate", notes={"applygate.dev/rerun": "OnChange"})
    older = app.release(mset("s", migration, A, revision="1"))
    app.space.ready(mset("s"))
    app.release(mset("s", migration, B, revision="2"))
    app.space.ready(mset("s"))
    run = app.uids(migration)
    app.point_at(older)
    app.sync()
    app.ends("Succeeded")
    head = app.space.ready(mset("s"))["status"]["history"][0]
    assert (head["number"], head["revision"]) == (3, "1")
    assert app.space.get(A) and not app.space.get(B) and app.uids(migration) not in (run, [None])


# Pruning and deleting


@story()
def test_a_set_takes_its_objects_along_when_it_is_pruned_or_its_application_deleted(app):
    app.release(mset("one", A), mset("two", B))
    app.settled("one", "two")
    app.release(mset("two", B))
    app.space.gone(mset("one"))
    assert app.space.get(A) is None and app.space.get(B)
    app.delete()
    assert app.space.get(B) is None


def with_account(app, wave_of_set):
    """Delete an Application with its set in this wave and its account in wave 0. Return what is left."""
    account = m.obj("v1", "ServiceAccount", "deployer"), app.space.binding("deployer", "edit")
    app.release(*account, in_wave(wave_of_set, mset("s", A, serviceAccountName="deployer")))
    app.settled("s")
    app.await_turn()
    app.delete()
    return app.space.get(A)


@story(turn=UNHURRIED)
def test_a_set_in_the_wave_of_its_account_leaves_its_objects_behind(app):
    assert with_account(app, wave_of_set=0)


@story()
def test_a_set_in_a_later_wave_than_its_account_does_not(app):
    assert not with_account(app, wave_of_set=1)


# Moving objects between sets. A later wave makes the sync wait for the sets, and fail if one is ever
# Degraded.

LAST, KEPT = in_wave(9, AFTER), m.config_map("kept")


def stays_in_place(app, *commits):
    """Sync each commit in turn, assert that the ConfigMap `a` is never recreated, and return its owner."""
    seen = set()
    for number, commit in enumerate(commits):
        app.release(*commit, LAST | {"data": {"commit": str(number)}})
        seen.update(app.uids(A))
        app.await_turn()
    app.settled(*(each["metadata"]["name"] for each in commits[-1] if each["kind"] == "ManifestSet"))
    assert None not in seen and seen == set(app.uids(A))
    app.until(lambda: app.out_of_sync() == [])  # Argo CD ends a sync before its last pruned object has gone
    notes = app.space.get(A)["metadata"]["annotations"]
    owners = [notes[key] for key in ("applygate.dev/set", "argocd.argoproj.io/tracking-id") if key in notes]
    return [each.partition("/")[2] if ":" not in each else "the Application" for each in owners]


@story(turn=UNHURRIED)
def test_a_set_is_renamed_in_one_commit(app):
    assert stays_in_place(app, [mset("old", A)], [mset("new", A)]) == ["new"]


@story("PruneLast=true")
def test_a_set_that_is_emptied_first_is_renamed_whatever_the_waves_and_options(app):
    migration = m.job("migrate", notes={"applygate.dev/rerun": "OnChange"})
    old, new = mset("old", A, migration), in_wave(1, mset("new", A, migration))
    emptied = mset("old", allowEmpty=True, prune=False)
    app.release(old, LAST)
    before = app.uids(A, migration)
    assert stays_in_place(app, [emptied, new], [new]) == ["new"]
    assert app.uids(A, migration) == before


@story()
def test_an_object_moves_to_a_later_wave_if_its_set_does_not_prune(app):
    before = [mset("one", A, B), in_wave(1, mset("two", KEPT))]
    after = [mset("one", B, prune=False), in_wave(1, mset("two", KEPT, A))]
    assert stays_in_place(app, before, after) == ["two"]


@story(turn=UNHURRIED)
def test_an_object_moves_between_two_sets_of_one_wave(app):
    before, after = [mset("one", B), mset("two", KEPT, A)], [mset("one", B, A), mset("two", KEPT)]
    assert stays_in_place(app, before, after) == ["one"]


@story()
def test_a_move_to_an_earlier_wave_fails_harmlessly_and_goes_through_in_two_commits(app):
    app.release(mset("one", B), in_wave(1, mset("two", KEPT, A)))
    app.settled("one", "two")
    before = app.uids(A)
    app.begin(mset("one", B, A), in_wave(1, mset("two", KEPT)))
    assert f"it belongs to ManifestSet {app.name}/two" in app.ends("Failed")
    giver = in_wave(1, mset("two", KEPT, prune=False))
    assert stays_in_place(app, [mset("one", B), giver], [mset("one", B, A), giver]) == ["one"]
    assert app.uids(A) == before


@story("PruneLast=true")
def test_an_object_moves_from_the_application_into_a_set(app):
    assert stays_in_place(app, [A], [mset("s", A, adopt=True)]) == ["s"]


@story(turn=UNHURRIED)
def test_objects_move_from_a_set_to_the_application_in_its_wave(app):
    assert stays_in_place(app, [mset("s", A)], [A]) == ["the Application"]


@story()
def test_an_object_moves_to_a_later_wave_of_the_application_if_its_set_does_not_prune(app):
    after = [mset("s", B, prune=False), in_wave(1, A)]
    assert stays_in_place(app, [mset("s", A, B)], after) == ["the Application"]


def is_recreated(app, before, after):
    app.release(*before, LAST)
    first = app.uids(A)
    app.release(*after, LAST | {"data": {"commit": "next"}})
    return app.uids(A) not in (first, [None])


@story()
def test_without_the_recipe_a_move_to_a_later_wave_recreates_the_object(app):
    assert is_recreated(app, [mset("s", A, B)], [mset("s", B), in_wave(1, mset("later", A))])


@story()
def test_without_the_recipe_a_move_into_a_set_recreates_the_object(app):
    assert is_recreated(app, [A], [mset("s", A, adopt=True)])


# An Application as an object of a set


@story()
def test_a_broken_application_does_not_start_the_next_wave(app):
    def release(number, *bodies):
        source = {"repoURL": app.repository.as_uri(), "path": ".", "targetRevision": app.write(*bodies)}
        spec = {
            "project": "default",
            "source": source,
            "destination": {"server": "https://kubernetes.default.svc", "namespace": app.name},
            "syncPolicy": {"automated": {"prune": True}, "retry": {"limit": 0}},
        }
        application = m.obj(argocd.API, "Application", app.name, namespace=argocd.NAMESPACE, spec=spec)
        after = m.config_map("after", {"at": number}, notes=m.wave(1))
        return app.space.set("s", application, after, serviceAccountName="deployer")

    app.space.account()
    app.space.ready(release("1", A), seconds=120)
    broken = release("2", A, BROKEN)
    app.until(lambda: app.status().get("operationState", {}).get("phase") == "Failed")
    assert not is_true(app.space.wait(broken, bool), "Ready")
    assert app.space.get(AFTER)["data"] == {"at": "1"}
    app.space.ready(release("3", A, B), seconds=120)
    assert app.space.get(B) and app.space.get(AFTER)["data"] == {"at": "3"}


# Helm 3, which is here because Argo CD renders with it


@story()
def test_the_wait_of_helm_3_ignores_a_failing_set(app):
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "templates/set.yaml": m.text(mset("s", BROKEN)),
    }
    app.write(files=chart)
    install = [app.argo.bin / "helm", "install", "shop", app.repository, "--wait", "-n", app.name]
    subprocess.run(install, env=app.argo.plane.env | {"HOME": str(app.argo.home)}, check=True)
    app.space.stalled(mset("s"))
