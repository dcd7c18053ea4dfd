"""Keeps a set's plan up to date with its spec, its sources and the kinds that the server serves."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from applygate.checks.health import overrides
from applygate.kube import kind_index, watches
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.model import manifestset, names
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle, Request
from applygate.plan import builder, installs, rendering, sources, steps
from applygate.plan.delete_hooks import DeleteHooks
from applygate.render.errors import RenderError
from applygate.render.manifests import Source
from applygate.sets import signing
from applygate.sets.shared import Shared
from applygate.workers import pool

_RETRY_SECONDS = 5.0
_AFTER_LOST_WORKERS = Backoff(2.0, 60.0, jitter=0.2)


class _Origin(NamedTuple):
    """What a plan was built from."""

    generation: int
    requested_at: str | None
    source_hashes: list[tuple[str, bytes]]


class Planner:
    """Builds one set's plan, and builds the plan again only when one of its inputs has changed."""

    def __init__(self, shared: Shared, key: names.Key, wake: Callable[[], None]) -> None:
        self._shared = shared
        self._key = key
        self._sources = _SourceWatcher(shared.tools.cluster, key.namespace, wake)
        self.again_at: float | None = None  # when to retry a source that cannot be watched, or a lost worker
        self._built: builder.Built | None = None
        self._origin: _Origin | None = None  # of `_built`; None if `_built` must not be reused
        self._request: Request | None = None  # of the last refresh; None while one runs, or after one raised
        self._lost_workers = 0  # consecutive builds that were interrupted
        self._delete_hooks: DeleteHooks | None = None  # of the last plan

    def has_planned(self, request: Request) -> bool:
        """Return whether the last refresh answered this request, and no source has changed since."""
        return request == self._request and not self._sources.has_changed and not self._lost_workers

    @property
    def observed_sources(self) -> list[Json]:
        """The versions of the sources that the last refresh read. A digest in the spec makes one needless."""
        return list(self._sources.observed.values())

    def close(self) -> None:
        """Stop watching the sources."""
        self._sources.close()
        self.again_at = None

    def take_content(self) -> bytes | None:
        """Hand over the release's content for storing. If the content was handed over before, plan again."""
        content = self._built.content if self._built else None
        if self._built and content:
            self._built = replace(self._built, content=None)
        else:
            self._origin = None
            self._sources.note_change()
        return content

    async def refresh(
        self,
        spec: manifestset.Spec,
        request: Request,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        status: Json,
        now: float,
    ) -> builder.Built:
        """Return the current plan, which is the same object as last time unless it had to be built again."""
        if await self._have_kinds_changed():
            self._origin = None
            self._sources.has_changed = True
        is_unchanged = request == self._request and not self._sources.has_changed
        if self._built and is_unchanged and now < (self.again_at or math.inf):
            return self._built
        self.again_at = None
        self._request = None
        began = time.monotonic()
        try:
            self._built = await self._build(spec, request, account, entries, status)
            self._lost_workers = 0
        except (sources.NotReady, RenderError) as error:
            self._lost_workers = 0
            # `kubectl apply` sends the next release's parts before its ManifestSet, which may
            # even be rejected.
            if not (self._has_plan_for(request) and sources.is_half_sent(error, self._key.name, spec)):
                self._built = builder.Built(builder.obstacle_for(error))
                self._origin = None
                if isinstance(error, sources.NotReady) and not error.watchable:
                    self.again_at = now + _RETRY_SECONDS
        except pool.Interrupted as error:
            self._lost_workers += 1
            self.again_at = now + time.monotonic() - began + _AFTER_LOST_WORKERS.pause(self._lost_workers)
            self._built = builder.Built(
                Obstacle(Reason.PROGRESSING, f"rendering will be tried again: {error}")
            )
            self._origin = None
        self._request = request
        assert self._built
        return self._built

    async def delete_hooks(
        self, spec: manifestset.Spec, request: Request, account: Account, status: Json
    ) -> DeleteHooks | None:
        """Return the spec's delete hooks, or the last plan's if the sources were deleted with the set."""
        await self.refresh(spec, request, account, {}, status | {"installed": True}, 0.0)
        self.close()
        if self._lost_workers:  # going on would skip the hooks
            self._request = None
            raise pool.Interrupted("the delete hooks could not be rendered, as worker processes were lost")
        return self._delete_hooks

    async def _build(
        self,
        spec: manifestset.Spec,
        request: Request,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        status: Json,
    ) -> builder.Built:
        """Read the sources, and build a plan unless the last plan has the same origin."""
        shared = self._shared
        cluster = shared.tools.cluster
        fetched = await self._sources.read(spec, account)
        key_sizes = sources.key_sizes(fetched, self._sources.key_sizes)
        origin = _Origin(request.generation, request.requested_at, list(map(_hash, fetched)))
        if self._built and origin == self._origin:
            return self._built
        inputs = builder.Inputs(
            self._key,
            spec,
            fetched,
            request.requested_at,
            status,
            entries,
            shared.tools.health_rules,
            storing=True,
            find=installs.finder(cluster, account, self._key.namespace),
            sign=signing.signer(cluster, shared.store.namespace, self._key),
        )
        built = await self._build_with_kind_names(inputs)
        self._origin = origin
        self._delete_hooks = built.delete_hooks or self._delete_hooks
        if built.digest:
            self._sources.key_sizes = key_sizes
        return replace(built, rendered=None)  # the plan has the objects in a more compact form

    async def _build_with_kind_names(self, inputs: builder.Inputs) -> builder.Built:
        """Build a plan, with the names that only discovery knows resolved in the health checks' targets."""
        cluster = self._shared.tools.cluster

        async def build(served: list[kind_index.ServedKind]) -> builder.Built:
            known = {each.resource.group_kind: each.names for each in served}
            own = [overrides.with_kinds(each, known) for each in inputs.spec.health_checks]
            spec = inputs.spec.model_copy(update={"health_checks": own})
            rules = overrides.rules_with_kinds(inputs.health_rules, known)
            resolved = replace(inputs, spec=spec, health_rules=rules)
            return await builder.build(resolved, cluster.catalog, self._shared.renders)

        checks = [*inputs.spec.health_checks, *(rule.written for rule in inputs.health_rules)]
        if not any(overrides.may_need_discovery(each) for each in checks):
            return await build([])
        served = await cluster.catalog.index.kinds()
        built = await build(served)
        indexed = {(each.resource.api_version, each.resource.kind) for each in served}
        if all((api_version, kind) in indexed for api_version, kind, _ in built.custom_kinds):
            return built
        return await build(await kind_index.discover(cluster.client))  # the index lags behind a new CRD

    def _has_plan_for(self, request: Request) -> bool:
        origin = self._origin
        if origin is None or self._built is None or not isinstance(self._built.plan, steps.Plan):
            return False
        return origin.generation == request.generation and origin.requested_at == request.requested_at

    async def _have_kinds_changed(self) -> bool:
        """Return whether a kind whose scope was a guess is now served, or a new CRD has changed a scope."""
        if self._built is None:
            return False
        catalog = self._shared.tools.cluster.catalog
        for api_version, kind in self._built.unresolved:
            if await rendering.try_resolve(catalog, api_version, kind):
                return True
        for api_version, kind, namespaced in self._built.custom_kinds:
            served = await rendering.try_resolve(catalog, api_version, kind)
            if served and served.namespaced != namespaced:
                return True
        return False


class _SourceWatcher:
    """Reads the ConfigMaps and Secrets of `manifestsFrom`, and watches them for changes."""

    def __init__(self, cluster: Cluster, namespace: str, wake: Callable[[], None]) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._wake = wake
        self._subscriptions: dict[tuple[str, str], watches.Subscription] = {}  # by kind and name
        self.has_changed = False  # since the last read began
        self.observed: dict[tuple[str, str], Json] = {}  # by kind and name
        self.key_sizes: dict[str, list[int]] = {}  # from `sources.key_sizes`, at the last successful render

    async def read(self, spec: manifestset.Spec, account: Account) -> list[Source]:
        """Read the spec's sources, and watch each source from then on."""
        self.has_changed = False
        self.observed = {}
        wanted = {(each.kind, each.name) for each in spec.manifests_from}
        for gone in self._subscriptions.keys() - wanted:
            self._subscriptions.pop(gone).close()

        async def lookup(reference: manifestset.Source) -> Json | None:
            key = reference.kind, reference.name
            if key not in self._subscriptions:
                scope = self._cluster.scope(
                    account, sources.RESOURCES[reference.kind], self._namespace, metadata_only=True
                )
                self._subscriptions[key] = self._cluster.watches.subscribe(
                    scope, reference.name, self.note_change
                )
            body = await sources.get(account, self._namespace, reference)
            self._subscriptions[key].start()
            if not reference.digest:
                self.observed.setdefault(key, sources.observed(reference, body))
            return body

        return await sources.collect(spec.manifests_from, lookup)

    def note_change(self, *event: object) -> None:
        """Ask for a reconcile that reads the sources again."""
        self.has_changed = True
        self._wake()

    def close(self) -> None:
        while self._subscriptions:
            self._subscriptions.popitem()[1].close()


def _hash(source: Source) -> tuple[str, bytes]:
    content = source.content.encode() if isinstance(source.content, str) else source.content
    return source.name, hashlib.sha256(content).digest()
