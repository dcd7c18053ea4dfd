"""Asks the cluster what a decision needs to know, by reads and dry runs alone, and makes that decision."""

from applygate.actions import decide, diagnose, ignored_fields, messages, refusals
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Decision, Removal
from applygate.actions.outcomes import Refused
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects, ownership
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps


async def before_apply(actor: Actor, resource: Resource, attempt: Attempt, live: Json | None) -> Decision:
    """Decide an apply. It is RERUN only if the server would take the new run, or the old one stays."""
    step = attempt.step
    holder = await actor.other_holder(live) if live and not step.if_absent else None
    decision = decide.for_apply(attempt, live, owner=actor.owner, adopt=actor.adopt, holder=holder)
    if live and decision.action == Action.RERUN:
        return await if_replaceable(actor, resource, step, live, decision)
    return decision


async def if_replaceable(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, decision: Decision
) -> Decision:
    """The decision if the step's object could be created once `live` is gone, and else REFUSE."""
    error = await diagnose.try_create(actor.account, resource, actor.manager, step.body, live)
    if error is None or "exceeded quota" in error.message:  # the old one's share comes free with it
        try:
            # It is created by an apply, which takes another right than the dry run above.
            await actor.account.apply(resource, step.body, actor.manager, dry=True, brief=True)
            return decision
        except ApiError as refusal:
            if not refusals.is_about_rights(refusal):
                return decision
            error = refusal
    return Decision(
        Action.REFUSE, refused=messages.refused(actor.account, resource, step, error), error=error
    )


async def after_refusal(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, error: ApiError
) -> Decision:
    """Decide what follows a refused update. It is RECREATE only if the account may create the object."""
    step = attempt.step
    refused = await examine(actor, resource, step, live, error, attempt.last)
    decision = decide.for_refused_update(step, live, refused, actor.owner)
    if decision.action == Action.RECREATE and not await actor.account.may("create", resource, *step.id[2:]):
        return Decision(Action.REFUSE, refused=refused)
    return decision


async def examine(
    actor: Actor,
    resource: Resource,
    step: steps.Step,
    live: Json,
    error: ApiError,
    last: Refused | None = None,
) -> Refused:
    """Find out why an update was refused. The same case is diagnosed once, however often it is retried."""
    if not refusals.is_about_content(error):
        return messages.refused(actor.account, resource, step, error, live)
    state = live["metadata"].get("generation") or live["metadata"]["resourceVersion"]
    case = (step.content_hash, live["metadata"]["uid"], state, error.code, refusals.reason(error))
    # Whether an object can be recreated is asked each time: it leads to a deletion, and rests on rights too.
    asks_to_recreate = step.on_immutable != "Fail" and not step.keep
    if last and last.case == case and not (asks_to_recreate and last.fields):
        return last
    desired = ignored_fields.body_for(step, live, actor.manager)
    try:
        finding = await diagnose.Diagnosis(actor.account, resource, actor.manager, desired, live).run(error)
    except ApiError:
        return messages.refused(actor.account, resource, step, error, live)
    return messages.diagnosed(finding, step, live, case)


async def find_ours(actor: Actor, resource: Resource, id_: ObjectId) -> Json | None:
    """The live object's metadata, if it is there and has our label."""
    if resource.namespaced != bool(id_.namespace):
        return None
    # As ourselves, or an object that the account was never allowed to create could never be dropped.
    live = await actor.cluster.observer(actor.account, id_.namespace).get(resource, *id_[2:], brief=True)
    return live if live and ownership.owner(live) == actor.owner else None


async def before_removal(actor: Actor, resource: Resource, removal: Removal, live: Json) -> Decision:
    """Decide a removal. The other sets are asked only where we would let go of the object."""
    decision = decide.for_removal(removal, live, owner=actor.owner, taker=None)
    if decision.action not in (Action.PRUNE, Action.ORPHAN):
        return decision
    taker = await actor.claims.taker(objects.identify(live), resource, actor.key)
    return decide.for_removal(removal, live, owner=actor.owner, taker=taker)
