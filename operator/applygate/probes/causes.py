"""Explains why a workload is unhealthy from its Pods and Events, since its own status does not say."""

from collections.abc import Callable, Mapping, Sequence

from applygate.checks.evaluate import Verdict
from applygate.checks.health import causes
from applygate.kube import resources, watches
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import objects, selectors
from applygate.model.objects import Json
from applygate.probes import question
from applygate.probes.member import Key

# Seconds between reads. Most rollouts end before a cause is needed, and a crash loop must not cost a list for
# each event.
_PAUSE = 1.0
_PAGE_SIZE = "100"


async def pods_of(account: Account, body: Json) -> list[Json]:
    """List the first hundred Pods of a workload. Return none if the service account may not list them."""
    query = selectors.query(causes.pod_selector(body) or {})
    return await _first_page(account, resources.PODS, body, {"labelSelector": query}) if query else []


async def _first_page(account: Account, resource: resources.Resource, body: Json, query: Json) -> list[Json]:
    try:
        page = await anext(
            account.pages(resource, body["metadata"]["namespace"], query | {"limit": _PAGE_SIZE})
        )
    except ApiError as error:
        if error.code != 403:  # without permission, there is simply no explanation
            raise
        return []
    return list(page["items"])


def _revision(body: Json) -> tuple[object, ...]:
    wanted = objects.dig(body, "status", "updateRevision")
    return (wanted, objects.dig(body, "status", "observedGeneration")) if wanted else ()


class _Explanation:
    """Keeps the explanation for one unhealthy workload up to date, by watching its Pods and Events."""

    def __init__(self, cluster: Cluster, account: Account, body: Json, wake: Callable[[], None], now: float):
        self._cluster = cluster
        self._account = account
        self._wake = wake
        self.body = body  # the workload, as it was last read
        self.due: float | None = now + _PAUSE  # when to read next; None until a Pod or an Event changes
        self.message: str | None = None  # the explanation, if the last read found one
        self._read_at = now
        self._subscriptions: list[watches.Subscription] = []

    async def refresh(self, now: float, at_once: bool) -> None:
        """Read the Pods and Events and update `message`, if that is due or `at_once`.

        A read that fails leaves the message as it is, and is tried again later.
        """
        if not at_once and (self.due is None or now < self.due):
            return
        metadata = self.body["metadata"]
        if not self._subscriptions:
            for resource, listener in ((resources.PODS, self._on_pod), (resources.EVENTS, self._on_event)):
                scope = self._cluster.scope(
                    self._account, resource, metadata["namespace"], metadata_only=True
                )
                self._subscriptions.append(self._cluster.watches.subscribe(scope, None, listener))
                self._subscriptions[-1].start()
        self.due = None
        self._read_at = now
        about = {"fieldSelector": f"involvedObject.uid={metadata['uid']},type=Warning"}
        try:
            pods = await pods_of(self._account, self.body)
            events = await _first_page(self._account, resources.EVENTS, self.body, about)
        except ApiError:
            self.due = now + 5 * _PAUSE
            return
        self.message = causes.explain(self.body, pods, events)

    def follow(self, body: Json) -> None:
        """Store a newer version of the workload, whose status says which Pods are of an old revision."""
        before = self.body
        self.body = body
        if _revision(before) != _revision(body):
            self._schedule_read()

    def close(self) -> None:
        """Stop watching."""
        for subscription in self._subscriptions:
            subscription.close()

    def _on_pod(self, type_: str, pod: Json) -> None:
        if type_ == watches.SYNC or selectors.matches(
            causes.pod_selector(self.body) or {}, objects.labels(pod)
        ):
            self._schedule_read()

    def _on_event(self, type_: str, event: Json) -> None:
        if type_ == watches.SYNC or event["metadata"]["name"].startswith(self.body["metadata"]["name"] + "."):
            self._schedule_read()

    def _schedule_read(self) -> None:
        if self.due is None:
            self.due = self._read_at + _PAUSE
            self._wake()


class WorstWorkload:
    """Explains the worst unhealthy workload among a probe's objects, for as long as there is one."""

    def __init__(self, cluster: Cluster, account: Account, wake: Callable[[], None], key: Key) -> None:
        self._cluster = cluster
        self._account = account
        self._wake = wake
        self._key = key
        self._explanation: _Explanation | None = None

    @property
    def name(self) -> str | None:
        """The key of the object that `message` is about."""
        return self._key(self._explanation.body) if self._explanation else None

    @property
    def message(self) -> str | None:
        return self._explanation.message if self._explanation else None

    @property
    def due(self) -> float | None:
        return self._explanation.due if self._explanation else None

    def choose(self, bodies: Sequence[Json], verdicts: Mapping[str, Verdict], now: float) -> None:
        """Pick the object with the worst verdict, and watch its Pods and Events if it is a workload."""
        by_name = {self._key(body): body for body in bodies}
        unmet = (name for name in by_name if name in verdicts and verdicts[name].state != "Met")
        worst = min(unmet, key=lambda name: question.rank(verdicts[name]), default=None)
        body = by_name[worst] if worst and causes.pod_selector(by_name[worst]) else None
        if self._explanation and (body is None or _rollout_id(body) != _rollout_id(self._explanation.body)):
            self.close()
        if body:
            self._explanation = self._explanation or _Explanation(
                self._cluster, self._account, body, self._wake, now
            )
            self._explanation.follow(body)

    async def refresh(self, now: float, at_once: bool) -> None:
        if self._explanation:
            await self._explanation.refresh(now, at_once)

    def close(self) -> None:
        if self._explanation:
            self._explanation.close()
        self._explanation = None


def _rollout_id(body: Json) -> tuple[str, int | None]:
    return body["metadata"]["uid"], body["metadata"].get("generation")
