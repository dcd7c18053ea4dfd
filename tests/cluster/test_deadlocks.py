"""Claims that bind on first use, an autoscaler ahead of its target, and a StatefulSet behind a broken Pod."""

from tests.support import admission
from tests.support import manifests as m
from tests.support.space import detail
from tests.support.waiting import until


def storage_class(name, mode="WaitForFirstConsumer"):
    return m.obj(
        "storage.k8s.io/v1", "StorageClass", name, provisioner="example.com/none", volumeBindingMode=mode
    )


def claim(class_name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return m.obj("v1", "PersistentVolumeClaim", "files", spec=spec | {"storageClassName": class_name})


def test_a_claim_must_be_bound_once_the_wave_of_its_user_is_applied(space):
    space.apply(storage_class(space.name))
    files, user = claim(space.name), m.job("fill", notes=m.wave(1))
    user["spec"]["template"]["spec"]["volumes"] = [
        {"name": "f", "persistentVolumeClaim": {"claimName": "files"}}
    ]
    unused = space.ready(space.set("app", files))
    assert "first use" in detail(unused, "files")["health"]["message"]

    after_user = {"config.kubernetes.io/depends-on": f"batch/namespaces/{space.name}/Job/fill"}
    beside, later = (
        m.config_map("beside", notes=m.wave(1) | after_user),
        m.config_map("later", notes=m.wave(2)),
    )
    app = space.set("app", files, user, beside, later)
    space.reason(app, "Progressing", "it binds once a Pod")
    assert space.get(beside) and not space.get(later)
    space.patch(files, {"status": {"phase": "Bound"}}, "/status")
    space.ready(app)


def test_a_claim_waits_for_its_class_and_once_it_has_a_node(space):
    files = claim(space.name)
    app = space.reason(space.set("app", files), "Progressing", "Pending")
    space.apply(storage_class(space.name))
    space.ready(app)
    space.annotate(files, "volume.kubernetes.io/selected-node", "sandbox")
    assert detail(space.reason(app, "Progressing", "Pending"), "files")["health"]["state"] == "InProgress"


def test_a_fix_replaces_the_broken_pod_of_a_stateful_set_and_keeps_its_claim(space):
    space.reason(space.set("app", m.stateful_set("db", "app:crash")), "Progressing", "CrashLoopBackOff")
    [data] = space.list("v1", "PersistentVolumeClaim")
    space.ready(space.set("app", m.stateful_set("db", "app:2")))
    assert space.list("v1", "PersistentVolumeClaim") == [data]
    assert "Pod db-0" in until(lambda: space.events("PodReplaced"))[0]["message"]


def test_a_refusal_to_delete_the_broken_pod_is_reported_and_the_deletion_is_tried_again(space):
    binding = admission.policy(space, "false", "'Pods must stay'", ["DELETE"], ["pods"])
    space.reason(space.set("app", m.stateful_set("db", "app:crash")), "Progressing", "CrashLoopBackOff")
    app = space.set("app", m.stateful_set("db", "app:2"))
    told = until(lambda: space.events("ServerWarning"))[0]["message"]
    assert f"Pod db-0, which cannot be deleted: AdmissionDenied by {space.name}" in told
    space.delete(binding)
    space.ready(app)


def test_a_hopeless_stateful_set_is_rolled_back_before_its_timeout(space):
    app = space.ready(space.set("app", m.stateful_set("db"), onFailure="Rollback"))
    space.set("app", m.stateful_set("db", "app:misnamed"), onFailure="Rollback")
    body = space.wait(app, lambda body: body["status"].get("rollback", {}).get("state") == "Succeeded")
    assert "InvalidImageName" in body["status"]["rollback"]["cause"]


def test_a_job_that_cannot_start_does_not_hold_up_its_fix(space):
    def release(revision, **pod):
        task = m.job("task", notes={"applygate.dev/rerun": "OnChange"})
        task["spec"]["template"]["spec"] |= pod
        return space.set("app", task, revision=revision)

    space.reason(release("1", serviceAccountName="misspelt"), "Progressing", "misspelt")
    space.reason(
        release("2", volumes=[{"name": "v", "secret": {"secretName": "absent"}}]),
        "Progressing",
        '"absent" not found',
    )
    space.ready(release("3"))


def test_a_stateful_set_only_names_an_old_pod_that_runs(space):
    space.set("app", m.stateful_set("db", "app:running"))
    pod = until(lambda: space.get(m.obj("v1", "Pod", "db-0")))
    app = space.set("app", m.stateful_set("db", "app:2"))
    space.reason(app, "Progressing", "Pod db-0 is of an old revision")
    space.delete(pod)
    space.ready(app)


def test_an_autoscaler_is_judged_once_its_target_is_applied(space):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    scaler = m.obj("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", spec=spec)
    space.apply(storage_class(space.name, "Immediate"))
    files, web = claim(space.name), m.deployment("web", notes=m.wave(1))
    app = space.reason(space.set("app", scaler, files, web), "Progressing", "Pending")
    until(lambda: space.get(scaler))

    def report(able):
        condition = {"type": "AbleToScale", "status": able, "lastTransitionTime": "2030-01-01T00:00:00Z"}
        space.patch(scaler, {"status": {"conditions": [condition]}}, "/status")

    report("False")
    space.patch(files, {"status": {"phase": "Bound"}}, "/status")
    until(lambda: space.get(web))
    space.reason(app, "Progressing", "AbleToScale=False")
    report("True")
    space.ready(app)
