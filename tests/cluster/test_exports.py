"""What `kubectl get -o yaml` prints can be applied again, and other tools' keep marks hold."""

from tests.support import manifests as m
from tests.support.promises import entries
from tests.support.waiting import until


def test_exports_of_the_usual_kinds_apply_and_leave_controllers_their_fields(space):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pod = m.template("lone", "app:1")["spec"]
    daemons = m.deployment("agent", kind="DaemonSet")
    del daemons["spec"]["replicas"]
    scaling = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"},
        "maxReplicas": 3,
    }
    originals = [
        m.deployment("api"),
        daemons,
        m.stateful_set("db"),
        m.job("report"),
        m.obj(
            "batch/v1",
            "CronJob",
            "nightly",
            spec={"schedule": "0 0 29 2 *", "jobTemplate": {"spec": m.job("night")["spec"]}},
        ),
        m.obj("v1", "Pod", "lone", spec=pod),
        m.obj("v1", "PersistentVolumeClaim", "files", notes={"applygate.dev/health": "Skip"}, spec=claim),
        m.obj("autoscaling/v2", "HorizontalPodAutoscaler", "load", spec=scaling),
        m.obj("policy/v1", "PodDisruptionBudget", "budget", spec={"maxUnavailable": 1}),
        m.service("front"),
        m.config_map("settings"),
    ]
    until(lambda: space.get(m.obj("v1", "ServiceAccount", "default")))
    space.kubectl("apply", "-f", "-", input=m.text(*originals))
    until(lambda: space.get(originals[0])["status"].get("observedGeneration"))
    exports = [space.get(each) for each in originals]
    exports[0]["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "41"
    exports[-1]["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": exports[0]["metadata"]["uid"]}
    ]
    for each in originals:
        space.delete(each)
    for each in originals:
        space.gone(each)

    app = space.ready(space.set("app", *exports))
    assert len(entries(app)) == len(originals) and not space.events("DriftRepaired")
    deployment, job, settings = (space.get(originals[index]) for index in (0, 3, -1))
    assert deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"] == "1"
    assert list(job["spec"]["selector"]["matchLabels"].values()) == [job["metadata"]["uid"]]
    assert "ownerReferences" not in settings["metadata"]


def test_a_keep_mark_holds_in_the_manifest_and_on_the_live_object(space):
    labelled = m.config_map("labelled", labels={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    later, plain = m.config_map("marked-later"), m.config_map("plain")
    space.ready(space.set("app", labelled, later, plain))
    space.annotate(later, "argocd.argoproj.io/sync-options", "Replace=true,Delete=false")
    app = space.set("app", m.config_map("other"))
    space.wait(app, lambda body: len(entries(body)) == 1)
    assert [bool(space.get(each)) for each in (labelled, later, plain)] == [True, True, False]
