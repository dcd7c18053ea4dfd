"""Adds a hint to an error that is caused by an object which awaits pruning and holds a port or quota."""

from collections.abc import Sequence
from dataclasses import replace

from applygate.actions.actor import Actor
from applygate.actions.outcomes import ApplyError
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.reasons import Reason
from applygate.plan import steps

_MOST_READS = 32
_WORKLOADS = {
    *steps.RUN_KINDS,
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
}
_ADVICE = "What leaves the spec is pruned only once the rest is healthy: delete it now"


async def explain(
    actor: Actor, step: steps.Step, refused: ApplyError, leaving: Sequence[Entry]
) -> ApplyError:
    """Return the error with a hint added, if one of the `leaving` objects may be its cause."""
    hint = ""
    if refused.reason == Reason.FORBIDDEN:
        hint = quota_hint(step.id, refused.message, leaving)
    elif step.id.group_kind == objects.SERVICE and "already allocated" in refused.message:
        hint = await _allocation_hint(actor, step, leaving)
    return replace(refused, message=refused.message + hint)


def quota_hint(id_: ObjectId, message: str, leaving: Sequence[Entry]) -> str:
    """Return a hint if a message is about a full quota that leaving objects count towards. Else ""."""
    if "forbidden: exceeded quota" not in message:
        return ""
    near = [each.id for each in leaving if each.id.namespace == id_.namespace and each.fields_hash]
    holders = [each for each in near if each.group_kind == id_.group_kind]
    if id_.group_kind in _WORKLOADS:  # all of these count towards the quotas of Pods, CPU and memory
        holders += [each for each in near if each.group_kind in _WORKLOADS and each not in holders]
    if not holders:
        return ""
    named = text.some(list(map(str, holders)), 5, ", ")
    return f". {named} has left the spec, and still counts towards the quota. {_ADVICE}, or raise the quota"


async def _allocation_hint(actor: Actor, step: steps.Step, leaving: Sequence[Entry]) -> str:
    wanted = _allocations(step.body)
    for entry in [each for each in leaving if each.id.group_kind == objects.SERVICE][:_MOST_READS]:
        try:
            live = await actor.account.get(resources.SERVICES, entry.id.namespace, entry.id.name)
        except ApiError:
            continue
        if shared := wanted & _allocations(live or {}):
            return f". {entry.id} has left the spec, and still holds {min(shared)}. {_ADVICE}, or use another"
    return ""


def _allocations(service: Json) -> set[str]:
    """Return the cluster IP and node ports that a Service has or asks for."""
    ports = dig(service, "spec", "ports")
    values = [dig(port, "nodePort") for port in ports] if isinstance(ports, list) else []
    values += [dig(service, "spec", key) for key in ("clusterIP", "healthCheckNodePort")]
    return {str(value) for value in values if value and value != "None"}
