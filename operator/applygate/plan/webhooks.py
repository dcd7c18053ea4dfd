"""Ordering around a webhook that arrives in the same wave as what it admits, or as its own server."""

from collections.abc import Iterator, Mapping

from applygate.model import selectors
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId, dig
from applygate.plan import steps

Edges = list[tuple[ObjectId, ObjectId]]  # pairs of an object and what it needs


def all_edges(
    bodies: Mapping[ObjectId, Json], waves: Mapping[ObjectId, Wave], plurals: Mapping[tuple[str, str], str]
) -> list[Edges]:
    """The `_edges` of each webhook configuration that has any. Each wave is indexed once."""
    configurations = [id_ for id_ in bodies if id_.group_kind in steps.WEBHOOK_KINDS]
    members: dict[Wave, dict[ObjectId, Json]] = {waves[id_]: {} for id_ in configurations}
    if configurations:
        for id_, body in bodies.items():
            members.get(waves[id_], {})[id_] = body
    indexed = {wave: _Wave(each) for wave, each in members.items()}
    return list(filter(None, (list(_edges(id_, indexed[waves[id_]], plurals)) for id_ in configurations)))


class _Wave:
    """The objects of one wave, as a webhook configuration looks them up."""

    def __init__(self, bodies: Mapping[ObjectId, Json]) -> None:
        self.bodies = bodies
        self.by_kind: dict[tuple[str, str], list[ObjectId]] = {}  # those that a webhook may have to admit
        self._workloads: dict[str, list[ObjectId]] = {}  # by namespace
        self._servers: dict[ObjectId, list[ObjectId]] = {}  # by Service
        for id_ in bodies:
            if id_.group_kind not in steps.WEBHOOK_KINDS and steps.tier(id_) != 0:
                self.by_kind.setdefault(id_.group_kind, []).append(id_)
            if id_.group == "apps":
                self._workloads.setdefault(id_.namespace, []).append(id_)

    def servers(self, service: ObjectId) -> list[ObjectId]:
        """The workloads behind one of the wave's Services."""
        if service not in self._servers:
            near = self._workloads.get(service.namespace, ())
            self._servers[service] = [id_ for id_ in near if _serves(self.bodies[service], self.bodies[id_])]
        return self._servers[service]


def _edges(
    webhook: ObjectId, wave: _Wave, plurals: Mapping[tuple[str, str], str]
) -> Iterator[tuple[ObjectId, ObjectId]]:
    """The order that one webhook configuration implies in its wave, as pairs of an object and what it needs.

    The configuration does not wait for its server to be healthy, since many servers need it to start.
    It waits only for the plain objects beside that server, which it could otherwise lock out for good.
    """
    hooks = [hook for hook in _items(wave.bodies[webhook].get("webhooks")) if isinstance(hook, dict)]
    named = {
        ObjectId("", "Service", str(service.get("namespace")), str(service.get("name")))
        for hook in hooks
        if isinstance(service := dig(hook, "clientConfig", "service"), dict)
    }
    services = sorted(each for each in named if each in wave.bodies)
    homes = {service.namespace for service in services} | ({""} if services else set())
    first = (webhook, *dict.fromkeys(id_ for service in services for id_ in wave.servers(service)))
    rules = [rule for hook in hooks for rule in _items(hook.get("rules"))]
    for (group, kind), ids in wave.by_kind.items():
        if not any(admits(rule, group, plurals.get((group, kind), "")) for rule in rules):
            continue
        is_custom = not steps.is_built_in(group)
        is_plain = steps.tier(ids[0]) < 3
        for id_ in ids:
            if is_custom or id_.namespace not in homes:
                for need in first:
                    yield id_, need
            elif is_plain and kind != "PersistentVolumeClaim":
                yield webhook, id_


def _items(value: object) -> list[Json]:
    return value if isinstance(value, list) else []


def admits(rule: Json, group: str, plural: str) -> bool:
    """Whether a webhook's rule covers a resource."""
    groups, resources = (_items(dig(rule, key)) for key in ("apiGroups", "resources"))
    return any(g in ("*", group) for g in groups) and any(r in ("*", "*/*", plural) for r in resources)  # type: ignore[comparison-overlap]


def _serves(service: Json, body: Json) -> bool:
    """Whether this workload's Pods are the ones behind the Service."""
    selector = dig(service, "spec", "selector")
    labels = dig(body, "spec", "template", "metadata", "labels")
    usable = isinstance(selector, dict) and isinstance(labels, dict)
    return usable and bool(selector) and selectors.matches({"matchLabels": selector}, labels)
