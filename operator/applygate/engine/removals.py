"""Creates the tasks that delete or orphan the objects that have left the plan."""

import functools
from collections.abc import Collection
from dataclasses import replace

from applygate.actions import outcomes
from applygate.actions.decide import Mode, Removal
from applygate.actions.lists import Lists
from applygate.actions.performer import Performer
from applygate.engine.contract import Policy, StuckRemoval
from applygate.engine.ledger import FORBIDDEN_SECONDS, Ledger
from applygate.engine.schedule import Schedule
from applygate.engine.tasks import Finished, Task
from applygate.model import objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.observe.observer import Lookup
from applygate.plan import steps


def removal_of(
    entry: Entry, mode: Mode, plan: steps.Plan, *, final: bool, due_since: float, lists: Lists
) -> Removal:
    """Describe one object's removal. A Namespace or CRD that holds objects of the plan is orphaned."""
    if mode == Mode.DELETE and plan.lives_in(entry.id):
        mode = Mode.ORPHAN
    return Removal(
        entry, mode, final, due_since=due_since, required_by=plan.required.get(entry.id), lists=lists
    )


# An object that moves between two sets leaves the first a moment before it enters the second.
_MOVE_SECONDS = 1.0


class Removals:
    """Schedules deletions and orphanings, and records each result in the ledger."""

    def __init__(self, ledger: Ledger, schedule: Schedule, objects: Lookup) -> None:
        self._ledger = ledger
        self._schedule = schedule
        self._objects = objects
        # each with the time of its first error
        self.refused: dict[ObjectId, tuple[outcomes.RemovalError, float]] = {}
        self.due_since = 0.0  # nothing is deleted before this time
        self._looked_at: set[ObjectId] = set()
        self._silent: frozenset[str] = frozenset()  # the webhooks that have blocked a write by not answering
        self._removed: list[tuple[Entry, Reason]] = []

    def begin_attempt(self, policy: Policy, now: float) -> None:
        """Forget the errors of the last plan, and start the grace period for objects that move."""
        self.due_since = now + max(0.0 if policy.deleting else _MOVE_SECONDS, policy.handover_seconds)
        self.refused.clear()
        self._looked_at.clear()
        self._silent = frozenset()

    def record(self, finished: Finished, now: float) -> list[Event]:
        """Record the outcomes of finished removals, and return one Event for each reason."""
        messages: dict[Reason, list[str]] = {}
        for task, outcome in finished:
            if isinstance(outcome, outcomes.ApplyError | outcomes.RemovalError) and outcome.silent_webhook:
                self._note_silence(outcome.silent_webhook)
            entry = self._ledger.entries.get(task.id)
            if (
                task.step is None
                and entry
                and entry.leaving
                and (notice := self._record(task.id, outcome, now))
            ):
                reason, message = notice
                self._removed.append((entry, reason))
                messages.setdefault(reason, []).append(message)
        if any(task.step is None and isinstance(outcome, outcomes.Gone) for task, outcome in finished):
            self._retry_refused()
        return [
            Event(reason, text.some(each, 10), warning=reason == Reason.ORPHANED)
            for reason, each in messages.items()
        ]

    def take_removed(self) -> list[tuple[Entry, Reason]]:
        """Return the objects that were deleted or orphaned since the last call, each with
        the Event reason.
        """
        removed = self._removed
        self._removed = []
        return removed

    def _note_silence(self, webhook: str) -> None:
        if webhook not in self._silent:
            self._silent |= {webhook}
            self._looked_at -= {id_ for id_ in self._looked_at if id_.group_kind in steps.WEBHOOK_KINDS}

    def _retry_refused(self) -> None:
        """End the back-off of all failed objects, since a removed object may have been in their way."""
        failed = (id_ for id_, entry in self._ledger.entries.items() if entry.state == "Failed")
        for id_ in (*failed, *self.refused):
            self._schedule.forget(id_)

    def _record(self, id_: ObjectId, outcome: outcomes.Outcome, now: float) -> outcomes.Notice | None:
        if isinstance(outcome, outcomes.RemovalError):
            self.refused[id_] = outcome, self.refused.get(id_, (None, now))[1]
            self._schedule.back_off(id_, now)
            return None
        self.refused.pop(id_, None)
        if isinstance(outcome, outcomes.Waiting) and outcome.message:
            self._schedule.wait(id_, outcome, now)
        else:
            self._schedule.forget(id_)
        if isinstance(outcome, outcomes.Gone):
            self._ledger.drop(id_)
        return outcome.event if isinstance(outcome, outcomes.Gone | outcomes.Waiting) else None

    def tasks(
        self,
        performer: Performer,
        owner: str,
        plan: steps.Plan,
        policy: Policy,
        all_healthy: bool,
        now: float,
    ) -> list[Task]:
        """Return the removals that are due. Nothing is removed before the plan is `all_healthy`."""
        leaving = [entry for entry in self._ledger.entries.values() if entry.leaving]
        if not leaving:
            return []
        in_grace_period = policy.prune and now < self.due_since
        if in_grace_period:
            self._schedule.wake_at(self.due_since, now)
        tasks = []
        if policy.prune and not in_grace_period:
            tasks = self._remove_silent_webhooks(performer, policy.deleting, now)

        if in_grace_period or not all_healthy:
            # An object that was never applied, or that is gone already, can be forgotten without waiting.
            mode = Mode.LOOK
            leaving = [each for each in leaving if self._may_be_gone(each.id, owner)]
        elif policy.prune:
            mode = Mode.DELETE
            leaving = self._next_to_delete(leaving)
        else:
            mode = Mode.ORPHAN

        started = {task.id for task in tasks}
        lists = Lists()
        for entry in leaving:
            if entry.id in started or not self._schedule.is_due(entry.id, 0.0, now):
                continue
            if mode == Mode.LOOK:
                self._looked_at.add(entry.id)
            removal = removal_of(
                entry, mode, plan, final=policy.deleting, due_since=self.due_since, lists=lists
            )
            removal = replace(removal, in_turn=True, pod_seconds=policy.pod_seconds)
            run = functools.partial(performer.remove, removal)
            tasks.append(Task(entry.id, None, run, is_retry=entry.id in self.refused))
        return tasks

    def _next_to_delete(self, leaving: list[Entry]) -> list[Entry]:
        """Return the objects that are last in the order of applying, and those whose deletion is on hold."""
        held = {id_ for id_, wait in self._schedule.waits().items() if wait.held}
        groups = {each.id.name.partition(".")[2] for each in leaving if _is_deleted_crd(each)}
        last = max((deletion_rank(each, groups) for each in leaving if each.id not in held), default=None)
        return [each for each in leaving if each.id in held or deletion_rank(each, groups) == last]

    def _remove_silent_webhooks(self, performer: Performer, final: bool, now: float) -> list[Task]:
        """Return early deletions of the leaving webhook configurations that may be blocking other writes."""
        tasks = []
        if self._silent:
            for id_, entry in self._ledger.entries.items():
                untried = id_ not in self._looked_at or self._schedule.has_retry(id_)
                is_candidate = entry.leaving and id_.group_kind in steps.WEBHOOK_KINDS and untried
                if is_candidate and self._schedule.is_due(id_, 0.0, now):
                    self._looked_at.add(id_)
                    removal = Removal(
                        entry, Mode.DELETE, final, only_with=self._silent, due_since=self.due_since
                    )
                    tasks.append(Task(id_, None, functools.partial(performer.remove, removal), urgent=True))
        return tasks

    def stuck(self, now: float) -> dict[ObjectId, StuckRemoval]:
        """Return the rejected removals, and schedule a step for when each begins to stall the set."""
        found = {}
        for id_, (stuck, since) in self.refused.items():
            stalls_at = since + FORBIDDEN_SECONDS
            self._schedule.wake_at(stalls_at if stuck.lasting else None, now)
            found[id_] = StuckRemoval(stuck.message, stuck.lasting and now >= stalls_at, stuck.lasting)
        return found

    def _may_be_gone(self, id_: ObjectId, owner: str) -> bool:
        cached = self._objects.get(id_)
        return id_ not in self._looked_at and (cached is None or cached.owner != owner)


def _is_deleted_crd(entry: Entry) -> bool:
    return entry.id.group_kind == objects.CRD and not (entry.keep or entry.foreign)


def deletion_rank(entry: Entry, deleted_groups: Collection[str]) -> tuple[int, ...]:
    """Return a key that is highest for what is deleted first.

    `deleted_groups` are API groups that lose a CRD.

    A CRD goes right after its resources in the set, while their controller can still finalize the resources
    that others have created. A Namespace takes its contents along, so a Namespace goes last.
    """
    if entry.id.group in deleted_groups:
        rank = 3
    elif _is_deleted_crd(entry):
        rank = 2
    else:
        rank = 0 if entry.id.group_kind in (objects.NAMESPACE, objects.CRD) else 1
    return (rank, *entry.order, steps.tier(entry.id))
