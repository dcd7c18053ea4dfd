"""Tell from a workload's Pods that its rollout will never finish, or which broken Pod stands in its way."""

from collections.abc import Sequence

from applygate.checks import status
from applygate.checks.health import causes
from applygate.model.objects import JOB, Json, annotations, dig, labels

_HOPELESS_RESTARTS = 5
_REVISION = "controller-revision-hash"


def looks_hopeless(pod: Json) -> bool:
    """Return whether a Pod has an invalid image name, or still crashes after five restarts."""
    if dig(pod, "metadata", "deletionTimestamp") or dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return False
    return causes.waits_for(pod, "InvalidImageName") or any(
        status.count(container, "restartCount") >= _HOPELESS_RESTARTS
        and dig(container, "state", "running") is None
        for container in causes.crashed_containers(pod)
    )


def hopeless_pod(body: Json, pods: Sequence[Json], replica_sets: Sequence[Json]) -> Json | None:
    """Return a Pod of the current template which shows that waiting is in vain. `pods` must be complete.

    Crashes count only while no Pod of that template is ready, and never in a Job, which has `backoffLimit`.
    """
    current = _of_current_template(body, pods, replica_sets)
    crashes_count = status.group_kind(body) != JOB and not any(
        status.condition(pod, "Ready", "True") for pod in current
    )
    suspects = filter(looks_hopeless, current)
    return next((pod for pod in suspects if crashes_count or causes.waits_for(pod, "InvalidImageName")), None)


def replaceable_pod(body: Json, pods: Sequence[Json], events: Sequence[Json]) -> Json | None:
    """Return the broken Pod that a StatefulSet waits for, and would itself delete if that Pod were ready."""
    pod = causes.blocking_pod(body, pods)
    if pod is None or dig(body, "spec", "updateStrategy", "type") == "OnDelete":
        return None
    # A Pod that is being scaled away may own its claims, which would be deleted with it.
    end = status.count(body, "spec", "ordinals", "start") + status.count(body, "spec", "replicas", default=1)
    is_wanted = causes.ordinal(body, pod) < end and not dig(body, "metadata", "deletionTimestamp")
    return pod if is_wanted and _is_owned(pod, body) and causes.is_broken(pod, events) else None


def _of_current_template(body: Json, pods: Sequence[Json], replica_sets: Sequence[Json]) -> list[Json]:
    """Return the Pods that were made from the template that the workload has now. In doubt, return none."""
    if status.staleness(body, None, False):
        return []
    own = [pod for pod in pods if _is_owned(pod, body)]
    match body["kind"]:
        case "Deployment":
            new = [
                each for each in replica_sets if _is_owned(each, body) and _template(each) == _template(body)
            ]
            return [pod for pod in pods if any(_is_owned(pod, each) for each in new)]
        case "StatefulSet":
            revisions = {dig(body, "status", "updateRevision")}
        case "DaemonSet":
            # After a rollback, Pods with an earlier generation can be of the current revision too.
            generation = annotations(body).get("deprecated.daemonset.template.generation", "")
            newest = (pod for pod in own if labels(pod).get("pod-template-generation") == generation)
            revisions = {labels(pod).get(_REVISION) for pod in newest}
        case "Job":
            return own
        case _:
            return []
    return [pod for pod in own if labels(pod).get(_REVISION, "") in revisions]


def _is_owned(body: Json, owner: Json) -> bool:
    references = status.entries(body, "metadata", "ownerReferences")
    return any(each.get("uid") == owner["metadata"]["uid"] for each in references)


def _template(body: Json) -> Json:
    """Return a Pod template without the label that a Deployment adds to its ReplicaSet's copy."""
    template: Json = body["spec"]["template"]
    own = {key: value for key, value in labels(template).items() if key != "pod-template-hash"}
    return template | {"metadata": template.get("metadata", {}) | {"labels": own}}
