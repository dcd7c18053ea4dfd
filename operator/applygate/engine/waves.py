"""Works out which steps of a plan may be applied now, given waves and dependencies."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass

from applygate.checks.health import Health
from applygate.model.inventory import Entry, Wave
from applygate.model.objects import CRD, ObjectId
from applygate.plan import steps


@dataclass(frozen=True)
class WaveState:
    """How far the waves of a plan have come."""

    unblocked: list[steps.Step]  # the steps whose earlier waves and dependencies are applied and healthy
    skipped: dict[ObjectId, ObjectId]  # each step that waits for a failed object, with that object
    wave: Wave | None  # the first wave that is not applied and healthy; None when all are


def state_of(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    health: Mapping[ObjectId, Health],
    unawaited: Container[ObjectId] = (),
) -> WaveState:
    """Find the steps that may be applied, and the steps that a failure holds up.

    The next wave starts once the `unawaited` objects are applied, unless they have failed.
    """
    unblocked: list[steps.Step] = []
    skipped: dict[ObjectId, ObjectId] = {}
    done: set[ObjectId] = set()
    causes: dict[ObjectId, ObjectId] = {}
    unfinished: Wave | None = None
    is_held = False  # an object so far holds back the later waves
    # Steps with the same dependencies share one tuple, so each tuple is checked only once.
    looked_at: dict[int, tuple[bool, ObjectId | None]] = {}
    for wave, members in itertools.groupby(planned.values(), key=lambda step: step.order.phase_and_wave):
        wave_is_open = not is_held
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
                unblocked.append(step)
            elif cause := cause or earlier_cause:
                causes[id_] = cause
                skipped[id_] = cause
            if entries[id_].state == "Failed" or state == "Failed":
                causes.setdefault(id_, id_)
            if is_open and state == "Current":
                done.add(id_)
                continue
            unfinished = unfinished or wave
            is_held = is_held or not (is_open and applied and id_ in unawaited and state != "Failed")
    return WaveState(unblocked, skipped, unfinished)


def repairable(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    health: Mapping[ObjectId, Health],
    with_failed: bool,
) -> dict[ObjectId, steps.Step]:
    """Return the applied steps that may be repaired without waiting for the health of earlier waves.

    `with_failed` includes steps whose repair has failed. A repair waits only for a missing dependency, such
    as the object's Namespace.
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
