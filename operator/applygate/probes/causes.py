"""Explains why a workload is unhealthy from its Pods and Events, since its own status does not say."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from applygate.checks import health, status, status_age
from applygate.checks.evaluate import Verdict
from applygate.checks.health import causes, rollouts
from applygate.kube import resources, watches
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import objects, selectors
from applygate.model.objects import Json
from applygate.probes import holders, question
from applygate.probes.member import Key
from applygate.probes.warning_events import WarningEvents

# Seconds between reads. Most rollouts end before a cause is needed, and a crash loop must not cost a list for
# each event.
_PAUSE = 1.0
_POLL_SECONDS = 5.0
# A workload whose spec is older is read at once, so that a restart of the operator does not hide its failure.
_NEW_SECONDS = 10.0
_PAGE_SIZE = 100


class Diagnosis(NamedTuple):
    """What the Pods and Events of a workload show."""

    message: str = ""
    is_hopeless: bool = False  # the rollout will never finish
    broken_pod: str = ""  # the name of a StatefulSet's Pod that `rollouts.replaceable_pod` has found


async def pods_of(account: Account, body: Json) -> list[Json]:
    """List the first hundred Pods of a workload. Return none if the service account may not list them."""
    return await _selected(account, resources.PODS, body, only_first_page=True)


async def all_pods_of(account: Account, body: Json) -> list[Json]:
    """Like `pods_of`, for a decision that any one Pod could change."""
    return await _selected(account, resources.PODS, body)


async def _selected(
    account: Account, resource: resources.Resource, body: Json, only_first_page: bool = False
) -> list[Json]:
    if not (query := selectors.query(causes.pod_selector(body) or {})):
        return []
    namespace = body["metadata"]["namespace"]
    params = {"labelSelector": query}
    try:
        if not only_first_page:
            return await account.list(resource, namespace, params)
        page = await anext(account.pages(resource, namespace, params | {"limit": str(_PAGE_SIZE)}))
    except ApiError as error:
        if error.code != 403:  # without permission, there is simply no explanation
            raise
        return []
    return list(page["items"])


async def cannot_start(cluster: Cluster, account: Account, run: Json) -> bool:
    """Return whether a Job or a Pod is stuck on an error, so that deleting it would interrupt nothing."""
    pods = [run] if status.group_kind(run) == objects.POD else await all_pods_of(account, run)
    if any(map(causes.is_at_work, pods)):
        return False
    return causes.cannot_start(run, pods, []) or causes.cannot_start(
        run, pods, await warnings_about(cluster, account, [run, *pods])
    )


async def warnings_about(cluster: Cluster, account: Account, bodies: Sequence[Json]) -> list[Json]:
    """Return the Warning Events about objects of one namespace, from memory if a probe follows them."""
    with contextlib.closing(WarningEvents(cluster, account)) as events:
        return await events.about(bodies)


def _revision(body: Json) -> tuple[object, ...]:
    """Return what tells the new Pods from the old ones. For a Pod, any new version may have a new cause."""
    if status.group_kind(body) == objects.POD:
        return (objects.resource_version(body),)
    return objects.dig(body, "status", "updateRevision"), objects.dig(body, "status", "observedGeneration")


class _Explanation:
    """Keeps the diagnosis of one unhealthy object up to date, by watching its Pods and Events."""

    def __init__(
        self,
        cluster: Cluster,
        account: Account,
        events: WarningEvents,
        body: Json,
        wake: Callable[[], None],
        now: float,
    ) -> None:
        self._cluster = cluster
        self._account = account
        self._wake = wake
        self.body = body  # the object, as it was last read
        # When to read next; None until a Pod or an Event changes.
        self.due: float | None = now if now > status_age.written_at(body) + _NEW_SECONDS else now + _PAUSE
        self.diagnosis = Diagnosis()
        self._read_at = now
        self._namespace = body["metadata"].get("namespace", "")
        self._events = events
        events.on_change = self._schedule_read
        self._pods: watches.Subscription | None = None

    async def refresh(self, now: float, at_once: bool) -> None:
        """Read the Pods and update `diagnosis`, if that is due or `at_once`.

        A read that fails leaves the diagnosis as it is, and is tried again later.
        """
        if not at_once and (self.due is None or now < self.due):
            return
        self.due = None
        self._read_at = now
        if holders.is_held_by_contents(self.body):
            self.diagnosis = Diagnosis(await holders.describe(self._account, self.body))
            self.due = now + _POLL_SECONDS
            return
        try:
            self.diagnosis = await self._diagnose()
        except ApiError:
            self.due = now + _POLL_SECONDS

    async def _diagnose(self) -> Diagnosis:
        body = self.body
        account = self._account
        if self._pods is None and causes.pod_selector(body):
            scope = self._cluster.scope(account, resources.PODS, self._namespace, metadata_only=True)
            self._pods = self._cluster.watches.subscribe(scope, None, self._on_pod)
            self._pods.start()
        pods = await pods_of(account, body)
        if any(map(rollouts.looks_hopeless, pods)):
            is_deployment = body["kind"] == "Deployment"
            replica_sets = await _selected(account, resources.REPLICA_SETS, body) if is_deployment else []
            every = pods if len(pods) < _PAGE_SIZE else await all_pods_of(account, body)
            if pod := rollouts.hopeless_pod(body, every, replica_sets):
                return Diagnosis(causes.explain(body, [pod], []) or "", is_hopeless=True)
        events = await self._events.about([body, *pods])
        broken = rollouts.replaceable_pod(body, pods, events)
        message = causes.explain(body, pods, events) or ""
        return Diagnosis(message, broken_pod=broken["metadata"]["name"] if broken else "")

    def follow(self, body: Json) -> None:
        """Store a newer version of the workload, whose status says which Pods are of an old revision."""
        before = self.body
        self.body = body
        if _revision(before) != _revision(body):
            self._schedule_read()

    def close(self) -> None:
        """Stop watching the Pods."""
        if self._pods:
            self._pods.close()

    def _on_pod(self, type_: str, pod: Json) -> None:
        if type_ == watches.SYNC or selectors.matches(
            causes.pod_selector(self.body) or {}, objects.labels(pod)
        ):
            self._schedule_read()

    def _schedule_read(self) -> None:
        if self.due is None:
            self.due = self._read_at + _PAUSE
            self._wake()


class WorstWorkload:
    """Explains the worst unhealthy object among a probe's objects, for as long as there is one."""

    def __init__(self, cluster: Cluster, account: Account, wake: Callable[[], None], key: Key) -> None:
        self._cluster = cluster
        self._account = account
        self._wake = wake
        self._key = key
        # Outlives each explanation, so that the Events are not listed again for each Pod that is worst.
        self._events: WarningEvents | None = None
        self._explanation: _Explanation | None = None

    @property
    def body(self) -> Json | None:
        """The object that `diagnosis` is about."""
        return self._explanation.body if self._explanation else None

    @property
    def diagnosis(self) -> Diagnosis:
        return self._explanation.diagnosis if self._explanation else Diagnosis()

    @property
    def due(self) -> float | None:
        return self._explanation.due if self._explanation else None

    def choose(self, bodies: Sequence[Json], verdicts: Mapping[str, Verdict], now: float) -> None:
        """Pick the object with the worst verdict, and follow it if other objects may show the cause."""
        by_name = {self._key(body): body for body in bodies}
        unmet = (name for name in by_name if name in verdicts and verdicts[name].state != "Met")
        worst = min(unmet, key=lambda name: question.rank(verdicts[name]), default=None)
        body = by_name[worst] if worst and _may_have_cause(by_name[worst], now) else None
        if body is None:
            self.close()
        elif self._explanation and _rollout_id(body) == _rollout_id(self._explanation.body):
            self._explanation.follow(body)
        else:
            if self._explanation:
                self._explanation.close()
            self._events = self._events or WarningEvents(self._cluster, self._account)
            self._explanation = _Explanation(
                self._cluster, self._account, self._events, body, self._wake, now
            )

    async def refresh(self, now: float, at_once: bool) -> None:
        if self._explanation:
            await self._explanation.refresh(now, at_once)

    def close(self) -> None:
        if self._events:
            self._events.close()
        if self._explanation:
            self._explanation.close()
        self._explanation = None


def _may_have_cause(body: Json, now: float) -> bool:
    has_pods = causes.pod_selector(body) or (status.group_kind(body) == objects.POD and "status" in body)
    return holders.is_held_by_contents(body) or bool(has_pods and health.assess(body, now).state != "Current")


def _rollout_id(body: Json) -> tuple[str, int | None]:
    return body["metadata"]["uid"], body["metadata"].get("generation")
