"""Watches ManifestSets and WaitGates with kopf. Its other handlers would copy specs into annotations."""

import asyncio
import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import kopf

from applygate.kube import stream
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.objects import Json
from applygate.runtime.kopf_adapter.session import authenticated_session
from applygate.runtime.reconciler import Reconciler

log = logging.getLogger(__name__)


class _NoDiffBase(kopf.DiffBaseStorage):
    """Stores nothing. By default kopf copies every body on every event, for a diff that we do not use."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class KopfWatcher:
    """Watches the sets and gates that match a label selector, and passes the events to the reconcilers."""

    def __init__(self, cluster: Cluster, reconcilers: Sequence[Reconciler], selector: str) -> None:
        self._cluster = cluster
        self._selector = selector
        self._reconcilers = {
            each.resource.path(namespace): (each, namespace)
            for each in reconcilers
            for namespace in cluster.namespaces or ("",)
        }
        self._by_kind = {each.resource.kind: each for each in reconcilers}
        self._started = time.monotonic()
        self._watched: dict[str, float] = {}  # when each path's watch was last opened
        self._sweeps: dict[str, asyncio.Task[None]] = {}
        self._outages: dict[str, int] = {}  # the client's count of outages at each path's last sweep
        self._stop = asyncio.Event()

    @property
    def is_watching(self) -> bool:
        """Whether every kind has been listed, and its watch opened."""
        return len(self._watched) == len(self._reconcilers)

    @property
    def silence(self) -> float:
        """The longest time in seconds since any of the watches was last opened."""
        return time.monotonic() - min(self._watched.get(path, self._started) for path in self._reconcilers)

    async def start(self) -> asyncio.Task[None]:
        """Start watching. The returned task ends if kopf gives up."""
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        for reconciler in self._by_kind.values():
            self._register(registry, reconciler)
        self._started = time.monotonic()
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=self._settings(),
            standalone=True,
            # By default kopf reads the passwd file, which may lack our UID, and makes a blocking DNS query.
            identity=cast(Any, "applygate"),
            clusterwide=not self._cluster.namespaces,
            namespaces=self._cluster.namespaces,
            stop_flag=self._stop,
        )
        return asyncio.create_task(self._supervise(set(tasks)))

    async def _supervise(self, tasks: set[asyncio.Task[Any]]) -> None:
        """Stop all of kopf's tasks when one ends. kopf's own shutdown would wait 5 s for our tasks too."""
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self._stop.set()
            for task in (*tasks, *self._sweeps.values()):
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        seconds = self._cluster.watches.seconds
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.queueing.idle_timeout = 0.2
        settings.queueing.exit_timeout = 0.1
        settings.networking.connect_timeout = 10
        settings.networking.request_timeout = 65
        settings.networking.error_backoffs = itertools.repeat(1)
        settings.watching.chunk_size = 100
        settings.watching.server_timeout = seconds
        settings.watching.inactivity_timeout = seconds + 5
        for plural in names.PLURALS.values():
            settings.watching.label_selectors[names.GROUP, names.VERSION, plural] = self._selector
        return settings

    @staticmethod
    def _register(registry: kopf.OperatorRegistry, reconciler: Reconciler) -> None:
        async def on_event(event: kopf.RawEvent, **_: Any) -> None:
            raw = cast(Json, event["object"])
            body = reconciler.resource.typed(dict(raw))
            # kopf's wrappers form a reference cycle, which would keep large bodies until the next collection.
            raw |= {
                "spec": {},
                "status": {},
                "metadata": raw["metadata"] | {"annotations": {}, "managedFields": []},
            }
            reconciler.on_event(event["type"], body)

        plural = reconciler.resource.plural
        kopf.on.event(names.GROUP, names.VERSION, plural, id=plural, registry=registry)(on_event)

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        server = (await self._cluster.client.credentials.current()).server
        session = authenticated_session(self._cluster.client, self._on_request, self._is_echo)
        return kopf.AiohttpSession(server=server, aiohttp_session=session)

    def _is_echo(self, body: Json) -> bool:
        reconciler = self._by_kind.get(body.get("kind", ""))
        return reconciler is not None and reconciler.take_echo(body)

    def _on_request(self, path: str, query: Mapping[str, str]) -> None:
        """Learn from kopf's requests that a watch is open, or that kopf lists again. kopf reports neither."""
        path = next((each for each in self._reconcilers if path.endswith(each)), "")
        outages = self._cluster.client.restores.outages
        if path and "watch" in query:
            self._watched[path] = time.monotonic()
            if self._outages.setdefault(path, outages) != outages:
                self._begin_sweep(path, query.get("resourceVersion", ""))
        elif path and "continue" not in query:
            self._begin_sweep(path, "")

    def _begin_sweep(self, path: str, position: str) -> None:
        if path in self._sweeps:
            self._sweeps[path].cancel()
        self._outages[path] = self._cluster.client.restores.outages
        self._sweeps[path] = asyncio.create_task(self._sweep(*self._reconcilers[path], position))

    async def _sweep(self, reconciler: Reconciler, namespace: str, position: str) -> None:
        while True:
            try:
                await stream.is_ahead(self._cluster.own, reconciler.resource, namespace, position)
                return await reconciler.sweep(namespace, self._selector)
            except ApiError as error:
                log.warning("cannot list %s: %s", reconciler.resource.plural, error)
                await asyncio.sleep(2)
