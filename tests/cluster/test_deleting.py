"""Deleting a set: its hooks, its order, its Pods, and what it does in doubt."""

import asyncio

import pytest

from applygate.model import names
from tests.cluster.test_others_objects import ALWAYS, owner_of
from tests.support import admission
from tests.support import manifests as m
from tests.support.faulty import kill_at, revive
from tests.support.promises import condition
from tests.support.waiting import until

DATA = m.config_map("data")


def backup(image="task:succeed"):
    return m.job("backup", image, notes=m.hook("pre-delete"))


def jobs_created(space):
    writes = (each for each in space.writes() if each["responseStatus"]["code"] == 201)
    return [each["objectRef"]["name"] for each in writes if each["objectRef"]["resource"] == "jobs"]


def test_a_failed_backup_keeps_the_objects_until_its_hook_is_turned_off(space):
    space.delete(resource := space.ready(space.set("app", DATA, backup("task:fail"))))
    assert condition(space.stalled(resource), "Stalled")["reason"] == "HookFailed" and space.get(DATA)
    space.patch(resource, {"spec": {"helmHooks": []}})
    space.gone(resource)
    assert space.get(DATA) is None


def test_a_renamed_set_runs_no_hook(space):
    old = space.ready(space.set("old", DATA, backup()))
    uid = space.get(DATA)["metadata"]["uid"]
    space.delete(old)
    space.ready(space.set("new", DATA, backup()))
    space.gone(old)
    assert space.get(DATA)["metadata"]["uid"] == uid and not jobs_created(space)


@pytest.mark.parametrize("lost", ["account", "source"])
def test_the_objects_are_orphaned_if_the_hook_cannot_run(alone, lost):
    source = alone.apply(m.config_map("source", {"all.yaml": m.text(DATA, backup())}))
    spec = {"manifestsFrom": [{"kind": "ConfigMap", "name": "source"}], "keepReleases": 0}
    resource = alone.ready(alone.set("app", serviceAccountName=alone.account(), **spec))
    alone.operator.kill()
    alone.delete(source if lost == "source" else m.obj("v1", "ServiceAccount", "deployer"))
    alone.delete(resource)
    alone.operator.start()
    alone.gone(resource)
    assert owner_of(alone.get(DATA)) is None and not jobs_created(alone)


def test_a_set_without_hooks_needs_no_sources_to_delete_its_objects(alone):
    source = alone.apply(m.config_map("source", {"all.yaml": m.text(DATA)}))
    spec = {"manifestsFrom": [{"kind": "ConfigMap", "name": "source"}], "keepReleases": 0}
    resource = alone.ready(alone.set("app", **spec))
    alone.operator.kill()
    alone.delete(source)
    alone.delete(resource)
    alone.operator.start()
    alone.gone(DATA)


def test_a_failed_hook_does_not_hold_up_its_namespace(space):
    home = space.apply(m.obj("v1", "Namespace", f"{space.name}-going"))
    spec = {"manifests": [DATA, backup("task:fail")]}
    resource = space.apply(m.obj(m.API, "ManifestSet", "app", namespace=home["metadata"]["name"], spec=spec))
    space.delete(space.ready(resource))
    space.stalled(resource)
    space.delete(home)
    space.gone(resource)


def test_what_the_operator_cannot_tell_it_orphans_and_what_it_knew_it_remembers(alone):
    held = m.config_map("held", notes=m.wave(1))
    unseen, known = (
        alone.ready(alone.set("unseen", DATA)),
        alone.ready(alone.set("known", m.config_map("c"), held)),
    )
    alone.patch(held, {"metadata": {"finalizers": ["example.com/hold"]}})
    alone.delete(known)
    alone.reason(known, "Deleting", "example.com/hold")
    alone.operator.kill()
    alone.delete(unseen)
    alone.patch(held, {"metadata": {"finalizers": None}})
    alone.plane.compact()
    alone.plane.restart_apiserver()
    alone.operator.start()
    for each in (unseen, known):
        alone.gone(each)
    assert owner_of(alone.get(DATA)) is None and alone.get(m.config_map("c")) is None


@pytest.mark.parametrize("timeout", ["10m", "4s"])
def test_a_deletion_waits_for_pods_until_its_timeout(space, timeout):
    resource = space.ready(space.set("app", m.deployment("web"), DATA, timeout=timeout))
    [pod] = (m.obj("v1", "Pod", each["metadata"]["name"]) for each in space.list("v1", "Pod"))
    space.patch(pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    space.delete(resource)
    space.gone(DATA)
    if timeout == "10m":
        space.reason(resource, "Deleting", "waiting for its Pods")
        space.patch(pod, {"metadata": {"finalizers": None}})
    space.gone(resource)
    assert (space.get(pod) is None) == (timeout == "10m")


def test_a_crd_goes_while_its_controller_can_finalize_its_resources(space):
    crd, controller = m.crd(space.group, notes=ALWAYS), m.deployment("controller", notes=m.wave(1))
    resource = space.ready(space.set("app", crd, controller, serviceAccountName=space.account()))
    widget = space.apply(m.obj(f"{space.group}/v1", "Widget", "theirs"))
    space.patch(widget, {"metadata": {"finalizers": ["example.com/controller"]}})
    space.delete(resource)
    until(lambda: "deletionTimestamp" in space.get(widget)["metadata"])
    assert "deletionTimestamp" not in space.get(controller)["metadata"]
    space.patch(widget, {"metadata": {"finalizers": None}})
    space.gone(resource)
    assert space.get(controller) is None


def brief_job():
    return m.job("migrate", spec={"ttlSecondsAfterFinished": 0})


def is_create(request):
    return request.method == "PATCH" and request.path.endswith("/jobs/migrate")


def slow_job_lists(request):
    """Delay the operator's list of Jobs, as a large cluster does, so that the set's other requests win."""
    is_list = request.path.endswith("/jobs") and "watch" not in request.query
    return asyncio.sleep(2) if is_list else None


def test_a_job_that_ran_and_expired_after_a_kill_runs_again_only_on_request(proxied):
    kill_at(proxied, is_create)
    resource = proxied.set("app", brief_job())
    proxied.operator.process.wait(45)
    until(lambda: jobs_created(proxied))
    proxied.gone(brief_job())
    revive(proxied, slow_job_lists)
    proxied.reason(resource, "Unhealthy", "removed before we saw how it ended")
    assert jobs_created(proxied) == ["migrate"]
    proxied.request_again(resource)
    proxied.ready(resource)
    until(lambda: jobs_created(proxied) == ["migrate"] * 2)


def test_a_job_that_was_certainly_not_created_is_created(space):
    admission.policy(space, "false", "'not yet'", resources=["jobs"])
    resource = space.stalled(space.set("app", brief_job()))
    space.delete(m.obj("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", space.name))
    space.ready(resource)


def test_a_running_job_that_is_deleted_is_not_put_back_for_the_same_release(space):
    job = m.job("migrate", "task:running")
    resource = space.reason(space.set("app", job), "Progressing", "Job")
    space.delete(job)
    space.reason(resource, "Unhealthy", names.REQUESTED_AT)
    assert space.get(job) is None
    space.set("app", job, revision="2")
    until(lambda: space.get(job))


@pytest.mark.parametrize("stopped_by", ["a name clash", "a hook"])
def test_a_set_that_never_took_over_runs_no_uninstall_hook(space, stopped_by):
    space.apply(DATA, manager="helm")
    check = m.job(
        "check", "task:fail" if stopped_by == "a hook" else "task:succeed", notes=m.hook("pre-upgrade")
    )
    resource = space.set("app", DATA, extra := m.config_map("extra"), check, backup())
    space.stalled(resource)
    until(lambda: stopped_by == "a hook" or space.get(extra))
    space.delete(resource)
    space.gone(resource)
    assert jobs_created(space) == ["check"] and space.get(DATA) and space.get(extra) is None


def test_a_refused_release_does_not_replace_the_backup_hook(space):
    maps = [m.config_map(f"map-{number}") for number in range(4)]
    resource = space.set("app", *maps, backup())
    space.wait(resource, lambda body: "sha256" in body["status"]["history"][0])
    space.stalled(space.set("app", DATA, m.job("wipe", notes=m.hook("pre-delete"))))
    space.delete(resource)
    space.gone(resource)
    assert jobs_created(space) == ["backup"]


def test_a_hook_that_is_newer_than_the_stored_release_is_not_passed_over(alone):
    source = alone.apply(m.config_map("source", {"all.yaml": m.text(DATA)}))
    resource = alone.set("app", manifestsFrom=[{"kind": "ConfigMap", "name": "source"}])
    alone.wait(resource, lambda body: "sha256" in body["status"]["history"][0])
    alone.apply(m.config_map("source", {"all.yaml": m.text(DATA, backup())}))
    alone.wait(resource, lambda body: body["status"]["history"][0].get("hasDeleteHooks"))
    alone.operator.kill()
    alone.delete(source)
    alone.delete(resource)
    alone.operator.start()
    alone.gone(resource)
    assert owner_of(alone.get(DATA)) is None


@pytest.mark.parametrize("restart", [False, True])
def test_another_attempt_runs_the_corrected_hook(alone, restart):
    space = alone
    space.delete(resource := space.ready(space.set("app", DATA, backup("task:fail"))))
    space.stalled(resource)
    space.set("app", DATA, backup())
    if restart:
        space.operator.kill()
        space.operator.start()
        space.reason(resource, "ApplyFailed")
    space.request_again(resource)
    space.gone(resource)
    assert jobs_created(space) == ["backup", "backup"]


def test_a_deletion_waits_for_the_pods_of_a_cron_job(space):
    template = {"spec": m.job("report", "task:running")["spec"]}
    cron = m.obj("batch/v1", "CronJob", "report", spec={"schedule": "@yearly", "jobTemplate": template})
    resource = space.ready(space.set("app", cron))
    job = m.job("report-1", "task:running")  # the sandbox has no controller for CronJobs
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report", "blockOwnerDeletion": True}
    job["metadata"]["ownerReferences"] = [owner | {"uid": space.get(cron)["metadata"]["uid"]}]
    space.apply(job)
    space.patch(cron, {"status": {"active": [{"kind": "Job", "name": "report-1"}]}}, "/status")
    pod = m.obj("v1", "Pod", until(lambda: space.list("v1", "Pod"))[0]["metadata"]["name"])
    space.patch(pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    space.delete(resource)
    space.reason(resource, "Deleting", "waiting for its Pods to stop")
    space.patch(pod, {"metadata": {"finalizers": None}})
    space.gone(resource)
