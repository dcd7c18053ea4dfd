"""Leaves the replicas of an autoscaler's target to the autoscaler."""

from applygate.actions.actor import Actor
from applygate.actions.decide import Attempt
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import managers
from applygate.model.objects import Json, dig
from applygate.plan import autoscalers

PATH = ("spec", "replicas")


async def are_autoscaled(actor: Actor, attempt: Attempt, live: Json, was_zero: bool | None) -> bool:
    """Whether an update must leave the live number of replicas as it is.

    `was_zero` says whether the last manifest had `replicas: 0`, and is None if there was no last manifest.
    """
    step = attempt.step
    current = dig(live, *PATH)
    wanted = dig(step.body, *PATH)
    if current in (None, wanted) or not step.id.namespace:
        return False
    if was_zero is not None and was_zero != step.zero_replicas:
        return False  # an autoscaler neither stops a workload nor starts it again
    if step.autoscaled:
        return True
    reader = actor.cluster.observer(actor.account, step.id.namespace)
    try:
        found = await attempt.lists.get(reader, resources.AUTOSCALERS, step.id.namespace)
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        # Without the list, a write to the scale subresource by a controller is the only sign.
        return wanted is None or _was_scaled_by_a_controller(live)
    return step.id in autoscalers.scaled(found)


def _was_scaled_by_a_controller(live: Json) -> bool:
    scalers = (each for each in managers.holders(live, PATH) if each.get("subresource") == "scale")
    return any(not managers.is_kubectl(each.get("manager", "")) for each in scalers)
