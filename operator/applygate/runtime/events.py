"""Posts Kubernetes Events, and decides which changes of a status deserve an Event.

Events never delay other work, and are dropped when there are too many.
"""

import asyncio
import collections
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from applygate.kube import resources
from applygate.kube.client import MERGE_PATCH, METADATA, Client
from applygate.kube.errors import ApiError
from applygate.model import conditions, names, text, times
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.plan.releases import History

log = logging.getLogger(__name__)
_BACKLOG = 2_000  # Events of one namespace
_MESSAGE_BYTES = 1024
# A token bucket limits the Events of each resource and reason.
_BURST = 20
_REFILL_SECONDS = 60.0
_REMEMBERED = 4096  # the number of buckets that are kept


class Outcome(NamedTuple):
    """The parts of a status whose change deserves an Event."""

    reason: str | None
    stalled: bool
    failure: int | None  # a hash of the failed apply's message
    release: int | None
    revision: str | None
    rollback: tuple[int, str] | None = None  # the release that the rollback goes to, and the rollback's state


def outcome(status: Json) -> Outcome:
    """Reduce a status to its Outcome."""
    ready = conditions.find(status, "Ready")
    applied = conditions.find(status, "Applied")
    failure = hash(applied["message"]) if applied.get("status") == "False" else None
    release = History.of(status).latest.number
    stalled = conditions.holds(status, "Stalled")
    rollback = (status["rolledBackTo"], status["rollback"]["state"]) if "rollback" in status else None
    return Outcome(ready.get("reason"), stalled, failure, release, status.get("revision"), rollback)


def announce(status: Json, before: Outcome, was_drifted: bool) -> Iterator[Event]:
    """Yield the Events for a new status. `before` is the Outcome of the last status."""
    ready = conditions.find(status, "Ready")
    stalled = conditions.holds(status, "Stalled")
    failed = ready.get("reason") == Reason.APPLY_FAILED
    closed = before.reason == Reason.OPEN and ready.get("reason") != Reason.OPEN
    quiet = ready.get("reason") == Reason.PROGRESSING or (status.get("phase") == "Pending" and not closed)
    if outcome(status) != before and not quiet:
        yield Event(ready["reason"], _subject(status) + ready["message"], warning=stalled or failed or closed)
    if conditions.holds(status, "Drifted") and not was_drifted:
        yield Event(Reason.DRIFTED, conditions.find(status, "Drifted")["message"])


def _subject(status: Json) -> str:
    """Return the start of an Event's message, which names the release."""
    if "rollback" in status:  # the Ready condition names both releases
        return ""
    if history := History.of(status):
        return f"{history.latest.title}: "
    # A gate's status has only the revision that the gate last opened for.
    if status.get("phase") == "Open" and "revision" in status:
        return f"revision {status['revision']}: "
    return ""


@dataclass(slots=True)
class _Series:
    """One Event object, which counts the repeats of its message."""

    name: str
    first_at: float
    count: int = 0
    is_stored: bool = False


@dataclass(slots=True)
class _Bucket:
    """The token bucket of one resource and reason, with its recent Events."""

    tokens: float
    at: float
    series: dict[int, _Series] = field(default_factory=dict)  # by a hash of the message, oldest first

    def spend(self, now: float) -> bool:
        self.tokens = min(_BURST, self.tokens + (now - self.at) / _REFILL_SECONDS)
        self.at = now
        allowed = self.tokens >= 1
        self.tokens -= allowed
        return allowed


class EventRecorder:
    """Sends the Events of each namespace one at a time. A repeated Event raises the count of the first."""

    def __init__(self, client: Client, clock: times.Clock = time.time) -> None:
        self._client = client
        self._clock = clock
        self._buckets: collections.OrderedDict[tuple[str, str], _Bucket] = collections.OrderedDict()
        self._backlogs: dict[str, collections.deque[tuple[_Series, Json]]] = {}  # by namespace
        self._unserved: asyncio.Queue[str] = asyncio.Queue()  # the namespaces whose backlog has no sender yet

    def post(self, kind: str, key: names.Key, uid: str, event: Event) -> None:
        """Log an Event about a resource, and queue the Event unless its rate limit is reached."""
        message = text.shorten(event.message, _MESSAGE_BYTES)
        now = self._clock()
        bucket = self._bucket(uid, event.reason, now)
        name = f"{key.name[:230].rstrip('.-')}.{time.time_ns():x}"
        series = bucket.series.setdefault(hash((message, event.warning)), _Series(name, now))
        series.count += 1
        if len(bucket.series) > _BURST:
            del bucket.series[next(iter(bucket.series))]
        allowed = bucket.spend(now)
        if not allowed:
            log.debug("%s %s: %s: %s", kind, key, event.reason, message)
            return
        log.log(
            logging.WARNING if event.warning else logging.INFO,
            "%s %s: %s: %s",
            kind,
            key,
            event.reason,
            message,
        )
        if key.namespace not in self._backlogs:
            self._backlogs[key.namespace] = collections.deque(maxlen=_BACKLOG)
            self._unserved.put_nowait(key.namespace)
        involved = {"apiVersion": names.API_VERSION, "kind": kind, "uid": uid} | key._asdict()
        body = {
            "involvedObject": involved,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": message,
            "source": {"component": "applygate"},
            "firstTimestamp": times.stamp(series.first_at),
            "lastTimestamp": times.stamp(now),
        }
        self._backlogs[key.namespace].append((series, body))

    async def run(self) -> None:
        """Send the queued Events until cancelled."""
        async with asyncio.TaskGroup() as senders:
            while True:
                senders.create_task(self._drain(await self._unserved.get()))

    def _bucket(self, uid: str, reason: str, now: float) -> _Bucket:
        bucket = self._buckets.setdefault((uid, reason), _Bucket(_BURST, now))
        self._buckets.move_to_end((uid, reason))
        if len(self._buckets) > _REMEMBERED:
            self._buckets.popitem(last=False)
        return bucket

    async def _drain(self, namespace: str) -> None:
        backlog = self._backlogs[namespace]
        while backlog:
            try:
                await self._send(namespace, *backlog.popleft())
            except ApiError as error:
                log.debug("cannot post an Event: %s", error)
        del self._backlogs[namespace]

    async def _send(self, namespace: str, series: _Series, body: Json) -> None:
        repeat = {"count": series.count, "lastTimestamp": body["lastTimestamp"]}
        if series.is_stored:
            path = resources.EVENTS.path(namespace, series.name)
            try:
                await self._client.request(
                    "PATCH", path, body=repeat, content_type=MERGE_PATCH, accept=METADATA
                )
                return
            except ApiError as error:
                if error.code not in (403, 404):  # the Event has expired, or an older chart grants no `patch`
                    raise
                series.name = f"{series.name.rpartition('.')[0]}.{time.time_ns():x}"
        whole = body | repeat | {"metadata": {"namespace": namespace, "name": series.name}}
        await self._client.request("POST", resources.EVENTS.path(namespace), body=whole, accept=METADATA)
        series.is_stored = True
