"""The tasks for objects that have left the plan."""

import functools
from collections.abc import Collection
from dataclasses import replace

from applygate.actions import outcomes
from applygate.actions.decide import Mode, Removal
from applygate.actions.lists import Lists
from applygate.actions.performer import Performer
from applygate.engine.contract import Policy, StuckRemoval
from applygate.engine.ledger import FORBIDDEN_SECONDS, Ledger
from applygate.engine.tasks import Finished, Task
from applygate.engine.timetable import Timetable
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
    """One object's removal. It is orphaned if deleting it would take along objects of the plan."""
    if mode == Mode.DELETE and plan.lives_in(entry.id):
        mode = Mode.ORPHAN
    return Removal(
        entry, mode, final, due_since=due_since, required_by=plan.required.get(entry.id), lists=lists
    )


class Removals:
    """Chooses those tasks when they are due, and books their outcomes."""

    def __init__(self, ledger: Ledger, timetable: Timetable, objects: Lookup) -> None:
        self._ledger = ledger
        self._timetable = timetable
        self._objects = objects
        self.refused: dict[ObjectId, tuple[outcomes.Stuck, float]] = {}  # with when each was first refused
        self.due_since = 0.0
        self._looked_at: set[ObjectId] = set()
        self._silent: frozenset[str] = frozenset()  # the webhooks that have blocked a write by not answering
        self._removed: list[tuple[Entry, Reason]] = []

    def begin_attempt(self, due_since: float) -> None:
        """Forget the refusals and looks of the last plan. Nothing is deleted before `due_since`."""
        self.due_since = due_since
        self.refused.clear()
        self._looked_at.clear()
        self._silent = frozenset()

    def book(self, finished: Finished, now: float) -> list[Event]:
        """Take in the outcomes of its own tasks among these. Gives one Event for each reason."""
        messages: dict[Reason, list[str]] = {}
        for task, outcome in finished:
            if isinstance(outcome, outcomes.Refused | outcomes.Stuck) and outcome.silent_webhook:
                self._note_silence(outcome.silent_webhook)
            entry = self._ledger.entries.get(task.id)
            if (
                task.step is None
                and entry
                and entry.leaving
                and (notice := self._book(task.id, outcome, now))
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
        """The objects that were deleted or orphaned since the last call, and which of the two."""
        removed = self._removed
        self._removed = []
        return removed

    def _note_silence(self, webhook: str) -> None:
        if webhook not in self._silent:
            self._silent |= {webhook}
            self._looked_at -= {id_ for id_ in self._looked_at if id_.group_kind in steps.WEBHOOK_KINDS}

    def _retry_refused(self) -> None:
        """End the pause of whatever an object that is gone now may have stood in the way of."""
        failed = (id_ for id_, entry in self._ledger.entries.items() if entry.state == "Failed")
        for id_ in (*failed, *self.refused):
            self._timetable.retries.forget(id_)

    def _book(self, id_: ObjectId, outcome: outcomes.Outcome, now: float) -> outcomes.Notice | None:
        if isinstance(outcome, outcomes.Stuck):
            self.refused[id_] = outcome, self.refused.get(id_, (None, now))[1]
            self._timetable.back_off(id_, now)
            return None
        self.refused.pop(id_, None)
        if isinstance(outcome, outcomes.Waiting) and outcome.message:
            self._timetable.wait(id_, outcome, now)
        else:
            self._timetable.retries.forget(id_)
        if isinstance(outcome, outcomes.Gone):
            self._ledger.drop(id_)
        return outcome.event if isinstance(outcome, outcomes.Gone | outcomes.Waiting) else None

    def tasks(
        self, performer: Performer, owner: str, mode: Mode, plan: steps.Plan, policy: Policy, now: float
    ) -> list[Task]:
        """The removals that are due. Deletions go in reverse order, each group when the next is gone."""
        leaving = [entry for entry in self._ledger.entries.values() if entry.leaving]
        if mode == Mode.LOOK:  # what was never applied, or has gone by other means, need not wait
            leaving = [each for each in leaving if self._is_worth_a_look(each.id, owner)]
        elif mode == Mode.DELETE:
            waiting = self._timetable.retries.waiting
            held = {each.id for each in leaving if (wait := waiting(each.id)) and wait.held}
            groups = {each.id.name.partition(".")[2] for each in leaving if _is_doomed_crd(each)}
            last = max((_place(each, groups) for each in leaving if each.id not in held), default=None)
            leaving = [each for each in leaving if each.id in held or _place(each, groups) == last]
        due = [each for each in leaving if self._timetable.is_due(each.id, 0.0, now)]
        if mode == Mode.LOOK:
            self._looked_at.update(each.id for each in due)
        lists = Lists()
        removals = (
            replace(
                removal_of(each, mode, plan, final=policy.deleting, due_since=self.due_since, lists=lists),
                in_turn=True,
                pod_seconds=policy.pod_seconds,
            )
            for each in due
        )
        return [
            Task(
                each.entry.id,
                None,
                functools.partial(performer.remove, each),
                is_retry=each.entry.id in self.refused,
            )
            for each in removals
        ]

    def silent_webhooks(self, performer: Performer, final: bool, now: float) -> list[Task]:
        """Removals ahead of their turn, of leaving configurations that may hold a webhook in our way."""
        tasks = []
        if self._silent:
            for id_, entry in self._ledger.entries.items():
                untried = id_ not in self._looked_at or id_ in self._timetable.retries
                is_candidate = entry.leaving and id_.group_kind in steps.WEBHOOK_KINDS and untried
                if is_candidate and self._timetable.is_due(id_, 0.0, now):
                    self._looked_at.add(id_)
                    removal = Removal(
                        entry, Mode.DELETE, final, only_with=self._silent, due_since=self.due_since
                    )
                    tasks.append(Task(id_, None, functools.partial(performer.remove, removal), urgent=True))
        return tasks

    def stuck(self, now: float) -> dict[ObjectId, StuckRemoval]:
        """The refused removals. Asks for a step when one of them will have lasted long enough to stall."""
        found = {}
        for id_, (stuck, since) in self.refused.items():
            stalls_at = since + FORBIDDEN_SECONDS
            self._timetable.wake_at(stalls_at if stuck.lasting else None, now)
            found[id_] = StuckRemoval(stuck.message, stuck.lasting and now >= stalls_at, stuck.lasting)
        return found

    def _is_worth_a_look(self, id_: ObjectId, owner: str) -> bool:
        cached = self._objects.get(id_)
        return id_ not in self._looked_at and (cached is None or cached.owner != owner)


def _is_doomed_crd(entry: Entry) -> bool:
    return entry.id.group_kind == objects.CRD and not (entry.keep or entry.foreign)


def _place(entry: Entry, doomed_groups: Collection[str]) -> tuple[int, ...]:
    """Sorts highest what is deleted first. `doomed_groups` are the API groups that lose a CRD.

    A CRD that is to be deleted goes right after its own resources, while their controller can still finalize
    those that others have made. A Namespace takes all that it holds along, so it goes last.
    """
    if entry.id.group in doomed_groups:
        rank = 3
    elif _is_doomed_crd(entry):
        rank = 2
    else:
        rank = 0 if entry.id.group_kind in (objects.NAMESPACE, objects.CRD) else 1
    return (rank, *entry.order, steps.tier(entry.id))
