"""Which steps of a plan have their turn. Pure."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from applygate.checks.health import Health
from applygate.model.inventory import Entry, Wave
from applygate.model.objects import CRD, ObjectId
from applygate.plan import steps


@dataclass(frozen=True)
class Turns:
    """How far a plan has come."""

    open: list[steps.Step]  # everything that they wait for is applied and healthy
    skipped: dict[ObjectId, ObjectId]  # held up by a failed object, and by which
    wave: Wave | None  # the first that is not done; None when all are


def turns(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    health: Mapping[ObjectId, Health],
) -> Turns:
    """Find the steps whose earlier waves and needs are all done, and those that a failure holds up."""
    open_: list[steps.Step] = []
    skipped: dict[ObjectId, ObjectId] = {}
    done: set[ObjectId] = set()
    causes: dict[ObjectId, ObjectId] = {}
    unfinished: Wave | None = None
    # Steps with the same needs share one tuple, and all of those come before the first such step.
    looked_at: dict[int, tuple[bool, ObjectId | None]] = {}
    for wave, members in itertools.groupby(planned.values(), key=lambda step: step.order[:2]):
        wave_is_open = unfinished is None
        earlier_cause = next(iter(causes.values()), None)
        for step in members:
            id_ = step.id
            applied = entries[step.id].state == "Applied"
            state = health[id_].state if applied and id_ in health else None
            is_met = True
            cause = None
            if needs := step.needs:
                if id(needs) not in looked_at:
                    cause = next((causes[need] for need in needs if need in causes), None)
                    looked_at[id(needs)] = done.issuperset(needs), cause
                is_met, cause = looked_at[id(needs)]
            if is_open := wave_is_open and is_met:
                open_.append(step)
            elif cause := cause or earlier_cause:
                causes[id_] = skipped[id_] = cause
            if entries[id_].state == "Failed" or state == "Failed":
                causes.setdefault(id_, id_)
            if is_open and state == "Current":
                done.add(id_)
            elif unfinished is None:
                unfinished = wave
    return Turns(open_, skipped, unfinished)


def repairable(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    health: Mapping[ObjectId, Health],
    with_failed: bool,
) -> dict[ObjectId, steps.Step]:
    """The steps that are applied, or `with_failed` were so, and whose repair thus waits for no health.

    One waits only while something that it needs is missing, such as its Namespace.
    """

    def is_there(id_: ObjectId) -> bool:
        state = health[id_].state if id_ in health else "NotFound"
        return state == "Current" or (state not in ("NotFound", "Terminating") and id_.group_kind != CRD)

    distinct = {id(step.needs): step.needs for step in planned.values()}
    unblocked = {key for key, needs in distinct.items() if all(map(is_there, needs))}
    states = ("Applied", "Failed") if with_failed else ("Applied",)
    return {
        id_: step
        for id_, step in planned.items()
        if entries[id_].state in states and id(step.needs) in unblocked
    }
