"""Whether a webhook may be what changes an object on its way in."""

from applygate.actions.actor import Actor
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.plan import webhooks


async def may_mutate_updates(actor: Actor, resource: Resource) -> bool:
    """Whether any mutating webhook has a rule for updates of this kind. True if that cannot be read."""
    try:
        configurations = await actor.cluster.own.list(resources.MUTATING_WEBHOOKS, "", {})
    except ApiError as error:
        if error.code != 403:
            raise
        return True
    hooks = (hook for each in configurations for hook in each.get("webhooks") or ())
    return any(
        {"UPDATE", "*"} & set(rule.get("operations") or ())
        and webhooks.admits(rule, resource.group, resource.plural)
        for hook in hooks
        for rule in hook.get("rules") or ()
    )
