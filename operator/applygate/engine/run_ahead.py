"""Lets a wave follow another with no step between them, where an accepted apply is all the health there is.

A step takes time for every object of the plan, so a step for each of many waves would be quadratic.
"""

import itertools
from collections.abc import Mapping, Sequence

from applygate.checks.health import STATUSLESS, Health
from applygate.engine.tasks import Task
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.plan import steps

Stage = list[steps.Step]  # what is left to apply of one wave


def stages(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    health: Mapping[ObjectId, Health],
) -> list[Stage]:
    """The next waves, for as long as all that is left of each is healthy as soon as it is applied."""

    def is_done(id_: ObjectId) -> bool:
        # A health with a message may not outlast the next apply, as with a claim that has no user yet.
        seen = health.get(id_) if entries[id_].state == "Applied" else None
        return seen is not None and seen.state == "Current" and not seen.message

    found = []
    for _, members in itertools.groupby(planned.values(), key=lambda step: step.order[:2]):
        left = [step for step in members if not is_done(step.id)]
        if not all(entries[step.id].state == "Pending" and _is_healthy_once_applied(step) for step in left):
            break
        distinct_needs = {id(step.needs): step.needs for step in left}.values()
        if not all(is_done(need) for needs in distinct_needs for need in needs):
            break
        if left:
            found.append(left)
    return found


def staged(tasks: Sequence[Task], found: Sequence[Stage]) -> list[Task]:
    """The tasks with their stages. Those behind a step that has no task are left out."""
    by_id = {task.id: task for task in tasks}
    is_open = True
    for number, stage in enumerate(found):
        due = [by_id.pop(step.id) for step in stage if step.id in by_id]
        if is_open:
            by_id |= {task.id: task._replace(stage=number) for task in due}
        is_open &= len(due) == len(stage)
    return list(by_id.values())


def _is_healthy_once_applied(step: steps.Step) -> bool:
    # `if_absent` may leave another's object, which is not known to be well.
    return step.id.group_kind in STATUSLESS and not (step.check or step.if_absent)
