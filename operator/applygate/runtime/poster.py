"""Sends Kubernetes Events. They are a courtesy, so none ever holds up work, and too many are dropped."""

import asyncio
import collections
import logging
import time
from dataclasses import dataclass, field

from applygate.kube import client as http
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import names, text, times
from applygate.model.objects import Json
from applygate.model.results import Event

log = logging.getLogger(__name__)
_BACKLOG = 2_000  # of one namespace
_MESSAGE_BYTES = 1024
# for each resource and reason
_BURST = 20
_REFILL_SECONDS = 60.0
_REMEMBERED = 4096  # pairs of a resource and a reason


@dataclass(slots=True)
class _Series:
    """One Event object, which counts the repeats of its message."""

    name: str
    first_at: float
    count: int = 0
    is_stored: bool = False


@dataclass(slots=True)
class _Budget:
    """How many more Events one resource may post for one reason, and its recent ones."""

    tokens: float
    at: float
    series: dict[int, _Series] = field(default_factory=dict)  # by a hash of the message, oldest first

    def spend(self, now: float) -> bool:
        self.tokens = min(_BURST, self.tokens + (now - self.at) / _REFILL_SECONDS)
        self.at = now
        allowed = self.tokens >= 1
        self.tokens -= allowed
        return allowed


class Poster:
    """Sends each namespace's Events one at a time. A repeat raises the count of the first."""

    def __init__(self, client: http.Client, clock: times.Clock = time.time) -> None:
        self._client = client
        self._clock = clock
        self._budgets: collections.OrderedDict[tuple[str, str], _Budget] = collections.OrderedDict()
        self._backlogs: dict[str, collections.deque[tuple[_Series, Json]]] = {}  # of the namespaces at work
        self._unserved: asyncio.Queue[str] = asyncio.Queue()  # those whose backlog has no sender yet

    def post(self, kind: str, key: names.Key, uid: str, event: Event) -> None:
        """Log an Event about a resource, and queue it, unless there have been too many like it."""
        message = text.shorten(event.message, _MESSAGE_BYTES)
        now = self._clock()
        budget = self._budget(uid, event.reason, now)
        name = f"{key.name[:230].rstrip('.-')}.{time.time_ns():x}"
        series = budget.series.setdefault(hash((message, event.warning)), _Series(name, now))
        series.count += 1
        if len(budget.series) > _BURST:
            del budget.series[next(iter(budget.series))]
        allowed = budget.spend(now)
        level = logging.DEBUG if not allowed else logging.WARNING if event.warning else logging.INFO
        log.log(level, "%s %s: %s: %s", kind, key, event.reason, message)
        if not allowed:
            return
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
        """Send what is queued, until cancelled."""
        async with asyncio.TaskGroup() as senders:
            while True:
                senders.create_task(self._drain(await self._unserved.get()))

    def _budget(self, uid: str, reason: str, now: float) -> _Budget:
        budget = self._budgets.setdefault((uid, reason), _Budget(_BURST, now))
        self._budgets.move_to_end((uid, reason))
        if len(self._budgets) > _REMEMBERED:
            self._budgets.popitem(last=False)
        return budget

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
                    "PATCH", path, body=repeat, content_type=http.MERGE, accept=http.METADATA
                )
                return
            except ApiError as error:
                if error.code not in (403, 404):  # it has expired, or our role is an older chart's
                    raise
                series.name = f"{series.name.rpartition('.')[0]}.{time.time_ns():x}"
        whole = body | repeat | {"metadata": {"namespace": namespace, "name": series.name}}
        await self._client.request("POST", resources.EVENTS.path(namespace), body=whole, accept=http.METADATA)
        series.is_stored = True
