"""Carries out the decision for an object that has left the plan. Only what has our label is deleted."""

import functools
import math
import time

from applygate.actions import conflicts, consult, messages, refusals, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Decision, Mode, Removal
from applygate.actions.outcomes import Gone, Notice, Stuck, Waiting
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason

_PATIENCE_SECONDS = 30.0  # for another set to plan; after that, Ready no longer waits for the prune


async def remove(actor: Actor, removal: Removal) -> Gone | Waiting | Stuck:
    """Make one try at deleting or orphaning an object. A refusal is an outcome, and not raised."""
    id_, resource = removal.entry.id, None

    async def act(live: Json | None) -> Gone | Waiting:
        if resource is None or live is None:
            return Gone()
        decision = await consult.before_removal(actor, resource, removal, live)
        return await _carry_out(actor, resource, removal, live, decision)

    try:
        resource = await actor.cluster.catalog.resolve_any(removal.entry.api_version, id_.kind)
        if resource is None:
            return Gone()
        return await conflicts.retrying(functools.partial(consult.find_ours, actor, resource, id_), act)
    except ApiError as error:
        if error.code == 409 or (error.code == 404 and resource):
            return Waiting("it has just changed", seconds=0.05)
        forbidden_at_the_end = removal.final and error.code == 403
        if forbidden_at_the_end and (removal.mode == Mode.ORPHAN or await _rights_are_gone(actor)):
            return Gone(
                Notice(Reason.ORPHANED, f"{id_} is left as it is: the set's account may not remove it")
            )
        words = messages.refused_removal(actor.account, resource, removal.entry, error)
        return Stuck(
            words,
            lasting=refusals.reason(error) != Reason.UNAVAILABLE,
            silent_webhook=refusals.silent_webhook(error),
        )


async def _carry_out(
    actor: Actor, resource: Resource, removal: Removal, live: Json, decision: Decision
) -> Gone | Waiting:
    id_, version = removal.entry.id, objects.resource_version(live)
    match decision.action:
        case Action.AWAIT_DELETION if id_ == (*objects.NAMESPACE, "", actor.key.namespace):
            return Gone()  # it is waiting for this set
        case Action.AWAIT_DELETION:
            finalizers = ", ".join(live["metadata"].get("finalizers") or ())
            held_by = f"; it has the finalizers {finalizers}" if finalizers else ""
            return Waiting(f"being deleted{held_by}", version, settled=True)
        case Action.HOLD if not decision.why:  # it was only looked at
            return Waiting("", version, seconds=math.inf)
        case Action.HOLD if removal.final:
            return Gone(Notice(Reason.ORPHANED, f"{id_} is left as it is, by its annotation {decision.why}"))
        case Action.HOLD:
            message = f"held by its annotation {decision.why}"
            return Waiting(message, version, seconds=math.inf, held=True, settled=True)
        case Action.MOVE:
            return Waiting(decision.why, version, seconds=10, held=True, settled=True)
        case Action.WAIT_FOR_CONTENTS:
            return Waiting(decision.why, version, seconds=15, held=True, settled=True)
        case Action.POSTPONE:
            waited = time.time() - removal.due_since
            is_long = waited > _PATIENCE_SECONDS
            return Waiting(decision.why, seconds=min(max(0.2, waited / 4), 10), held=is_long, settled=is_long)
        case Action.ORPHAN:
            await writes.orphan(actor, resource, live, dry=False)
            why = f": {decision.why}" if decision.why else ""
            return Gone(Notice(Reason.RELEASED, f"{id_} is kept, and no longer belongs to this set{why}"))
        case Action.PRUNE:
            if await writes.prune(actor, resource, live, dry=False):
                return Gone(Notice(Reason.PRUNED, f"{id_} is deleted"))
            notice = Notice(Reason.PRUNED, f"{id_} is being deleted")
            return Waiting("being deleted", version, settled=True, event=notice)
    return Gone()


async def _rights_are_gone(actor: Actor) -> bool:
    """Whether waiting for a grant is pointless: the set's namespace or its account is going or gone."""
    own, namespace = actor.cluster.own, actor.key.namespace
    places = [(resources.NAMESPACES, "", namespace)]
    if actor.account.confined is None and actor.account.user:
        places.append((resources.SERVICE_ACCOUNTS, namespace, actor.account.user.rpartition(":")[2]))
    for place in places:
        try:
            body = await own.get(*place, brief=True)
        except ApiError:
            continue
        if body is None or "deletionTimestamp" in body["metadata"]:
            return True
    return False
