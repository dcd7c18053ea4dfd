"""One run of the engine: step, store, start the tasks, show, until there is an answer."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from applygate.claims.inventory_secret import Record
from applygate.cli import terminal
from applygate.cli.apply import records, report, unawaited
from applygate.cli.apply.ending import Ending
from applygate.cli.apply.lock import Held
from applygate.cli.apply.planning import Planned
from applygate.cli.apply.site import Site
from applygate.engine.contract import Facts, NewAttempt, Progress
from applygate.engine.engine import Engine, Environment
from applygate.kube.errors import ApiError
from applygate.model import times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.plan import archives

_RETRY_SECONDS = 1.0
_OUTAGE_SECONDS = 30.0
_PARTING_SECONDS = 3.0
_RECREATE_SECONDS = 120.0  # past the timeout, for an object that has been deleted to be created again


class Limits(NamedTuple):
    """How long a run may go on."""

    timeout: str  # as it was typed
    seconds: float  # 0 makes the writes that are due at once, and waits for nothing
    wait: bool = True


class Result(NamedTuple):
    """How a run ended."""

    succeeded: bool
    summary: Json


class Run:
    """Drives one engine to its end. `held` is the set's Secret, if the objects are to be marked."""

    def __init__(
        self,
        site: Site,
        environment: Environment,
        planned: Planned,
        record: Record,
        held: Held | None,
        limits: Limits,
    ) -> None:
        self._key = site.key
        self._plan = planned.plan
        self._held = held
        self._kept = planned.kept
        self._woken = asyncio.Event()
        self._engine = Engine(environment, site.key, record.stored, self._woken.set)
        self._attempt = planned.attempt
        self._history = planned.history
        self._stored = record.status
        self._unawaited = frozenset() if limits.wait else unawaited.find(planned.plan, record.stored.entries)
        self._limits = limits
        self._given = unawaited.skipped_in(planned.plan, self._unawaited)
        self._policy = replace(planned.policy, repair_only=bool(self._unawaited))
        self._removed: dict[ObjectId, tuple[Entry, Reason]] = {}
        self._warned = set(planned.plan.warnings)  # those were printed when the plan was made
        self._retried_at = time.time()

    async def until_over(self, show: Callable[[Json], None]) -> Result:
        """Run, and show each summary but the last."""
        limits = self._limits
        ending = Ending(limits.wait, time.time())
        deadline = time.time() + limits.seconds
        progress = await self._step(self._attempt)
        while True:
            now = time.time()
            summary = self._summarize(progress.facts)
            if obstacle := progress.facts.obstacle:
                # A refused release leaves no trace, not even in the inventory.
                if obstacle.stalls or (limits.seconds and now >= deadline):
                    return Result(False, summary)
                await self._pause(progress, deadline if limits.seconds else None)
                progress = await self._step(None)
                continue
            if (succeeded := ending.outcome(progress, summary["ready"], now)) is not None:
                return await self._conclude(progress, progress.facts, succeeded)
            is_recreating = any(wait.recreating for wait in progress.facts.waits.values())
            ends_at = deadline + _RECREATE_SECONDS if is_recreating else deadline
            if now >= ends_at and (limits.seconds or (progress.idle and not progress.tasks)):
                return await self._conclude(
                    progress, replace(progress.facts, timed_out=limits.timeout), False
                )
            await self._store(progress)
            self._engine.start(progress.tasks)
            show(summary)
            await self._pause(progress, ends_at if limits.seconds else None)
            progress = await self._step(None)

    async def stop(self) -> bool:
        """Start no more writes. Says whether those that were under way have ended."""
        try:
            await asyncio.wait_for(self._engine.finish(), _PARTING_SECONDS)
        except TimeoutError:
            return False
        finally:
            self._engine.close()
        return True

    def _summarize(self, facts: Facts) -> Json:
        return report.summarize(self._key, facts, self._history, self._removed)

    async def _step(self, attempt: NewAttempt | None) -> Progress:
        """One step of the engine. A server that is away for a moment is waited for."""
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
                if not is_outage or time.monotonic() > began + _OUTAGE_SECONDS:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
        self._removed |= {entry.id: (entry, fate) for entry, fate in progress.removed}
        for event in progress.events:
            if event.warning and event.reason != Reason.ORPHANED and event.message not in self._warned:
                self._warned.add(event.message)
                terminal.complain("warning", event.message)
        return unawaited.hidden_in(progress, self._unawaited)

    async def _conclude(self, progress: Progress, facts: Facts, succeeded: bool) -> Result:
        summary = self._summarize(facts)
        if not self._policy.deleting:
            self._history = self._history.with_outcome(summary["ready"], not succeeded, summary["message"])
            # A run that does not wait has installed the release all the same: the next is an upgrade.
            await self._store(progress, installs_it=succeeded)
        else:
            await self._store(progress)
        return Result(succeeded, self._summarize(facts))

    async def _store(self, progress: Progress, installs_it: bool = False) -> None:
        """Write the inventory if it has changed. No task may start before that."""
        if self._held:
            installed = self._history.installed(installs_it or self._stored.get("installed"))
            status = records.status(progress, self._plan, self._history, installed)
            if not installs_it:  # a release that fails must not drop the backup hook of the one that runs
                status |= {key: self._stored[key] for key in archives.HOOK_FIELDS if key in self._stored}
            status |= self._kept
            if status != self._stored:
                await self._held.store(status)
                self._stored = status

    async def _pause(self, progress: Progress, deadline: float | None) -> None:
        """Wait until there is something new. What may pass is tried again soon, since a person is waiting."""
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
