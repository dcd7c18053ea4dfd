"""One check on live objects.

A verdict always comes from a consistent read made as the account, so it is authorised, and no older
than the probe. Watch events only decide whether another read is worth making.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

from applygate.checks import causes as pod_causes
from applygate.checks import expression, health
from applygate.checks.evaluate import Context, Verdict
from applygate.kube import access, catalog, watches
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects, selectors, times
from applygate.model.backoff import Backoff
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.probes import question as questions
from applygate.probes import typos
from applygate.probes.causes import Causes
from applygate.probes.members import Members
from applygate.probes.snapshots import SnapshotKey
from applygate.probes.tools import Tools

_QUIET_FAILURES = 4  # a hiccup is retried before it is reported
_RETRY = Backoff(0.5, 15.0)
_PRESENCE = expression.Create | expression.Delete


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
        self._tools, self._wake = tools, wake
        self.account, self.question, self.watched = account, question, watched
        self.health: health.Health | None = None  # of a named object, for `healthy`
        self.unbound_class: str | None = None  # the StorageClass, if that object is a claim yet to be bound
        self.read_at = 0.0  # the `now` of the last refresh that read from the server
        self.version = 0  # the resourceVersion of that read; 0 if a named object was not there
        self.members = Members()
        self._verdict = Verdict("Pending", Reason.UNAVAILABLE, "not read yet")
        self._must_read = True  # the verdict may be out of date
        self._resumed = resumed
        self._failures = 0  # reads that have failed in a row
        self._context = Context(0.0)  # that of the last read, to judge events by
        self._resource: Resource | None = None  # None while the kind is not known to be served
        self._subscription: watches.Subscription | None = None
        self._causes: Causes | None = None  # of the worst unhealthy workload, if there is one
        self._group, _ = objects.split_api_version(question.api_version)
        tools.cluster.catalog.listen(self._group, self._touch_and_wake)

    @property
    def cause(self) -> str:
        """What the workload's Pods and Events say, as a suffix for a message. It is empty if nothing."""
        return f"; {self._causes.message}" if self._causes and self._causes.message else ""

    @property
    def due(self) -> float | None:
        """When to call `refresh` even if nothing wakes the owner."""
        return times.earliest(self._verdict.recheck_at, self._causes.due if self._causes else None)

    @property
    def subject(self) -> str:
        """The target as a message names it: its kind, then its name or its selector."""
        asked = self.question
        elsewhere = self._resource and not self._resource.namespaced
        name = "" if not asked.name else f" {asked.name}" if elsewhere else f" {asked.namespace}/{asked.name}"
        chosen = "" if asked.selector is None else f" [{selectors.query(asked.selector)}]"
        return f"{asked.kind}{name}{chosen}"

    @property
    def was_unmet(self) -> bool:
        """Whether the check was unmet, however briefly, or may have been, since `reset_unmet`."""
        return self.members.was_unmet

    def reset_unmet(self) -> None:
        """Set `was_unmet` back to False, once the owner has acted on it."""
        self.members.was_unmet = False

    def touch(self) -> None:
        """Make the next `refresh` read from the server."""
        self._must_read = True

    def close(self) -> None:
        """Stop watching the objects and their kind."""
        self._tools.cluster.catalog.unlisten(self._group, self._touch_and_wake)
        self._stop_watching()

    async def refresh(self, now: float) -> Verdict:
        """Return the current verdict, after a new read if anything may have changed it.

        A refusal becomes a verdict. No reply, or the first few of the server's own errors, raise ApiError for
        the caller to retry.
        """
        try:
            check = expression.parse(self.question.check)
            fail_when = expression.parse(self.question.fail_when) if self.question.fail_when else None
        except expression.InvalidCheck as error:
            return Verdict("Failed", Reason.INVALID_CHECK, str(error))
        judge = functools.partial(
            self._tools.judge, check, fail_when, context=replace(self._context, now=now)
        )
        total = functools.partial(self._combine, check, fail_when)
        if await self.members.judge_events(judge, total, met=self._verdict.state == "Met"):
            self._must_read = True
        if reads := self._must_read or now >= (self._verdict.recheck_at or float("inf")):
            self._must_read = False
            try:
                self._verdict = await self._read(check, fail_when, now)
                self._failures = 0
            except ApiError as error:
                self._verdict = self._verdict_for_error(error, now)
            if not self._resumed:
                self.read_at = now
            self._resumed = False
        if self._causes:
            await self._causes.refresh(now, at_once=self._verdict.state == "Failed" and reads)
        return self._verdict

    async def _read(self, check: expression.Check, fail_when: expression.Check | None, now: float) -> Verdict:
        """Read the objects and judge them, and start the watch once the read has shown it is allowed."""
        asked, cluster = self.question, self._tools.cluster
        self.health = self.unbound_class = None
        presence = isinstance(check, _PRESENCE) and (fail_when is None or isinstance(fail_when, _PRESENCE))
        if (self._group, asked.kind) == objects.SECRET and self.account.user is None and not presence:
            advice = "Set spec.serviceAccountName, and grant that account get on secrets"
            raise ApiError(403, f"without serviceAccountName, only create and delete may be asked. {advice}")
        resource = await cluster.catalog.resolve(asked.api_version, asked.kind)
        if resource != self._resource:
            self._stop_watching()
            self._resource = resource
        masked = questions.may_show_secret(asked, (check, fail_when))
        if resource is None:
            verdict = await self._tools.judge(check, fail_when, None, Context(now, masked=masked))
            absent = Verdict(
                "Pending", Reason.KIND_NOT_FOUND, f"waiting for {asked.api_version} to serve this kind"
            )
            return verdict if verdict.reason == Reason.INVALID_CHECK else absent
        namespace = asked.namespace if resource.namespaced else ""
        if self.watched and not self._subscription:
            scope = cluster.scope(self.account, resource, namespace, brief=presence)
            self._subscription = cluster.watches.subscribe(scope, asked.name, self._on_event)
        gap, self.members.gap = self.members.gap, False
        try:
            bodies = await self._fetch(resource, namespace, brief=presence)
        except ApiError:
            self.members.gap |= gap
            raise
        if self._subscription:
            self._subscription.start()
        wants_health = any(isinstance(each, expression.Healthy) for each in (check, fail_when))
        signs = await cluster.catalog.status_signs(resource) if wants_health else catalog.StatusSigns()
        self._context = context = Context(
            now,
            ignore_observed_generation=asked.ignore_observed_generation,
            declares_conditions=signs.declares_conditions,
            masked=masked,
            expects_status=signs.printed,
        )
        judge = functools.partial(self._tools.judge, check, fail_when, context=context)
        await self.members.replace(bodies, self.version, after_gap=gap, judge=judge)
        verdict = await self._combine(check, fail_when, self.members.verdicts)
        if wants_health and asked.name and bodies:
            self.unbound_class = pod_causes.unbound_class(bodies[0])
            self.health = health.assess(
                bodies[0],
                now,
                declares_conditions=signs.declares_conditions,
                ignore_observed_generation=asked.ignore_observed_generation,
                expects_status=signs.printed,
            )
        self._follow_causes(
            bodies if wants_health and verdict.state != "Met" and not asked.masked else [], now
        )
        if verdict.reason != Reason.INVALID_CHECK:
            for each in (None if verdict.state == "Met" else check, fail_when):
                if message := await typos.find(self._tools, resource, each, bodies, context):
                    return Verdict("Failed", Reason.UNKNOWN_FIELD, message)
        return replace(
            verdict, recheck_at=times.earliest(*(each.recheck_at for each in self.members.verdicts.values()))
        )

    async def _fetch(self, resource: Resource, namespace: str, brief: bool) -> list[Json]:
        """Read the objects that the target matches, and note the read's resourceVersion."""
        if self.question.name:
            body = await self._get(resource, namespace, self.question.name, brief)
            self.version = objects.resource_version(body) if body else 0
            return [body] if body and self._selects(body) else []
        bodies: list[Json] = []
        query = {"labelSelector": selectors.query(self.question.selector or {})}
        async for page in self.account.pages(resource, namespace, query, brief):
            bodies += page["items"]
            self.version = objects.resource_version(page)
        return bodies

    async def _get(self, resource: Resource, namespace: str, name: str, brief: bool) -> Json | None:
        """Read one object, from a snapshot if this is the first read after a restart and one has it."""
        if self._resumed:
            key = SnapshotKey(self.account, resource, namespace, brief)
            if (known := await self._tools.snapshots.find(self._tools.cluster, key, name)) is not None:
                return known[0] if known else None
        return await self.account.get(resource, namespace, name, brief)

    async def _combine(
        self, check: expression.Check, fail_when: expression.Check | None, members: Mapping[str, Verdict]
    ) -> Verdict:
        """Return the verdict of the whole check, given that of each object."""
        if not members:
            return await self._tools.judge(check, fail_when, None, self._context)
        if self.question.name:
            return members[self.question.name]
        return questions.combine(members, check, self.question.at_least)

    def _verdict_for_error(self, error: ApiError, now: float) -> Verdict:
        """Turn a failed read into a verdict that is retried with backoff, or raise if it may be a hiccup."""
        self._failures += 1
        refused = error.code in (400, 403, 404, 405, 422)
        if not refused and (error.code == 0 or self._failures < _QUIET_FAILURES):
            self._must_read = True
            raise error
        self._stop_watching()
        again = now + _RETRY.pause(self._failures)
        message = error.message
        if error.code == 403:
            if self._resource:
                namespace = self.question.namespace if self._resource.namespaced else ""
                verb = "get" if self.question.name else "list"
                message = access.advice(self.account, error, verb, self._resource, namespace)
            return Verdict("Failed", Reason.FORBIDDEN, message, recheck_at=again)
        if refused and error.code != 404:
            return Verdict("Failed", Reason.INVALID_CHECK, message, recheck_at=again)
        unserved = error.code == 404 or self._resource is None
        return Verdict(
            "Pending", Reason.KIND_NOT_FOUND if unserved else Reason.UNAVAILABLE, message, recheck_at=again
        )

    def _follow_causes(self, bodies: list[Json], now: float) -> None:
        """Watch the Pods and Events of the worst unmet object among these, if it is a workload."""
        unmet = (body for body in bodies if self.members.verdicts[body["metadata"]["name"]].state != "Met")
        body = min(
            unmet,
            key=lambda each: questions.rank(self.members.verdicts[each["metadata"]["name"]]),
            default=None,
        )
        body = body if body and pod_causes.pod_selector(body) else None
        if self._causes and (body is None or _rollout_id(body) != _rollout_id(self._causes.body)):
            self._causes.close()
            self._causes = None
        if body:
            self._causes = self._causes or Causes(self._tools.cluster, self.account, body, self._wake, now)
            self._causes.follow(body)

    def _stop_watching(self) -> None:
        if self._subscription:
            self._subscription.close()
        self._subscription = None
        self.members.clear()
        self._follow_causes([], 0.0)

    def _selects(self, body: Json) -> bool:
        return selectors.matches(self.question.selector or {}, objects.labels(body))

    def _touch_and_wake(self) -> None:
        self._must_read = True
        self._wake()

    def _on_event(self, type_: str, body: Json) -> None:
        if type_ == watches.SYNC:
            self.members.note_gap()
            self._must_read = True
        elif not self.members.queue_event(body, there=type_ != "DELETED" and self._selects(body)):
            self._must_read = True
        self._wake()


def _rollout_id(body: Json) -> tuple[str, int | None]:
    return body["metadata"]["uid"], body["metadata"].get("generation")
