"""One check on live objects.

A verdict always follows a consistent read made as the account, so it is authorised, and no older than the
probe. Watch events decide whether another read is worth making, and tell what no read can: whether the check
broke between two reads, and how a Job ended that is gone.
"""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace

from applygate.checks import health
from applygate.checks.evaluate import Verdict
from applygate.checks.health import causes as pod_causes
from applygate.kube import access, watches
from applygate.kube.errors import ApiError
from applygate.model import masking, objects, selectors, times
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import question as questions
from applygate.probes import set_view
from applygate.probes.causes import WorstWorkload
from applygate.probes.judging import Judging
from applygate.probes.members import Members
from applygate.probes.reader import Reader
from applygate.probes.runs import Runs
from applygate.probes.tools import Tools

_WATCH_SECONDS = 2.0  # how long a watch is given to catch up with a read


class Probe:
    """Keeps the verdict of one Question current. Its owner calls `refresh` when woken, and at `due`."""

    def __init__(
        self,
        tools: Tools,
        account: access.Account,
        question: questions.Question,
        wake: Callable[[], None],
        watched: bool = True,
        resumed: bool = False,
    ) -> None:
        """Set up the probe. Nothing is read before the first `refresh`.

        Unless `watched`, the caller has a watch of its own, and calls `touch`. If `resumed`, the first
        verdict may come from a snapshot, and then leaves `read_at` as it is.
        """
        self._wake = wake
        self.account = account
        self.question = question
        self.watched = watched
        self.health: health.Health | None = None  # of a named object, for `healthy`
        self.unbound_class: str | None = None  # the StorageClass, if that object is a claim yet to be bound
        self.unjudged: Collection[str] = ()  # those that meet `healthy` only because no rule finds a sign
        self.read_at = 0.0  # the `now` of the last refresh that read from the server
        self.reads = 0  # how many refreshes have done so
        self.version = 0  # the resourceVersion of the last read; 0 if a named object was not there
        self._runs = Runs(tools.clock, question.key) if watched and questions.follows_runs(question) else None
        self._reader = Reader(tools, account, question, self._touch_and_wake)
        self._judging = Judging(tools, question, self._runs, self._reader.is_restricted)
        self.members = Members(self._judging.count, self._runs, question.key)
        self.verdict = Verdict("Pending", Reason.UNAVAILABLE, "not read yet")  # of the last read
        self._must_read = True  # the verdict may be out of date
        self._resumed = resumed
        self._restarting = False  # the gap until the watch begins is part of the operator's downtime
        self._workload = WorstWorkload(tools.cluster, account, wake, question.key)

    @property
    def cause(self) -> str:
        """What the workload's Pods and Events say, as a suffix for a message. It is empty if nothing."""
        return f"; {self._workload.message}" if self._workload.message else ""

    @property
    def cause_is_about(self) -> str | None:
        """Which of the `members` that is."""
        return self._workload.name

    @property
    def due(self) -> float | None:
        """When to call `refresh` even if nothing wakes the owner."""
        return times.earliest(self.verdict.recheck_at, self._workload.due)

    @property
    def subject(self) -> str:
        """The target as a message names it: its kind, then its name or its selector."""
        asked = self.question
        resource = self._reader.resource
        elsewhere = resource and not resource.namespaced
        name = "" if not asked.name else f" {asked.name}" if elsewhere else f" {asked.namespace}/{asked.name}"
        chosen = "" if asked.selector is None else f" [{selectors.query(asked.selector)}]"
        return f"{asked.kind}{name}{chosen}"

    @property
    def is_unwatched(self) -> bool:
        """Whether only a read can show a change: the kind is not served, or a watch is not allowed."""
        watch = self._reader.subscription
        return watch is None or watch.is_refused

    @property
    def was_unmet(self) -> bool:
        """Whether the check was unmet, however briefly, or may have been, since `reset_unmet`."""
        return self.members.was_unmet

    @property
    def seen_unmet(self) -> bool:
        """Whether the watch has shown the check unmet since `reset_unmet`. A gap in it does not count."""
        return self.members.seen_unmet

    def reset_unmet(self) -> None:
        """Set `was_unmet` and `seen_unmet` back to False, once the owner has acted on them."""
        self.members.was_unmet = self.members.seen_unmet = False

    def recall(self, verdict: Verdict) -> None:
        """Take over a verdict from before a restart, which rests on a Job or Pod that was gone by then."""
        if self._runs:
            self._runs.recalled = verdict

    def forget_runs(self) -> None:
        """Let the Jobs and Pods that have ended so far count only for as long as they exist."""
        if self._runs and self._runs.forget():
            self._touch_and_wake()

    def touch(self) -> None:
        """Make the next `refresh` read from the server."""
        self._must_read = True

    def close(self) -> None:
        """Stop watching the objects and their kind."""
        self._reader.close()
        self._stop_watching()

    async def refresh(self, now: float) -> Verdict:
        """Return the current verdict, after a new read if anything may have changed it.

        A refusal becomes a verdict. No reply, refused credentials, or the first few of the server's own
        errors, raise ApiError for the caller to retry.
        """
        if self._judging.invalid:
            return self._judging.invalid
        self._judging.set_time(now)
        await self._judge_events()
        if reads := self._must_read or now >= (self.verdict.recheck_at or float("inf")):
            self._must_read = False
            try:
                self.verdict = await self._read(now)
                self._reader.failures = 0
            except ApiError as error:
                if (verdict := self._reader.verdict_for(error, now)) is None:
                    self._must_read = True
                    raise
                self._stop_watching()
                self.verdict = verdict
            if not self._resumed:
                self.read_at = now
                self.reads = self.reads + 1
            self._resumed = False
        await self._workload.refresh(now, at_once=self.verdict.state == "Failed" and reads)
        return self.verdict

    async def catch_up(self, now: float, strict: bool) -> None:
        """Wait for the watch to tell all that led up to the last read. If it does not, set `was_unmet`.

        With `strict`, that includes objects which came and went, and so left no trace in the read.
        """
        members = self.members
        watch = self._reader.subscription
        if watch is None or (watch.is_refused and not strict):
            return

        def is_caught_up() -> bool:
            blind = strict and self._needs_watch() and not watch.is_open
            return members.gap or not (members.is_behind or blind)

        if not await self._await_events(is_caught_up):
            members.give_up_on_watch()
        if members.gap and (await self.refresh(now)).state != "Met":
            members.was_unmet = True

    async def _read(self, now: float) -> Verdict:
        """Read the objects and judge them, and start the watch once the read has shown it is allowed."""
        asked = self.question
        reader = self._reader
        judging = self._judging
        members = self.members
        self.health = self.unbound_class = None
        if (reader.group, asked.kind) == objects.SECRET and reader.as_operator and not judging.brief:
            advice = "Set spec.serviceAccountName, and grant that account get on secrets"
            raise ApiError(403, f"without serviceAccountName, only create and delete may be asked. {advice}")
        if await reader.resolve():
            self._stop_watching()
        if (resource := reader.resource) is None:
            verdict = await judging.one(None)
            return verdict if verdict.reason == Reason.INVALID_CHECK else await reader.kind_not_found()
        if self.watched and not reader.subscription:
            watch = reader.subscribe(resource, judging.brief, self._on_event)
            self._restarting = self._resumed and not watch.has_begun
        bodies, self.version = await reader.fetch(resource, judging.brief, may_share=self._resumed)
        await judging.learn_about(resource)
        after_gap = members.gap
        await members.replace(bodies, self.version, after_gap, judging.one)
        if after_gap:
            members.was_unmet |= self._needs_watch() and not self._restarting
            self._restarting = False
        if self._runs:
            await self._await_endings(self._runs)
        verdicts = members.verdicts
        verdict = await judging.conclude(resource, bodies, verdicts)
        if judging.wants_health and asked.name and bodies:
            self.health = await self._health(bodies[0])
            self.unbound_class = pod_causes.unbound_class(bodies[0])
        self.unjudged = await judging.unjudged(bodies) if verdict.state == "Met" else ()
        explain = judging.wants_health and verdict.state != "Met" and not asked.masked
        self._workload.choose(bodies if explain else [], verdicts, now)
        if reader.sees_part and verdict.reason == Reason.FIELD_ABSENT:
            return replace(verdict, message=verdict.message + set_view.hint(asked.check))
        if reader.as_operator:
            return replace(verdict, message=masking.without_part_hashes(verdict.message))
        return verdict

    async def _health(self, body: Json) -> health.Health:
        """An object's built-in health. If the question is masked, it quotes none of the object's values."""
        if not self.question.masked:
            return await self._judging.health(body)
        with masking.guarding(masking.Secrets.of(body, whole=True)):
            found = await self._judging.health(body)
            return replace(found, message=masking.before_cut(found.message))

    def _needs_watch(self) -> bool:
        """Whether only the watch can show a break: one by an object that comes and goes between two reads.

        Where no watch is allowed, reads have to do.
        """
        watch = self._reader.subscription
        asked = self.question
        open_ended = not self.members.verdicts or not (asked.name or asked.at_least)
        return open_ended and watch is not None and not watch.is_refused

    async def _judge_events(self) -> None:
        judging = self._judging
        try:
            met = self.verdict.state == "Met"
            if await self.members.judge_events(judging.one, judging.total, met=met):
                self._must_read = True
        except ApiError:  # the events that were still to be judged are lost
            self.members.gap = self._must_read = True

    async def _await_endings(self, runs: Runs) -> None:
        """If a read has found a run gone, wait for the watch to tell how it ended."""
        if runs.awaits_events and not await self._await_events(lambda: not runs.awaits_events):
            runs.stop_awaiting()

    async def _await_events(self, done: Callable[[], bool]) -> bool:
        """Judge events as they come until `done`, and return False if that takes too long."""
        loop = asyncio.get_running_loop()
        pause = 0.0
        deadline = loop.time() + _WATCH_SECONDS
        while True:
            await self._judge_events()
            if done() or loop.time() > deadline:
                return done()
            await asyncio.sleep(pause := min(2 * pause + 0.002, 0.05))

    def _stop_watching(self) -> None:
        self._reader.unsubscribe()
        self.members.clear()
        self._workload.close()

    def _touch_and_wake(self) -> None:
        self._must_read = True
        self._wake()

    def _on_event(self, type_: str, body: Json) -> None:
        if type_ == watches.SYNC:
            self.members.note_gap()
        else:
            selected = self._reader.selects(body)
            body = self._reader.visible(body)
            self.members.queue_event(body, selected and type_ != "DELETED", selected and type_ == "DELETED")
        self._wake()
