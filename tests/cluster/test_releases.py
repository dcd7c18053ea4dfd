"""A release on every commit: migrate, roll out, smoke-test."""

import random

from tests.support import admission
from tests.support import manifests as m
from tests.support.faulty import is_apply, kill_at, revive
from tests.support.promises import condition, is_true
from tests.support.recorder import Recorder
from tests.support.space import RBAC, detail, message
from tests.support.waiting import until

RERUN = {"applygate.dev/rerun": "OnChange"}


def jobs_of(space):
    return Recorder(space.plane, f"/apis/batch/v1/namespaces/{space.name}/jobs")


def runs(recorder, name):
    return len({each["metadata"]["uid"] for each in recorder.versions(name=name)})


def version(body):
    return int(body["metadata"]["resourceVersion"])


def build_of(body):
    return body["spec"]["template"]["spec"]["containers"][0]["image"].split(":")[0]


def test_twenty_releases_and_none_passes_on_the_last_ones_success(space):
    chance, failing = random.Random(6), set()
    with (
        jobs_of(space) as jobs,
        Recorder(space.plane, f"/apis/apps/v1/namespaces/{space.name}/deployments") as apps,
    ):
        for number in range(20):
            build, fails = f"b{number}", number < 19 and chance.random() < 0.25
            failing |= {build} if fails else set()
            resource = space.set(
                "shop",
                m.job("migrate", f"{build}:{'fail' if fails else 'succeed'}", notes=RERUN),
                m.deployment("web", f"{build}:1", notes=m.wave(1)),
                m.job("smoke", f"{build}:succeed", notes=RERUN | m.wave(2)),
                revision=build,
            )
            if number == 19 or chance.random() < 0.4:
                body = space.stalled(resource) if fails else space.ready(resource)
                assert body["status"]["history"][0]["outcome"] == ("Failed" if fails else "Succeeded")
            else:  # the next is sent while this one is at some stage of its own
                stage = chance.randrange(2)
                space.wait(
                    resource,
                    lambda now, stage=stage: (
                        now["status"]["summary"]["applied"] > stage or is_true(now, "Stalled")
                    ),
                )
        until(lambda: any(version(each) >= version(body) for each in space.sets.versions()))

    def completed(name):
        found = {}
        for each in jobs.versions(name=name):
            if is_true(each, "Complete"):
                found.setdefault(build_of(each), version(each))
        return found

    migrated, smoked = completed("migrate"), completed("smoke")
    assert failing and not failing & migrated.keys()
    assert all(version(app) > migrated[build_of(app)] for app in apps.versions())
    for name in ("migrate", "smoke"):
        assert runs(jobs, name) == len({build_of(each) for each in jobs.versions(name=name)})
    for each in space.sets.versions():
        if is_true(each, "Ready") and each["status"]["observedGeneration"] == each["metadata"]["generation"]:
            assert each["status"]["revision"] == each["spec"]["revision"]
            assert version(each) > smoked[each["spec"]["revision"]]
    history = body["status"]["history"]
    assert [each["revision"] for each in history[:5]] == ["b19", "b18", "b17", "b16", "b15"]
    assert len(history) <= 10 and all(each["outcome"] == "Succeeded" for each in history[5:])


def test_a_job_reruns_for_a_new_revision_or_content_and_its_pods_go(space):
    task = m.job("task", notes=RERUN)
    with jobs_of(space) as jobs:
        steps = [({"revision": "1"}, 1), ({"revision": "1", "timeout": "1h"}, 1), ({"revision": "2"}, 2)]
        steps += [({"revision": "2", "manifestsYaml": m.text(m.config_map("c"))}, 3), ({"revision": "2"}, 4)]
        for spec, count in steps:
            space.ready(space.set("app", task, **spec))
            until(lambda count=count: runs(jobs, "task") == count)
    assert len(space.list("v1", "Pod")) == 1


def test_a_running_job_ends_first_but_one_that_cannot_start_does_not(space):
    space.set("app", m.job("task", "task:running", notes=RERUN), revision="1")
    until(lambda: any(pod["status"]["phase"] == "Running" for pod in space.list("v1", "Pod")))
    uid = space.get(m.job("task"))["metadata"]["uid"]
    resource = space.set("app", m.job("task", "task:unpullable", notes=RERUN), revision="2")
    space.reason(resource, "Progressing", "last release's run")
    assert space.get(m.job("task"))["metadata"]["uid"] == uid
    space.run_pods("app=task", "succeed")
    space.reason(resource, "Progressing", "task:unpullable")
    body = space.ready(space.set("app", m.job("task", notes=RERUN), revision="3"))
    assert [each["outcome"] for each in body["status"]["history"]] == [
        "Succeeded",
        "Superseded",
        "Superseded",
    ]


def test_a_job_runs_once_whenever_the_operator_is_killed(proxied):
    task = m.job("task", notes=RERUN)
    with jobs_of(proxied) as jobs:
        proxied.ready(proxied.set("app", task, revision="0"))
        for number, moment in enumerate((lambda request: request.method == "DELETE", is_apply), 1):
            kill_at(proxied, moment)
            resource = proxied.set("app", task, revision=str(number))
            revive(proxied)
            proxied.ready(resource)
            until(lambda number=number: runs(jobs, "task") == number + 1)


def test_a_request_reruns_only_the_failed_job(space):
    with jobs_of(space) as jobs:
        resource = space.set(
            "app",
            m.job("good", notes=RERUN),
            m.job("flaky", "task:running", notes=RERUN | m.wave(1)),
            m.config_map("after", notes=m.wave(2)),
        )
        space.run_pods("app=flaky", "fail")
        body = space.reason(resource, "Unhealthy", "exit")
        assert is_true(body, "Stalled") and "flaky" in detail(body, "after")["apply"]["message"]
        space.request_again(resource)
        assert not is_true(space.wait(resource, bool), "Stalled")
        until(lambda: runs(jobs, "flaky") == 2)
        space.run_pods("app=flaky", "succeed")
        assert space.ready(resource)["status"]["history"][0]["outcome"] == "Succeeded"
        assert (runs(jobs, "good"), runs(jobs, "flaky")) == (1, 2)


def test_an_invalid_job_does_not_cost_the_old_one(space):
    space.ready(space.set("app", m.job("task", notes=RERUN)))
    body = space.stalled(space.set("app", m.job("task", spec={"parallelism": -1}, notes=RERUN)))
    assert detail(body, "task")["apply"]["reason"] == "Invalid" and is_true(
        space.get(m.job("task")), "Complete"
    )


def test_an_embedded_gate_is_armed_again_though_latched(space):
    gate = m.obj(
        m.API,
        "WaitGate",
        "approval",
        spec={"latch": True, "checks": [m.check(m.config_map("approved"), "create")]},
    )
    space.apply(m.config_map("approved"))
    space.ready(space.set("app", gate, revision="1"))
    space.delete(m.config_map("approved"))
    resource = space.set("app", gate, revision="2")
    assert space.reason(resource, "Progressing", "approved")["status"]["revision"] == "1"
    space.apply(m.config_map("approved"))
    assert space.ready(resource)["status"]["revision"] == "2"


def test_same_revision_waits_for_the_dependencys_own_release(space):
    after = [{"kind": "ManifestSet", "name": "db", "sameRevision": True}]
    space.set("db", m.config_map("db"), revision="1")
    space.ready(space.set("app", m.config_map("app"), revision="1", dependsOn=after))
    resource = space.set("app", m.config_map("app"), revision="2", dependsOn=after)
    assert space.reason(resource, "DependencyNotReady", "at revision 1, not 2")["status"]["revision"] == "1"
    space.set("db", m.config_map("db"), revision="2")
    space.ready(resource)


def test_preflight_changes_nothing_if_anything_is_refused(space):
    space.ready(space.set("app", m.config_map("c"), m.stateful_set("db", notes=m.wave(1)), preflight=True))
    changed = m.config_map("c", {"mode": "new"})
    resource = space.set(
        "app", changed, m.stateful_set("db", claim_labels={"a": "b"}, notes=m.wave(1)), preflight=True
    )
    assert "metadata.labels.a" in message(space.stalled(resource))
    until(
        lambda: sum(each["responseStatus"]["code"] == 422 for each in space.requests()) >= 4
    )  # it has tried again
    assert len(space.writes()) == 2
    space.ready(space.set("app", changed, m.stateful_set("db", notes=m.wave(1)), preflight=True))
    assert space.get(changed)["data"] == changed["data"]


def test_preflight_passes_a_first_install_and_recovers_by_itself(space):
    there = f"{space.name}-new"
    pod = m.obj(
        "v1",
        "Pod",
        "p",
        namespace=space.name,
        spec=m.template("p", "app:1", serviceAccountName="runner")["spec"],
    )
    bodies = [
        m.obj("v1", "Namespace", there),
        m.crd(space.group),
        m.obj(f"{space.group}/v1", "Widget", "w"),
        pod,
    ]
    bodies += [
        m.obj("v1", "ServiceAccount", "runner", namespace=space.name),
        m.obj(f"{RBAC}/v1", "Role", "r"),
    ]
    binding = admission.policy(space, "false", "'not yet'")
    resource = space.set(
        "app",
        *bodies,
        m.config_map("c", namespace=space.name),
        targetNamespace=there,
        serviceAccountName=space.account(),
        preflight=True,
    )
    assert space.stalled(resource)["status"]["summary"]["failed"] == 1 and not space.get(bodies[0])
    space.delete(binding)
    assert not condition(space.ready(resource), "Stalled")


def test_a_request_made_while_the_source_is_missing_is_not_lost(space):
    source = m.config_map("source", {"all": m.text(m.job("task", "task:fail"))})
    space.apply(source)
    app = space.stalled(space.set("app", manifestsFrom=[{"kind": "ConfigMap", "name": "source"}]))
    first = space.get(m.job("task"))["metadata"]["uid"]
    space.delete(source)
    space.reason(app, "SourceNotReady")
    space.reason(space.request_again(app), "SourceNotReady")
    space.apply(source)
    until(lambda: (job := space.get(m.job("task"))) and job["metadata"]["uid"] != first)
