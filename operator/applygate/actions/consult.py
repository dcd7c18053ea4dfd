"""Gathers from the cluster what the functions of `decide` need, and calls them. Only reads and dry runs."""

from collections.abc import Iterable

from applygate.actions import api_errors, contents, crd_changes, decide, diagnose, messages
from applygate.actions.actor import Actor, Interest
from applygate.actions.decide import Action, Attempt, Decision, Removal
from applygate.actions.lists import Lists
from applygate.actions.outcomes import ApplyError
from applygate.actions.update import merging, planning
from applygate.actions.update.dry_runs import DryRuns
from applygate.actions.update.planning import Blocked, Update
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.plan import rendering, steps


async def before_apply(actor: Actor, resource: Resource, attempt: Attempt, live: Json | None) -> Decision:
    """Decide how to apply an object. A Job is rerun only if the server would accept the new one."""
    step = attempt.step
    holder = await actor.other_holder(live) if live and not step.if_absent else None
    decision = decide.for_apply(attempt, live, owner=actor.owner, adopt=actor.adopt, holder=holder)
    if live and decision.action == Action.RERUN:
        return await if_replaceable(actor, resource, step, live, decision)
    if live and decision.action == Action.UPDATE and step.id.group_kind == objects.CRD:
        refused = await crd_changes.data_loss(actor, attempt, live)
        return Decision(Action.REFUSE, refused=refused) if refused else decision
    return decision


async def if_replaceable(
    actor: Actor, resource: Resource, step: steps.Step, live: Json, decision: Decision
) -> Decision:
    """Return `decision` if the object could be created again after deleting `live`, and otherwise REFUSE."""
    error = await diagnose.try_create(actor.account, resource, actor.manager, step.body, live)
    if error is None or api_errors.is_over_quota(error):  # deleting the old object frees its quota
        try:
            # A set creates objects by server-side apply, which needs `patch` as well as `create`.
            await actor.account.apply(resource, step.body, actor.manager, dry=True, metadata_only=True)
            return decision
        except ApiError as rejection:
            if not api_errors.rbac_denial(rejection):
                return decision
            error = rejection
    return Decision(
        Action.REFUSE, refused=messages.refused(actor.account, resource, step, error, live), error=error
    )


async def plan_update(actor: Actor, resource: Resource, attempt: Attempt, live: Json) -> Update | Blocked:
    """Plan an update with dry runs. An error that was diagnosed before is not investigated again."""

    def is_known(error: ApiError) -> bool:
        return _is_diagnosed(attempt.step, live, error, attempt.last)

    desired = await planning.desired_state(actor, attempt, live)
    return await planning.with_dry_runs(actor, resource, desired, live, is_known)


async def after_rejection(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, planned: Update | Blocked
) -> Decision:
    """Decide what to do about an update that is rejected or has no effect. RECREATE only if it would work."""
    step = attempt.step
    if isinstance(planned, Blocked):
        refused = await _diagnose(actor, resource, attempt, live, planned)
    else:
        kept = ApiError(200, "the server accepts the update, but would keep an old value")
        # If the server accepts the update, only a Service's new address is worth deleting the object for.
        diagnosis = diagnose.Diagnosis(kept, planned.stuck, recreatable=step.id.group_kind == objects.SERVICE)
        refused = messages.diagnosed(diagnosis, step, live, None)
    decision = decide.for_refused_update(step, live, refused, actor.owner)
    if decision.action != Action.RECREATE:
        return decision
    if not await actor.account.may("create", resource, step.id.namespace, step.id.name):
        return Decision(Action.REFUSE, refused=refused)
    marked = live | {"metadata": live["metadata"] | {"annotations": objects.annotations(step.body)}}
    if step.on_immutable == "Recreate" and (claim := await contents.owned_claim(actor, marked, Lists())):
        return decide.not_recreated(refused, f"it owns {claim}. To lose that, add {names.PRUNE}: Always")
    if isinstance(planned, Blocked):
        return decision
    return await if_replaceable(actor, resource, step, live, decision)


async def _diagnose(
    actor: Actor, resource: Resource, attempt: Attempt, live: Json, blocked: Blocked
) -> ApplyError:
    """Find out why an update was rejected. A failure is diagnosed once, however often it is retried."""
    step = attempt.step
    error = blocked.error
    if not api_errors.is_about_content(error):
        return messages.refused(actor.account, resource, step, error, live)
    if attempt.last and _is_diagnosed(step, live, error, attempt.last):
        return attempt.last
    desired = await planning.desired_state(actor, attempt, live)

    async def try_update(body: Json) -> ApiError | None:
        dry_runs = DryRuns(actor, resource, objects.unversioned(live))
        if not actor.owner:
            patched = await planning.try_client_side(dry_runs, desired._replace(body=body))
            return patched if isinstance(patched, ApiError) else None
        if not blocked.by_patch:
            applied = await dry_runs.apply(body)
            if not (isinstance(applied, ApiError) and api_errors.is_unappliable(applied)):
                return applied if isinstance(applied, ApiError) else None
        merged = await merging.merge(dry_runs, body, actor.manager)
        return merged.error if isinstance(merged, merging.Unmergeable) else None

    diagnoser = diagnose.Diagnoser(actor.account, resource, actor.manager, blocked.body, live, try_update)
    try:
        diagnosis = await diagnoser.run(error)
    except ApiError:
        return messages.refused(actor.account, resource, step, error, live)
    return messages.diagnosed(diagnosis, step, live, _failure_key(step, live, error))


def _failure_key(step: steps.Step, live: Json, error: ApiError) -> object:
    """Return what identifies a failure: the manifest, the state of the live object, and the error."""
    state = live["metadata"].get("generation") or live["metadata"].get("resourceVersion")
    return step.content_hash, live["metadata"]["uid"], state, error.code, api_errors.reason(error)


def _is_diagnosed(step: steps.Step, live: Json, error: ApiError, last: ApplyError | None) -> bool:
    """Return whether the last diagnosis still holds. One that may lead to deletion is never reused."""
    if last is None or (_asks_to_recreate(step) and last.fields):
        return False
    return last.case == _failure_key(step, live, error)


def _asks_to_recreate(step: steps.Step) -> bool:
    return step.on_immutable != "Fail" and not step.keep


async def find_ours(actor: Actor, resource: Resource, id_: ObjectId) -> Json | None:
    """Return the live object's metadata, if the object exists and has our owner label."""
    if resource.namespaced != bool(id_.namespace):
        return None
    # Read as the operator. Otherwise an object that the service account was never allowed to create could
    # never leave the inventory.
    reader = actor.cluster.reader_for(actor.account, id_.namespace)
    try:
        live = await reader.get_strictly(resource, id_.namespace, id_.name, metadata_only=True)
    except ApiError as error:
        if error.code != 403 or reader == actor.account:
            raise
        # A pipeline that runs `diff` may have no right but to impersonate the account.
        live = await actor.account.get_strictly(resource, id_.namespace, id_.name, metadata_only=True)
    return live if live and ownership.owner(live) == actor.owner else None


async def before_removal(actor: Actor, resource: Resource, removal: Removal, live: Json) -> Decision:
    """Decide how to remove an object. Other sets are consulted only before a prune or an orphaning."""
    if removal.only_with:
        whole = await actor.account.get(resource, removal.entry.id.namespace, removal.entry.id.name)
        if not any(hook.get("name") in removal.only_with for hook in objects.dig(whole, "webhooks") or ()):
            return Decision(Action.HOLD)
    decision = decide.for_removal(removal, live, owner=actor.owner, taker=None)
    if decision.action not in (Action.PRUNE, Action.ORPHAN):
        return decision
    id_ = objects.identify(live)
    deletes = decision.action == Action.PRUNE
    interest = await actor.claims.interest(id_, resource, actor.key, removal.due_since) if deletes else None
    taker = await actor.claims.taker(id_, resource, actor.key)  # this also wakes that set to retry
    decision = decide.for_removal(removal, live, owner=actor.owner, taker=taker)
    if decision.action != Action.PRUNE:
        return decision
    if interest:
        return decide.for_interest(interest)
    if claim := await contents.owned_claim(actor, live, removal.lists):
        return Decision(
            Action.ORPHAN, f"it owns {claim}. To delete both, annotate it with {names.PRUNE}: Always"
        )
    return await contents.instead_of_prune(actor, removal) or decision


async def successor(actor: Actor, entries: Iterable[Entry], not_before: float) -> Interest | None:
    """Return another set that is waiting to take over one of these objects, or may be once it is planned."""
    found = None
    for entry in entries:
        resource = await rendering.try_resolve(actor.cluster.catalog, entry.api_version, entry.id.kind)
        if resource is None or entry.foreign or not entry.fields_hash:
            continue
        interest = await actor.claims.interest(entry.id, resource, actor.key, not_before)
        if taker := await actor.claims.taker(entry.id, resource, actor.key):
            return Interest(taker, is_certain=True)
        if interest and not interest.is_certain:
            found = interest
    return found
