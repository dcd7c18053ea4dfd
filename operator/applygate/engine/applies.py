"""The tasks for objects that are in the plan: dry runs, applies and drift inspections."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

from applygate.actions import compare, outcomes
from applygate.actions.decide import Attempt
from applygate.actions.lists import Lists
from applygate.actions.performer import Performer
from applygate.engine import drift
from applygate.engine.contract import Policy
from applygate.engine.drift import Drifts
from applygate.engine.ledger import Ledger
from applygate.engine.old_statuses import OldStatuses
from applygate.engine.tasks import Finished, Task
from applygate.engine.timetable import Timetable
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.observe.observer import Observer
from applygate.plan import steps

# The API server hears of a new webhook through a watch of its own.
_WEBHOOK_SECONDS = 0.5


class Applies:
    """Chooses those tasks when they are due, and books their outcomes."""

    def __init__(self, ledger: Ledger, timetable: Timetable, observer: Observer, now: float) -> None:
        self._ledger = ledger
        self._timetable = timetable
        self._observer = observer
        self._objects = observer.objects
        self._lists = Lists()
        # The Jobs whose create this process has just recorded, each with whether it has been sent.
        self._first_tries: dict[ObjectId, bool] = {}
        self.drifts = Drifts()
        self.old_statuses = OldStatuses(ledger, now)
        self.wrote = False  # an object has been changed, other than by a repair; the engine resets it
        self._passed: set[ObjectId] = set()  # by preflight, in this attempt
        self._webhooks_live_at = 0.0
        self._policy = Policy()

    def begin_attempt(self, policy: Policy) -> None:
        """Forget what dry runs have shown, as they were of another plan or policy."""
        self.drifts = Drifts()
        self._passed = set()
        self._policy = policy
        self._lists = Lists()

    def book(self, finished: Finished, planned: Mapping[ObjectId, steps.Step], now: float) -> list[Event]:
        """Take in the outcomes of its own tasks among these, and give the Events that they are worth."""
        events = []
        entries = self._ledger.entries
        cured = set()
        for task, outcome in finished:
            if task.step and task.id in entries:
                if (
                    isinstance(outcome, outcomes.Applied | outcomes.Passed)
                    and entries[task.id].state == "Failed"
                ):
                    cured.add(entries[task.id].reason)
                current = task.id in planned and planned[task.id].content_hash == task.step.content_hash
                events += self._book(task.step, outcome, current, now)
        # What has cured one failure has often cured all of its kind.
        if cured:
            for id_ in (id_ for id_, each in entries.items() if each.reason in cured):
                self._timetable.retries.hurry(id_)
        return events

    def _book(self, step: steps.Step, outcome: outcomes.Outcome, current: bool, now: float) -> list[Event]:
        """Unless `current`, the step has changed since its task began."""
        id_ = step.id
        ledger = self._ledger
        timetable = self._timetable
        in_doubt = isinstance(outcome, outcomes.Refused) and outcome.in_doubt
        if self._first_tries.pop(id_, False) and not in_doubt:
            ledger.forget_create(id_)
        if isinstance(outcome, outcomes.Refused):
            ledger.record_refused(step, outcome, current, now)
            if current:  # what stalls with time is tried once more just before it does
                stalls = ledger.entries[id_].stalls
                latest = math.inf if stalls else ledger.stall_time(id_, outcome.reason)
                timetable.back_off(id_, now, latest, stalls)
            return []
        if isinstance(outcome, outcomes.Waiting) and current:
            timetable.wait(id_, outcome, now)
            self.wrote |= outcome.event is not None  # it was deleted, to be created again
            return [Event(*outcome.event)] if outcome.event else []
        timetable.retries.forget(id_)
        match outcome:
            case outcomes.Applied():
                return self._book_applied(step, outcome, current, now)
            case outcomes.Passed() if current:
                self._passed.add(id_)
                ledger.clear_stall(id_)
            case outcomes.Inspected() if current:
                self.drifts.record(id_, outcome, now)
                if outcome.fields_hash is not None:
                    ledger.record_fields(id_, outcome.fields_hash, outcome.values_hash)
        return []

    def _book_applied(
        self, step: steps.Step, applied: outcomes.Applied, current: bool, now: float
    ) -> list[Event]:
        self.wrote |= current and not applied.foreign and self._ledger.entries[step.id].state != "Applied"
        self._ledger.record_applied(step, applied, current)
        if applied.old_status:
            self.old_statuses.note(step.id, applied.old_status, now)
        events = [Event(Reason.SERVER_WARNING, f"{step.id}: {each}") for each in applied.warnings]
        events += (Event(Reason.MANIFEST_WARNING, f"{step.id}: {each}") for each in applied.advice)
        if repaired := self.drifts.repaired(step.id, now, self._policy.removes_additions):
            events.append(Event(Reason.DRIFT_REPAIRED, f"{step.id}: {repaired}"))
        if step.id.group_kind in steps.WEBHOOK_KINDS:
            self._webhooks_live_at = now + _WEBHOOK_SECONDS
        return events

    def trust_unhashed(self) -> None:
        """Take the live values as the applied ones where an earlier operator stored no hash of them."""
        for id_, entry in self._ledger.entries.items():
            if not entry.values_hash and entry.state == "Applied" and not entry.foreign:
                cached = self._objects.get(id_)
                if cached and cached.values_hash and cached.fields_hash == entry.fields_hash:
                    self._ledger.record_fields(id_, entry.fields_hash, cached.values_hash)
                    self._ledger.accept_additions(id_, cached.by_hand)

    def inspections(
        self, performer: Performer, suspects: Mapping[ObjectId, steps.Step], now: float
    ) -> list[Task]:
        """An inspection for each suspect that has changed since its last one."""
        tasks: list[Task] = []
        additions: compare.Additions = "Remove" if self._policy.removes_additions else "Report"
        for id_, step in suspects.items():
            cached = self._objects.get(id_)
            entry = self._ledger.entries[id_]
            version = drift.state_to_inspect(entry, cached)
            likely = cached is None or cached.fields_hash != entry.fields_hash
            if self._timetable.is_due(id_, self.drifts.inspect_at(id_, version, likely), now):
                if not tasks:  # the change may be that of a new autoscaler
                    self._lists = Lists()
                run = functools.partial(
                    performer.inspect, self._attempt(step, steps.EMPTY, ()), version, entry, additions
                )
                tasks.append(Task(id_, step, run, urgent=True))
        return tasks

    def preflight(self, performer: Performer, plan: steps.Plan, now: float) -> list[Task] | None:
        """The dry runs that are due, in every wave. None once every change has passed."""
        coming = {id_ for id_ in plan.steps if self._ledger.entries[id_].state != "Applied"}
        if coming <= self._passed:
            return None
        leaving = self._leaving()
        return [
            Task(
                id_,
                step,
                functools.partial(performer.preflight, self._attempt(step, plan, leaving), coming),
                is_retry=self._is_retry(id_),
            )
            for id_, step in plan.steps.items()
            if id_ in coming and id_ not in self._passed and self._timetable.is_due(id_, 0.0, now)
        ]

    def applies(
        self, performer: Performer, plan: steps.Plan, open_: Sequence[steps.Step], repair: bool, now: float
    ) -> list[Task]:
        """The applies that are due among the steps whose turn it is, with repairs if those are wanted."""
        leaving = self._leaving()

        async def apply(step: steps.Step) -> outcomes.Outcome:
            attempt = self._attempt(step, plan, leaving)  # with the cache as it is when the task starts
            if step.ttl is not None:
                created = self._ledger.entries[step.id].create_time
                if is_first_try := step.id in self._first_tries:
                    self._first_tries[step.id] = True
                may_have_run = bool(created) and not is_first_try and now >= created + step.ttl
                attempt = dataclasses.replace(attempt, may_create=bool(created), may_have_run=may_have_run)
            return await performer.apply(attempt)

        tasks = []
        for step in open_:
            if self._ledger.entries[step.id].state == "Applied":
                at = self.drifts.repair_at(step.id) if repair else None
            else:
                behind_webhook = any(need.group_kind in steps.WEBHOOK_KINDS for need in step.needs)
                at = self._webhooks_live_at if behind_webhook else 0.0
            if self._timetable.is_due(step.id, at, now):
                self._record_create(step, now)
                run = functools.partial(apply, step)
                tasks.append(Task(step.id, step, run, step.id in plan.needed, self._is_retry(step.id)))
        return tasks

    def _record_create(self, step: steps.Step, now: float) -> None:
        """Have the inventory say that a Job with a TTL is being created, before the request is sent.

        If the reply is lost or the process is killed, the Job may run and vanish unseen.
        """
        is_absent = self._objects.get(step.id) is None or not self._objects.is_watched(step.id)
        if step.ttl is not None and is_absent and not self._ledger.entries[step.id].create_time:
            self._ledger.record_create(step, now)
            self._observer.forget_ending(step.id)
            self._first_tries[step.id] = False

    def _is_retry(self, id_: ObjectId) -> bool:
        return id_ in self._timetable.retries and self._ledger.entries[id_].state == "Failed"

    def _leaving(self) -> list[Entry]:
        return [entry for entry in self._ledger.entries.values() if entry.leaving]

    def _attempt(self, step: steps.Step, plan: steps.Plan, leaving: Sequence[Entry]) -> Attempt:
        entry = self._ledger.entries[step.id]
        if entry.secret and not step.secret:  # the live values still are
            step = dataclasses.replace(step, secret=True)
        return Attempt(
            step,
            cached=self._objects.get(step.id),
            last=self._ledger.refusals.get(step.id),
            redo=entry.redo,
            remove_additions=self._policy.removes_additions,
            leaving=leaving,
            planned=plan.steps,
            lists=self._lists,
            had_zero_replicas=entry.zero_replicas if entry.fields_hash else None,
        )
