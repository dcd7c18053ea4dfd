"""Orders the objects of a plan by waves, `depends-on`, Namespaces, CRDs, token Secrets,
webhooks and hooks.
"""

import graphlib
import heapq
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from applygate.model import objects
from applygate.model.inventory import Order, Wave, wave_name
from applygate.model.objects import Json, ObjectId
from applygate.plan import annotations, steps, webhooks
from applygate.render.errors import RenderError

# for each object, the objects that must be healthy before it is applied
Needs = dict[ObjectId, list[ObjectId]]

# Helm orders hooks of the same weight and name by kind. Other kinds come after these, alphabetically.
_HELM_KIND_ORDER = (
    *("PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget"),
    *("ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim"),
    *("CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service"),
    *("DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler"),
    *("StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService"),
)


def arrange(
    bodies: Mapping[ObjectId, Json],
    asked: Mapping[ObjectId, annotations.Rules],
    plurals: Mapping[tuple[str, str], str],
) -> tuple[dict[ObjectId, Order], Needs]:
    """Return each object's place in the order, and its dependencies. Raises RenderError for a cycle."""
    needs = _needs(bodies, asked)
    _sorted(needs)
    waves = {id_: asked[id_].wave or (0, 0) for id_ in bodies}
    for id_, wanted in needs.items():
        for need in wanted:  # a Namespace or CRD with no wave of its own moves to the wave of its first user
            if steps.tier(need) == 0 and asked[need].wave is None:
                waves[need] = min(waves[need], waves[id_])
    for id_, wanted in needs.items():
        for need in wanted:
            if waves[need] > waves[id_]:
                raise RenderError(
                    f"dependency cycle: {id_} (wave {wave_name(waves[id_])}) needs {need}, "
                    f"whose wave {wave_name(waves[need])} waits for it"
                )
    if account_of := _token_accounts(bodies):
        waves = _tokens_after_accounts(waves, account_of, needs, asked)
        in_order = {token: account for token, account in account_of.items() if waves[account] <= waves[token]}
        needs = _with_accounts(needs, in_order, asked)
    needs = _with_acyclic(needs, webhooks.all_edges(bodies, waves, plurals))
    for id_, earlier in list(_hook_edges({id_ for id_ in bodies if asked[id_].hook}, waves, needs)):
        needs[id_].append(earlier)

    orders: dict[ObjectId, Order] = {}
    for id_ in _sorted(needs):
        below = (orders[need].depth + 1 for need in needs[id_] if waves[need] == waves[id_])
        orders[id_] = Order(*waves[id_], max(below, default=0))
    return orders, needs


def _needs(bodies: Mapping[ObjectId, Json], asked: Mapping[ObjectId, annotations.Rules]) -> Needs:
    """Return each object's `depends-on`, plus the object's Namespace and CRD if the set has them."""
    definitions = {
        objects.defined_kind(body): id_ for id_, body in bodies.items() if id_.group_kind == objects.CRD
    }
    namespaces = {id_.name: id_ for id_ in bodies if id_.group_kind == objects.NAMESPACE}
    needs: Needs = {}
    for id_ in bodies:
        for need in asked[id_].depends_on:
            if need not in bodies:
                raise RenderError(f"{id_}: {annotations.DEPENDS_ON} names {need}, which is not in this set")
        implied = (namespaces.get(id_.namespace), definitions.get(id_.group_kind))
        needs[id_] = [*asked[id_].depends_on, *filter(None, implied)]
    return needs


def _with_accounts(
    needs: Needs, account_of: Mapping[ObjectId, ObjectId], asked: Mapping[ObjectId, annotations.Rules]
) -> Needs:
    """Make each token Secret depend on its ServiceAccount, unless that makes a cycle with `depends-on`."""
    every = {token: [*needs[token], account] for token, account in account_of.items()}
    plain = {token: wanted for token, wanted in every.items() if not asked[account_of[token]].depends_on}
    return next(filter(_is_acyclic, (needs | every, needs | plain)), needs)


def _with_acyclic(needs: Needs, groups: Sequence[webhooks.Edges]) -> Needs:
    """Add each group of inferred edges that makes no cycle with `needs` and the earlier groups.

    Usually all groups fit, which one sort shows. Otherwise the groups are halved.
    """
    if not groups:
        return needs
    trial = {id_: list(wanted) for id_, wanted in needs.items()}
    for id_, need in itertools.chain.from_iterable(groups):
        trial[id_].append(need)
    if _is_acyclic(trial):
        return trial
    half = len(groups) // 2
    return _with_acyclic(_with_acyclic(needs, groups[:half]), groups[half:]) if half else needs


def _sorted(needs: Needs) -> list[ObjectId]:
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise RenderError("dependency cycle: " + " needs ".join(map(str, reversed(error.args[1])))) from None


def _is_acyclic(needs: Needs) -> bool:
    try:
        _sorted(needs)
    except RenderError:
        return False
    return True


def _token_accounts(bodies: Mapping[ObjectId, Json]) -> dict[ObjectId, ObjectId]:
    """Map each token Secret to its ServiceAccount, if the ServiceAccount is among these objects.

    The token controller deletes a token Secret whose ServiceAccount does not exist yet.
    """
    found = {}
    for id_, body in bodies.items():
        if id_.group_kind == objects.SECRET and body.get("type") == objects.TOKEN_SECRET_TYPE:
            name = objects.annotations(body).get("kubernetes.io/service-account.name", "")
            if (account := ObjectId("", "ServiceAccount", id_.namespace, name)) in bodies:
                found[id_] = account
    return found


def _tokens_after_accounts(
    waves: Mapping[ObjectId, Wave],
    account_of: Mapping[ObjectId, ObjectId],
    needs: Mapping[ObjectId, Sequence[ObjectId]],
    asked: Mapping[ObjectId, annotations.Rules],
) -> dict[ObjectId, Wave]:
    """Return the waves, changed so that no token Secret comes before its ServiceAccount, unless that makes a
    cycle.

    A ServiceAccount with no wave of its own moves to its token's wave. Otherwise the token moves.
    """
    moved = dict(waves)
    for token, account in account_of.items():
        if asked[account].wave is None and all(moved[need] <= moved[token] for need in needs[account]):
            moved[account] = min(moved[account], moved[token])
    first_use: dict[ObjectId, Wave] = {}
    for id_, wanted in needs.items():
        for need in wanted:
            first_use[need] = min(moved[id_], first_use.get(need, moved[id_]))
    for token, account in account_of.items():
        if moved[token] < moved[account] <= first_use.get(token, moved[account]):
            moved[token] = moved[account]
    return moved


def _hook_edges(
    hooks: Collection[ObjectId], waves: Mapping[ObjectId, Wave], needs: Mapping[ObjectId, Sequence[ObjectId]]
) -> Iterator[tuple[ObjectId, ObjectId]]:
    """Yield each hook with the hook before it in its wave, so that hooks run one at a time in Helm's order.

    A hook's dependencies come first, whatever their names.
    """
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
            rank = _HELM_KIND_ORDER.index(id_.kind) if id_.kind in _HELM_KIND_ORDER else len(_HELM_KIND_ORDER)
            heapq.heappush(ready, (id_ in hooks, id_.name, rank, id_.kind, id_))
        first = heapq.heappop(ready)[-1]
        sorter.done(first)
        yield first
