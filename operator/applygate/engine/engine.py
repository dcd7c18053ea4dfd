"""The engine: one owner's objects, brought in line with a plan one step at a time.

A step writes nothing. It returns the tasks that are due, and its caller starts them once the inventory is
stored. So the inventory always lists an object before it exists, and a kill leaks nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from applygate.actions import decide
from applygate.actions.actor import Claims
from applygate.actions.decide import Mode
from applygate.actions.performer import Performer
from applygate.engine import drift, removals, run_ahead, waves
from applygate.engine.applies import Applies
from applygate.engine.contract import Facts, Permit, Policy, Progress, Stored
from applygate.engine.counted_health import CountedHealth
from applygate.engine.ledger import Ledger
from applygate.engine.prune_limit import PruneLimit
from applygate.engine.recovery import Recovery
from applygate.engine.target import Target
from applygate.engine.tasks import Task, Tasks
from applygate.engine.timetable import Timetable
from applygate.model import inventory, names, times
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle
from applygate.observe import runs
from applygate.plan import steps

# An object that moves between two sets leaves the first a moment before it enters the second.
_MOVE_SECONDS = 1.0


async def _always(has_writes: bool) -> None:
    """The permit of a caller that has nothing to wait for."""


class Engine:
    """Applies, watches, repairs and prunes one owner's objects. `wake` asks its caller for a step."""

    def __init__(
        self,
        target: Target,
        owner: names.Key,
        claims: Claims,
        clock: times.Clock,
        stored: Stored,
        wake: Callable[[], None],
    ) -> None:
        self._target = target
        self._owner = owner
        self._claims = claims
        self._clock = clock
        self.wake = wake
        self._label = names.owner_value(owner)
        self._ledger = Ledger(stored.entries, stored.failures)
        self._observer = target.observer(owner, self, stored.endings)
        self._tasks = Tasks(target.slots, wake)
        self._timetable = Timetable(self._observer.objects, self._tasks.busy)
        self._applies = Applies(self._ledger, self._timetable, self._observer, clock())
        self._removals = removals.Removals(self._ledger, self._timetable, self._observer.objects)
        self._prune_limit = PruneLimit(self._observer.objects)
        self._given: steps.Plan | Obstacle | None = None  # what the last step was given
        self._plan = (
            steps.EMPTY
        )  # the last plan, which objects are still judged by while there is an obstacle
        self._health = CountedHealth(
            self._ledger, self._observer, self._applies, self._timetable, self._label
        )
        self._recovery = Recovery(stored.lost, wake)
        self._from_backup = stored.restored  # until the live objects have been checked against a plan
        self._encoder = inventory.Encoder()
        self._events: list[Event] = []  # since the last step that returned

    @property
    def entries(self) -> Mapping[ObjectId, Entry]:
        """The inventory."""
        return self._ledger.entries

    async def step(self, plan: steps.Plan | Obstacle, policy: Policy, permit: Permit = _always) -> Progress:
        """Book what tasks have finished, take in the plan, observe, and choose the next tasks.

        With an obstacle in place of the plan, objects are only observed. If this raises, call it again.
        """
        now = self._clock()
        ledger = self._ledger
        observer = self._observer
        performer = self._target.performer(self._owner, self._claims, policy.adopt, observer)
        self._timetable.begin_step()
        self._book(now)
        if plan is not self._given or policy.fresh:
            self._begin_attempt(plan, policy, now)
        if policy.may_search and (found := await self._recovery.found(performer, now)):
            for entry in found:
                ledger.recover(entry, idle=self._plan.is_idle(entry))
            ledger.keep(self._plan.left_out)
        await observer.refresh(self._target.account, ledger.entries, ledger.uids, self._plan.steps, now)
        self._applies.trust_unhashed()
        self._restore(policy, has_plan=isinstance(plan, steps.Plan))
        self._health.judge(self._plan, policy, now)

        obstacle = plan if isinstance(plan, Obstacle) else None
        wave = None
        tasks = list[Task]()
        if obstacle is None:
            turns = waves.turns(self._plan.steps, ledger.entries, self._health.counted)
            ledger.record_skipped(turns.skipped)
            wave = turns.wave
            tasks = self._inspections(performer, policy, now)
            obstacle = await permit(self._waits_for_permit(policy))
            if obstacle is None:
                moves_end = self._removals.due_since
                obstacle = await self._prune_limit.obstacle(
                    performer, self.entries, self._plan, policy, moves_end, now
                )
                self._timetable.wake_at(self._prune_limit.again_at, now)
            if obstacle is None and wave is None:
                ledger.record_success()
            if policy.suspended is None:
                due = self._writes_due(performer, policy, turns if obstacle is None else None, now)
                inspected = {task.id for task in tasks}
                tasks += (task for task in due if task.id not in inspected)
        observer.await_kinds(id_ for id_, each in self.entries.items() if each.reason == Reason.UNKNOWN_KIND)
        return self._progress(policy, obstacle, wave, tasks, now)

    def start(self, tasks: Sequence[Task]) -> None:
        """Run a step's tasks in the background. Call it only once that step's inventory is stored."""
        self._tasks.start(tasks)

    def retarget(self, target: Target) -> None:
        """Act as this target's account from now on. Tasks that have not begun are dropped."""
        self._target = target
        self._tasks.abandon()

    def hurry(self, id_: ObjectId) -> None:
        """Try an object again at once, as when another owner is ready to let go of it."""
        self.on_kinds([id_])

    def inherit(self, entries: Iterable[Entry]) -> None:
        """List the objects of an earlier inventory of the same owner. Call it before the first step."""
        for entry in entries:
            self._ledger.recover(entry)

    async def finish(self) -> None:
        """Drop the tasks that have not begun, and wait for the others to end."""
        await self._tasks.finish()

    def close(self) -> None:
        """Cancel all tasks and stop watching. No object is touched."""
        self._tasks.close()
        self._recovery.close()
        self._observer.close()

    # The observer's listener, together with `wake`

    def lists(self, id_: ObjectId) -> bool:
        return id_ in self._ledger.entries

    def on_object(self, id_: ObjectId, matters: bool) -> None:
        followed = (
            id_ in self._timetable.retries
            or id_ in self._applies.drifts.found
            or id_ in self._health.withheld
        )
        if (matters or followed) and id_ not in self._tasks.busy:
            self.wake()

    def on_kinds(self, ids: list[ObjectId]) -> None:
        for id_ in ids:
            self._timetable.retries.hurry(id_)
        self.wake()

    # The parts of a step

    def _book(self, now: float) -> None:
        finished = self._tasks.take()
        if any(self._ledger.has_lost(task.id, outcome) for task, outcome in finished):
            self._recovery.begin()
        # An obstacle starts no task. So these began before it, and their refusals are not why it stalls.
        late = {task.id for task, _ in finished} if isinstance(self._given, Obstacle) else set()
        not_stalled = [id_ for id_ in late & self.entries.keys() if not self.entries[id_].stalls]
        self._events += self._applies.book(finished, self._plan.steps, now)
        for id_ in not_stalled:
            self._ledger.clear_stall(id_)
        self._events += self._removals.book(finished, now)

    def _begin_attempt(self, plan: steps.Plan | Obstacle, policy: Policy, now: float) -> None:
        self._tasks.abandon()
        self._timetable.retries.clear()
        self._applies.begin_attempt(policy)
        self._prune_limit = PruneLimit(self._observer.objects)
        least = 0.0 if policy.deleting else _MOVE_SECONDS
        self._removals.begin_attempt(now + max(least, policy.handover_seconds))
        self._ledger.expect_handover(policy.handover_seconds)
        if policy.fresh:
            self._ledger.begin_attempt(now)
        if isinstance(plan, steps.Plan) and plan is not self._given:
            self._plan = plan
            self._ledger.follow(plan)
            self._applies.wrote = False
            if policy.fresh:
                self._events += (Event(Reason.MANIFEST_WARNING, warning) for warning in plan.warnings)
        self._given = plan

    def _restore(self, policy: Policy, has_plan: bool) -> None:
        """Make pending again what has drifted and the runs that have failed, where the policy asks."""
        if policy.restore or (self._from_backup and has_plan):
            for id_ in self._suspects():
                self._ledger.reapply(id_)
        if policy.restore or self._from_backup:
            for id_ in self.entries:
                if cached := self._observer.objects.get(id_):
                    self._ledger.accept_additions(id_, cached.by_hand)
        # Even with no plan, so that the inventory remembers it across a restart.
        if self._from_backup:
            for id_, entry in self.entries.items():
                cached = self._observer.objects.get(id_)
                if (
                    entry.state == "Applied"
                    and not (entry.foreign or entry.idle)
                    and cached
                    and drift.is_changed(entry, cached)
                ):
                    self._ledger.reapply(id_)
        self._from_backup &= not has_plan
        if policy.fresh and has_plan:  # nothing watches a shared object, and `adopt` may have changed
            for id_, step in self._plan.steps.items():
                if self.entries[id_].foreign and self.entries[id_].state == "Applied" and not step.if_absent:
                    self._ledger.reapply(id_)
        if policy.rerun_failed or policy.rerun_removed:
            self._rerun(policy)

    def _rerun(self, policy: Policy) -> None:
        """Make pending again the failed Jobs and Pods that the policy asks for."""
        observer = self._observer
        for id_, health in observer.health.items():
            entry = self.entries[id_]
            cached = observer.objects.get(id_)
            if id_ in observer.over:
                ending = observer.ending(entry, self._ledger.uids)
                is_due = policy.reruns_removed(ending)
            else:
                is_due = policy.rerun_failed and health.state == "Failed"
            # A delete hook that was corrected is no longer Applied, and has no new release to make it run.
            is_corrected_hook = policy.deleting and cached and id_.group_kind in steps.RUN_KINDS
            if is_due and (decide.is_our_run(entry) or is_corrected_hook):
                self._ledger.reapply(id_, redo=decide.run_id(cached.uid) if cached else "")

    def _waits_for_permit(self, policy: Policy) -> bool:
        """Whether there is a write to make that is no repair of a release which has succeeded."""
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

    def _inspections(self, performer: Performer, policy: Policy, now: float) -> list[Task]:
        # Even where drift is ignored, a release has to know whose health it is about to count.
        suspects = self._suspects() if policy.drift != "Ignore" or not policy.succeeded else {}
        reported = "Ignore" not in (policy.drift, policy.additions)
        if reported or not policy.succeeded:
            objects = self._observer.objects
            suspects |= drift.with_additions(self._plan.steps, self.entries, objects, only_new=not reported)
        # A repair that shows in the watch before it is booked must still be counted as one.
        self._applies.drifts.keep(suspects.keys() | self._tasks.busy, now)
        return self._applies.inspections(performer, suspects, now)

    def _writes_due(
        self, performer: Performer, policy: Policy, turns: waves.Turns | None, now: float
    ) -> list[Task]:
        """The applies and removals that are due. With no `turns`, all but repairs are held back."""
        plan = self._plan
        dry_runs = self._applies.preflight(performer, plan, now) if turns and policy.preflight else None
        open_ = {step.id: step for step in turns.open} if turns and dry_runs is None else {}
        if policy.follows_success and len(open_) < len(plan.steps):
            retry_failed = policy.succeeded and dry_runs is None
            open_ |= waves.repairable(plan.steps, self.entries, self._health.counted, retry_failed)
        # An object that a recreate has deleted is created again, whatever has come up since.
        waits = self._timetable.retries.waits()
        open_ |= {
            id_: plan.steps[id_] for id_, wait in waits.items() if wait.recreating and id_ in plan.steps
        }
        may_run_ahead = turns is not None and turns.wave is not None and dry_runs is None
        stages = run_ahead.stages(plan.steps, self.entries, self._health.counted) if may_run_ahead else []
        open_ |= {step.id: step for stage in stages for step in stage}
        tasks = self._applies.applies(performer, plan, list(open_.values()), policy.drift == "Repair", now)
        tasks = run_ahead.staged(tasks, stages)
        if turns and not policy.repair_only:
            tasks += self._removals_due(performer, policy, all_healthy=turns.wave is None, now=now)
        return [*(dry_runs or ()), *tasks]

    def _removals_due(
        self, performer: Performer, policy: Policy, all_healthy: bool, now: float
    ) -> list[Task]:
        if not any(entry.leaving for entry in self.entries.values()):
            return []
        mode = Mode.DELETE if policy.prune else Mode.ORPHAN
        may_delete = policy.prune
        if policy.prune and now < self._removals.due_since:
            self._timetable.wake_at(self._removals.due_since, now)
            mode = Mode.LOOK
            may_delete = False
        early = self._removals.silent_webhooks(performer, policy.deleting, now) if may_delete else []
        mode = mode if all_healthy else Mode.LOOK
        started = {task.id for task in early}
        in_turn = self._removals.tasks(performer, self._label, mode, self._plan, policy, now)
        return early + [task for task in in_turn if task.id not in started]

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
        cached = ((id_, observer.objects.get(id_)) for id_ in observer.health)
        facts = Facts(
            entries=ledger.entries,
            refusals=ledger.refusals,
            since=ledger.since,
            causes=ledger.causes,
            health=self._health.explained(),
            drifts={}
            if policy.drift == "Ignore"
            else self._applies.drifts.messages(policy.additions != "Ignore"),
            waits=self._timetable.retries.waits(),
            stuck=self._removals.stuck(now),
            suspensions={
                id_: each.suspension[:200] for id_, each in cached if each and each.suspension is not None
            },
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
        return Progress(
            facts=facts,
            inventory=self._encoder.lines(self.entries.values(), endings),
            wave=wave,
            tasks=tasks,
            events=events,
            again_at=times.earliest(self._timetable.again_at, observer.due, self._recovery.again_at),
            idle=not self._tasks.busy,
            wrote=self._applies.wrote,
            removed=self._removals.take_removed(),
            running=runs.unfinished(self._plan.steps, self.entries, observer.objects.get),
        )
