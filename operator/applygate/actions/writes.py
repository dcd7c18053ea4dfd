"""The requests that change an object. A preview sends the very same ones, as dry runs, where it can."""

from typing import NamedTuple

from applygate.actions import adoption, refusals
from applygate.actions.actor import Actor
from applygate.actions.decide import Action
from applygate.actions.update import client_side, nulls
from applygate.actions.update.planning import Update
from applygate.checks import health
from applygate.kube import client as http
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, managers, names, objects
from applygate.model.objects import Json
from applygate.plan import steps

# No live object has this version, and the server ignores it when it creates: "only if absent".
ONLY_IF_ABSENT = {"resourceVersion": "1"}
_WITHOUT_MARKS = {"labels": {names.OWNER: None}, "annotations": {names.OWNER_NAME: None}}
_CONDITIONAL_TRIES = 3


class Written(NamedTuple):
    """An object after a write, with the server's warnings and our own about its manifest."""

    body: Json
    warnings: list[str]
    advice: tuple[str, ...] = ()


async def apply(
    actor: Actor, resource: Resource, body: Json, condition: Json, *, dry: bool = False
) -> Written:
    """A server-side apply. The server refuses it with a 409 unless the live metadata meet the condition."""
    brief = resource.group_kind in health.STATUSLESS and not dry
    body = body | {"metadata": body["metadata"] | condition}
    return Written(*await actor.account.apply(resource, body, actor.manager, dry, brief))


async def create(actor: Actor, resource: Resource, step: steps.Step, *, dry: bool) -> Written:
    """Create an object, unless it exists."""
    if not actor.owner:
        return Written(
            *await actor.account.create(resource, client_side.with_record(step), actor.manager, dry)
        )
    return await apply(actor, resource, step.body, ONLY_IF_ABSENT, dry=dry)


async def create_otherwise(
    actor: Actor, resource: Resource, step: steps.Step, refusal: ApiError, *, dry: bool
) -> Written:
    """Create an object that has just been found absent, if `create` was refused only for its own ways."""
    body = step.body
    if not actor.owner:
        raise refusal
    if refusals.is_about_our_condition(refusal):  # an aggregated server that takes no version with a create
        return await apply(actor, resource, body, {}, dry=dry)
    if refusals.is_unappliable(refusal):
        created = await _post(actor, resource, body, refusal, dry)
        held = managers.union(each["fieldsV1"] for each in managers.entries(created.body))
        stored = created.body if dry else await _settle_managers(actor, resource, created.body, held)
        return Written(stored, created.warnings, (refusals.describe_unappliable(refusal),))
    if (cleaned := nulls.without_refused(body, refusal)) != body:
        return await apply(actor, resource, cleaned, ONLY_IF_ABSENT, dry=dry)
    raise refusal


async def _post(actor: Actor, resource: Resource, body: Json, refusal: ApiError, dry: bool) -> http.Reply:
    try:
        return await actor.account.create(resource, body, actor.manager, dry)
    except ApiError as error:
        raise refusal if error.code == 400 else error from None  # the apply names a wrong type's field better


async def update(actor: Actor, resource: Resource, live: Json, planned: Update) -> Written:
    """Make an update. One request changes the content, so there is one rollout. The first can conflict."""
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
        if held is None or not refusals.is_about_content(error):
            raise
    return Written(await _settle_managers(actor, resource, live, held), warnings, tuple(planned.advice))


async def _settle_managers(actor: Actor, resource: Resource, live: Json, held: Json | None) -> Json:
    """Leave one managedFields entry of ours, an apply's, after a patch or a create has made another."""
    for tries in range(1, _CONDITIONAL_TRIES + 2):
        before = managers.entries(live)
        if held is None:
            after = [
                e
                for e in before
                if e.get("manager") != actor.manager or fields.is_our_apply(e, actor.manager)
            ]
        else:
            after = adoption.with_ours(before, live["apiVersion"], actor.manager, held)
        if after == before:
            break
        try:
            judged = live if tries <= _CONDITIONAL_TRIES else objects.unversioned(live)
            return await actor.account.patch_metadata(resource, judged, {"managedFields": after})
        except ApiError as error:
            again = (
                await actor.account.get(resource, *objects.identify(live)[2:]) if error.code == 409 else None
            )
            if again is None or again["metadata"]["uid"] != live["metadata"]["uid"]:
                raise
            live = again
    return live


async def make_way(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, action: Action, *, dry: bool
) -> None:
    """Delete an object for a RERUN or a RECREATE, unless it has gone meanwhile."""
    keeps_dependents = action == Action.RECREATE and step.on_immutable == "RecreateOrphan"
    try:
        await actor.account.delete(resource, live, "Orphan" if keeps_dependents else "Foreground", dry)
    except ApiError as error:
        if error.code != 404:
            raise


async def prune(actor: Actor, resource: Resource, live: Json, *, dry: bool, after_pods: bool = False) -> bool:
    """Delete an object that has left the plan. Says whether it is gone, or has finalizers to wait for."""
    # In the background, a Job's Pods would stay.
    propagation = "Foreground" if after_pods or resource.group_kind == objects.JOB else "Background"
    left = await actor.account.delete(resource, live, propagation, dry)
    return not objects.dig(left, "metadata", "deletionTimestamp")


async def orphan(actor: Actor, resource: Resource, live: Json, *, dry: bool) -> None:
    """Take our marks and our field manager off an object."""
    patch = _WITHOUT_MARKS | {"managedFields": adoption.without_ours(live, actor.manager)}
    await actor.account.patch_metadata(resource, live, patch, brief=True, dry=dry)
