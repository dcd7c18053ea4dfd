"""Runs the operator: serves the probes, waits for the Lease, starts the controllers, and shuts down."""

import asyncio
import contextlib
import functools
import logging
import signal
import socket
import time
import uuid
from collections.abc import Awaitable
from dataclasses import dataclass

from applygate.checks.health import overrides
from applygate.claims.index import ClaimIndex
from applygate.claims.manifest_sets import OperatorReader
from applygate.gates.controller import Gate
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.kube.lease import Lease
from applygate.model import names
from applygate.model.backoff import Backoff
from applygate.observe.cache import Cache
from applygate.plan import rendering
from applygate.probes import tools as probe_tools
from applygate.runtime import memory, metrics, serving, storage
from applygate.runtime.events import EventRecorder
from applygate.runtime.kopf_adapter.watching import KopfWatcher
from applygate.runtime.reconciler import Reconciler
from applygate.sets.controller import SetController
from applygate.sets.dependants import Dependants
from applygate.sets.rollback.store import ReleaseStore
from applygate.sets.shared import Shared
from applygate.workers import budget, offload
from applygate.workers.pool import Pool

log = logging.getLogger(__name__)
_BETWEEN_RESTORES = 10.0
_STORE_RETRY = Backoff(1.0, 15.0)


@dataclass(frozen=True)
class Options:
    """The flags of `applygate run`."""

    kubeconfig: str | None = None
    context: str | None = None
    address: tuple[str, int] | None = None  # where to serve metrics and probes
    leader_elect: bool = False
    lease_namespace: str | None = None
    namespaces: tuple[str, ...] = ()
    shard: str | None = None
    watch_seconds: int = 60
    health_rules: tuple[overrides.HealthRule, ...] = ()


async def run(options: Options) -> int:
    """Run the operator, and return its exit code: 0 after a signal, 1 if the operator can no longer work."""
    connection = clusters.connect(
        options.kubeconfig, options.context, options.namespaces, options.watch_seconds
    )
    async with connection as cluster:
        return await _Process(options, cluster).run()


class _Process:
    """The state of the operator from its start to its exit."""

    def __init__(self, options: Options, cluster: clusters.Cluster) -> None:
        self._options = options
        self._cluster = cluster
        self._meters = metrics.Metrics(cluster.client.requests)
        self._leader = self._meters.leader.labels(options.shard or "")
        self._stop = asyncio.Event()
        self._lease: Lease | None = None
        self._watcher: KopfWatcher | None = None
        self._standing_by = False
        self._waiting_for = "starting"

    async def run(self) -> int:
        self._catch_signals()
        async with contextlib.AsyncExitStack() as stack:
            if self._options.address:
                runner = await serving.serve(
                    *self._options.address, self._meters.registry, self._live, self._ready
                )
                stack.push_async_callback(runner.cleanup)
            await self._until_stopped(self._await_definitions())
            watched: list[Awaitable[None]] = []
            if self._options.leader_elect and not self._stop.is_set():
                lease = await self._elect()
                stack.push_async_callback(lease.release)
                watched.append(asyncio.create_task(lease.keep()))
            if not self._stop.is_set():
                watched.append(self._work())
            await self._until_stopped(*watched)
            if self._stop.is_set():
                log.info("stopping")
                return 0
            log.error(
                "stopping: %s",
                "the Lease is lost" if self._lease and not self._lease.held() else "a watch ended",
            )
            return 1

    async def _await_definitions(self) -> None:
        """Wait until our CRDs are served, because kopf looks for them only once."""
        while True:
            try:
                if (
                    await self._cluster.catalog.kinds(names.GROUP, names.VERSION, 0)
                ).keys() >= names.PLURALS.keys():
                    return
                problem = "the CRDs are not installed"
            except ApiError as error:
                problem = error.message
            if problem != self._waiting_for:
                log.warning("waiting: %s", problem)
            self._waiting_for = problem
            await asyncio.sleep(1)

    async def _open_store(self) -> ReleaseStore:
        """Choose the namespace for stored releases, and move the releases in `default` there.

        No set may run before the move: a plan would create a new key and roll Pods, and a sweep would report
        the stored releases as lost.
        """
        cluster = self._cluster
        login = await cluster.client.credentials.current()
        store = ReleaseStore(cluster, storage.choose_namespace(self._options.lease_namespace, login))
        if login.in_pod or store.namespace == storage.OLD_NAMESPACE:
            return store
        self._waiting_for = "looking for stored releases to move"
        failures = 0
        while True:
            try:
                await storage.move_from_old_namespace(cluster, store, self._options.shard)
                return store
            except ApiError as error:
                problem = f"cannot move stored releases from default to {store.namespace}: {error}"
            log.warning("waiting: %s", problem)
            self._waiting_for = problem
            failures += 1
            await asyncio.sleep(_STORE_RETRY.pause(failures))

    async def _elect(self) -> Lease:
        """Wait for the Lease, or for a signal.

        From then on, the client writes only while the Lease is held.
        """
        client = self._cluster.client
        shard = self._options.shard
        # Unlike the store's namespace this may be `default`, so that all versions contend for one Lease.
        namespace = self._options.lease_namespace or (await client.credentials.current()).namespace
        name = f"applygate-{shard}" if shard else "applygate"
        self._lease = lease = Lease(client, namespace, name, f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}")
        client.why_not_write = lambda: None if lease.held() else "this replica does not hold the Lease"
        log.info("waiting for the Lease %s/%s", namespace, name)
        self._standing_by = True
        await self._until_stopped(lease.acquire())
        self._standing_by = False
        return lease

    async def _work(self) -> None:
        """Run the controllers until a watch ends.

        After a restore of etcd, restart them from the stored statuses.
        """
        restores = self._cluster.client.restores
        self._cluster.catalog.follow(self._cluster.watches)
        memory.tune()

        async def restored(not_before: float) -> None:
            await restores.wait()
            await asyncio.sleep(not_before - time.monotonic())
            log.warning("etcd has been restored, so everything is read again: %s", restores.evidence)

        not_before = 0.0
        while True:
            async with contextlib.AsyncExitStack() as stack:
                noticed = asyncio.create_task(restored(not_before))
                stack.callback(noticed.cancel)
                await self._until_one_ends(noticed, *await self._start(stack))
            if noticed.cancelled() or not noticed.done():
                return
            restores.clear()
            self._cluster.catalog.forget()
            not_before = time.monotonic() + _BETWEEN_RESTORES

    async def _start(self, stack: contextlib.AsyncExitStack) -> list[Awaitable[None]]:
        """Create the controllers and start watching. Returns the tasks whose end stops the operator."""
        cluster = self._cluster
        meters = self._meters
        shard = self._options.shard
        own_shard = f"{names.SHARD}={shard}" if shard else f"!{names.SHARD}"
        other_shards = f"{names.SHARD}!={shard}" if shard else names.SHARD
        workers = budget.within(budget.container_limit(), probe_tools.CEL_MEMORY, rendering.MEMORY)
        log.info(
            "workers: up to %d for checks, and %d for renders at %d MiB each",
            workers.checks,
            workers.renders,
            workers.render_memory >> 20,
        )
        tools = probe_tools.ProbeTools(
            cluster, Pool(workers.checks, probe_tools.CEL_MEMORY), health_rules=self._options.health_rules
        )
        renders = Pool(workers.renders, workers.render_memory)
        cache = Cache(cluster)
        offload.use(renders)
        stack.push_async_callback(tools.cel.close)
        stack.push_async_callback(renders.close)
        store = await self._open_store()
        recorder = EventRecorder(cluster.client)
        dependants = Dependants(cluster, other_shards, recorder.post)
        shared = Shared(
            tools=tools,
            cache=cache,
            claims=ClaimIndex(cluster, OperatorReader(cluster, own_shard, other_shards)),
            renders=renders,
            on_apply=meters.apply_seconds.observe,
            store=store,
            dependants=dependants,
        )
        reconcilers = [
            Reconciler(cluster, resources.SETS, functools.partial(SetController, shared), recorder, meters),
            Reconciler(cluster, resources.GATES, functools.partial(Gate, tools), recorder, meters),
        ]
        for reconciler in reconcilers:
            stack.push_async_callback(reconciler.close)
        meters.watches.set_function(lambda: len(cluster.watches) + len(cache.kinds))
        watcher = KopfWatcher(cluster, reconcilers, own_shard)
        self._watcher = watcher
        watching = await watcher.start()
        self._catch_signals()  # kopf has replaced the handlers
        self._leader.set(1)
        log.info("working on %s", ", ".join(cluster.namespaces) or "all namespaces")
        stack.callback(asyncio.create_task(metrics.watch_event_loop(meters.loop_lag.observe)).cancel)
        stack.callback(asyncio.create_task(memory.spare_while_loading(lambda: watcher.is_watching)).cancel)
        stack.callback(asyncio.create_task(memory.keep_trimming()).cancel)
        return [watching, recorder.run(), dependants.run(), store.run(lambda: watcher.is_watching)]

    async def _until_stopped(self, *work: Awaitable[None]) -> None:
        """Wait until a signal comes or one of the tasks ends, and cancel the other tasks."""
        await self._until_one_ends(*work, self._stop.wait())

    async def _until_one_ends(self, *work: Awaitable[object]) -> None:
        tasks = [asyncio.ensure_future(each) for each in work]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()

    def _catch_signals(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    def _live(self) -> str | None:
        """Return why /healthz fails, or None."""
        # A healthy watch is reopened every `watch_seconds`, and a silent watch 5 s later.
        limit = 2 * self._options.watch_seconds + 10
        if self._watcher and self._watcher.silence > limit:
            return f"no watch of our own kinds could be opened for {limit} s"
        if self._standing_by and self._lease and time.monotonic() - self._lease.last_contact > limit:
            return f"the Lease could not be read for {limit} s"
        return None

    def _ready(self) -> str | None:
        """Return why /readyz fails, or None.

        A standby is ready, since a rolling update would otherwise never end.
        """
        if self._standing_by and self._lease:
            return None if self._lease.was_read else "the Lease has not been read"
        if self._watcher and self._watcher.is_watching:
            return None
        return "listing sets and gates" if self._watcher else self._waiting_for
