"""Deletes the broken Pod of an abandoned revision, which its StatefulSet would wait for without end."""

from applygate.actions import messages
from applygate.actions.actor import Actor
from applygate.actions.outcomes import Notice, PodReplacement
from applygate.checks import words
from applygate.checks.health import rollouts
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import ownership
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.probes import causes


async def replace(actor: Actor, id_: ObjectId, name: str) -> PodReplacement:
    """Delete the named Pod of a StatefulSet, if new reads confirm that the Pod is still to be replaced."""
    account = actor.account
    try:
        body = await account.get(resources.STATEFUL_SETS, id_.namespace, id_.name)
        if body is None or ownership.suspension(body) is not None:
            return PodReplacement(name)
        pods = await causes.all_pods_of(account, body)
        events = await causes.warnings_about(actor.cluster, account, [body, *pods])
        pod = rollouts.replaceable_pod(body, pods, events)
        if pod is None or pod["metadata"]["name"] != name or not ownership.is_owned_by(body, actor.owner):
            return PodReplacement(name)
        # The preconditions spare a Pod that has recovered meanwhile, and a successor of the same name.
        await account.delete(resources.PODS, pod, "Background")
    except ApiError as error:
        if error.code in (404, 409):  # the Pod has gone, or has changed since the read
            return PodReplacement(name)
        why = words.line(messages.unquoted(error))
        message = f"{id_} waits for its broken Pod {name}, which cannot be deleted: {why}"
        return PodReplacement(name, Notice(Reason.SERVER_WARNING, message))
    message = f"{id_}: Pod {name} is deleted, as it is of an abandoned revision and cannot run"
    return PodReplacement(name, Notice(Reason.POD_REPLACED, message), is_deleted=True)
