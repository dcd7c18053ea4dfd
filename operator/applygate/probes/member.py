"""What a probe keeps of one object, in place of its body."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from applygate.checks import health, status
from applygate.checks.evaluate import Verdict
from applygate.model import objects, times
from applygate.model.objects import Json, dig

Key = Callable[[Json], str]  # gives the name that a probe keeps an object under


class ControlledPod(NamedTuple):
    """A Pod whose controller makes another if it dies."""

    workload: tuple[object, ...]  # equal for Pods that can take each other's place
    of_job: bool
    created_at: float
    died_at: float | None  # None while it lives, and for a Job's Pod that has succeeded


class Member(NamedTuple):
    """One version of an object that a target matches, with the check's verdict on it."""

    verdict: Verdict
    version: int  # its resourceVersion
    uid: str = ""
    pod: ControlledPod | None = None

    @classmethod
    def of(cls, body: Json, verdict: Verdict) -> "Member":
        pod = _controlled_pod(body) if status.group_kind(body) == objects.POD else None
        return cls(verdict, objects.resource_version(body), body["metadata"].get("uid", ""), pod)


def name_of(body: Json) -> str:
    """The Key of objects that are all in one namespace."""
    return str(body["metadata"]["name"])


def created_at(body: Json) -> float:
    """Return when an object was created, to the second, or 0 if it does not say."""
    return _seconds(dig(body, "metadata", "creationTimestamp"))


def _controlled_pod(pod: Json) -> ControlledPod | None:
    owners = status.entries(pod, "metadata", "ownerReferences")
    owner = next((each for each in owners if each.get("controller")), None)
    if owner is None:
        return None
    outcome = health.finished(pod)
    if owner.get("kind") == "Job":
        index = objects.annotations(pod).get("batch.kubernetes.io/job-completion-index")
        died_at = _died_at(pod) if outcome == "Failed" else None
        return ControlledPod((owner.get("uid"), index), True, created_at(pod), died_at)
    if dig(pod, "spec", "restartPolicy") != "Always":
        return None  # a step of a workflow, say: nothing tells whether it will be run again
    # Without the hash, the ReplicaSets of one Deployment have one name.
    name = str(owner.get("name")).removesuffix(f"-{objects.labels(pod).get('pod-template-hash')}")
    workload = pod["metadata"].get("namespace"), owner.get("kind"), name
    return ControlledPod(workload, False, created_at(pod), outcome and _died_at(pod))


def _died_at(pod: Json) -> float:
    """Estimate when a Pod ended. No one field says, so it is the latest of those that may."""
    containers = status.entries(pod, "status", "containerStatuses")
    stamps = [dig(each, "state", "terminated", "finishedAt") for each in containers]
    stamps += [
        dig(status.condition(pod, each), "lastTransitionTime") for each in ("Ready", "DisruptionTarget")
    ]
    return max(created_at(pod), *map(_seconds, stamps))


def _seconds(stamp: str | None) -> float:
    with contextlib.suppress(ValueError):
        return times.parse(stamp) or 0.0
    return 0.0
