"""The health of Jobs and Pods that run to completion, including those that have since been removed."""

from collections.abc import Callable, Iterable, Mapping

from applygate.checks.health import Health
from applygate.model import inventory, names, ownership
from applygate.model.objects import JOB, POD, Json, ObjectId, dig
from applygate.observe.cache import Summary
from applygate.plan import steps

_AGAIN = f"To run it again, set the annotation {names.REQUESTED_AT} on the set"
_HEALTH = {
    "Succeeded": Health("Current", "it succeeded, and has been removed since"),
    "Failed": Health(
        "Failed", f"it failed, and has been removed since. {_AGAIN}, or repeat `applygate apply`"
    ),
    None: Health(
        "Failed",
        f"it was removed before we saw how it ended. {_AGAIN}, or give `applygate apply` a new --revision",
    ),
}


def is_server(step: steps.Step | None) -> bool:
    """Return whether the object is a Pod that never ends by itself.

    The kubelet gives even such a Pod the phase Succeeded or Failed when it stops the Pod, as in a drain.
    """
    if step is None or step.id.group_kind != POD:
        return False
    return dig(step.body, "spec", "restartPolicy") not in ("Never", "OnFailure")


def is_replaced_once_stopped(step: steps.Step) -> bool:
    """Return whether the object is a server Pod that the set may delete in order to start it again."""
    return is_server(step) and not step.keep and not step.if_absent


def is_stopped_server(step: steps.Step, live: Json) -> bool:
    """Return whether the kubelet has stopped a set's server Pod for good, and left the object behind."""
    has_stopped = dig(live, "status", "phase") in ("Succeeded", "Failed")
    return has_stopped and bool(ownership.owner(live)) and is_replaced_once_stopped(step)


def unfinished(
    planned: Mapping[ObjectId, steps.Step],
    ids: Iterable[ObjectId],
    lookup: Callable[[ObjectId], Summary | None],
) -> list[ObjectId]:
    """Return the Jobs, and the Pods that run once for each release, that have not ended yet."""
    runs = (
        id_
        for id_ in ids
        if id_.group_kind == JOB or (id_.group_kind == POD and id_ in planned and planned[id_].rerun)
    )
    return [id_ for id_ in runs if (live := lookup(id_)) and not (live.finished or live.deleting)]


def health_of_hook(health: Health, live: Summary | None) -> Health:
    """Return the health of a hook's Job or Pod, which is Current only once it has succeeded."""
    if health.state == "Current" and not (live and live.finished == "Succeeded"):
        return Health("InProgress", "it is a hook, and has not succeeded yet")
    return health


def health_if_over(
    entry: inventory.Entry, step: steps.Step | None, live: Summary | None, ending: inventory.Outcome | None
) -> Health | None:
    """Return the health of a Job or Pod that ran and was removed, and so must not be recreated. Else None.

    That covers any Pod that succeeded. It covers a Job, or a Pod that runs once for each release, however it
    ended. It never covers a server Pod.
    """
    if entry.state != "Applied" or entry.foreign or (live and not live.deleting) or is_server(step):
        return None
    runs_once = entry.id.group_kind == JOB or (step is not None and step.rerun)
    if ending == "Succeeded" or (runs_once and (ending or live is None)):
        return Health("Current") if step and step.skip_health else _HEALTH[ending]
    return None
