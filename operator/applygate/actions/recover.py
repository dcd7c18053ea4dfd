"""Rebuilds a lost inventory by finding the set's objects by their owner label."""

from typing import NamedTuple

from applygate.actions import lists
from applygate.actions.actor import Actor
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects, text
from applygate.model.inventory import Entry, Order
from applygate.model.objects import Json


class Recovered(NamedTuple):
    """The entries that were recovered, and why the list may be incomplete."""

    entries: list[Entry]
    problem: str | None = None


async def find(actor: Actor) -> Recovered:
    """Return an inventory entry, marked as leaving, for each object of any kind that has the set's label.

    Controllers copy labels to what they create, so the object must also have our field manager. Anyone can
    forge both on their own object, so the set's service account must also be allowed to patch it.
    """
    cluster = actor.cluster
    errors = list[ApiError]()
    namespaces = (actor.account.confined,) if actor.account.confined else cluster.namespaces or ("",)
    served = await cluster.catalog.all_kinds(on_failure=errors.append)
    places = [
        (each, namespace) for each in served for namespace in namespaces if each.namespaced or not namespace
    ]
    found, failed = await lists.list_kinds(
        cluster.own,
        places,
        f"{names.OWNER}={actor.owner}",
        lambda body: bool(fields.fingerprint(body, actor.manager)),
    )
    allowed: dict[tuple[Resource, str, str], bool] = {}

    async def may_write(resource: Resource, namespace: str, name: str) -> bool:
        place = resource, namespace, name
        if place not in allowed:
            allowed[place] = await actor.account.may("patch", *place)
        return allowed[place]

    entries = []
    for resource, body in found:
        id_ = objects.identify(body)
        if await may_write(resource, id_.namespace, "") or await may_write(resource, id_.namespace, id_.name):
            held = fields.fingerprint(body, actor.manager)
            entries.append(Entry(id_, resource.version, fields_hash=held, order=_order(body), leaving=True))
    # Ignore 403s: we could never have watched a kind that we may not list, and a retry would not help.
    problem = next((each.message for each in (*errors, *failed) if each.code != 403), None)
    return Recovered(entries, problem and text.shorten(problem, 300))


def _order(body: Json) -> Order:
    try:
        return Order(wave=int(objects.annotations(body).get(names.WAVE, 0)))
    except ValueError:
        return Order()
