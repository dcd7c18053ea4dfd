"""Recipes for the kinds that run Pods. Most ask for none, so that their controllers stay idle."""

from tests.histories.choices import ABSENT
from tests.histories.recipes import pods, settings


def _replicated(pick, place, **fixed):
    labels = {"app": place.name}
    expression = {"key": "app", "operator": "In", "values": [place.name]}
    return {
        "selector": pick("selector", {"matchLabels": labels}, {"matchExpressions": [expression]}, weight=0.2),
        "template": pods.template(pick, place, 0.4, **fixed),
        "minReadySeconds": pick.optional("minReadySeconds", 0, 5),
    }


def _replicas(pick):
    return pick("replicas", 0, ABSENT, 1, weight=0.3)


def _strategy(pick, other, *settings):
    """The union of a rolling update, with each of these settings, and the `other` type."""
    rolling = {"type": "RollingUpdate"}
    return pick.optional(
        "strategy",
        {},
        rolling,
        {"type": other},
        {"type": other, "rollingUpdate": None},
        rolling | {"rollingUpdate": {}},
        {"rollingUpdate": settings[0]},
        *(rolling | {"rollingUpdate": each} for each in settings),
        weight=5,
    )


def deployment(pick, place):
    spec = _replicated(pick, place) | {
        "replicas": _replicas(pick),
        "strategy": _strategy(pick, "Recreate", {"maxSurge": 1}, {"maxSurge": "25%", "maxUnavailable": 0}),
        **pick.fields(revisionHistoryLimit=(10, 2), progressDeadlineSeconds=(600, 60), paused=(False, True)),
    }
    return {"apiVersion": "apps/v1", "spec": spec}


def stateful_set(pick, place):
    claim = {"metadata": {"name": "claim"}, "spec": settings.claim_spec(pick, 0.1)}
    spec = _replicated(pick, place) | {
        "replicas": _replicas(pick),
        "updateStrategy": _strategy(pick, "OnDelete", {"partition": 0}, {"partition": 2}),
        "volumeClaimTemplates": pick("volumeClaimTemplates", ABSENT, [claim], [], weight=0.7),
        **pick.fields(
            weight=0.5,
            serviceName=("web",),
            podManagementPolicy=("OrderedReady", "Parallel"),
            revisionHistoryLimit=(10, 2),
        ),
        **pick.fields(
            ordinals=({"start": 0}, {"start": 3}, {}),
            persistentVolumeClaimRetentionPolicy=({}, {"whenDeleted": "Delete"}, {"whenScaled": "Retain"}),
        ),
    }
    return {"apiVersion": "apps/v1", "spec": spec}


def daemon_set(pick, place):
    surge = {"maxSurge": 1, "maxUnavailable": 0}
    spec = _replicated(pick, place, nodeSelector={"no-node": "has-this"}) | {
        "updateStrategy": _strategy(pick, "OnDelete", {"maxUnavailable": 2}, surge),
        "revisionHistoryLimit": pick.optional("revisionHistoryLimit", 10, 2),
    }
    return {"apiVersion": "apps/v1", "spec": spec}


def replica_set(pick, place):
    return {"apiVersion": "apps/v1", "spec": _replicated(pick, place) | {"replicas": _replicas(pick)}}


def _job_spec(pick, place, template_weight):
    restart = pick("restartPolicy", "Never", "OnFailure", weight=template_weight)
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    indexed = {"completionMode": "Indexed", "completions": 2}
    return {
        "template": pods.template(pick, place, template_weight, restartPolicy=restart),
        **pick.fields(weight=2, parallelism=(1, 2), backoffLimit=(6, 0)),
        **pick.fields(
            completions=(1, 2),
            podReplacementPolicy=("TerminatingOrFailed", "Failed"),
            podFailurePolicy=({"rules": [rule]},),
            activeDeadlineSeconds=(3600,),
            ttlSecondsAfterFinished=(3600,),
            manualSelector=(False,),
        ),
        **pick(
            "completionMode",
            {},
            {"completionMode": "NonIndexed"},
            indexed,
            indexed | {"backoffLimitPerIndex": 1},
        ),
    }


def job(pick, place):
    # Nearly all of a Job's template is immutable, so it seldom changes here.
    return {"apiVersion": "batch/v1", "spec": _job_spec(pick, place, 0.04) | {"suspend": True}}


def cron_job(pick, place):
    spec = {
        "schedule": pick("schedule", "0 0 29 2 *", "1 0 29 2 *"),
        "jobTemplate": {"spec": _job_spec(pick, place, 0.3)},
        **pick.fields(
            suspend=(True, False),
            concurrencyPolicy=("Allow", "Forbid"),
            successfulJobsHistoryLimit=(3, 0),
            failedJobsHistoryLimit=(1, 5),
            timeZone=("Etc/UTC",),
        ),
    }
    return {"apiVersion": "batch/v1", "spec": spec}


def pod(pick, place):
    spec = pods.spec(pick, 0.06, image_weight=3) | {
        "activeDeadlineSeconds": pick.optional("activeDeadlineSeconds", 3600, 1800),
        "restartPolicy": pick.optional("restartPolicy", "Always", "Never", weight=0.3),
    }
    notes = {"sandbox.applygate.dev/run": "pending"}
    return {"apiVersion": "v1", "metadata": {"annotations": notes}, "spec": spec}


def autoscaler(pick, place):
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "missing"},
        "minReplicas": pick.optional("minReplicas", 1, 2),
        "maxReplicas": pick("maxReplicas", 5, 9),
    }
    if pick("version", "v2", "v1", weight=2) == "v1":
        spec |= pick.fields(targetCPUUtilizationPercentage=(80, 50))
        return {"apiVersion": "autoscaling/v1", "spec": spec}

    def resource(name, target):
        return {"type": "Resource", "resource": {"name": name, "target": target}}

    average = {"type": "AverageValue", "averageValue": "100m"}
    target = pick("target", *({"type": "Utilization", "averageUtilization": n} for n in (80, 50)), average)
    queue = {"type": "Pods", "pods": {"metric": {"name": "queue"}, "target": average}}
    policy = {"type": "Pods", "value": 1, "periodSeconds": 60}
    spec["metrics"] = pick.items(
        "metrics", resource("cpu", target), resource("memory", average), queue, weight=2
    )
    spec["behavior"] = pick.optional(
        "behavior",
        {},
        {"scaleUp": {}},
        {"scaleDown": {"stabilizationWindowSeconds": 60}},
        {"scaleDown": {"policies": [policy]}},
        {"scaleUp": {"selectPolicy": "Disabled"}, "scaleDown": {"selectPolicy": "Max"}},
        weight=3,
    )
    return {"apiVersion": "autoscaling/v2", "spec": spec}


def disruption_budget(pick, place):
    spec = {
        **pick("bound", {"minAvailable": 1}, {"minAvailable": "50%"}, {"maxUnavailable": 1}, {}, weight=2),
        "selector": settings.selector(pick, "selector"),
        **pick.fields(unhealthyPodEvictionPolicy=("IfHealthyBudget", "AlwaysAllow")),
    }
    return {"apiVersion": "policy/v1", "spec": spec}
