"""All sets and gates at once: the root causes, and what waits for each. This is `status -o json`. Pure."""

from collections.abc import Sequence

from applygate.cli.status import summary
from applygate.model.objects import Json
from applygate.model.results import present
from applygate.sets import causes
from applygate.sets.causes import Cause, Prerequisite, ResourceRef


def build(listed: Sequence[ResourceRef], known: causes.Known) -> Json:
    """Sort the listed resources into root causes, those that wait for them, and those that are Ready.

    `known` also has what they depend on outside the list, which shows only where it is a root cause.
    """
    roots: dict[ResourceRef, Cause] = {}
    beneath: dict[
        ResourceRef, dict[ResourceRef, list[ResourceRef]]
    ] = {}  # for each root, who waits, and for what directly
    ready = []
    for node in sorted(listed, key=lambda each: (each.namespace, each.name)):
        state = known[node]
        if state.phase == "Ready":
            gone = [each.node for each in state.needs if known.get(each.node) == causes.MISSING]
            entry = summary.of_state(node, state)
            ready.append(entry | present({"missing": list(map(summary.reference, gone)) or None}))
            continue
        blockers = causes.blockers(state, known)
        for cause in causes.behind(blockers, known) or [Cause(Prerequisite(node), state)]:
            root = cause.need.node
            if root not in roots or (cause.cycle and not roots[root].cycle):
                roots[root] = cause
            waiting = beneath.setdefault(root, {})
            if root != node:
                waiting[node] = [each.node for each in blockers]

    def rank(node: ResourceRef) -> tuple[object, ...]:
        cause = roots[node]
        return not cause.stalls, cause.state != causes.MISSING, -len(beneath[node]), node[1:]

    found = [
        summary.of_cause(roots[root])
        | {
            "waiting": [
                summary.of_state(node, known[node])
                | {"waitsFor": list(map(summary.reference, beneath[root][node]))}
                for node in _nearest_first(root, beneath[root])
            ]
        }
        for root in sorted(roots, key=rank)
    ]
    return {"rootCauses": found, "ready": ready}


def _nearest_first(root: ResourceRef, waits_for: dict[ResourceRef, list[ResourceRef]]) -> list[ResourceRef]:
    dependants: dict[ResourceRef, list[ResourceRef]] = {}
    for node, blockers in waits_for.items():
        for each in blockers:
            dependants.setdefault(each, []).append(node)
    order = [root]
    seen = {root}
    for node in order:
        new = [each for each in dependants.get(node, ()) if each not in seen]
        order += new
        seen.update(new)
    # Some are reached only through a set that is not listed.
    return order[1:] + [each for each in waits_for if each not in seen]
