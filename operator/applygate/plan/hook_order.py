"""The hooks of one weight go one at a time, in Helm's order. Pure."""

import graphlib
import heapq
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from applygate.model.inventory import Wave
from applygate.model.objects import ObjectId

# Helm settles a tie of weight and name by kind. It puts other kinds after these, by the alphabet.
_KINDS = (
    *("PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget"),
    *("ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim"),
    *("CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service"),
    *("DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler"),
    *("StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService"),
)


def edges(
    hooks: Collection[ObjectId], waves: Mapping[ObjectId, Wave], needs: Mapping[ObjectId, Sequence[ObjectId]]
) -> Iterator[tuple[ObjectId, ObjectId]]:
    """Each hook with the one before it in its wave. What a hook needs goes first, whatever its name."""
    by_wave: dict[Wave, set[ObjectId]] = {waves[id_]: set() for id_ in hooks}
    if hooks:
        for id_ in needs:
            by_wave.get(waves[id_], set()).add(id_)
    for members in by_wave.values():
        graph = {id_: members.intersection(needs[id_]) for id_ in members}
        in_turn = [id_ for id_ in _by_name(graph, hooks) if id_ in hooks]
        yield from ((later, earlier) for earlier, later in itertools.pairwise(in_turn))


def _by_name(graph: Mapping[ObjectId, set[ObjectId]], hooks: Collection[ObjectId]) -> Iterator[ObjectId]:
    sorter = graphlib.TopologicalSorter(graph)
    sorter.prepare()
    ready: list[tuple[bool, str, int, str, ObjectId]] = []
    while sorter.is_active():
        for id_ in sorter.get_ready():
            rank = _KINDS.index(id_.kind) if id_.kind in _KINDS else len(_KINDS)
            heapq.heappush(ready, (id_ in hooks, id_.name, rank, id_.kind, id_))
        first = heapq.heappop(ready)[-1]
        sorter.done(first)
        yield first
