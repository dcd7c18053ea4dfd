"""The engine, which brings the objects of one set in line with a plan, one step at a time.

A step writes nothing. It returns the tasks that are due, and the caller starts them once the inventory is
stored. So the inventory lists an object before the object exists, and a killed process leaks nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from applygate.actions import decide
from applygate.actions.actor import Actor, Adopt, Claims
from applygate.actions.performer import Performer
from applygate.engine import drift, reapply, waves
from applygate.engine.applies import Applies
from applygate.engine.contract import Facts, NewAttempt, Permit, Policy, Progress, Stored
from applygate.engine.health import ReleaseHealth
from applygate.engine.ledger import Ledger
from applygate.engine.prune_limit import PruneLimit
from applygate.engine.recovery import Recovery
from applygate.engine.removals import Removals
from applygate.engine.schedule import Schedule
from applygate.engine.tasks import Task, Tasks
from applygate.kube.access import Account
from applygate.model import inventory, names, times
from applygate.model.inventory import Entry
from applygate.model.limiter import FairLimiter
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle
from applygate.observe import runs
from applygate.observe.cache import Cache
from applygate.observe.observer import Listener, Observer
from applygate.plan import changes, steps
from applygate.probes.tools import ProbeTools


@dataclass(frozen=True)
class Environment:
    """An engine's access to the cluster. The engines of a process share everything but the account."""

    tools: ProbeTools
    cache: Cache
    claims: Claims
    limiter: FairLimiter  # limits the tasks that run at once
    account: Account
    on_apply: Callable[[float], None] = lambda seconds: None  # called with the duration of each apply

    def observer(
        self, owner: names.Key, listener: Listener, endings: Mapping[ObjectId, inventory.Outcome]
    ) -> Observer:
        """Create the observer of a set's objects."""
        return Observer(self.tools, self.cache, names.owner_value(owner), listener, endings)

    def performer(self, owner: names.Key, adopt: Adopt, observer: Observer) -> Performer:
        """Create the writer of a set's objects, which passes each reply on to the observer."""
        actor = Actor(self.tools.cluster, self.claims, owner, self.account, adopt, observer.put)
        return Performer(actor, self.on_apply)


async def _always(has_writes: bool) -> None:
    """Permit every write."""


class Engine:
    """Applies, watches, repairs and prunes the objects of one set. `wake` asks the caller for a step."""

    def __init__(
        self, environment: Environment, owner: names.Key, stored: Stored, wake: Callable[[], None]
    ) -> None:
        self._environment = environment
        self._owner = owner
        self.wake = wake
        self._ledger = Ledger(stored.entries, stored.failures)
        self._observer = environment.observer(owner, self, stored.endings)
        self._recovery = Recovery(stored.lost, stored.restored, wake)

        self._tasks = Tasks(environment.limiter, wake)
        self._schedule = Schedule(self._observer.objects, self._tasks.busy)
        self._applies = Applies(self._ledger, self._schedule, self._observer)
        self._removals = Removals(self._ledger, self._schedule, self._observer.objects)
        self._prune_limit = PruneLimit(self._observer.objects)
        self._health = ReleaseHealth(self._ledger, self._observer, self._schedule, self._label)

        self._given: steps.Plan | Obstacle | None = None  # the argument of the last step
        self._plan = steps.EMPTY  # the last plan, whose health checks still count during an obstacle
        self._events: list[Event] = []  # since the last step that returned

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        """The inventory."""
        return self._ledger.entries

    @property
    def _label(self) -> str:
        return names.owner_value(self._owner)

    async def step(
        self,
        plan: steps.Plan | Obstacle,
        policy: Policy,
        attempt: NewAttempt | None = None,
        permit: Permit = _always,
    ) -> Progress:
        """Record the finished tasks, follow the plan, observe the objects, and return the next tasks.

        With an Obstacle in place of a plan, objects are only observed. `attempt` begins a new attempt with
        this step. If the step raises, call it again with the same arguments.
        """
        now = self._environment.tools.clock()
        ledger = self._ledger
        observer = self._observer
        performer = self._environment.performer(self._owner, policy.adopt, observer)
        self._schedule.again_at = None
        self._record_outcomes(now)
        if attempt or plan is not self._given:
            self._start_over(plan, policy, attempt is not None, now)
        if policy.may_search and (found := await self._recovery.found(performer, now)):
            for entry in found:
                ledger.recover(entry, idle=self._plan.is_idle(entry))
            ledger.keep(self._plan.left_out)
        known_unserved = observer.unserved
        await observer.refresh(self._environment.account, ledger.entries, ledger.uids, self._plan.steps, now)
        for id_, warning in observer.unserved.items():
            if id_ not in known_unserved:
                self._events.append(Event(Reason.MANIFEST_WARNING, f"{id_}: {warning}"))
        self._applies.trust_unhashed()
        if attempt:
            self._reapply(attempt, policy.deleting)
        if self._recovery.is_from_backup:
            self._compare_with_backup()
        self._health.update(self._plan, self._applies.drifts.found, policy.succeeded, now)

        obstacle = plan if isinstance(plan, Obstacle) else None
        wave = None
        tasks = list[Task]()
        if obstacle is None:
            state = waves.state_of(self._plan.steps, ledger.entries, self._health.counted, policy.unawaited)
            ledger.record_skipped(state.skipped)
            wave = state.wave
            tasks = self._drift_checks(performer, policy, now)
            obstacle = await permit(self._has_new_writes(policy))
            if obstacle is None:
                obstacle = await self._prune_limit.obstacle(
                    performer, self.entries, self._plan, policy, self._removals.due_since, now
                )
                self._schedule.wake_at(self._prune_limit.again_at, now)
            if obstacle is None and wave is None:
                ledger.record_success()
            if policy.suspended is None:
                writes = self._writes(performer, policy, state if obstacle is None else None, now)
                being_checked = {task.id for task in tasks}
                tasks += (task for task in writes if task.id not in being_checked)
        observer.await_kinds(id_ for id_, each in self.entries.items() if each.reason == Reason.UNKNOWN_KIND)
        return self._progress(policy, obstacle, wave, tasks, now)

    def start(self, tasks: Sequence[Task]) -> None:
        """Run a step's tasks in the background. Store the step's inventory first."""
        self._tasks.start(tasks)

    def use(self, environment: Environment) -> None:
        """Act as another service account from now on. Tasks that have not begun are dropped."""
        self._environment = environment
        self._tasks.abandon()

    def retry_now(self, id_: ObjectId) -> None:
        """End an object's back-off, as when another set is ready to give up the object."""
        self.on_kinds([id_])

    def inherit(self, entries: Iterable[Entry]) -> None:
        """Add the entries of an earlier inventory of the same set. Call before the first step."""
        for entry in entries:
            self._ledger.recover(entry)

    async def finish(self) -> None:
        """Drop the tasks that have not begun, and wait for the running tasks."""
        await self._tasks.finish()

    def close(self) -> None:
        """Cancel all tasks and stop watching. No object is changed."""
        self._tasks.close()
        self._recovery.close()
        self._observer.close()

    # These methods and `wake` make the engine the observer's Listener.

    def lists(self, id_: ObjectId) -> bool:
        """Return whether the inventory has an object."""
        return id_ in self._ledger.entries

    def on_object(self, id_: ObjectId, matters: bool) -> None:
        """Ask for a step after a change that matters, or after any change to an object that is awaited."""
        is_awaited = (
            self._schedule.has_retry(id_) or id_ in self._applies.drifts.found or id_ in self._health.withheld
        )
        if (matters or is_awaited) and id_ not in self._tasks.busy:
            self.wake()

    def on_kinds(self, ids: list[ObjectId]) -> None:
        """Retry objects whose kind may now be served."""
        for id_ in ids:
            self._schedule.retry_now(id_)
        self.wake()

    def _record_outcomes(self, now: float) -> None:
        finished = self._tasks.take()
        if any(self._ledger.has_lost(task.id, outcome) for task, outcome in finished):
            self._recovery.begin()
        # No task starts during an obstacle. So these tasks are older, and must not be why the set stalls.
        late = {task.id for task, _ in finished} if isinstance(self._given, Obstacle) else set()
        not_stalled = [id_ for id_ in late & self.entries.keys() if not self.entries[id_].stalls]
        self._events += self._applies.record(finished, self._plan.steps, now)
        for id_ in not_stalled:
            self._ledger.clear_stall(id_)
        self._events += self._removals.record(finished, now)

    def _start_over(
        self, plan: steps.Plan | Obstacle, policy: Policy, is_new_attempt: bool, now: float
    ) -> None:
        """Drop the tasks, back-offs and dry runs of the last plan or attempt, and follow this plan."""
        self._tasks.abandon()
        self._schedule.clear()
        self._applies.begin_attempt(policy)
        self._removals.begin_attempt(policy, now)
        self._prune_limit = PruneLimit(self._observer.objects)
        self._ledger.expect_handover(policy.handover_seconds)
        if is_new_attempt:
            self._ledger.begin_attempt(now)
        if isinstance(plan, steps.Plan) and plan is not self._given:
            self._plan = plan
            self._ledger.follow(plan)
            if is_new_attempt:
                self._events += (Event(Reason.MANIFEST_WARNING, warning) for warning in plan.warnings)
        self._given = plan

    def _reapply(self, attempt: NewAttempt, deleting: bool) -> None:
        """Mark as Pending the unchanged objects that a new attempt applies again."""
        observer = self._observer
        suspects = self._suspects() if attempt.repair_drift else {}
        planned = self._plan.steps if self._given is self._plan else {}
        for id_, entry in self.entries.items():
            live = observer.objects.get(id_)
            health = observer.health.get(id_)
            is_over = health is not None and id_ in observer.over
            seen = reapply.Observation(
                may_have_drifted=id_ in suspects,
                is_over=is_over,
                ending=observer.ending(entry, self._ledger.uids) if is_over else None,
                has_failed=health is not None and health.state == "Failed",
            )
            is_delete_hook = deleting and live is not None and id_.group_kind in steps.RUN_KINDS
            if decision := reapply.decide_for(entry, planned.get(id_), seen, attempt, is_delete_hook):
                self._ledger.reapply(id_, decide.run_id(live.uid) if decision == "Rerun" and live else "")
            if live and attempt.repair_drift:
                self._ledger.accept_additions(id_, live.by_hand)

    def _compare_with_backup(self) -> None:
        """Mark as Pending the objects that differ from an inventory that was restored from a backup.

        Without a plan this is done as far as possible, so that the stored inventory has the result.
        """
        has_plan = self._given is self._plan
        suspects = self._suspects() if has_plan else {}
        for id_, entry in self.entries.items():
            live = self._observer.objects.get(id_)
            is_ours = entry.state == "Applied" and not entry.foreign and not entry.idle
            if id_ in suspects or (is_ours and live and drift.is_changed(entry, live)):
                self._ledger.reapply(id_)
            if live:
                self._ledger.accept_additions(id_, live.by_hand)
        self._recovery.is_from_backup = not has_plan

    def _has_new_writes(self, policy: Policy) -> bool:
        """Return whether a write is due, not counting repairs of a release that has succeeded."""
        states = {each.state for each in self.entries.values() if not each.idle}
        if policy.succeeded:
            return bool(states & {"Pending", "Skipped"})
        repairs = policy.drift == "Repair" and self._applies.drifts.has_repairs
        return repairs or bool(states - {"Applied"})

    def _suspects(self) -> dict[ObjectId, steps.Step]:
        observer = self._observer
        return drift.suspects(
            self._plan.steps, self.entries, observer.objects, observer.health, observer.over, self._label
        )

    def _drift_checks(self, performer: Performer, policy: Policy, now: float) -> list[Task]:
        # Even if drift is ignored, a release in progress must not count the health of other content.
        suspects = self._suspects() if policy.drift != "Ignore" or not policy.succeeded else {}
        reported = "Ignore" not in (policy.drift, policy.additions)
        if reported or not policy.succeeded:
            objects = self._observer.objects
            suspects |= drift.with_additions(self._plan.steps, self.entries, objects, only_new=not reported)
        # The watch may show a repair before its task has ended, and the task must still count as a repair.
        self._applies.drifts.keep(suspects.keys() | self._tasks.busy, now)
        return self._applies.inspections(performer, suspects, now)

    def _writes(
        self, performer: Performer, policy: Policy, state: waves.WaveState | None, now: float
    ) -> list[Task]:
        """Return the dry runs, applies and removals that are due. Without `state`, return only repairs."""
        plan = self._plan
        dry_runs = self._applies.preflight(performer, plan, now) if state and policy.preflight else None
        unblocked = {step.id: step for step in state.unblocked} if state and dry_runs is None else {}
        if policy.follows_success and len(unblocked) < len(plan.steps):
            retry_failed = policy.succeeded and dry_runs is None
            unblocked |= waves.repairable(plan.steps, self.entries, self._health.counted, retry_failed)
        # An object that a recreate has deleted is created again, whatever has happened since.
        for id_, wait in self._schedule.waits().items():
            if wait.recreating and id_ in plan.steps:
                unblocked[id_] = plan.steps[id_]
        tasks = self._applies.applies(
            performer, plan, list(unblocked.values()), policy.drift == "Repair", now
        )
        if state and dry_runs is None and policy.replaces_pods:
            being_applied = {task.id for task in tasks}
            replacements = self._applies.pod_replacements(performer, plan, self._health.counted, now)
            tasks += (task for task in replacements if task.id not in being_applied)
        if state and not policy.repair_only:
            tasks += self._removals.tasks(performer, self._label, plan, policy, state.wave is None, now)
        return [*(dry_runs or ()), *tasks]

    def _progress(
        self,
        policy: Policy,
        obstacle: Obstacle | None,
        wave: inventory.Wave | None,
        tasks: list[Task],
        now: float,
    ) -> Progress:
        ledger = self._ledger
        observer = self._observer
        suspensions = {}
        for id_ in observer.health:
            if (live := observer.objects.get(id_)) and live.suspension is not None:
                suspensions[id_] = live.suspension[:200]
        drifts = (
            {} if policy.drift == "Ignore" else self._applies.drifts.messages(policy.additions != "Ignore")
        )
        facts = Facts(
            entries=ledger.entries,
            refusals=ledger.refusals,
            since=ledger.since,
            causes=ledger.causes,
            health=self._health.explained(),
            drifts=drifts,
            unserved=observer.unserved,
            waits=self._schedule.waits(),
            stuck=self._removals.stuck(now),
            suspensions=suspensions,
            obstacle=obstacle,
            suspended=policy.suspended,
            deleting=policy.deleting,
            unfixed=ledger.unfixed,
            unsearched=self._recovery.problem,
            by_command=isinstance(self._owner, names.CommandKey),
        )
        endings = {
            id_: ending
            for id_, each in self.entries.items()
            if (ending := observer.ending(each, ledger.uids))
        }
        events = self._events
        self._events = []
        removed = self._removals.take_removed()
        pruned = (changes.of("pruned", entry.id) for entry, fate in removed if fate == Reason.PRUNED)
        return Progress(
            facts=facts,
            inventory=ledger.encode(endings),
            wave=wave,
            tasks=tasks,
            events=events,
            again_at=times.earliest(self._schedule.again_at, observer.due, self._recovery.again_at),
            idle=not self._tasks.busy,
            changes=[*self._applies.take_changes(), *pruned],
            removed=removed,
            running=runs.unfinished(self._plan.steps, self.entries, observer.objects.get),
        )
