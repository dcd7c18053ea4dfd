"""Finding a set's objects by their label, when its inventory is lost."""

import asyncio

from applygate.actions.actor import Actor
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects
from applygate.model.inventory import Entry, Order
from applygate.model.objects import Json

_AT_ONCE = 8


async def search(actor: Actor) -> list[Entry]:
    """An entry, marked as leaving, for each object of any kind that has this actor's label.

    Controllers copy labels to what they create, so our field manager must have written the object too.
    """
    cluster, limit = actor.cluster, asyncio.Semaphore(_AT_ONCE)
    namespaces = (actor.account.confined,) if actor.account.confined else cluster.namespaces or ("",)
    query = {"labelSelector": f"{names.OWNER}={actor.owner}"}

    async def look(resource: Resource, namespace: str) -> list[Entry]:
        try:
            async with limit:
                found = await cluster.own.list(resource, namespace, query, brief=True)
        except ApiError as error:
            if error.code == 0:
                raise
            return []  # a kind that cannot be listed, or an API that is down
        return [
            Entry(
                objects.identify(body), resource.version, fields_hash=held, order=_order(body), leaving=True
            )
            for body in found
            if (held := fields.fingerprint(body, actor.manager))
        ]

    kinds = [each for each in await cluster.catalog.everything() if each.namespaced or namespaces == ("",)]
    # events.k8s.io serves the core group's Events under a second identity.
    kinds = [each for each in kinds if each.group != "events.k8s.io"]
    lists = await asyncio.gather(
        *(look(resource, namespace) for resource in kinds for namespace in namespaces)
    )
    return [entry for found in lists for entry in found]


def _order(body: Json) -> Order:
    try:
        return Order(wave=int(objects.annotations(body).get(names.WAVE, 0)))
    except ValueError:
        return Order()
