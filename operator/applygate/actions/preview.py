"""Predicts what `apply` and `prune` would do, by making the same decisions and sending dry runs."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

from applygate.actions import adoption, api_errors, consult, crd_changes, messages, prune, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Attempt, Decision, Removal
from applygate.actions.outcomes import ApplyError
from applygate.actions.update.planning import Blocked, Update
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.plan import steps


@dataclass(frozen=True)
class Preview:
    """What would happen to one object."""

    action: Action
    live: Json | None = None
    result: Json | None = None  # the result of the dry run, or the manifest if there was none
    refused: ApplyError | None = None  # the error, for REFUSE and RECREATE
    note: str = ""
    warnings: tuple[str, ...] = ()  # the warnings that the set would post as Events
    is_unread: bool = False  # whether the object exists, and what it holds, is not known


async def preview(
    actor: Actor, attempt: Attempt, coming: Collection[ObjectId], promised: Collection[ObjectId] = ()
) -> Preview:
    """Predict one attempt to apply an object.

    `coming` lists the plan's objects that are not applied yet. `promised` lists this object's Namespace and
    CRD, if something outside the plan will create them first. If the dry run fails only because such an
    object is missing, the result is UNCHECKED.
    """
    step = attempt.step
    resource = None
    live = None
    is_unread = False

    def unchecked_if_missing(error: ApiError | None) -> Preview | None:
        if need := error and _missing(step, error, coming, promised):
            note = f"cannot be checked until {need} is applied"
            return Preview(Action.UNCHECKED, live, step.body, note=note)
        return None

    async def act(judged: Json | None) -> Preview:
        assert resource
        if judged is None:
            return await _create(actor, resource, step)
        decision = await consult.before_apply(actor, resource, attempt, judged)
        if decision.action == Action.AWAIT_DELETION:
            then = Decision(Action.RERUN if step.rerun else Action.RECREATE)
            decision = await consult.if_replaceable(actor, resource, step, judged, then)
        elif decision.action == Action.SHARE:
            body = adoption.shared_body(step, judged, actor.owner)
            written = await writes.apply(actor, resource, body, objects.preconditions(judged), dry=True)
            return _updated(
                judged, written.body, note="it is someone else's, and this set only adds its fields"
            )
        elif decision.action == Action.UPDATE:
            planned = await consult.plan_update(actor, resource, attempt, judged)
            if isinstance(planned, Update) and not planned.stuck:
                warnings = [*planned.advice, *planned.caveats]
                if step.id.group_kind == objects.CRD:
                    warnings += await crd_changes.unserved_versions(actor, attempt, judged)
                return _updated(judged, planned.result, warnings=messages.all_masked(warnings, step, live))
            if isinstance(planned, Blocked) and (unchecked := unchecked_if_missing(planned.error)):
                return unchecked
            decision = await consult.after_rejection(actor, resource, attempt, judged, planned)
        if (
            decision.action in (Action.RERUN, Action.RECREATE)
            and "deletionTimestamp" not in judged["metadata"]
        ):
            await writes.delete_for_replacement(actor, resource, step, judged, decision.action, dry=True)
        result = live if decision.action == Action.NOTHING else step.body
        return unchecked_if_missing(decision.error) or Preview(
            decision.action, live, result, decision.refused, decision.why
        )

    async def read(served: Resource) -> Json | None:
        nonlocal live, is_unread
        is_unread = True
        live = await actor.account.get(served, step.id.namespace, step.id.name)
        is_unread = False
        return live

    try:
        # The object may exist in another version, if this release adds the manifest's version to the CRD.
        other = await actor.cluster.catalog.resolve_any(step.api_version, step.id.kind)
        if other and other.api_version != step.api_version and other.namespaced == bool(step.id.namespace):
            await read(other)
        resource = await actor.resolve(step)
        return await writes.retry_on_conflict(functools.partial(read, resource), act)
    except ApiError as error:
        refused = messages.refused(actor.account, resource, step, error, live)
        if is_unread or refused.reason == Reason.UNAVAILABLE:
            return Preview(Action.REFUSE, refused=refused, is_unread=True)
        return unchecked_if_missing(error) or Preview(Action.REFUSE, live, step.body, refused)


def _updated(live: Json, result: Json, note: str = "", warnings: tuple[str, ...] = ()) -> Preview:
    """Build the preview of an update. A change to last-applied-configuration alone does not count."""
    record = ("metadata", "annotations", names.LAST_APPLIED)
    before, after = (
        fields.edited(fields.authored(each), [(record, fields.ABSENT)]) for each in (live, result)
    )
    action = Action.NOTHING if before == after else Action.UPDATE
    return Preview(action, live, result, note=note, warnings=warnings)


async def _create(actor: Actor, resource: Resource, step: steps.Step) -> Preview:
    try:
        written = await writes.create(actor, resource, step, dry=True)
    except ApiError as error:
        written = await writes.create_otherwise(actor, resource, step, error, dry=True)
    warnings = messages.all_masked(written.advice, step)
    return Preview(Action.CREATE, None, written.body, warnings=warnings)


async def preview_removal(actor: Actor, removal: Removal) -> Preview:
    """Predict a removal. An object that is gone, going or not ours is NOTHING, and has no `live`."""
    entry = removal.entry
    resource = None
    live = None
    try:
        resource = await prune.resolve(actor, entry)
        if resource is None or (live := await consult.find_ours(actor, resource, entry.id)) is None:
            return Preview(Action.NOTHING)
        decision = await consult.before_removal(actor, resource, removal, live)
    except prune.Unserved as unserved:
        return Preview(Action.HOLD, note=str(unserved))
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
    if decision.action == Action.ORPHAN:
        return Preview(Action.ORPHAN, live, note=": ".join(filter(None, (kept, decision.why))))
    waits = decision.action in (Action.POSTPONE, Action.WAIT_FOR_CONTENTS, Action.WAIT_FOR_USER)
    return Preview(Action.HOLD if waits else decision.action, live, note=decision.why)


def _refused_removal(
    actor: Actor, resource: Resource | None, removal: Removal, live: Json | None, error: ApiError
) -> Preview:
    words = messages.refused_removal(actor.account, resource, removal.entry, error)
    refused = ApplyError(api_errors.reason(error), f"cannot be pruned: {words}")
    return Preview(Action.REFUSE, live, refused=refused, is_unread=live is None)


def _missing(
    step: steps.Step, error: ApiError, coming: Collection[ObjectId], promised: Collection[ObjectId]
) -> ObjectId | None:
    """Return the missing object that made a dry run fail, if that object will be created in time."""
    reason = api_errors.reason(error)
    if error.reason == "Confined":
        return None
    needs = [each for each in step.needs if each in coming]
    for need in (*needs, *promised):
        if need.group_kind == objects.NAMESPACE and reason == Reason.NAMESPACE_NOT_FOUND:
            return need
        new_schema = reason == Reason.INVALID and need in needs
        if need.group_kind == objects.CRD and (reason == Reason.UNKNOWN_KIND or new_schema):
            return need
    # Admission looks up objects such as a Pod's ServiceAccount. Validation does not, but quotes the manifest.
    if reason != Reason.INVALID and ("not found" in error.message or "was found" in error.message):
        words = error.message.lower()
        for need in coming:
            in_reach = need != step.id and need.namespace in ("", step.id.namespace)
            named = f'"{need.name}"' in words or f" {need.name} " in words
            if in_reach and named and need.kind.lower() in words:
                return need
    return None
