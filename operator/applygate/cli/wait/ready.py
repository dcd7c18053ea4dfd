"""`wait` for sets and gates: follows their releases until all are Ready, or until one cannot become Ready."""

import asyncio
import contextlib
import dataclasses
import sys
from collections.abc import Sequence
from typing import Literal, NamedTuple

from applygate.cli import exits, options, terminal
from applygate.cli.output import logs, page, progress, report
from applygate.cli.status import resource
from applygate.cli.subjects import Named
from applygate.cli.terminal import Line
from applygate.cli.wait import results
from applygate.kube import cluster as clusters
from applygate.kube.errors import ApiError
from applygate.model import conditions, limiter, manifestset, names
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request, is_restored
from applygate.plan import sources
from applygate.plan.releases import History, Release
from applygate.sets import causes, states

_RETRY_SECONDS = 2.0

# The fields of a spec that determine a release.
_CONTENT = ("revision", "targetNamespace", "manifests", "manifestsYaml", "manifestsFrom", "patches")
_NOT_RENDERED = (Reason.SOURCE_NOT_READY, Reason.RENDER_FAILED, Reason.TOO_LARGE)


async def wait(
    where: options.Where,
    named: Sequence[Named],
    seconds: float | None,
    revision: str | None = None,
    full: bool = False,
    as_json: bool = False,
    log_lines: int = 0,
) -> int:
    """Show progress until all are Ready, one has failed, or the timeout passes. Returns the exit code."""
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    async with (
        where.connect(seconds) as cluster,
        logs.printer(cluster, log_lines) as printer,
    ):
        registry: states.Registry = {}
        bodies = [await resource.first(cluster, where, *each) for each in named]
        waits = [_Wait(cluster, registry, body, revision, printer) for body in bodies]
        with contextlib.ExitStack() as stack:
            if as_json:  # progress goes to standard error
                stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            display = stack.enter_context(progress.display(several=len(waits) > 1, full=full))
            for each in waits:
                stack.callback(each.close)
                await each.look(display)
            if seconds != 0 and not any(each.failure for each in waits):
                await _follow(waits, display, deadline)
            for each in waits:
                display.update(each.report, last=True)
    if as_json:
        failed = any(each.failure for each in waits)
        met = all(each.success for each in waits)
        results.emit("Failed" if failed else "Met" if met else "TimedOut", [each.finding for each in waits])
    else:
        terminal.tell(each.success for each in waits if each.success)
    problems = [each.failure for each in waits if each.failure] or [
        [(f"timed out after {seconds:g}s: ", ""), *page.headline(each.report)]
        for each in waits
        if not each.success
    ]
    terminal.tell(([("error: ", "red"), *line] for line in problems), sys.stderr)
    return exits.NO if problems else 0


async def _follow(waits: Sequence["_Wait"], display: progress.Display, deadline: float | None) -> None:
    """Return at the first failure, the last success or the deadline."""
    tasks = [asyncio.create_task(each.run(display)) for each in waits if not each.success]
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                for ended in asyncio.as_completed(tasks):
                    await ended
                    if any(each.failure for each in waits):
                        return
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    await limiter.map_concurrently(lambda each: each.last_look(display), waits)


class _Wait:
    """The wait for one set or gate, which has ended once it has a `success` or a `failure` to print."""

    def __init__(
        self,
        cluster: clusters.Cluster,
        registry: states.Registry,
        body: Json,
        revision: str | None,
        printer: logs.LogPrinter,
    ) -> None:
        self._printer = printer
        self._cluster = cluster
        self._body = body
        self._revision = revision
        self._node = causes.ResourceRef.of(body)
        self._awaited = AwaitedRelease(body, revision)
        self._versions = resource.ResourceWatch(cluster, body)
        self._dependencies = states.Follower(cluster, registry, lambda *_: self._versions.repeat())
        self._forbidden_sources: set[str] = set()
        self.report = self._unobserved("")
        self.success: Line | None = None
        self.failure: Line | None = None

    @property
    def finding(self) -> results.ObjectResult:
        """The state of the wait, in the form that `-o json` has for any object."""
        body = self._body
        reason = self.report.reason
        who = body["apiVersion"], body["kind"], body["metadata"]["namespace"], body["metadata"]["name"]
        if self.success:
            return results.ObjectResult(*who, "Met", Reason.MET, "")
        if self.failure:
            reason = reason if self.report.stalled else Reason.CHECK_FAILED
            return results.ObjectResult(*who, "Failed", reason, "".join(text for text, _ in self.failure))
        return results.ObjectResult(*who, "Pending", reason, self.report.message)

    def close(self) -> None:
        self._versions.close()
        self._dependencies.keep()

    async def run(self, display: progress.Display) -> None:
        """Judge each new version until the wait has ended."""
        while not (self.success or self.failure):
            if (body := await self._versions.next_version()) is None:
                self.failure = [(f"{self._node} was deleted before it was Ready", "")]
            else:
                self._body = body
                await self.look(display)
        self.close()

    async def last_look(self, display: progress.Display) -> None:
        """Judge the resource once more at the timeout, in case its watch has gone silent."""
        if not self.success and (body := await self._versions.read_again()):
            self._body = body
            await self.look(display)

    async def look(self, display: progress.Display) -> None:
        """Judge the latest version, and show its status if that describes the awaited release."""
        unread = await self._unread_source()
        verdict = self._awaited.judge(self._body, has_unread_source=bool(unread))
        if verdict.outcome in ("Succeeded", "Superseded"):
            line: Line = [(terminal.one_line(f"{self._node}: {_superseded(verdict)}"), "")]
            if verdict.outcome == "Succeeded":
                self.success = line
            else:
                self.failure = line
            return
        if verdict.outcome == "NotYet":
            now = self._body["spec"].get("revision") or "(none)"
            self.report = self._unobserved(f"its spec is at revision {now}, and not yet at {self._revision}")
        elif unread:
            self.report = self._unobserved(unread)
        else:
            self.report = report.of_resource(self._body)
        if verdict.outcome == "Ready":
            self.success = page.headline(self.report)
        elif verdict.outcome == "Stalled":
            self.failure = page.headline(self.report)
        elif verdict.outcome == "Pending" and not unread and (cause := await self._stalled_dependency()):
            words = f"{self._node} cannot become Ready while it waits for {causes.describe(cause)}"
            self.failure = [(terminal.one_line(words), "")]
        display.update(self.report, last=bool(self.success or self.failure))
        self._printer.see_report(self.report)

    def _unobserved(self, message: str) -> report.Report:
        """Return a report that shows nothing of the status, which describes another release."""
        empty = report.of_resource(self._body | {"status": {}})
        return dataclasses.replace(empty, reason=Reason.NOT_OBSERVED.value, message=message)

    async def _unread_source(self) -> str | None:
        """Say which source has changed since the operator read it, among those that the user may read."""
        status = self._body.get("status") or {}
        if Request.of(self._body).is_new(status):
            return None  # the status counts for nothing anyway
        found = await limiter.map_concurrently(self._compare_source, status.get("observedSources") or [])
        return next(filter(None, found), None)

    async def _compare_source(self, observed: Json) -> str | None:
        """Say why the status may not describe a source as it is now, or return None if the status does."""
        source = manifestset.Source(kind=observed["kind"], name=observed["name"])
        name = f"{source.kind} {source.name}"
        if name in self._forbidden_sources:
            return None
        try:
            live = await sources.get(self._cluster.own, self._node.namespace, source)
        except sources.NotReady:
            self._forbidden_sources.add(name)
            terminal.complain("warning", f"you may not get {name}, so an edit to it may still be unapplied")
            return None
        except ApiError as error:
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._versions.repeat)
            return f"cannot read {name}: {error}"
        is_read = sources.observed(source, live) == observed
        return None if is_read else f"the operator has not read the last change to {name}"

    async def _stalled_dependency(self) -> causes.Cause | None:
        """Return a Stalled root cause of this set's wait, among the resources that the user may read."""
        own = causes.state_of(self._body)
        account = self._cluster.own
        known = {self._node: own}
        try:
            await states.explore([own], known, lambda node: self._dependencies.follow(account, node).state())
            self._dependencies.keep({node for node, state in known.items() if state != causes.UNREADABLE})
            for cause in causes.behind(causes.blockers(own, known), known):
                # The dependency's watch may lag behind the set's, so confirm with a new read.
                if cause.stalls and (await states.read(account, cause.need.node)).phase == "Stalled":
                    return cause
        except ApiError:  # an outage, which the set's own watch reports
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._versions.repeat)
        return None


class ReleaseState(NamedTuple):
    """The state of the awaited release. `Succeeded` means that it was Ready before it was superseded."""

    outcome: Literal["NotYet", "Pending", "Ready", "Stalled", "Succeeded", "Superseded"]
    # These two are set once the release is superseded. The number is 0 if the history lacks the release.
    release: Release | None = None
    successor: Release | None = None


class AwaitedRelease:
    """Follows one release through the versions of its set or gate, which `judge` must be given in order."""

    def __init__(self, first: Json, revision: str | None = None) -> None:
        """Without `revision`, the awaited release is the one that the spec in `first` asks for."""
        self._first = first
        self._by_revision = revision is not None or first["kind"] == names.GATE_KIND
        self._revision = first["spec"].get("revision") if revision is None else revision
        self._number: int | None = None  # of the release, once the operator has numbered it
        # the lowest possible number; None until the spec has had the revision
        self._lowest: int | None = None
        self._is_reopening = False  # the gate's `status.revision` is left from an earlier use of the revision

    def judge(self, body: Json, has_unread_source: bool = False) -> ReleaseState:
        """Return the state of the release in this version of the resource."""
        history = _history(body)
        spec = body["spec"]
        in_spec = spec.get("revision") == self._revision
        phase = "NotObserved" if has_unread_source else causes.state_of(body).phase
        if in_spec:
            # A success that the status had before it described this spec is an earlier release's.
            is_ours = history.latest.revision == self._revision and history.latest.outcome != "Succeeded"
            is_ours = is_ours or phase != "NotObserved"
            self._lowest = history.latest.number + (0 if is_ours else 1)
            self._is_reopening = dig(body, "status", "revision") == self._revision
        if not self._by_revision and not has_unread_source:
            self._take_number(body, history)
        if in_spec and (self._by_revision or self._is_latest(body, history)):
            return ReleaseState(phase if phase in ("Ready", "Stalled") else "Pending")

        entry = self._entry(body, history, in_spec)
        if entry is None and self._lowest is None:
            return ReleaseState("NotYet")
        entry = entry or Release(0, self._revision)
        succeeded = entry.outcome == "Succeeded" and entry.rolled_back_to is None
        is_listed = history and history.latest is not entry and not Request.of(body).is_new(body["status"])
        successor = history.latest if is_listed else Release(0, spec.get("revision"))
        return ReleaseState("Succeeded" if succeeded else "Superseded", entry, successor)

    def _take_number(self, body: Json, history: History) -> None:
        """Record the latest release's number, if the status describes the spec that the wait began with."""
        observed = dig(body, "status", "observedGeneration") or -1
        began = self._first["metadata"]["generation"]
        if not history or not (observed == began or (observed > began and self._has_same_content(body))):
            return
        # Until the sources render, the latest release in the history may be the previous one.
        if conditions.find(body["status"], "Applied").get("reason") in _NOT_RENDERED:
            return
        # A spec whose sources all have a digest can only ever give one release.
        is_fixed = all("digest" in each for each in self._first["spec"].get("manifestsFrom") or ())
        if self._number is None or (observed == began and is_fixed):
            self._number = history.latest.number

    def _has_same_content(self, body: Json) -> bool:
        return all(body["spec"].get(field) == self._first["spec"].get(field) for field in _CONTENT)

    def _is_latest(self, body: Json, history: History) -> bool:
        if self._number is None:
            return self._has_same_content(body)
        return not history or history.latest.number == self._number

    def _entry(self, body: Json, history: History, in_spec: bool) -> Release | None:
        """Return the awaited release from the history, if it can be told from the other releases."""
        if body["kind"] == names.GATE_KIND:
            opened = self._revision is not None and dig(body, "status", "revision") == self._revision
            is_ours = self._lowest is not None and not self._is_reopening
            return Release(0, self._revision, outcome="Succeeded") if opened and is_ours else None
        if self._number is not None:
            return history.find(self._number)
        if in_spec or self._revision is None:  # a release with this revision may as well be another one
            return None
        lowest = self._lowest
        if lowest is None:
            # A watch that lists again can miss a spec. Then only a release that began during the wait counts.
            if Request.of(self._first).is_new(self._first.get("status") or {}):
                return None
            lowest = _history(self._first).latest.number + 1
        since = (each for each in history if each.number >= lowest)
        return next((each for each in since if each.revision == self._revision), None)


def _history(body: Json) -> History:
    status = body.get("status") or {}
    return History() if is_restored(body["metadata"].get("uid"), status) else History.of(status)


def _superseded(verdict: ReleaseState) -> str:
    release = verdict.release or Release(0)
    ours = _title(release, "the release waited for")
    theirs = _title(verdict.successor or Release(0), "a later spec")
    if verdict.outcome == "Succeeded":
        return f"{ours} succeeded, and was then superseded by {theirs}"
    if release.rolled_back_to is not None:
        return f"{ours} was rolled back, and then superseded by {theirs}"
    failure = f". It had failed: {release.message}" if release.message else ""
    return f"{ours} was superseded by {theirs} before it was Ready{failure}"


def _title(release: Release, otherwise: str) -> str:
    if release.number:
        return release.title
    return otherwise if release.revision is None else f"revision {release.revision}"
