"""Asks the cluster what a decision needs to know, by reads and dry runs alone, and makes that decision."""

from applygate.actions import contents, decide, diagnose, ignored_fields, merging, messages, refusals, update
from applygate.actions.actor import Actor
from applygate.actions.computing import compute
from applygate.actions.decide import Action, Attempt, Decision, Removal
from applygate.actions.outcomes import Refused
from applygate.actions.trials import Trials
from applygate.actions.update import Blocked, Update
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
    if error is None or refusals.EXCEEDED_QUOTA in error.message:  # the old one's share comes free with it
        try:
            # It is created by an apply, which takes another right than the dry run above.
            await actor.account.apply(resource, step.body, actor.manager, dry=True, brief=True)
            return decision
        except ApiError as refusal:
            if not refusals.is_about_rights(refusal):
                return decision
            error = refusal
    return Decision(
        Action.REFUSE, refused=messages.refused(actor.account, resource, step, error, live), error=error
    )


async def plan_update(actor: Actor, resource: Resource, attempt: Attempt, live: Json) -> Update | Blocked:
    """Work out an UPDATE. A refusal that has been diagnosed already is not looked into again."""

    def is_known(error: ApiError) -> bool:
        return _is_diagnosed(attempt.step, live, error, attempt.last)

    return await update.work_out(actor, resource, attempt.step, live, attempt.remove_additions, is_known)


async def after_refusal(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, planned: Update | Blocked
) -> Decision:
    """Decide what follows an update that is blocked or stuck. It is RECREATE only if that would work."""
    step = attempt.step
    if isinstance(planned, Blocked):
        refused = await examine(actor, resource, step, live, planned.error, attempt.last, planned)
    else:
        kept = ApiError(200, "the server accepts the update, but would keep an old value")
        refused = messages.diagnosed(
            diagnose.Finding(kept, planned.stuck, recreatable=True), step, live, None
        )
    decision = decide.for_refused_update(step, live, refused, actor.owner)
    if decision.action != Action.RECREATE:
        return decision
    if not await actor.account.may("create", resource, *step.id[2:]):
        return Decision(Action.REFUSE, refused=refused)
    return (
        decision
        if isinstance(planned, Blocked)
        else await if_replaceable(actor, resource, step, live, decision)
    )


async def examine(
    actor: Actor,
    resource: Resource,
    step: steps.Step,
    live: Json,
    error: ApiError,
    last: Refused | None = None,
    blocked: Blocked | None = None,
) -> Refused:
    """Find out why an update was refused. The same case is diagnosed once, however often it is retried."""
    if not refusals.is_about_content(error):
        return messages.refused(actor.account, resource, step, error, live)
    if last and _is_diagnosed(step, live, error, last):
        return last

    async def try_update(body: Json) -> ApiError | None:
        trials = Trials(actor, resource, objects.unversioned(live))
        if not (blocked and blocked.by_patch):
            applied = await trials.apply(body)
            if not (isinstance(applied, ApiError) and refusals.is_unappliable(applied)):
                return applied if isinstance(applied, ApiError) else None
        merged = await merging.merge(trials, body, actor.manager)
        return merged.error if isinstance(merged, merging.Unmergeable) else None

    desired = blocked.body if blocked else await compute(ignored_fields.body_for, step, live, actor.manager)
    # What may lead to a deletion is tried under the object's own name.
    valid_as_new = blocked is not None and blocked.valid_as_new and not _asks_to_recreate(step)
    diagnosis = diagnose.Diagnosis(actor.account, resource, actor.manager, desired, live, try_update)
    try:
        finding = await diagnosis.run(error, valid_as_new)
    except ApiError:
        return messages.refused(actor.account, resource, step, error, live)
    return messages.diagnosed(finding, step, live, _case(step, live, error))


def _case(step: steps.Step, live: Json, error: ApiError) -> object:
    state = live["metadata"].get("generation") or live["metadata"].get("resourceVersion")
    return step.content_hash, live["metadata"]["uid"], state, error.code, refusals.reason(error)


def _is_diagnosed(step: steps.Step, live: Json, error: ApiError, last: Refused | None) -> bool:
    """Whether the last refusal still stands. One that may lead to a deletion is never an old one."""
    if last is None or (_asks_to_recreate(step) and last.fields):
        return False
    return last.case == _case(step, live, error)


def _asks_to_recreate(step: steps.Step) -> bool:
    return step.on_immutable != "Fail" and not step.keep


async def find_ours(actor: Actor, resource: Resource, id_: ObjectId) -> Json | None:
    """The live object's metadata, if it is there and has our label."""
    if resource.namespaced != bool(id_.namespace):
        return None
    # As ourselves, or an object that the account was never allowed to create could never be dropped.
    live = await actor.cluster.observer(actor.account, id_.namespace).get(resource, *id_[2:], brief=True)
    return live if live and ownership.owner(live) == actor.owner else None


async def before_removal(actor: Actor, resource: Resource, removal: Removal, live: Json) -> Decision:
    """Decide a removal. The other sets are asked only where we would let go of the object."""
    if removal.only_with:
        whole = await actor.account.get(resource, *removal.entry.id[2:])
        if not any(hook.get("name") in removal.only_with for hook in objects.dig(whole, "webhooks") or ()):
            return Decision(Action.HOLD)
    decision = decide.for_removal(removal, live, owner=actor.owner, taker=None)
    if decision.action not in (Action.PRUNE, Action.ORPHAN):
        return decision
    id_ = objects.identify(live)
    deletes = decision.action == Action.PRUNE
    interest = await actor.claims.interest(id_, resource, actor.key, removal.due_since) if deletes else None
    taker = await actor.claims.taker(id_, resource, actor.key)  # which also has that set try again
    decision = decide.for_removal(removal, live, owner=actor.owner, taker=taker)
    if decision.action != Action.PRUNE:
        return decision
    return (
        decide.for_interest(interest)
        if interest
        else await contents.instead_of_prune(actor, removal) or decision
    )
