"""Names the object that is waiting to be pruned and holds what its successor needs: a port, or quota."""

from collections.abc import Sequence
from dataclasses import replace

from applygate.actions import refusals
from applygate.actions.actor import Actor
from applygate.actions.outcomes import Refused
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId, dig
from applygate.plan import steps

_MOST_READS = 32
_RUN_PODS = {
    *steps.RUN_KINDS,
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")),
}
_WAY_OUT = "What leaves the spec is pruned only once the rest is healthy: delete it now"


async def explain(actor: Actor, step: steps.Step, refused: Refused, leaving: Sequence[Entry]) -> Refused:
    """The refusal, with the object that is in the way and the way out, if it is one of those leaving."""
    hint = quota_hint(step.id, refused.message, leaving)
    if step.id.group_kind == objects.SERVICE and refusals.ALREADY_ALLOCATED in refused.message:
        hint = await _allocation_hint(actor, step, leaving)
    return replace(refused, message=refused.message + hint)


def quota_hint(id_: ObjectId, words: str, leaving: Sequence[Entry]) -> str:
    """What to add where the server's words are of a full quota, of which a leaving object has a share."""
    if refusals.EXCEEDED_QUOTA not in words:
        return ""
    near = [each.id for each in leaving if each.id.namespace == id_.namespace and each.fields_hash]
    holders = [each for each in near if each.group_kind == id_.group_kind]
    if id_.group_kind in _RUN_PODS:  # any of them counts towards Pods, CPU and memory
        holders += [each for each in near if each.group_kind in _RUN_PODS and each not in holders]
    if not holders:
        return ""
    named = text.some(list(map(str, holders)), 5, ", ")
    return f". {named} has left the spec, and still counts towards the quota. {_WAY_OUT}, or raise the quota"


async def _allocation_hint(actor: Actor, step: steps.Step, leaving: Sequence[Entry]) -> str:
    wanted = _allocations(step.body)
    for entry in [each for each in leaving if each.id.group_kind == objects.SERVICE][:_MOST_READS]:
        try:
            live = await actor.account.get(resources.SERVICES, *entry.id[2:])
        except ApiError:
            continue
        if shared := wanted & _allocations(live or {}):
            return (
                f". {entry.id} has left the spec, and still holds {min(shared)}. {_WAY_OUT}, or use another"
            )
    return ""


def _allocations(service: Json) -> set[str]:
    """The addresses and node ports that a Service has or asks for."""
    ports = dig(service, "spec", "ports")
    values = [dig(port, "nodePort") for port in ports] if isinstance(ports, list) else []
    values += [dig(service, "spec", key) for key in ("clusterIP", "healthCheckNodePort")]
    return {str(value) for value in values if value and value != "None"}
