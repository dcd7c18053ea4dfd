"""What a probe keeps of each object that it matches, and which dead Pods no longer count."""

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from applygate.checks import expression, health, status
from applygate.checks.evaluate import Verdict
from applygate.model import objects, times
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason

Key = Callable[[Json], str]  # returns the name under which a probe keeps an object
# If a controller replaces a dead Pod at all, it does so within this time. After a scale-down it does not.
REPLACEMENT_SECONDS = 60.0


class ControlledPod(NamedTuple):
    """A Pod whose controller replaces it if it dies."""

    workload: tuple[object, ...]  # equal for Pods that can replace each other
    of_job: bool
    created_at: float
    died_at: float | None  # None while it lives, and for a Job's Pod that has succeeded


class Member(NamedTuple):
    """One version of a matched object, with the check's verdict on it."""

    verdict: Verdict
    version: int  # its resourceVersion
    uid: str = ""
    pod: ControlledPod | None = None

    @classmethod
    def of(cls, body: Json, verdict: Verdict) -> "Member":
        pod = _controlled_pod(body) if status.group_kind(body) == objects.POD else None
        return cls(verdict, objects.resource_version(body), body["metadata"].get("uid", ""), pod)


def name_of(body: Json) -> str:
    """Return an object's name, which is its key if all objects are in one namespace."""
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
        return None  # a workflow step, say: we cannot know whether it will be run again
    # Without the hash, all ReplicaSets of one Deployment have the same name.
    name = str(owner.get("name")).removesuffix(f"-{objects.labels(pod).get('pod-template-hash')}")
    workload = pod["metadata"].get("namespace"), owner.get("kind"), name
    return ControlledPod(workload, False, created_at(pod), outcome and _died_at(pod))


def _died_at(pod: Json) -> float:
    """Estimate when a Pod ended. No single field says so, so take the latest of several timestamps."""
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


def without_replaced_pods(
    members: Mapping[str, Member], check: expression.Check, now: float
) -> dict[str, Verdict]:
    """Return the verdicts of the selected objects, without the dead Pods that have been replaced.

    A dead Pod stays listed long after its replacement. A Job's last attempt keeps its verdict. Any other
    controller's dead Pod keeps the check Pending until there is a replacement.
    """
    verdicts = {name: member.verdict for name, member in members.items()}
    pods = {name: member.pod for name, member in members.items() if member.pod}
    deaths = {name: pod.died_at for name, pod in pods.items() if pod.died_at is not None}
    if not deaths or _asks_for_the_dead(check):
        return verdicts
    any_alive = len(deaths) < len(members)
    # by workload, oldest first: the Pods not yet counted as a replacement
    unmatched: dict[object, list[str]] = {}
    for name in sorted(pods, key=lambda each: pods[each].created_at):
        if pods[name].of_job or name not in deaths:
            unmatched.setdefault(pods[name].workload, []).append(name)
    for name in sorted(deaths, key=lambda each: (deaths[each], each)):
        dead = pods[name]
        overdue_at = deaths[name] + REPLACEMENT_SECONDS
        if not dead.of_job and any_alive and now >= overdue_at:
            del verdicts[name]
            continue
        siblings = unmatched.get(dead.workload, [])
        newer = (
            each
            for each in siblings
            if _came_after(pods[each], dead, deaths[name], members[each].version > members[name].version)
        )
        if (replacement := next(newer, None)) is not None:
            siblings.remove(replacement)
            del verdicts[name]
        elif not dead.of_job:
            message = "it has ended; waiting for its controller to replace it"
            verdicts[name] = Verdict(
                "Pending", Reason.VALUE_DIFFERS, message, recheck_at=overdue_at if any_alive else None
            )
    return verdicts


def _came_after(pod: ControlledPod, dead: ControlledPod, died_at: float, written_later: bool) -> bool:
    """Return whether a Pod was created after another had died. Timestamps have only whole seconds."""
    if pod.created_at != died_at:
        return pod.created_at > died_at
    # A Job backs off before it retries, so a Pod of the same age ran in parallel.
    return pod.created_at > dead.created_at if dead.of_job else written_later


def _asks_for_the_dead(check: expression.Check) -> bool:
    return isinstance(check, expression.Delete) or (
        isinstance(check, expression.JsonPath) and check.value in ("Failed", "Evicted")
    )
