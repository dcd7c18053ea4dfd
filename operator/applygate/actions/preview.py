"""What `apply` and `prune` would do: the same decisions, carried out as dry runs."""

from collections.abc import Collection
from dataclasses import dataclass

from applygate.actions import consult, ignored_fields, messages, refusals, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Decision, Removal
from applygate.actions.outcomes import Refused
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, objects
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.plan import steps


@dataclass(frozen=True)
class Preview:
    """What would become of one object."""

    action: Action
    live: Json | None = None
    result: Json | None = None  # the server's dry run where there is one, else the manifest
    refused: Refused | None = None  # for REFUSE, and for the refusal that a RECREATE gets past
    note: str = ""


async def preview(
    actor: Actor,
    step: steps.Step,
    coming: Collection[ObjectId],
    promised: Collection[ObjectId] = (),
    redo: str = "",
) -> Preview:
    """Predict the apply of one step.

    `coming` are the objects of the plan that are not applied yet. `promised` are this object's Namespace and
    CRD, if they will be there first though the plan lacks them. A refusal for want of either is UNCHECKED.
    """
    attempt, resource, live = Attempt(step, redo=redo), None, None

    def excused(error: ApiError) -> Preview | None:
        if need := _missing(step, error, coming, promised):
            note = f"cannot be checked until {need} is applied"
            return Preview(Action.UNCHECKED, live, step.body, note=note)
        return None

    try:
        resource = await actor.resolve(step)
        live = await actor.account.get(resource, *step.id[2:])
        decision = await consult.before_apply(actor, resource, attempt, live)
        if live and decision.action == Action.AWAIT_DELETION:
            then = Decision(Action.RERUN if step.rerun else Action.RECREATE)
            decision = await consult.if_replaceable(actor, resource, step, live, then)
        if live and decision.action == Action.UPDATE:
            try:
                return await _dry_run(actor, resource, step, live, decision)
            except ApiError as error:
                if unchecked := excused(error):
                    return unchecked
                decision = await consult.after_refusal(actor, resource, attempt, live, error)
        unchecked = excused(decision.error) if decision.error else None
        return unchecked or await _dry_run(actor, resource, step, live, decision)
    except ApiError as error:
        refused = messages.refused(actor.account, resource, step, error, live)
        return excused(error) or Preview(Action.REFUSE, live, step.body, refused)


async def _dry_run(
    actor: Actor, resource: Resource, step: steps.Step, live: Json | None, decision: Decision
) -> Preview:
    if live is None:
        reply = await actor.account.apply(resource, step.body, actor.manager, dry=True)
        return Preview(Action.CREATE, None, reply.body)
    match decision.action:
        case Action.UPDATE:
            body = ignored_fields.body_for(step, live, actor.manager)
            result = (await actor.account.apply(resource, body, actor.manager, dry=True)).body
            same = fields.authored(result) == fields.authored(live)
            return Preview(Action.NOTHING if same else Action.UPDATE, live, result)
        case Action.NOTHING:
            return Preview(Action.NOTHING, live, live)
        case Action.RERUN | Action.RECREATE if "deletionTimestamp" not in live["metadata"]:
            await writes.make_way(actor, resource, step, live, decision.action, dry=True)
    return Preview(decision.action, live, step.body, decision.refused, decision.why)


async def preview_removal(actor: Actor, removal: Removal) -> Preview:
    """Predict a removal. An object that is gone, going or not ours is NOTHING, and has no `live`."""
    entry, resource, live = removal.entry, None, None
    try:
        resource = await actor.cluster.catalog.resolve_any(entry.api_version, entry.id.kind)
        if resource is None or (live := await consult.find_ours(actor, resource, entry.id)) is None:
            return Preview(Action.NOTHING)
        decision = await consult.before_removal(actor, resource, removal, live)
    except ApiError as error:
        return _refused_removal(actor, resource, removal, live, error)
    try:
        match decision.action:
            case Action.AWAIT_DELETION:
                return Preview(Action.NOTHING)
            case Action.ORPHAN:
                await writes.orphan(actor, resource, live, dry=True)
            case Action.PRUNE:
                await writes.prune(actor, resource, live, dry=True)
    except ApiError as error:
        if error.code not in (404, 409):  # it has just changed, and the operator would only try again
            return _refused_removal(actor, resource, removal, live, error)
    kept = "it is kept, and no longer belongs to this set"
    return Preview(decision.action, live, note=kept if decision.action == Action.ORPHAN else decision.why)


def _refused_removal(
    actor: Actor, resource: Resource | None, removal: Removal, live: Json | None, error: ApiError
) -> Preview:
    words = messages.refused_removal(actor.account, resource, removal.entry, error)
    return Preview(Action.REFUSE, live, refused=Refused(refusals.reason(error), f"cannot be pruned: {words}"))


def _missing(
    step: steps.Step, error: ApiError, coming: Collection[ObjectId], promised: Collection[ObjectId]
) -> ObjectId | None:
    """The object for want of which a dry run was refused, if it is one that will be there in time."""
    reason = refusals.reason(error)
    if error.reason == "Confined":
        return None
    needs = [each for each in step.needs if each in coming]
    for need in (*needs, *promised):
        if need.group_kind == objects.NAMESPACE and reason == Reason.NAMESPACE_NOT_FOUND:
            return need
        new_schema = reason == Reason.INVALID and need in needs
        if need.group_kind == objects.CRD and (reason == Reason.UNKNOWN_KIND or new_schema):
            return need
    if "not found" in error.message or "was found" in error.message:  # a Pod's account, a binding's role
        words = error.message.lower()
        for need in coming:
            in_reach = need != step.id and need.namespace in ("", step.id.namespace)
            named = f'"{need.name}"' in words or f" {need.name} " in words
            if in_reach and named and need.kind.lower() in words:
                return need
    return None
