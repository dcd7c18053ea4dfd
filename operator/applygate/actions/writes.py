"""The requests that let go of an object. A preview sends the very same ones, as dry runs."""

from applygate.actions.actor import Actor
from applygate.actions.decide import Action
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.plan import steps

_WITHOUT_MARKS = {"labels": {names.OWNER: None}, "annotations": {names.OWNER_NAME: None}}


async def make_way(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, action: Action, *, dry: bool
) -> None:
    """Delete an object for a RERUN or a RECREATE. One that has changed or gone meanwhile is left."""
    keeps_dependents = action == Action.RECREATE and step.on_immutable == "RecreateOrphan"
    try:
        await actor.account.delete(resource, live, "Orphan" if keeps_dependents else "Foreground", dry)
    except ApiError as error:
        if error.code not in (404, 409):
            raise


async def prune(actor: Actor, resource: Resource, live: Json, *, dry: bool) -> bool:
    """Delete an object that has left the plan. Says whether it is gone, or has finalizers to wait for."""
    # In the background, a Job's Pods would stay.
    propagation = "Foreground" if resource.group_kind == objects.JOB else "Background"
    left = await actor.account.delete(resource, live, propagation, dry)
    return not objects.dig(left, "metadata", "deletionTimestamp")


async def orphan(actor: Actor, resource: Resource, live: Json, *, dry: bool) -> None:
    """Take our marks off an object."""
    await actor.account.patch_metadata(resource, live, _WITHOUT_MARKS, brief=True, dry=dry)
