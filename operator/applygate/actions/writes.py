"""The requests that change an object, each with a precondition. A preview sends them as dry runs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from applygate.actions import adoption, api_errors
from applygate.actions.actor import Actor
from applygate.actions.decide import Action
from applygate.actions.update import client_side, nulls, server_side
from applygate.actions.update.planning import Update
from applygate.checks import health
from applygate.kube.client import Reply
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects
from applygate.model.backoff import Backoff
from applygate.model.objects import Json
from applygate.plan import steps

T = TypeVar("T")

# The precondition "only if absent": no live object has this resourceVersion, and a create ignores it.
ONLY_IF_ABSENT = {"resourceVersion": "1"}
_WITHOUT_MARKS = {"labels": {names.OWNER: None}, "annotations": {names.OWNER_NAME: None}}
_VERSIONED_TRIES = 3
_TOTAL_TRIES = 6
_PAUSE = Backoff(0.01, 0.07, jitter=1)


class Written(NamedTuple):
    """An object after a write, with the server's warnings and our own about its manifest."""

    body: Json
    warnings: list[str]
    advice: tuple[str, ...] = ()


async def apply(
    actor: Actor, resource: Resource, body: Json, condition: Json, *, dry: bool = False
) -> Written:
    """Send a server-side apply. The server answers 409 unless the live metadata match `condition`."""
    metadata_only = resource.group_kind in health.STATUSLESS and not dry
    body = body | {"metadata": body["metadata"] | condition}
    return Written(*await actor.account.apply(resource, body, actor.manager, dry, metadata_only))


async def create(actor: Actor, resource: Resource, step: steps.Step, *, dry: bool) -> Written:
    """Create an object, unless it exists."""
    if actor.is_client_side:
        body = client_side.with_record(step)
        return Written(*await actor.account.create(resource, body, actor.manager, dry))
    return await apply(actor, resource, step.body, ONLY_IF_ABSENT, dry=dry)


async def create_otherwise(
    actor: Actor, resource: Resource, step: steps.Step, rejection: ApiError, *, dry: bool
) -> Written:
    """Retry a rejected `create` with another kind of request, if that can help. Otherwise raise the error."""
    body = step.body
    if not actor.owner:
        raise rejection
    if api_errors.rejects_resource_version(rejection):  # some aggregated API servers do
        return await apply(actor, resource, body, {}, dry=dry)
    if api_errors.is_unappliable(rejection):
        created = await _post(actor, resource, body, rejection, dry)
        held = managers.union(each["fieldsV1"] for each in managers.entries(created.body))
        stored = created.body if dry else await _settle_managers(actor, resource, created.body, held)
        return Written(stored, created.warnings, (api_errors.describe_unappliable(rejection),))
    if (cleaned := nulls.without_rejected(body, rejection)) != body:
        return await apply(actor, resource, cleaned, ONLY_IF_ABSENT, dry=dry)
    raise rejection


async def _post(actor: Actor, resource: Resource, body: Json, rejection: ApiError, dry: bool) -> Reply:
    try:
        return await actor.account.create(resource, body, actor.manager, dry)
    except ApiError as error:
        raise rejection if error.code == 400 else error from None  # the apply's error names the bad field


async def update(actor: Actor, resource: Resource, live: Json, planned: Update) -> Written:
    """Carry out a planned update.

    Only one request changes the content, so there is one rollout. Only the first request can conflict.
    """
    if actor.account.options.server_side_manager:
        return Written(*await server_side.apply(actor, resource, planned.body, live, dry=False))
    condition = objects.preconditions(live)
    warnings = list[str]()
    if patch := planned.patch:
        live, warnings = await actor.account.rewrite(
            resource, live, patch.target, actor.manager, managed=patch.managed
        )
        condition = {"uid": live["metadata"]["uid"]}
    held = planned.held
    if not actor.owner:
        return Written(live, warnings)
    try:
        if planned.appliable:
            live, more, _ = await apply(actor, resource, planned.body, condition)
            held = None
            warnings = list(dict.fromkeys(warnings + more))
    except ApiError as error:
        if held is None or not api_errors.is_about_content(error):
            raise
    return Written(await _settle_managers(actor, resource, live, held), warnings, tuple(planned.advice))


async def _settle_managers(actor: Actor, resource: Resource, live: Json, held: Json | None) -> Json:
    """Reduce our managedFields entries to one Apply entry, after a patch or a create has added another."""
    id_ = objects.identify(live)

    def is_our_patch(entry: Json) -> bool:
        return entry.get("manager") == actor.manager and not fields.is_our_apply(entry, actor.manager)

    for tries in range(1, _VERSIONED_TRIES + 2):
        before = managers.entries(live)
        if held is None:
            after = [entry for entry in before if not is_our_patch(entry)]
        else:
            after = adoption.with_ours(before, live["apiVersion"], actor.manager, held)
        if after == before:
            break
        try:
            judged = live if tries <= _VERSIONED_TRIES else objects.unversioned(live)
            return await actor.account.patch_metadata(resource, judged, {"managedFields": after})
        except ApiError as error:
            if error.code != 409:
                raise
            again = await actor.account.get(resource, id_.namespace, id_.name)
            if again is None or again["metadata"]["uid"] != live["metadata"]["uid"]:
                raise
            live = again
    return live


async def delete_for_replacement(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, action: Action, *, dry: bool
) -> None:
    """Delete an object for a RERUN or a RECREATE. It may be gone already."""
    keeps_dependents = action == Action.RECREATE and step.on_immutable == "RecreateOrphan"
    try:
        await actor.account.delete(resource, live, "Orphan" if keeps_dependents else "Foreground", dry)
    except ApiError as error:
        if error.code != 404:
            raise


async def prune(actor: Actor, resource: Resource, live: Json, *, dry: bool, after_pods: bool = False) -> bool:
    """Delete an object that has left the plan. Return True if it is gone, or False if finalizers remain."""
    # With background deletion, a Job's Pods would outlast it.
    propagation = "Foreground" if after_pods or resource.group_kind == objects.JOB else "Background"
    left = await actor.account.delete(resource, live, propagation, dry)
    return not objects.dig(left, "metadata", "deletionTimestamp")


async def orphan(actor: Actor, resource: Resource, live: Json, *, dry: bool) -> None:
    """Remove our owner label, annotation and field manager from an object."""
    patch = _WITHOUT_MARKS | {"managedFields": adoption.without_ours(live, actor.manager)}
    await actor.account.patch_metadata(resource, live, patch, metadata_only=True, dry=dry)


async def retry_on_conflict(
    read: Callable[[], Awaitable[Json | None]], act: Callable[[Json | None], Awaitable[T]]
) -> T:
    """Read an object and act on it, and repeat both after each conflict. Raises the last conflict.

    An object whose status changes faster than a round trip would conflict for ever. So after a few conflicts,
    `act` gets the object without a resourceVersion, and the write's only precondition is the UID.
    """
    conflicts = 0
    while True:
        live = await read()
        try:
            return await act(objects.unversioned(live) if live and conflicts >= _VERSIONED_TRIES else live)
        except ApiError as error:
            conflicts += 1
            if not api_errors.is_conflict(error) or conflicts == _TOTAL_TRIES:
                raise
        await asyncio.sleep(_PAUSE.pause(conflicts - 1))
