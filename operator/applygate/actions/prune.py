"""Deletes or orphans an object that has left the plan. Only an object with our owner label is deleted."""

import functools
import math
import time

from applygate.actions import api_errors, consult, messages, writes
from applygate.actions.actor import Actor
from applygate.actions.decide import Action, Decision, Mode, Removal
from applygate.actions.outcomes import Gone, Notice, RemovalError, Waiting
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.probes import causes, holders

_POSTPONE_SECONDS = 30.0  # how long Ready waits for a prune that is postponed until another set is planned
_CRON_JOB = ("batch", "CronJob")
_POD_OWNERS = {
    ("", "ReplicationController"),
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
}


class Unserved(Exception):
    """Discovery does not list an object's kind, but the object may still exist."""

    def __init__(self, message: str, is_defined: bool) -> None:
        super().__init__(message)
        self.is_defined = is_defined  # True if its CRD or APIService exists; False if we may not read those


async def resolve(actor: Actor, entry: Entry) -> Resource | None:
    """Look up the kind of an object to remove. Return None if the kind is gone, or raise Unserved if unsure.

    Discovery alone is no proof, because one API server may lag behind the others.
    """
    catalog = actor.cluster.catalog
    reader = actor.cluster.own
    group, kind = entry.id.group_kind
    resource = await catalog.resolve_any(entry.api_version, kind)
    if resource or not objects.is_custom(group):
        return resource
    lead = "the server does not serve its kind"
    try:
        for stub in await reader.list(resources.CRDS, "", {}, metadata_only=True):
            name = stub["metadata"]["name"]
            crd = await reader.get(resources.CRDS, "", name) if name.partition(".")[2] == group else None
            if crd and objects.defined_kind(crd) == (group, kind):
                raise Unserved(f"{lead}, although the CRD {name} exists", is_defined=True)
        api = await reader.get(resources.API_SERVICES, "", f"{entry.version}.{group}")
    except ApiError as error:
        if error.code != 403:
            raise
        if not entry.fields_hash:  # it was never applied, as happens to a misspelt kind
            return None
        raise Unserved(
            f"{lead}, and you may not read CRDs to see that it is gone", is_defined=False
        ) from None
    if objects.dig(api, "spec", "service") and not await catalog.kinds(group, entry.version):
        raise Unserved(f"{lead}, although the APIService {entry.version}.{group} exists", is_defined=True)
    return None


async def foresee(actor: Actor, removal: Removal) -> Action:
    """Return what a removal would do. If that cannot be determined, assume a deletion."""
    try:
        resource = await resolve(actor, removal.entry)
        if resource is None or (live := await consult.find_ours(actor, resource, removal.entry.id)) is None:
            return Action.NOTHING
        return (await consult.before_removal(actor, resource, removal, live)).action
    except (ApiError, Unserved):
        return Action.PRUNE


async def remove(actor: Actor, removal: Removal) -> Gone | Waiting | RemovalError:
    """Try once to delete or orphan an object. A rejected request is returned, not raised."""
    id_ = removal.entry.id
    resource = None

    async def act(live: Json | None) -> Gone | Waiting:
        if resource is None or live is None:
            return Gone()
        decision = await consult.before_removal(actor, resource, removal, live)
        return await _carry_out(actor, resource, removal, live, decision)

    try:
        resource = await resolve(actor, removal.entry)
        if resource is None:
            return Gone()
        return await writes.retry_on_conflict(functools.partial(consult.find_ours, actor, resource, id_), act)
    except Unserved as unserved:
        if removal.mode == Mode.ORPHAN:
            return Gone(Notice(Reason.ORPHANED, f"{id_} is left as it is: {unserved}"))
        if removal.final or unserved.is_defined:
            return RemovalError(str(unserved), lasting=False)
        return Waiting(str(unserved), seconds=60, held=True, settled=True)
    except ApiError as error:
        if error.code == 409 or (error.reason == "NotFound" and error.details.get("name") == id_.name):
            return Waiting("it has just changed", seconds=0.05)
        forbidden_at_the_end = removal.final and error.code == 403
        if forbidden_at_the_end and (removal.mode == Mode.ORPHAN or await why_rights_are_gone(actor)):
            return Gone(
                Notice(Reason.ORPHANED, f"{id_} is left as it is: the set's account may not remove it")
            )
        words = messages.refused_removal(actor.account, resource, removal.entry, error)
        return RemovalError(
            words,
            lasting=api_errors.reason(error) not in (Reason.UNAVAILABLE, Reason.UNKNOWN_KIND),
            silent_webhook=api_errors.silent_webhook(error),
        )


async def _carry_out(
    actor: Actor, resource: Resource, removal: Removal, live: Json, decision: Decision
) -> Gone | Waiting:
    id_ = removal.entry.id
    version = objects.resource_version(live)
    finalizers = live["metadata"].get("finalizers") or []
    match decision.action:
        case Action.AWAIT_DELETION if id_ == (*objects.NAMESPACE, "", actor.key.namespace):
            return Gone()  # the set's own Namespace cannot go before the set does
        case Action.AWAIT_DELETION if removal.final and finalizers == ["foregroundDeletion"]:
            deleted_at = times.parse(live["metadata"]["deletionTimestamp"]) or 0
            left = deleted_at + removal.pod_seconds - time.time()
            if left <= 0:
                return Gone()
            return Waiting("waiting for its Pods to stop", version, min(left, 30), held=True, settled=True)
        case Action.AWAIT_DELETION:
            held_by = f"; it has the finalizers {', '.join(finalizers)}" if finalizers else ""
            if holders.is_held_by_contents(live) and (rest := await holders.describe(actor.account, live)):
                held_by += f"; {rest}"
            return Waiting(f"being deleted{held_by}", version, settled=True)
        case Action.HOLD if not decision.why:  # Mode.LOOK, which writes nothing
            return Waiting("", version, seconds=math.inf)
        case Action.HOLD if removal.final:
            return Gone(Notice(Reason.ORPHANED, f"{id_} is left as it is, by its annotation {decision.why}"))
        case Action.HOLD:
            message = f"held by its annotation {decision.why}"
            return Waiting(message, version, seconds=math.inf, held=True, settled=True)
        case Action.MOVE:
            return Waiting(decision.why, version, seconds=10, held=True, settled=True)
        case Action.WAIT_FOR_USER:  # only a new plan can end this wait
            return Waiting(decision.why, seconds=math.inf, held=True, settled=True)
        case Action.WAIT_FOR_CONTENTS:
            return Waiting(decision.why, version, seconds=15, held=True, settled=True)
        case Action.POSTPONE:
            waited = time.time() - removal.due_since
            is_long = waited > _POSTPONE_SECONDS
            return Waiting(decision.why, seconds=min(max(0.2, waited / 4), 10), held=is_long, settled=is_long)
        case Action.ORPHAN:
            await writes.orphan(actor, resource, live, dry=False)
            why = f": {decision.why}" if decision.why else ""
            return Gone(Notice(Reason.RELEASED, f"{id_} is kept, and no longer belongs to this set{why}"))
        case Action.PRUNE:
            after_pods = removal.final and await _has_pods(actor, resource, id_)
            if await writes.prune(actor, resource, live, dry=False, after_pods=after_pods):
                return Gone(Notice(Reason.PRUNED, f"{id_} is deleted"))
            notice = Notice(Reason.PRUNED, f"{id_} is being deleted")
            return Waiting("being deleted", version, settled=True, event=notice)
    return Gone()


async def _has_pods(actor: Actor, resource: Resource, id_: ObjectId) -> bool:
    """Return whether a workload has Pods. If not, its deletion need not wait for the garbage collector."""
    if id_.group_kind not in (*_POD_OWNERS, _CRON_JOB):
        return False
    reader = actor.cluster.reader_for(actor.account, id_.namespace)
    workload = await reader.get(resource, id_.namespace, id_.name)
    if id_.group_kind == _CRON_JOB:
        return bool(objects.dig(workload, "status", "active"))
    return workload is not None and bool(await causes.pods_of(reader, workload))


async def why_rights_are_gone(actor: Actor) -> str | None:
    """Say why permissions will never come back: the set's namespace or service account is being deleted.

    Return None if both still exist.
    """
    own = actor.cluster.own
    namespace = actor.key.namespace
    places = [(resources.NAMESPACES, "", namespace)]
    if actor.account.confined is None and actor.account.user:
        places.append((resources.SERVICE_ACCOUNTS, namespace, actor.account.user.rpartition(":")[2]))
    for resource, in_namespace, name in places:
        try:
            body = await own.get(resource, in_namespace, name, metadata_only=True)
        except ApiError:
            continue
        if body is None or "deletionTimestamp" in body["metadata"]:
            return f"the {resource.kind} {name} is {'being deleted' if body else 'gone'}"
    return None
