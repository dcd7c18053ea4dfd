"""Runs the engine for a command until the release has succeeded, has failed or has timed out."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from applygate.checks import health
from applygate.claims.inventory_secret import Record
from applygate.cli import terminal
from applygate.cli.apply import records
from applygate.cli.apply.connection import Session
from applygate.cli.apply.lock import InventoryLock
from applygate.cli.apply.planning import PlannedRelease
from applygate.cli.output.report import Report
from applygate.engine.contract import Facts, NewAttempt, Progress
from applygate.engine.engine import Engine, Environment
from applygate.kube.errors import ApiError
from applygate.model import times
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.plan import archives, changes, steps

_RETRY_SECONDS = 1.0
_OUTAGE_SECONDS = 30.0
_PARTING_SECONDS = 3.0
_RECREATE_SECONDS = 120.0  # how long past the timeout a deleted object may take to be created again

# How long an error that may go away is retried, once nothing is in progress that could fix the error.
_ERROR_SECONDS = 3.0
_UNAVAILABLE_SECONDS = 30.0  # a webhook's certificate is often injected well after its Pod is ready


class Limits(NamedTuple):
    """The flags that limit a run."""

    timeout: str  # as typed
    seconds: float  # with 0, only the writes that are due at once are made
    wait: bool = True


class RunResult(NamedTuple):
    """How a run has ended."""

    succeeded: bool
    report: Report


class Run:
    """Runs one engine to the end. `held` is the set's locked inventory, or None without `--set`."""

    def __init__(
        self,
        session: Session,
        environment: Environment,
        planned: PlannedRelease,
        record: Record,
        held: InventoryLock | None,
        limits: Limits,
    ) -> None:
        self._key = session.key
        self._plan = planned.plan
        self._held = held
        self._kept = planned.kept
        self._woken = asyncio.Event()
        self._engine = Engine(environment, session.key, record.stored, self._woken.set)
        self._attempt = planned.attempt
        self._history = planned.history
        self._stored = record.status
        unawaited = frozenset() if limits.wait else _unawaited(planned.plan)
        # Only a prune needs the health of the objects that are not waited for.
        self._unobserved = frozenset() if _prunes(planned.plan, record.stored.entries) else unawaited
        self._limits = limits
        self._given = _skipping_health(planned.plan, self._unobserved)
        self._policy = replace(planned.policy, repair_only=bool(self._unobserved), unawaited=unawaited)
        self._removed: dict[ObjectId, tuple[Entry, Reason]] = {}
        self._actions: dict[str, changes.Action] = {}
        self._warned = set(planned.plan.warnings)  # already printed when the plan was built
        self._retried_at = time.time()
        self._retries = session.cluster.client.retries

    async def until_over(self, show: Callable[[Report], None]) -> RunResult:
        """Run to the end, and call `show` with each report but the last."""
        limits = self._limits
        detector = _EndDetector(self._plan, limits.wait, time.time())
        deadline = time.time() + limits.seconds
        progress = await self._step(self._attempt)
        while True:
            now = time.time()
            report = self._report(progress.facts)
            if obstacle := progress.facts.obstacle:
                # A refused release changes nothing, not even the inventory.
                if obstacle.stalls or (limits.seconds and now >= deadline):
                    return RunResult(False, report)
                await self._pause(progress, deadline if limits.seconds else None)
                progress = await self._step(None)
                continue
            if (succeeded := detector.outcome(progress, report.ready, now)) is not None:
                return await self._conclude(progress, progress.facts, succeeded)
            is_recreating = any(wait.recreating for wait in progress.facts.waits.values())
            ends_at = deadline + _RECREATE_SECONDS if is_recreating else deadline
            if self._retries and limits.seconds:
                self._retries.deadline = ends_at
            if now >= ends_at and (limits.seconds or (progress.idle and not progress.tasks)):
                return await self._conclude(
                    progress, replace(progress.facts, timed_out=limits.timeout), False
                )
            await self._store(progress)
            self._engine.start(progress.tasks)
            show(report)
            await self._pause(progress, ends_at if limits.seconds else None)
            progress = await self._step(None)

    async def stop(self) -> bool:
        """Start no more writes. Returns whether the writes in flight have ended."""
        try:
            await asyncio.wait_for(self._engine.finish(), _PARTING_SECONDS)
        except TimeoutError:
            return False
        finally:
            self._engine.close()
        return True

    def _report(self, facts: Facts) -> Report:
        actions = None if self._policy.deleting else self._actions
        return records.report_of(self._key, facts, self._history, self._removed, actions)

    async def _step(self, attempt: NewAttempt | None) -> Progress:
        """Step the engine, retrying through a short outage of the API server."""
        began = time.monotonic()
        while True:
            if self._held and self._held.lost:
                raise self._held.lost
            self._woken.clear()
            try:
                progress = await self._engine.step(self._given, self._policy, attempt)
                break
            except ApiError as error:
                is_outage = error.code in (0, 429) or error.code >= 500
                is_late = self._retries and self._retries.is_late
                if not is_outage or is_late or time.monotonic() > began + _OUTAGE_SECONDS:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        if not self._policy.deleting:
            self._history = self._history.with_changes(progress.changes)
        for change in progress.changes:
            if change.action != "unchanged":  # the first action counts: a recreated object has changed
                self._actions.setdefault(change.subject, change.action)
        self._removed |= {entry.id: (entry, fate) for entry, fate in progress.removed}
        for event in progress.events:
            if event.warning and event.reason != Reason.ORPHANED and event.message not in self._warned:
                self._warned.add(event.message)
                terminal.complain("warning", event.message)
        return _without_health(progress, self._unobserved)

    async def _conclude(self, progress: Progress, facts: Facts, succeeded: bool) -> RunResult:
        report = self._report(facts)
        if not self._policy.deleting:
            self._history = self._history.with_outcome(report.ready, not succeeded, report.message)
            # A run with --no-wait also counts as an install, so the next run is an upgrade.
            await self._store(progress, installs_it=succeeded)
        else:
            await self._store(progress)
        return RunResult(succeeded, self._report(facts))

    async def _store(self, progress: Progress, installs_it: bool = False) -> None:
        """Write the inventory if it has changed. No task may start before the write."""
        if self._held:
            installed = self._history.installed(installs_it or self._stored.get("installed"))
            status = records.status(progress, self._plan, self._history, installed)
            if not installs_it:  # a failed release must not drop the running release's delete hooks
                status |= {key: self._stored[key] for key in archives.HOOK_FIELDS if key in self._stored}
            status |= self._kept
            if status != self._stored:
                await self._held.store(status)
                self._stored = status

    async def _pause(self, progress: Progress, deadline: float | None) -> None:
        """Wait until the next step is due. Errors are retried every second, since a person is waiting."""
        facts = progress.facts
        failed = [id_ for id_, each in facts.entries.items() if each.state == "Failed" and not each.stalls]
        failed += facts.stuck
        retry_at = self._retried_at + _RETRY_SECONDS if failed else None
        until = times.earliest(progress.again_at, deadline, retry_at)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), until and until - time.time())
        if retry_at and time.time() >= retry_at:
            self._retried_at = time.time()
            for id_ in failed:
                self._engine.retry_now(id_)


class _EndDetector:
    """Decides when a command's run is over. Unlike the operator, a command cannot retry for ever.

    Unless `wait`, the health of the last wave is not waited for. Hooks always are, as under Helm.
    """

    def __init__(self, plan: steps.Plan, wait: bool, now: float) -> None:
        self._wait = wait
        self._hooks = [id_ for id_, step in plan.steps.items() if step.order.phase]
        self._in_progress_at = now  # when something was last in progress

    def outcome(self, progress: Progress, ready: bool, now: float) -> bool | None:
        """Return whether the run has succeeded, or None if the run must go on."""
        facts = progress.facts
        retry_period = _retry_period(facts)
        if retry_period is None or self._is_under_way(facts):
            self._in_progress_at = now
        if progress.tasks or not progress.idle:
            return None
        if (
            facts.deleting
            and progress.wave is None
            and not any(each.leaving for each in facts.entries.values())
        ):
            return True
        if ready:
            return True
        if any(wait.recreating for wait in facts.waits.values()):
            return None
        if any(wait.held and not wait.settled for wait in facts.waits.values()):
            return False
        if _has_pending_objects(facts):
            return None
        if _is_stalled(facts):
            return False
        if retry_period is not None:
            return False if now >= self._in_progress_at + retry_period else None
        # Pruning starts only once all objects are healthy, and is then completed even without `wait`.
        return None if self._wait or progress.wave is None or self._awaits_hook(facts) else True

    def _awaits_hook(self, facts: Facts) -> bool:
        return any(id_ not in facts.health or facts.health[id_].state != "Current" for id_ in self._hooks)

    def _is_under_way(self, facts: Facts) -> bool:
        starting = any(each.state == "InProgress" for each in facts.health.values())
        return _has_pending_objects(facts) or (starting and self._wait)


def _has_pending_objects(facts: Facts) -> bool:
    """Return whether an object is still to be applied. A failed object may be waiting to be replaced."""
    planned = (entry for entry in facts.entries.values() if entry.is_planned)
    return any(entry.state == "Pending" or entry.id in facts.waits for entry in planned)


def _is_stalled(facts: Facts) -> bool:
    failed = (id_ for id_, each in facts.health.items() if each.state == "Failed")
    return any(facts.entries[id_].state == "Applied" for id_ in failed) or any(
        entry.stalls for entry in facts.entries.values()
    )


def _retry_period(facts: Facts) -> float | None:
    """Return how long to keep retrying the current errors, or None if there is no error."""
    outages = [each.reason == Reason.UNAVAILABLE for each in facts.entries.values() if each.state == "Failed"]
    outages += (not each.lasting for each in facts.stuck.values())
    if not outages:
        return None
    return _UNAVAILABLE_SECONDS if all(outages) else _ERROR_SECONDS


def _prunes(plan: steps.Plan, before: Iterable[Entry]) -> bool:
    return any(each.id not in plan.steps and not plan.is_idle(each) for each in before)


def _unawaited(plan: steps.Plan) -> frozenset[ObjectId]:
    """Return the objects that `--no-wait` does not wait for: those of the last wave that nothing needs."""
    orders = (step.order for step in plan.steps.values())
    last = max((order.phase_and_wave for order in orders if not order.phase), default=None)
    return frozenset(
        id_
        for id_, step in plan.steps.items()
        if step.order.phase_and_wave == last
        and id_ not in plan.needed
        and id_.group_kind not in health.STATUSLESS
    )


def _skipping_health(plan: steps.Plan, ids: Collection[ObjectId]) -> steps.Plan:
    """Return the plan with these objects counting as healthy once they are applied."""
    return replace(plan, steps=plan.steps | {id_: replace(plan.steps[id_], skip_health=True) for id_ in ids})


def _without_health(progress: Progress, ids: Collection[ObjectId]) -> Progress:
    """Remove these objects' health from a step's result, since that health was never observed."""
    found = {id_: each for id_, each in progress.facts.health.items() if id_ not in ids}
    wave = progress.wave or max(
        (progress.facts.entries[id_].order.phase_and_wave for id_ in ids), default=None
    )
    return replace(progress, facts=replace(progress.facts, health=found), wave=wave)
