"""Keeps the verdict of one check on live objects up to date.

A verdict always comes from a consistent read as the service account, so it is authorised and never older than
the probe. Watch events decide when to read again. They also show what no read can: whether the check was
unmet between two reads, and how a Job ended that has since been removed.
"""

import asyncio
from collections.abc import Callable, Mapping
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
from applygate.probes.endpoints import Endpoints
from applygate.probes.evaluator import Evaluator
from applygate.probes.members import Members
from applygate.probes.reader import Reader
from applygate.probes.runs import Runs
from applygate.probes.tools import ProbeTools

_WATCH_SECONDS = 2.0  # how long a watch is given to catch up with a read


def _failed(verdict: Verdict) -> Verdict:
    return replace(
        verdict, state="Failed", reason=Reason.CHECK_FAILED, observed=verdict.observed and "Failed"
    )


class Probe:
    """One check on live objects. The caller calls `refresh` whenever the probe wakes it, and at `due`."""

    def __init__(
        self,
        tools: ProbeTools,
        account: access.Account,
        question: questions.ProbeSpec,
        wake: Callable[[], None],
        watched: bool = True,
        resumed: bool = False,
    ) -> None:
        """Set up the probe. Nothing is read before the first `refresh`.

        If not `watched`, the caller has its own watch, and calls `touch` on a change. `resumed` says that the
        probe continues a check from before the operator restarted. Its first verdict may then come
        from a snapshot, and leaves `read_at` unchanged.
        """
        self._wake = wake
        self.account = account
        self.question = question
        self.watched = watched
        # built-in health, if the check is `healthy` on one named object
        self.health: health.Health | None = None
        self.unbound_class: str | None = None  # the StorageClass, if that object is a Pending claim
        self.read_at = 0.0  # the `now` of the last refresh that read from the server
        self.reads = 0  # how many refreshes have done so
        self.version = 0  # the resourceVersion of the last read; 0 if a named object was not there
        self._runs = Runs(tools.clock, question.key) if watched and questions.follows_runs(question) else None
        self._reader = Reader(tools, account, question, self._touch_and_wake)
        self._evaluator = Evaluator(tools, question, self._runs, self._reader.is_restricted)
        self.members = Members(self._evaluator.count, self._runs, question.key)
        self.verdict = Verdict("Pending", Reason.UNAVAILABLE, "not read yet")  # of the last read
        self._must_read = True  # the verdict may be out of date
        self._resumed = resumed
        self._restarting = False  # while set, a gap in the watch is just the operator's downtime
        self._workload = WorstWorkload(tools.cluster, account, wake, question.key)
        self._endpoints: Endpoints | None = None
        if self._evaluator.wants_endpoints:
            self._endpoints = Endpoints(tools.cluster, account, question, self._touch_and_wake)

    @property
    def cause(self) -> str:
        """The explanation from a workload's Pods and Events, as a suffix for a message. May be empty."""
        found = self._workload.diagnosis
        if self.question.masked:
            return "; a new Pod has an invalid image name or keeps crashing" if found.is_hopeless else ""
        # A Pod's health has the Pod's own trouble already.
        return "" if found.message in self.verdict.message else f"; {found.message}"

    @property
    def is_hopeless(self) -> bool:
        """Whether the check waits for the health of a rollout whose Pods show that it will never finish."""
        body = self._workload.body
        is_awaited = body is not None and self._evaluator.is_built_in_health(body)
        return is_awaited and self._workload.diagnosis.is_hopeless and self.verdict.state == "Pending"

    @property
    def broken_pod(self) -> str:
        """The name of the broken Pod of an abandoned revision that blocks a StatefulSet, or ""."""
        return self._workload.diagnosis.broken_pod

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """The verdict of each object, by its key."""
        found = self.members.verdicts
        key = self.cause_is_about
        return {**found, key: _failed(found[key])} if self.is_hopeless and key and key in found else found

    @property
    def cause_is_about(self) -> str | None:
        """The key of the object that `cause` is about."""
        return self.question.key(body) if (body := self._workload.body) else None

    @property
    def due(self) -> float | None:
        """When to call `refresh`, even if the probe does not wake its caller."""
        return times.earliest(self.verdict.recheck_at, self._workload.due)

    @property
    def subject(self) -> str:
        """The target as a message names it: its kind, then its name or its selector."""
        asked = self.question
        resource = self._reader.resource
        words = [asked.kind]
        if asked.name and resource and not resource.namespaced:
            words.append(asked.name)
        elif asked.name:
            words.append(f"{asked.namespace}/{asked.name}")
        if asked.selector is not None:
            words.append(f"[{selectors.query(asked.selector)}]")
        return " ".join(words)

    @property
    def is_unwatched(self) -> bool:
        """Whether the probe must be polled, because the kind is not served or may not be watched."""
        watch = self._reader.subscription
        return watch is None or watch.is_refused

    @property
    def was_unmet(self) -> bool:
        """Whether the check was or may have been unmet, however briefly, since `reset_unmet`."""
        return self.members.was_unmet

    @property
    def seen_unmet(self) -> bool:
        """Whether a watch event has shown the check unmet since `reset_unmet`. A gap does not count."""
        return self.members.seen_unmet

    def reset_unmet(self) -> None:
        """Clear `was_unmet` and `seen_unmet`, once the caller has acted on them."""
        self.members.was_unmet = False
        self.members.seen_unmet = False

    def recall(self, verdict: Verdict) -> None:
        """Restore a verdict from before a restart, which rests on a Job or Pod that no longer exists."""
        if self._runs:
            self._runs.recalled = verdict

    def forget_runs(self) -> None:
        """Make the Jobs and Pods that have ended so far count only for as long as they exist."""
        if self._runs and self._runs.forget():
            self._touch_and_wake()

    def touch(self, known: Json | None = None) -> None:
        """Make the next `refresh` read from the server, or take `known`, which the account has just read."""
        self._must_read = True
        self._reader.known = known

    def close(self) -> None:
        """Stop watching the objects and their kind."""
        self._reader.close()
        self._stop_watching()

    async def refresh(self, now: float) -> Verdict:
        """Return the current verdict, after a new read if anything may have changed it.

        A rejected read becomes a verdict. A lost connection, a 401 or the first few 5xx errors raise
        ApiError, for the caller to retry.
        """
        if self._evaluator.invalid:
            return self._evaluator.invalid
        self._evaluator.set_time(now)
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
            if not self._resumed:  # a snapshot does not count as a read
                self.read_at = now
                self.reads += 1
            self._resumed = False
        await self._workload.refresh(now, at_once=self.verdict.state == "Failed" and reads)
        return _failed(self.verdict) if self.is_hopeless else self.verdict

    async def catch_up(self, now: float, strict: bool) -> None:
        """Wait until the watch has caught up with the last read. If it does not, set `was_unmet`.

        With `strict`, the watch must also be open, to show objects that came and went without a trace in the
        read.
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
        """Read and judge the objects. The watch starts only once a read has shown that access is allowed."""
        asked = self.question
        reader = self._reader
        evaluator = self._evaluator
        members = self.members
        self.health = None
        self.unbound_class = None
        if (
            (reader.group, asked.kind) == objects.SECRET
            and reader.as_operator
            and not evaluator.metadata_only
        ):
            advice = "Set spec.serviceAccountName, and grant that account get on secrets"
            raise ApiError(403, f"without serviceAccountName, only create and delete may be asked. {advice}")
        if await reader.resolve():
            self._stop_watching()
        if (resource := reader.resource) is None:
            verdict = await evaluator.one(None)
            return verdict if verdict.reason == Reason.INVALID_CHECK else await reader.kind_not_found()
        if self.watched and not reader.subscription:
            watch = reader.subscribe(resource, evaluator.metadata_only, self._on_event)
            self._restarting = self._resumed and not watch.has_begun
        bodies, self.version = await reader.fetch(resource, evaluator.metadata_only, may_share=self._resumed)
        await evaluator.learn_about(resource)
        if endpoints := self._endpoints:
            members.was_unmet |= endpoints.has_flipped
            endpoints.has_flipped = False
            await endpoints.read(bodies)
            bodies = [endpoints.with_condition(body) for body in bodies]
        after_gap = members.gap
        await members.replace(bodies, self.version, after_gap, evaluator.one)
        if after_gap:
            members.was_unmet |= self._needs_watch() and not self._restarting
            self._restarting = False
        if self._runs:
            await self._await_endings(self._runs)
        verdicts = members.verdicts
        verdict = await evaluator.conclude(resource, bodies, verdicts)
        if evaluator.wants_health and asked.name and bodies:
            self.health = await self._health(bodies[0])
            self.unbound_class = pod_causes.unbound_class(bodies[0])
        explain = evaluator.wants_causes and verdict.state != "Met"
        self._workload.choose(bodies if explain else [], verdicts, now)
        if reader.sees_part and verdict.reason == Reason.FIELD_ABSENT:
            return replace(verdict, message=verdict.message + set_view.hint(asked.check))
        if reader.as_operator:
            return replace(verdict, message=masking.without_part_hashes(verdict.message))
        return verdict

    async def _health(self, body: Json) -> health.Health:
        """Return an object's built-in health. For a masked check, the message quotes none of its values."""
        if not self.question.masked:
            return await self._evaluator.built_in_health(body)
        with masking.guarding(masking.Secrets.of(body, whole=True)):
            found = await self._evaluator.built_in_health(body)
            return replace(found, message=masking.before_cut(found.message))

    def _needs_watch(self) -> bool:
        """Return whether an object could come and go between two reads, and break the check unseen by them.

        Return False if no watch is allowed: reads then have to do.
        """
        watch = self._reader.subscription
        asked = self.question
        open_ended = not self.members.verdicts or not (asked.name or asked.at_least)
        return open_ended and watch is not None and not watch.is_refused

    async def _judge_events(self) -> None:
        evaluator = self._evaluator
        try:
            met = self.verdict.state == "Met"
            if await self.members.judge_events(evaluator.one, evaluator.total, met=met):
                self._must_read = True
        except ApiError:  # the events that were still to be judged are lost
            self.members.gap = True
            self._must_read = True

    async def _await_endings(self, runs: Runs) -> None:
        """If a read has found a Job or Pod gone, wait for the watch to report how it ended."""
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
            pause = min(2 * pause + 0.002, 0.05)
            await asyncio.sleep(pause)

    def _stop_watching(self) -> None:
        self._reader.unsubscribe()
        self.members.clear()
        self._workload.close()
        if self._endpoints:
            self._endpoints.close()

    def _touch_and_wake(self) -> None:
        self._must_read = True
        self._wake()

    def _on_event(self, type_: str, body: Json) -> None:
        if type_ == watches.SYNC:
            self.members.note_gap()
        else:
            selected = self._reader.selects(body)
            body = self._endpoints.with_condition(body) if self._endpoints else self._reader.visible(body)
            self.members.queue_event(body, selected and type_ != "DELETED", selected and type_ == "DELETED")
        self._wake()
