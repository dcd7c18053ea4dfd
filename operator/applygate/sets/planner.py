"""Keeps a set's plan in step with its spec, its sources and the kinds that are served."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from applygate.checks.health import overrides
from applygate.kube import watches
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
from applygate.workers import pool

_RETRY_SECONDS = 5.0
_AFTER_LOST_WORKERS = Backoff(2.0, 60.0, jitter=0.2)


class _Origin(NamedTuple):
    """What a plan was built from."""

    generation: int
    requested_at: str | None
    fingerprint: list[tuple[str, bytes]]  # of its sources


class Planner:
    """Watches one set's sources, and builds its plan again only when something that it rests on changes."""

    def __init__(
        self,
        cluster: Cluster,
        workers: pool.Pool,
        key: names.Key,
        wake: Callable[[], None],
        health_rules: Sequence[overrides.Rule],
        own_namespace: str,
    ) -> None:
        self._health_rules = health_rules
        self._own_namespace = own_namespace
        self._delete_hooks: DeleteHooks | None = None  # of the last plan
        self._cluster = cluster
        self._workers = workers
        self._key = key
        self._wake = wake
        self.planned_for: Request | None = None  # None while a refresh is under way, or has failed
        self.again_at: float | None = None  # when to read a source that no watch will tell of
        self._built: builder.Built | None = None
        self._built_from: _Origin | None = None
        self._scopes: dict[tuple[str, str], bool] = {}  # whether each custom kind of the plan is namespaced
        self._key_sizes: dict[str, list[int]] = {}  # of the pinned sources, when they last rendered
        self._source_changed = False
        self._interruptions = 0  # builds in a row that have lost their workers
        self._interrupted: Request | None = None  # what the last of them was for
        self._subscriptions: dict[tuple[str, str], watches.Subscription] = {}

    @property
    def is_outdated(self) -> bool:
        """Whether a source has changed since the last refresh."""
        return self._source_changed

    def close(self) -> None:
        """Stop watching the sources."""
        while self._subscriptions:
            self._subscriptions.popitem()[1].close()
        self.again_at = None

    def take_content(self) -> bytes | None:
        """Hand over what there is to store of the plan's release. If that is gone, plan it again."""
        content = self._built.content if self._built else None
        if self._built and content:
            self._built = replace(self._built, content=None)
        else:
            self._source_changed = True
            self._built_from = None
            self._wake()
        return content

    async def refresh(
        self,
        spec: manifestset.Spec,
        request: Request,
        account: Account,
        entries: Mapping[ObjectId, Entry],
        history: Sequence[Json],
        now: float,
        installed: bool | None = None,
    ) -> builder.Built:
        """The current plan: the very same object as last time, unless it had to be built again."""
        if self._built:
            for kind in self._built.unresolved:
                if await rendering.try_resolve(self._cluster.catalog, *kind):
                    self._source_changed = True
                    self._built_from = None
        if await self._has_other_scopes():
            self._source_changed = True
            self._built_from = None
        settled = request in (self.planned_for, self._interrupted) and not self._source_changed
        if self._built and settled and now < (self.again_at or math.inf):
            return self._built
        self._source_changed = False
        self.again_at = None
        self.planned_for = None
        self._interrupted = None
        began = time.monotonic()
        try:
            fetched = await self._fetch(spec, account)
            key_sizes = sources.key_sizes(fetched, self._key_sizes)
            built_from = _Origin(request.generation, request.requested_at, _fingerprint(fetched))
            if self._built is None or built_from != self._built_from:
                inputs = builder.Inputs(
                    self._key,
                    spec,
                    fetched,
                    request.requested_at,
                    history,
                    entries,
                    self._health_rules,
                    storing=True,
                    installed=installed,
                    find=installs.finder(self._cluster, account, self._key.namespace),
                    sign=signing.signer(self._cluster, self._own_namespace, self._key),
                )
                self._built = await builder.build(inputs, self._cluster.catalog, self._workers)
                self._built_from = built_from
                self._key_sizes = key_sizes if self._built.digest else self._key_sizes
                planned = self._built.plan.steps.values() if isinstance(self._built.plan, steps.Plan) else ()
                self._scopes = {
                    (each.api_version, each.id.kind): bool(each.id.namespace)
                    for each in planned
                    if "." in each.id.group
                }
                self._delete_hooks = self._built.delete_hooks or self._delete_hooks
        except (sources.NotReady, RenderError) as error:
            # The next release's parts come before its set, which may even be refused.
            if (built := self._plan_for(request)) and sources.is_half_sent(error, self._key.name, spec):
                self.planned_for = request
                return built
            self._built = builder.Built(builder.obstacle_for(error))
            self._built_from = None
            self._scopes = {}
            if isinstance(error, sources.NotReady) and not error.watchable:
                self.again_at = now + _RETRY_SECONDS
        except pool.Interrupted as error:  # it stays unplanned, so that no other set takes it for broken
            self._interruptions = self._interruptions + 1
            self._interrupted = request
            ended = now + time.monotonic() - began
            self.again_at = ended + _AFTER_LOST_WORKERS.pause(self._interruptions)
            obstacle = Obstacle(Reason.PROGRESSING, f"rendering will be tried again: {error}")
            self._built = builder.Built(obstacle)
            self._built_from = None
            return self._built
        self.planned_for = request
        self._interruptions = 0
        return self._built

    async def delete_hooks(
        self, spec: manifestset.Spec, request: Request, account: Account, history: Sequence[Json]
    ) -> DeleteHooks | None:
        """The spec's delete hooks. If its sources have gone with the set, those of its last plan."""
        await self.refresh(spec, request, account, {}, history, 0.0, installed=True)
        self.close()
        if self._interrupted:  # going on would skip the hooks
            self._interrupted = None
            raise pool.Interrupted("the delete hooks could not be rendered, as worker processes were lost")
        return self._delete_hooks

    def _plan_for(self, request: Request) -> builder.Built | None:
        """What was last built, if that is a plan for this request, and need not be built again."""
        built = self._built
        origin = self._built_from
        if not origin or (origin.generation, origin.requested_at) != (
            request.generation,
            request.requested_at,
        ):
            return None
        return built if built and isinstance(built.plan, steps.Plan) else None

    async def _has_other_scopes(self) -> bool:
        """Whether a custom kind of the plan is no longer namespaced, or has come to be, with a new CRD."""
        for (api_version, kind), namespaced in self._scopes.items():
            served = await rendering.try_resolve(self._cluster.catalog, api_version, kind)
            if served and served.namespaced != namespaced:
                return True
        return False

    async def _fetch(self, spec: manifestset.Spec, account: Account) -> list[Source]:
        """Read the sources, and watch each from then on."""
        cluster = self._cluster
        namespace = self._key.namespace
        wanted = {(each.kind, each.name) for each in spec.manifests_from}
        for gone in self._subscriptions.keys() - wanted:
            self._subscriptions.pop(gone).close()

        async def lookup(reference: manifestset.Source) -> Json | None:
            key = reference.kind, reference.name
            if key not in self._subscriptions:
                scope = cluster.scope(account, sources.RESOURCES[reference.kind], namespace, brief=True)
                self._subscriptions[key] = cluster.watches.subscribe(scope, reference.name, self._on_event)
            body = await sources.get(account, namespace, reference)
            self._subscriptions[key].start()
            return body

        return await sources.collect(spec.manifests_from, lookup)

    def _on_event(self, type_: str, body: Json) -> None:
        self._source_changed = True
        self._wake()


def _fingerprint(fetched: list[Source]) -> list[tuple[str, bytes]]:
    contents = (each.content.encode() if isinstance(each.content, str) else each.content for each in fetched)
    return [
        (each.name, hashlib.sha256(content).digest()) for each, content in zip(fetched, contents, strict=True)
    ]
