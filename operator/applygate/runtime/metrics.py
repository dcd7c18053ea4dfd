"""The Prometheus metrics.

A resource's series are computed from its status, and disappear with the resource.
"""

import asyncio
import collections
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from applygate.model import conditions, inventory, names, times
from applygate.model.objects import Json, dig

_LABELS = ["kind", "resource_namespace", "name"]
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

log = logging.getLogger(__name__)
STALLED = "the event loop stalled"  # the start of the warning, which tests look for
STALL_SECONDS = 1.5
_TICK = 0.25


class Sample(NamedTuple):
    """The metric values of one resource."""

    ready: bool
    stalled: str | None  # the reason of the Stalled condition
    suspended: bool
    failed: tuple[tuple[str, int], ...]  # the number of failed objects for each reason
    drifted: int
    pending_since: float | None
    rollback_failed: bool


def sample(status: Json, suspended: bool) -> Sample:
    """Reduce a status to the values that a scrape needs."""
    ready = conditions.find(status, "Ready")
    lines = (line for line in status.get("inventory") or () if " Failed:" in line)
    failed = collections.Counter(inventory.decode(line)[0].reason for line in lines if line.startswith("1 "))
    since = status.get("waitingSince") if "phase" in status else None
    return Sample(
        ready=ready.get("status") == "True",
        stalled=conditions.find(status, "Stalled").get("reason"),
        suspended=suspended,
        rollback_failed=dig(status, "rollback", "state") == "Failed",
        failed=tuple(failed.items()),
        drifted=dig(status, "summary", "drifted") or 0,
        pending_since=None
        if ready.get("status") == "True"
        else times.parse(since or ready.get("lastTransitionTime")),
    )


class Metrics(Collector):
    """All of the operator's metrics, in a registry of their own."""

    def __init__(self, requests: Mapping[tuple[str, int], int]) -> None:
        self.registry = registry = prometheus_client.CollectorRegistry()
        self.samples: dict[tuple[str, names.Key], Sample] = {}
        self._requests = requests
        self.apply_seconds = prometheus_client.Histogram(
            "applygate_apply_duration_seconds",
            "Time to apply one object.",
            buckets=_BUCKETS,
            registry=registry,
        )
        self.reconcile_seconds = prometheus_client.Histogram(
            "applygate_reconcile_duration_seconds",
            "Time of one pass over a resource, with its status write.",
            ["kind"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.loop_lag = prometheus_client.Histogram(
            "applygate_event_loop_lag_seconds",
            "How late the event loop runs a timer, and so everything else.",
            buckets=_BUCKETS,
            registry=registry,
        )
        self.reconcile_errors = prometheus_client.Counter(
            "applygate_reconcile_errors",
            "Passes that failed and will be retried.",
            ["kind"],
            registry=registry,
        )
        for kind in names.PLURALS:  # rate() misses the first increment of a series that starts at 1
            self.reconcile_errors.labels(kind)
        self.queue_depth = prometheus_client.Gauge(
            "applygate_queue_depth", "Resources that are waiting for a pass.", ["kind"], registry=registry
        )
        self.leader = prometheus_client.Gauge(
            "applygate_leader", "1 on the replica that does the work.", ["shard"], registry=registry
        )
        self.watches = prometheus_client.Gauge(
            "applygate_watches", "Shared watches that are open.", registry=registry
        )
        prometheus_client.ProcessCollector(registry=registry)
        registry.register(self)

    def report(self, kind: str, key: names.Key, status: Json, suspended: bool) -> None:
        """Update a resource's series from its status."""
        self.samples[kind, key] = sample(status, suspended)

    def forget(self, kind: str, key: names.Key) -> None:
        """Remove a resource's series."""
        self.samples.pop((kind, key), None)

    def collect(self) -> Iterable[Metric]:
        requests = CounterMetricFamily(
            "applygate_api_requests",
            "Requests to the API server. Code 0 is no reply.",
            labels=["verb", "code"],
        )
        for (verb, code), count in list(self._requests.items()):
            requests.add_metric([verb, str(code)], count)
        yield requests
        yield from self._of_resources()

    def _of_resources(self) -> Iterator[Metric]:
        def family(name: str, about: str, *extra: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"applygate_{name}", about, labels=[*_LABELS, *extra])

        ready = family("ready", "1 while the resource is Ready.")
        stalled = family("stalled", "1 while the resource needs a person; absent otherwise.", "reason")
        suspended = family("suspended", "1 while the set is suspended.")
        failed = family(
            "failed_objects", "Objects whose last apply failed; absent when there are none.", "reason"
        )
        drifted = family("drifted_objects", "Objects that differ from the spec.")
        pending = family(
            "pending_since_timestamp_seconds", "Since when it has not been Ready; absent while it is."
        )
        rollback_failed = family("rollback_failed", "1 while a rollback has failed; absent otherwise.")
        for (kind, key), each in list(self.samples.items()):
            labels = [kind, *key]
            ready.add_metric(labels, each.ready)
            if each.stalled:
                stalled.add_metric([*labels, each.stalled], 1)
            if each.rollback_failed:
                rollback_failed.add_metric(labels, 1)
            if each.pending_since:
                pending.add_metric(labels, each.pending_since)
            if kind == names.SET_KIND:
                suspended.add_metric(labels, each.suspended)
                drifted.add_metric(labels, each.drifted)
            for reason, count in each.failed:
                failed.add_metric([*labels, reason], count)
        yield from (ready, stalled, suspended, failed, drifted, pending, rollback_failed)


async def watch_event_loop(observe: Callable[[float], None]) -> None:
    """Call `observe` with the lateness of each tick of a timer, in seconds, until cancelled.

    A tick is also late when the machine is busy. So the warning depends on the CPU time that the event
    loop's thread has used between two ticks, which only the operator's own work can raise.
    """
    while True:
        due = time.monotonic() + _TICK
        used = time.thread_time()
        await asyncio.sleep(_TICK)
        observe(max(time.monotonic() - due, 0))
        if (busy := time.thread_time() - used) > STALL_SECONDS:
            log.warning("%s: it worked for %.1f s without a break", STALLED, busy)
