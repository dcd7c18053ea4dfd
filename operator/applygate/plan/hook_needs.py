"""Moves a missing ServiceAccount, Secret or ConfigMap in front of the hook whose Pods require it.

Otherwise the hook would wait for an object that waits for the hook. An object that exists keeps its place,
because the Pods of the last release still use it.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import replace

from applygate.model import limiter, objects
from applygate.model.inventory import Entry, Order
from applygate.model.objects import Json, ObjectId, dig, dig_list
from applygate.plan import annotations, restarts, steps

# for each object that comes after a hook that needs it, those hooks, earliest first
Late = dict[ObjectId, list[ObjectId]]


def late(bodies: Mapping[ObjectId, Json], orders: Mapping[ObjectId, Order]) -> Late:
    """Return the objects that a hook's Pods need, and that are not applied before that hook."""
    found: Late = {}
    hooks = (id_ for id_ in bodies if orders[id_].phase and id_.group_kind in steps.RUN_KINDS)
    for hook in sorted(hooks, key=orders.__getitem__):
        for need in dict.fromkeys(needed_by(hook, bodies)):
            if need in bodies and orders[need] >= orders[hook]:
                found.setdefault(need, []).append(hook)
    return found


def needed_by(hook: ObjectId, bodies: Mapping[ObjectId, Json]) -> Iterator[ObjectId]:
    """Yield the ServiceAccount, Secrets and ConfigMaps without which a hook's Pods cannot start."""
    body = bodies[hook]
    yield from restarts.required({hook: body})
    pod = dig(body, *(restarts.template_path(body) or ()), "spec")
    name = dig(pod, "serviceAccountName") or dig(pod, "serviceAccount") or "default"
    account = ObjectId("", "ServiceAccount", hook.namespace, str(name))
    yield account
    for secret in dig_list(bodies.get(account), "imagePullSecrets"):
        yield ObjectId(*objects.SECRET, hook.namespace, str(dig(secret, "name")))


def moved_forward(
    asked: Mapping[ObjectId, annotations.Rules], needs: Late, missing: Collection[ObjectId]
) -> tuple[dict[ObjectId, annotations.Rules], list[str]]:
    """Return the rules for ordering with each missing object before its hooks, and any warnings."""
    moved = dict(asked)
    warnings = []
    for need, hooks in needs.items():
        if need not in missing:
            continue
        if asked[need].depends_on:
            warnings.append(
                f"{hooks[0]} cannot start without {need}, which does not exist and is applied later. "
                f"Remove {annotations.DEPENDS_ON} from {need}, or make that object an earlier hook"
            )
            continue
        # The object does not queue with the hooks of its new wave, which keep their order.
        moved[need] = replace(asked[need], wave=asked[hooks[0]].wave, hook=False)
        for hook in hooks:
            moved[hook] = replace(moved[hook], depends_on=(*moved[hook].depends_on, need))
    return moved, warnings


async def missing(
    plan: steps.Plan, entries: Mapping[ObjectId, Entry], find: Callable[[Json], Awaitable[Json | None]]
) -> frozenset[ObjectId]:
    """Return the objects among `plan.late_for_hooks` that are to be applied before their hooks."""

    async def is_missing(step: steps.Step) -> bool:
        entry = entries.get(step.id)
        # An object that was created early stays early until a release succeeds. Otherwise no release could
        # correct a value that makes the hook fail.
        is_created = entry and entry.new and entry.fields_hash and not (entry.adopted or entry.foreign)
        if entry and is_created and entry.order < step.order:
            return True
        return await find(step.body) is None

    found = await limiter.map_concurrently(is_missing, [plan.steps[id_] for id_ in plan.late_for_hooks])
    return frozenset(id_ for id_, is_early in zip(plan.late_for_hooks, found, strict=True) if is_early)
