"""Ordering around a webhook that arrives in the same wave as what it admits, or as its own server."""

from collections.abc import Iterator, Mapping

from applygate.model import objects, selectors
from applygate.model.objects import Json, ObjectId, dig
from applygate.plan import steps


def edges(
    webhook: ObjectId, wave: Mapping[ObjectId, Json], plurals: Mapping[tuple[str, str], str]
) -> Iterator[tuple[ObjectId, ObjectId]]:
    """The order that one webhook configuration implies in its wave, as pairs of an object and what it needs.

    The configuration does not wait for its server to be healthy, since many servers need it to start.
    It waits only for the plain objects beside that server, which it could otherwise lock out for good.
    """
    hooks = [hook for hook in _items(wave[webhook].get("webhooks")) if isinstance(hook, dict)]
    services = {
        ObjectId("", "Service", str(service.get("namespace")), str(service.get("name")))
        for hook in hooks
        if isinstance(service := dig(hook, "clientConfig", "service"), dict)
    } & wave.keys()
    homes = {service.namespace for service in services} | ({""} if services else set())
    servers = [id_ for id_, body in wave.items() if any(_serves(wave[each], id_, body) for each in services)]
    rules = [rule for hook in hooks for rule in _items(hook.get("rules"))]
    for id_ in wave:
        if id_.group_kind in steps.WEBHOOK_KINDS or steps.tier(id_) == 0:
            continue
        if not any(admits(rule, id_.group, plurals.get(id_.group_kind, "")) for rule in rules):
            continue
        if id_.namespace not in homes or not steps.is_built_in(id_.group):
            yield from ((id_, need) for need in (webhook, *servers))
        elif steps.tier(id_) < 3 and id_.kind != "PersistentVolumeClaim":
            yield webhook, id_


def _items(value: object) -> list[Json]:
    return value if isinstance(value, list) else []


def admits(rule: Json, group: str, plural: str) -> bool:
    """Whether a webhook's rule covers a resource."""
    groups, resources = (_items(dig(rule, key)) for key in ("apiGroups", "resources"))
    return any(g in ("*", group) for g in groups) and any(r in ("*", "*/*", plural) for r in resources)  # type: ignore[comparison-overlap]


def _serves(service: Json, id_: ObjectId, body: Json) -> bool:
    """Whether this workload's Pods are the ones behind the Service."""
    selector, labels = dig(service, "spec", "selector"), dig(body, "spec", "template", "metadata", "labels")
    if id_.group != "apps" or id_.namespace != objects.identify(service).namespace:
        return False
    usable = isinstance(selector, dict) and isinstance(labels, dict)
    return usable and bool(selector) and selectors.matches({"matchLabels": selector}, labels)
