"""`--no-wait`: the objects whose health nothing waits for, and so need not be read. Pure."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from applygate.checks import health
from applygate.engine.contract import Progress
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.plan import steps


def find(plan: steps.Plan, before: Iterable[Entry]) -> frozenset[ObjectId]:
    """Those of the last wave that no other needs. There are none if pruning waits for their health."""
    if any(each.id not in plan.steps and not plan.is_idle(each) for each in before):
        return frozenset()
    last = max((step.order.phase_and_wave for step in plan.steps.values()), default=None)
    return frozenset(
        id_
        for id_, step in plan.steps.items()
        if step.order.phase_and_wave == last
        and id_ not in plan.needed
        and id_.group_kind not in health.STATUSLESS
    )


def skipped_in(plan: steps.Plan, ids: Collection[ObjectId]) -> steps.Plan:
    """The plan for the engine, which then takes these objects for healthy."""
    return replace(plan, steps=plan.steps | {id_: replace(plan.steps[id_], skip_health=True) for id_ in ids})


def hidden_in(progress: Progress, ids: Collection[ObjectId]) -> Progress:
    """What the engine has found, without that health, which nobody may be told of."""
    found = {id_: each for id_, each in progress.facts.health.items() if id_ not in ids}
    wave = progress.wave or max(
        (progress.facts.entries[id_].order.phase_and_wave for id_ in ids), default=None
    )
    return replace(progress, facts=replace(progress.facts, health=found), wave=wave)
