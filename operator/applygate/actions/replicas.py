"""Replicas that an autoscaler looks after."""

import dataclasses

from applygate.actions import ignored_fields
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model.objects import Json, dig
from applygate.plan import autoscalers, steps

PATH = ("spec", "replicas")


async def leave_to_autoscaler(actor: Actor, step: steps.Step, live: Json) -> tuple[steps.Step, list[str]]:
    """The step, with its replicas ignored if it sets none and an autoscaler targets it, and any warning."""
    if dig(live, *PATH) is None or not step.id.namespace:
        return step, []
    if step.ignore and PATH in await compute(ignored_fields.places, step, live):
        return step, []
    sets_them = dig(step.body, *PATH) is not None
    ignoring = dataclasses.replace(step, ignore=(*step.ignore, ".spec.replicas"))
    if step.autoscaled:  # the plan has warned of it already
        return step if sets_them else ignoring, []
    reader = actor.cluster.observer(actor.account, step.id.namespace)
    try:
        found = await reader.list(resources.AUTOSCALERS, step.id.namespace, {})
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return step if sets_them else ignoring, []  # in doubt, nothing is scaled down
    name = next((each["metadata"]["name"] for each in found if autoscalers.targets(each) == step.id), None)
    if name and sets_them:
        advice = "Remove it from the manifest, or add .spec.replicas to drift.ignore"
        return step, [f"it sets spec.replicas, which the HorizontalPodAutoscaler {name} sets too. {advice}"]
    return ignoring if name else step, []
