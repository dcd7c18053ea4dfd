"""`wait` on releases: follows sets, gates and what they wait for, until all are Ready or one cannot be."""

import asyncio
import contextlib
import sys
from collections.abc import Sequence

from applygate.cli import exits, options, terminal
from applygate.cli.status import progress, summary, tables, versions
from applygate.cli.subjects import Named
from applygate.cli.terminal import Line
from applygate.cli.wait import findings
from applygate.cli.wait.awaited import Awaited, Verdict
from applygate.kube import cluster as clusters
from applygate.kube.errors import ApiError
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.plan.releases import Release
from applygate.sets import causes, states

_RETRY_SECONDS = 2.0


async def wait(
    where: options.Where,
    named: Sequence[Named],
    seconds: float | None,
    revision: str | None = None,
    full: bool = False,
    as_json: bool = False,
) -> int:
    """Show progress until each has been Ready, one has failed, or time is out. Returns the exit code."""
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    async with clusters.connect(where.kubeconfig, where.context, light=True) as cluster:
        registry: states.Registry = {}
        bodies = [await versions.first(cluster, where, *each) for each in named]
        waits = [_Wait(cluster, registry, body, revision) for body in bodies]
        with contextlib.ExitStack() as stack:
            if as_json:  # which leaves standard error for the progress
                stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            display = stack.enter_context(progress.display(several=len(waits) > 1, full=full))
            for each in waits:
                stack.callback(each.close)
                await each.look(display)
            if seconds != 0 and not any(each.failure for each in waits):
                await _follow(waits, display, deadline)
            for each in waits:
                display.update(each.summary, last=True)
    if as_json:
        failed = any(each.failure for each in waits)
        met = all(each.success for each in waits)
        findings.emit("Failed" if failed else "Met" if met else "TimedOut", [each.finding for each in waits])
    else:
        terminal.show(each.success for each in waits if each.success)
    problems = [each.failure for each in waits if each.failure] or [
        [(f"timed out after {seconds:g}s: ", ""), *tables.headline(each.summary)]
        for each in waits
        if not each.success
    ]
    terminal.show(([("error: ", "red"), *line] for line in problems), sys.stderr)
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


class _Wait:
    """The wait for one set or gate. It has ended once it has a `success` or a `failure` to print."""

    def __init__(
        self, cluster: clusters.Cluster, registry: states.Registry, body: Json, revision: str | None
    ) -> None:
        self._cluster = cluster
        self._body = body
        self._revision = revision
        self._node = causes.ResourceRef.of(body)
        self._awaited = Awaited(body, revision)
        self._versions = versions.Follower(cluster, body)
        self._dependencies = states.Follower(cluster, registry, lambda *_: self._versions.repeat())
        self.summary: Json = {}
        self.success: Line | None = None
        self.failure: Line | None = None

    @property
    def finding(self) -> findings.Finding:
        """Where it stands, as `-o json` says it of any object."""
        body = self._body
        reason = self.summary["reason"]
        who = body["apiVersion"], body["kind"], body["metadata"]["namespace"], body["metadata"]["name"]
        if self.success:
            return findings.Finding(*who, "Met", Reason.MET, "")
        if self.failure:
            reason = reason if self.summary["stalled"] else Reason.CHECK_FAILED
            return findings.Finding(*who, "Failed", reason, "".join(text for text, _ in self.failure))
        return findings.Finding(*who, "Pending", reason, self.summary["message"])

    def close(self) -> None:
        self._versions.close()
        self._dependencies.keep()

    async def run(self, display: progress.Display) -> None:
        """Look at each new version until the wait has ended."""
        while not (self.success or self.failure):
            if (body := await self._versions.next_version()) is None:
                self.failure = [(f"{self._node} was deleted before it was Ready", "")]
            else:
                self._body = body
                await self.look(display)
        self.close()

    async def look(self, display: progress.Display) -> None:
        """Judge the latest version, and show it if it is of the awaited release."""
        verdict = self._awaited.judge(self._body)
        if verdict.outcome in ("Succeeded", "Superseded"):
            line: Line = [(terminal.one_line(f"{self._node}: {_superseded(verdict)}"), "")]
            self.success, self.failure = (line, None) if verdict.outcome == "Succeeded" else (None, line)
            self.summary = self.summary or self._unobserved("")
            return
        if verdict.outcome == "NotYet":
            now = self._body["spec"].get("revision") or "(none)"
            self.summary = self._unobserved(f"its spec is at revision {now}, and not yet at {self._revision}")
        else:
            self.summary = summary.summarize(self._body)
        if verdict.outcome == "Ready":
            self.success = tables.headline(self.summary)
        elif verdict.outcome == "Stalled":
            self.failure = tables.headline(self.summary)
        elif verdict.outcome == "Pending" and (cause := await self._stalled_dependency()):
            words = f"{self._node} cannot become Ready while it waits for {causes.describe(cause)}"
            self.failure = [(terminal.one_line(words), "")]
        display.update(self.summary, last=bool(self.success or self.failure))

    def _unobserved(self, message: str) -> Json:
        """A summary that shows nothing of the status, which is another release's."""
        empty = summary.summarize(self._body | {"status": {}})
        return empty | {"reason": Reason.NOT_OBSERVED.value, "message": message}

    async def _stalled_dependency(self) -> causes.Cause | None:
        """A root cause of this set's wait that needs a person, among those that the caller may read."""
        own = causes.state_of(self._body)
        account = self._cluster.own
        known = {self._node: own}
        try:
            await states.explore([own], known, lambda node: self._dependencies.follow(account, node).state())
            self._dependencies.keep({node for node, state in known.items() if state != causes.UNREADABLE})
            for cause in causes.behind(causes.blockers(own, known), known):
                # Its watch may lag behind the set's, so a fresh read has the last word.
                if cause.stalls and (await states.read(account, cause.need.node)).phase == "Stalled":
                    return cause
        except ApiError:  # an outage, which the set's own watch reports
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._versions.repeat)
        return None


def _superseded(verdict: Verdict) -> str:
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
    return f"revision {release['revision']}" if "revision" in release else otherwise
