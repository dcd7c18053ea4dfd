"""Orders a webhook configuration relative to its server and to the objects that it admits,
within one wave.
"""

from collections.abc import Iterator, Mapping

from applygate.model import selectors
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId, dig, dig_list
from applygate.plan import steps

Edges = list[tuple[ObjectId, ObjectId]]  # pairs of an object and its dependency


def all_edges(
    bodies: Mapping[ObjectId, Json], waves: Mapping[ObjectId, Wave], plurals: Mapping[tuple[str, str], str]
) -> list[Edges]:
    """Return the edges of each webhook configuration that has any."""
    configurations = [id_ for id_ in bodies if id_.group_kind in steps.WEBHOOK_KINDS]
    members: dict[Wave, dict[ObjectId, Json]] = {waves[id_]: {} for id_ in configurations}
    if configurations:
        for id_, body in bodies.items():
            members.get(waves[id_], {})[id_] = body
    indexed = {wave: _Wave(each) for wave, each in members.items()}
    return list(filter(None, (list(_edges(id_, indexed[waves[id_]], plurals)) for id_ in configurations)))


class _Wave:
    """An index of the objects of one wave."""

    def __init__(self, bodies: Mapping[ObjectId, Json]) -> None:
        self.bodies = bodies
        # the objects that a webhook may have to admit
        self.by_kind: dict[tuple[str, str], list[ObjectId]] = {}
        self._workloads: dict[str, list[ObjectId]] = {}  # by namespace
        self._servers: dict[ObjectId, list[ObjectId]] = {}  # by Service
        for id_ in bodies:
            if id_.group_kind not in steps.WEBHOOK_KINDS and steps.tier(id_) != 0:
                self.by_kind.setdefault(id_.group_kind, []).append(id_)
            if id_.group == "apps":
                self._workloads.setdefault(id_.namespace, []).append(id_)

    def servers(self, service: ObjectId) -> list[ObjectId]:
        """Return the workloads behind one of the wave's Services."""
        if service not in self._servers:
            near = self._workloads.get(service.namespace, ())
            self._servers[service] = [id_ for id_ in near if _serves(self.bodies[service], self.bodies[id_])]
        return self._servers[service]


def _edges(
    webhook: ObjectId, wave: _Wave, plurals: Mapping[tuple[str, str], str]
) -> Iterator[tuple[ObjectId, ObjectId]]:
    """Yield the dependencies that one webhook configuration implies in its wave.

    The configuration does not wait for its server to be healthy, since many servers need the configuration to
    start. It waits only for the ConfigMaps, Services and the like beside the server, which it could lock out
    for good.
    """
    hooks = [hook for hook in dig_list(wave.bodies[webhook], "webhooks") if isinstance(hook, dict)]
    named = {
        ObjectId("", "Service", str(service.get("namespace")), str(service.get("name")))
        for hook in hooks
        if isinstance(service := dig(hook, "clientConfig", "service"), dict)
    }
    services = sorted(each for each in named if each in wave.bodies)
    homes = {service.namespace for service in services} | ({""} if services else set())
    first = (webhook, *dict.fromkeys(id_ for service in services for id_ in wave.servers(service)))
    rules = [rule for hook in hooks for rule in dig_list(hook, "rules")]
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


def admits(rule: Json, group: str, plural: str) -> bool:
    """Return whether a webhook's rule covers a resource."""
    has_group = any(each in ("*", group) for each in dig_list(rule, "apiGroups"))
    return has_group and any(each in ("*", "*/*", plural) for each in dig_list(rule, "resources"))


def _serves(service: Json, body: Json) -> bool:
    """Return whether a Service selects a workload's Pods."""
    selector = dig(service, "spec", "selector")
    labels = dig(body, "spec", "template", "metadata", "labels")
    usable = isinstance(selector, dict) and isinstance(labels, dict)
    return usable and bool(selector) and selectors.matches({"matchLabels": selector}, labels)
