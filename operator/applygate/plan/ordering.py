"""Which object waits for which: waves, `depends-on`, Namespaces, CRDs, tokens, webhooks and hooks."""

import graphlib
import itertools
from collections.abc import Mapping, Sequence

from applygate.model import objects
from applygate.model.inventory import Order, wave_name
from applygate.model.objects import Json, ObjectId
from applygate.plan import annotations, hook_order, steps, tokens, webhooks
from applygate.render.errors import RenderError

Needs = dict[ObjectId, list[ObjectId]]  # for each object, those that must be healthy before it is applied


def arrange(
    bodies: Mapping[ObjectId, Json],
    asked: Mapping[ObjectId, annotations.Rules],
    plurals: Mapping[tuple[str, str], str],
) -> tuple[dict[ObjectId, Order], Needs]:
    """Give each object its place in the order, and what it needs. Raises RenderError for a cycle."""
    needs = _needs(bodies, asked)
    _sorted(needs)
    waves = {id_: asked[id_].wave or (0, 0) for id_ in bodies}
    for id_, wanted in needs.items():
        for need in wanted:  # a Namespace or CRD with no wave of its own moves up to its first user
            if steps.tier(need) == 0 and asked[need].wave is None:
                waves[need] = min(waves[need], waves[id_])
    for id_, wanted in needs.items():
        for need in wanted:
            if waves[need] > waves[id_]:
                raise RenderError(
                    f"dependency cycle: {id_} (wave {wave_name(waves[id_])}) needs {need}, "
                    f"whose wave {wave_name(waves[need])} waits for it"
                )
    if account_of := tokens.accounts(bodies):
        waves = tokens.aligned(waves, account_of, needs, asked)
        needs = _with_accounts(needs, {t: a for t, a in account_of.items() if waves[a] <= waves[t]}, asked)
    needs = _with_acyclic(needs, webhooks.all_edges(bodies, waves, plurals))
    for id_, earlier in list(hook_order.edges({id_ for id_ in bodies if asked[id_].hook}, waves, needs)):
        needs[id_].append(earlier)

    orders: dict[ObjectId, Order] = {}
    for id_ in _sorted(needs):
        below = (orders[need].depth + 1 for need in needs[id_] if waves[need] == waves[id_])
        orders[id_] = Order(*waves[id_], max(below, default=0))
    return orders, needs


def _needs(bodies: Mapping[ObjectId, Json], asked: Mapping[ObjectId, annotations.Rules]) -> Needs:
    """What each object names in `depends-on`, and its own Namespace and CRD if they are in the set."""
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
    """The needs, with each token's account among them. What the user wrote beats what we infer."""
    every = {token: [*needs[token], account] for token, account in account_of.items()}
    plain = {token: wanted for token, wanted in every.items() if not asked[account_of[token]].depends_on}
    return next(filter(_is_acyclic, (needs | every, needs | plain)), needs)


def _with_acyclic(needs: Needs, groups: Sequence[webhooks.Edges]) -> Needs:
    """The needs, with each group of edges that makes no cycle with them and the groups before it.

    What the user wrote beats what we infer. Mostly all groups fit, and one sort shows that.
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
