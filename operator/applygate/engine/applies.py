"""Creates the tasks for the objects of a plan: dry runs, applies and drift checks."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

from applygate.actions import compare, outcomes
from applygate.actions.decide import Attempt
from applygate.actions.lists import Lists
from applygate.actions.performer import Performer
from applygate.checks.health import Health
from applygate.engine import drift
from applygate.engine.contract import Policy
from applygate.engine.drift import Drifts
from applygate.engine.ledger import Ledger
from applygate.engine.schedule import Schedule
from applygate.engine.tasks import Finished, Task
from applygate.kube.catalog import LAG_SECONDS
from applygate.model import objects
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.observe.observer import Observer
from applygate.plan import changes, steps

# The API server learns of a new webhook through a watch, so the webhook takes effect a moment later.
_WEBHOOK_SECONDS = 0.5
_POD_RETRY_SECONDS = 5.0


def _decides_admission(id_: ObjectId) -> bool:
    return id_.group == "admissionregistration.k8s.io" or id_.group_kind == objects.NAMESPACE


class Applies:
    """Schedules applies and drift checks, and records each result in the ledger."""

    def __init__(self, ledger: Ledger, schedule: Schedule, observer: Observer) -> None:
        self._ledger = ledger
        self._schedule = schedule
        self._observer = observer
        self._objects = observer.objects
        self._lists = Lists()
        # The Jobs that this process has marked as about to be created, and whether each request was sent.
        self._first_tries: dict[ObjectId, bool] = {}
        self.drifts = Drifts()
        self._changes: list[changes.Change] = []
        self._admission_changed_at = -math.inf
        self._passed: set[ObjectId] = set()  # the objects whose dry run has passed in this attempt
        self._webhooks_live_at = 0.0
        self._pods_due: dict[tuple[ObjectId, str], float] = {}  # when each broken Pod may next be deleted
        self._policy = Policy()

    def begin_attempt(self, policy: Policy) -> None:
        """Forget the results of dry runs and drift checks, which belong to an earlier plan or policy."""
        self.drifts = Drifts()
        self._passed = set()
        self._pods_due = {}
        self._policy = policy
        self._lists = Lists()

    def take_changes(self) -> list[changes.Change]:
        """Return what the applies since the last call have done, without repairs."""
        taken = self._changes
        self._changes = []
        return taken

    def record(self, finished: Finished, planned: Mapping[ObjectId, steps.Step], now: float) -> list[Event]:
        """Record the outcomes of finished applies, dry runs and drift checks, and return their Events."""
        events = []
        entries = self._ledger.entries
        fixed_reasons = set()
        for task, outcome in finished:
            if task.step and task.id in entries:
                succeeded = isinstance(outcome, outcomes.Applied | outcomes.Passed)
                if succeeded and entries[task.id].state == "Failed":
                    fixed_reasons.add(entries[task.id].reason)
                current = task.id in planned and planned[task.id].content_hash == task.step.content_hash
                events += self._record(task.step, outcome, current, now)
        # Objects that fail for one reason often share the cause, such as a missing RoleBinding.
        if fixed_reasons:
            for id_, entry in entries.items():
                if entry.reason in fixed_reasons:
                    self._schedule.retry_now(id_)
        return events

    def _record(self, step: steps.Step, outcome: outcomes.Outcome, current: bool, now: float) -> list[Event]:
        """Record one outcome. `current` is False if the manifest has changed since the task began."""
        id_ = step.id
        ledger = self._ledger
        if isinstance(outcome, outcomes.PodReplacement):
            # A Pod is deleted once in an attempt, or one that comes back at its old revision would loop.
            if current:
                self._pods_due[id_, outcome.pod] = (
                    math.inf if outcome.is_deleted else now + _POD_RETRY_SECONDS
                )
            return [Event(*outcome.event)] if outcome.event else []
        in_doubt = isinstance(outcome, outcomes.ApplyError) and outcome.in_doubt
        if self._first_tries.pop(id_, False) and not in_doubt:
            ledger.forget_create(id_)
        if isinstance(outcome, outcomes.ApplyError):
            if outcome.reason == Reason.ADMISSION_DENIED and now < self._admission_changed_at + LAG_SECONDS:
                outcome = dataclasses.replace(outcome, may_be_lag=True)
            ledger.record_refused(step, outcome, current, now)
            if current:  # a failure that stalls after a while is retried just before that moment
                stalls = ledger.entries[id_].stalls
                latest = math.inf if stalls else ledger.stall_time(id_, outcome.reason)
                self._schedule.back_off(id_, now, latest, stalls)
            return []
        if isinstance(outcome, outcomes.Waiting) and current:
            self._schedule.wait(id_, outcome, now)
            if outcome.event:  # the object was deleted, to be created again
                self._changes.append(changes.of("changed", id_))
            return [Event(*outcome.event)] if outcome.event else []
        self._schedule.forget(id_)
        match outcome:
            case outcomes.Applied():
                return self._record_applied(step, outcome, current, now)
            case outcomes.Passed() if current:
                self._passed.add(id_)
                ledger.clear_stall(id_)
            case outcomes.DriftResult() if current:
                self.drifts.record(id_, outcome, now)
                if outcome.fields_hash is not None:
                    ledger.record_fields(id_, outcome.fields_hash, outcome.values_hash)
        return []

    def _record_applied(
        self, step: steps.Step, applied: outcomes.Applied, current: bool, now: float
    ) -> list[Event]:
        entry = self._ledger.entries[step.id]
        if entry.state != "Applied" and not (applied.foreign and applied.action == "unchanged"):
            # If the values differ from those of the last apply, an earlier try wrote and lost its reply.
            was_written = applied.action == "unchanged" and entry.values_hash not in ("", applied.values_hash)
            action = "changed" if was_written and applied.values_hash else applied.action
            self._changes.append(changes.of(action, step.id, applied.images))
        if applied.action == "changed" and _decides_admission(step.id):
            self._admission_changed_at = now
        self._ledger.record_applied(step, applied, current)
        events = [Event(Reason.SERVER_WARNING, f"{step.id}: {each}") for each in applied.warnings]
        events += (Event(Reason.MANIFEST_WARNING, f"{step.id}: {each}") for each in applied.advice)
        if repaired := self.drifts.repaired(step.id, now, self._policy.removes_additions):
            events.append(Event(Reason.DRIFT_REPAIRED, f"{step.id}: {repaired}"))
        if step.id.group_kind in steps.WEBHOOK_KINDS:
            self._webhooks_live_at = now + _WEBHOOK_SECONDS
        return events

    def trust_unhashed(self) -> None:
        """Store the hash of the live values for entries from applygate 0.1.0, which stored no such hash."""
        for id_, entry in self._ledger.entries.items():
            if not entry.values_hash and entry.state == "Applied" and not entry.foreign:
                cached = self._objects.get(id_)
                if cached and cached.values_hash and cached.fields_hash == entry.fields_hash:
                    self._ledger.record_fields(id_, entry.fields_hash, cached.values_hash)
                    self._ledger.accept_additions(id_, cached.by_hand)

    def inspections(
        self, performer: Performer, suspects: Mapping[ObjectId, steps.Step], now: float
    ) -> list[Task]:
        """Return a drift check for each suspect object that has changed since its last check."""
        tasks: list[Task] = []
        additions: compare.Additions = "Remove" if self._policy.removes_additions else "Report"
        for id_, step in suspects.items():
            cached = self._objects.get(id_)
            entry = self._ledger.entries[id_]
            version = drift.state_to_inspect(entry, cached)
            likely = cached is None or cached.fields_hash != entry.fields_hash
            if self._schedule.is_due(id_, self.drifts.inspect_at(id_, version, likely), now):
                if not tasks:  # the change may come from a new autoscaler, so list autoscalers again
                    self._lists = Lists()
                run = functools.partial(
                    performer.inspect, self._attempt(step, steps.EMPTY, ()), version, entry, additions
                )
                tasks.append(Task(id_, step, run, urgent=True))
        return tasks

    def pod_replacements(
        self, performer: Performer, plan: steps.Plan, health: Mapping[ObjectId, Health], now: float
    ) -> list[Task]:
        """Return a task for each applied StatefulSet that waits for a broken Pod of an abandoned revision."""
        tasks = []
        for id_, found in health.items():
            if not found.broken_pod or id_ not in plan.steps:
                continue
            entry = self._ledger.entries[id_]
            is_ours = entry.state == "Applied" and not entry.foreign
            if is_ours and self._schedule.is_due(id_, self._pods_due.get((id_, found.broken_pod), 0.0), now):
                run = functools.partial(performer.replace_pod, id_, found.broken_pod)
                tasks.append(Task(id_, plan.steps[id_], run, urgent=True))
        return tasks

    def preflight(self, performer: Performer, plan: steps.Plan, now: float) -> list[Task] | None:
        """Return the dry runs that are due in all waves, or None once every dry run has passed."""
        unapplied = {id_ for id_ in plan.steps if self._ledger.entries[id_].state != "Applied"}
        if unapplied <= self._passed:
            return None
        leaving = self._leaving()
        return [
            Task(
                id_,
                step,
                functools.partial(performer.preflight, self._attempt(step, plan, leaving), unapplied),
                is_retry=self._is_retry(id_),
            )
            for id_, step in plan.steps.items()
            if id_ in unapplied and id_ not in self._passed and self._schedule.is_due(id_, 0.0, now)
        ]

    def applies(
        self,
        performer: Performer,
        plan: steps.Plan,
        unblocked: Sequence[steps.Step],
        repair: bool,
        now: float,
    ) -> list[Task]:
        """Return the applies that are due among the unblocked steps. `repair` includes drift repairs."""
        leaving = self._leaving()

        async def apply(step: steps.Step) -> outcomes.Outcome:
            # built here, to use the cache as it is when the task starts
            attempt = self._attempt(step, plan, leaving)
            if step.ttl is not None:
                created = self._ledger.entries[step.id].create_time
                if is_first_try := step.id in self._first_tries:
                    self._first_tries[step.id] = True
                may_have_run = bool(created) and not is_first_try and now >= created + step.ttl
                attempt = dataclasses.replace(attempt, may_create=bool(created), may_have_run=may_have_run)
            return await performer.apply(attempt)

        tasks = []
        for step in unblocked:
            if self._ledger.entries[step.id].state == "Applied":
                at = self.drifts.repair_at(step.id) if repair else None
            else:
                behind_webhook = any(need.group_kind in steps.WEBHOOK_KINDS for need in step.needs)
                at = self._webhooks_live_at if behind_webhook else 0.0
            if self._schedule.is_due(step.id, at, now):
                self._record_create(step, now)
                run = functools.partial(apply, step)
                tasks.append(Task(step.id, step, run, step.id in plan.needed, self._is_retry(step.id)))
        return tasks

    def _record_create(self, step: steps.Step, now: float) -> None:
        """Record in the inventory that a Job with a TTL is about to be created.

        If the reply is lost or the process is killed, the Job may run and be removed without being seen.
        """
        is_absent = self._objects.get(step.id) is None or not self._objects.is_watched(step.id)
        if step.ttl is not None and is_absent and not self._ledger.entries[step.id].create_time:
            self._ledger.record_create(step, now)
            self._observer.forget_ending(step.id)
            self._first_tries[step.id] = False

    def _is_retry(self, id_: ObjectId) -> bool:
        return self._schedule.has_retry(id_) and self._ledger.entries[id_].state == "Failed"

    def _leaving(self) -> list[Entry]:
        return [entry for entry in self._ledger.entries.values() if entry.leaving]

    def _attempt(self, step: steps.Step, plan: steps.Plan, leaving: Sequence[Entry]) -> Attempt:
        entry = self._ledger.entries[step.id]
        if entry.secret and not step.secret:  # the live object still holds values from a Secret source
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
