"""The update of `apply --server-side` without --set, which is that of `kubectl apply --server-side`."""

from applygate.actions import adoption, api_errors
from applygate.actions.actor import Actor
from applygate.actions.update import client_side
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects
from applygate.model.objects import Json

_RECORD_KEEPER = "kubectl-last-applied"


async def apply(
    actor: Actor, resource: Resource, body: Json, live: Json, dry: bool
) -> tuple[Json, list[str]]:
    """Apply a manifest to a live object, and return the result with the server's warnings.

    The fields of an earlier client-side apply become the manager's, so those that have left the manifest go.
    """

    async def send(condition: Json) -> tuple[Json, list[str]]:
        sent = body | {"metadata": body["metadata"] | condition}
        try:
            result, warnings, *_ = await actor.account.apply(resource, sent, actor.manager, dry)
        except ApiError as error:
            if not any(cause.get("reason") == api_errors.FIELD_CONFLICT for cause in error.causes):
                raise
            # Not a 409, which would be retried as a race with another writer.
            message = f"{error.message}. To take those fields, pass --force-conflicts"
            raise ApiError(422, message, api_errors.FIELD_CONFLICT) from None
        return result, warnings

    result, warnings = await send(objects.preconditions(live))
    earlier = fields.applied_entry(result, names.CLIENT_SIDE_MANAGER)
    ours = fields.applied_entry(result, actor.manager)
    if dry or not earlier or earlier is ours:
        return result, warnings
    held = managers.union(managers.fields_of(each, result) for each in (earlier, ours) if each)
    others = [each for each in managers.entries(result) if each is not earlier]
    if actor.manager == "kubectl":  # the server keeps the annotation current only for this manager
        others = adoption.with_ours(others, result["apiVersion"], _RECORD_KEEPER, client_side.RECORD_FIELD)
    entries = adoption.with_ours(others, result["apiVersion"], actor.manager, held)
    await actor.account.patch_metadata(resource, result, {"managedFields": entries})
    return await send({"uid": result["metadata"]["uid"]})
