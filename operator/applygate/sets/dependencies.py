"""Implements `dependsOn`: decides whether a set may go on, and otherwise names the root cause of its wait.

Direct dependencies are read as the set's service account, whenever a watch reports a change. Indirect
dependencies come from `states`, as far as the service account may read them.
"""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence

from applygate.engine.ledger import FORBIDDEN_SECONDS
from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.sets import causes, states
from applygate.sets.causes import Prerequisite, ResourceRef, ResourceState

_REASON = Reason.DEPENDENCY_NOT_READY
_RETRY_SECONDS = 5.0
# One `kubectl apply` delivers its sets one after another, so a dependency's new spec may still be on its way.
_DELIVERY_SECONDS = 1.0
_FOLLOW_SECONDS = 30.0  # for a dependency that had the set's revision at the last success
# A change far down a chain rewrites the status of every set above, so such changes are debounced.
_DEBOUNCE_SECONDS = 1.0
_LONGEST_DEBOUNCE_SECONDS = 5.0


class Dependencies:
    """Checks one set's dependencies, and caches the answer until a dependency changes."""

    def __init__(
        self,
        cluster: Cluster,
        key: names.Key,
        wake: Callable[[], None],
        registry: states.Registry,
    ) -> None:
        self._self = ResourceRef(names.SET_KIND, *key)
        self._wake = wake
        self._follower = states.Follower(cluster, registry, self._on_change)
        self.again_at: float | None = None  # when the answer may change although no dependency does
        self.at_same_revision: list[str] | None = None  # the dependencies at the spec's revision, once read
        self._changed_at = -math.inf  # when the set last got a new generation or release
        self._forbidden_since = math.inf  # since when the account may not read some dependency
        self._needs: tuple[Prerequisite, ...] = ()
        self._direct: dict[
            ResourceRef, ResourceState
        ] = {}  # the direct dependencies that have not changed since their read
        self._indirect: dict[
            ResourceRef, ResourceState
        ] = {}  # the indirect dependencies, as the last answer saw them
        self._known: tuple[manifestset.Spec, Obstacle | None] | None = None  # the cached answer
        self._spec: manifestset.Spec | None = None  # the spec that `_direct` was read for
        self._changes = 0  # counts changes, to notice a change that comes during a read
        self._timer: asyncio.TimerHandle | None = None
        self._timer_limit = math.inf  # on the event loop's clock

    def close(self) -> None:
        """Stop watching until the next call of `obstacle`."""
        self._follower.keep()
        self._cancel_timer()
        self._direct = {}
        self._indirect = {}
        self._known = None
        self._spec = None
        self._forbidden_since = math.inf
        self.again_at = None
        self.at_same_revision = None

    def expect_changes(self, now: float) -> None:
        """Note that the set has changed, and that its dependencies may be about to change too."""
        self._changed_at = now
        self._known = None

    def _invalidate(self) -> None:
        """Drop the cached answer, and ask for a reconcile."""
        self._known = None
        self._changes += 1
        self._wake()

    async def obstacle(
        self, spec: manifestset.Spec, status: Json, account: access.Account, now: float
    ) -> Obstacle | None:
        """Return what the set has to wait for, or None if all its dependencies are Ready."""
        if self._known and self._known[0] is spec and now < (self.again_at or math.inf):
            return self._known[1]
        if spec is not self._spec:
            written = spec.model_dump(by_alias=True, include={"depends_on", "revision"})
            self._spec = spec
            self._needs = causes.needs_of(self._self, written)
            self._direct = {}
        self._cancel_timer()
        changes = self._changes
        self._known = None
        self.again_at = None
        self._indirect = {}
        kept = set(self._direct)
        known, refusals = await self._read_direct(account)
        if kept and all(causes.is_met(each, known[each.node]) for each in self._needs):
            # A watch may have gone silent, so a release never starts on a cached state.
            self._direct = {node: state for node, state in self._direct.items() if node not in kept}
            known, refusals = await self._read_direct(account)
        unmet = [each for each in self._needs if not causes.is_met(each, known[each.node])]
        await self._read_indirect(account, unmet, known)
        self._follower.keep({node for node, state in known.items() if state != causes.UNREADABLE})
        revisions = {str(each.node): known[each.node].revision for each in self._needs}
        self.at_same_revision = [name for name, each in revisions.items() if each and each == spec.revision]
        self._forbidden_since = min(self._forbidden_since, now) if refusals else math.inf
        if unmet:
            # Only a person can grant the right, but a RoleBinding that came with the set needs a moment.
            stalls = now >= max(self._forbidden_since, self._changed_at) + FORBIDDEN_SECONDS
            found: Obstacle | None = self._describe(unmet, known, refusals, stalls)
            self.again_at = now + _RETRY_SECONDS if causes.UNREADABLE in known.values() else None
        else:
            found, self.again_at = grace_period(spec.revision, revisions, status, self._changed_at, now)
        self._known = (spec, found) if changes == self._changes else None
        return found

    async def _read_direct(
        self, account: access.Account
    ) -> tuple[dict[ResourceRef, ResourceState], dict[ResourceRef, str]]:
        """Return the state of each dependency, and for each forbidden dependency the right to grant."""
        known = {}
        refusals = {}
        changes = self._changes
        for node in dict.fromkeys(each.node for each in self._needs):
            if node in self._direct:
                known[node] = self._direct[node]
                continue
            resource = resources.OURS[node.kind]
            tracked = self._follower.follow(account, node)
            try:
                known[node] = _as_direct(causes.state_of(await account.get(resource, *node.key)))
            except ApiError as error:
                if error.code != 403:
                    raise
                known[node] = causes.UNREADABLE
                refusals[node] = access.explain_forbidden(account, error, "get", resource, node.namespace)
                continue
            tracked.subscription.start()
            if changes == self._changes:
                self._direct[node] = known[node]
        return known, refusals

    async def _read_indirect(
        self, account: access.Account, unmet: list[Prerequisite], known: dict[ResourceRef, ResourceState]
    ) -> None:
        """Add the indirect dependencies of the unmet dependencies to `known`."""
        allowed: dict[tuple[str, str, str], bool] = {}

        async def may_read(kind: str, namespace: str, name: str) -> bool:
            if (key := (kind, namespace, name)) not in allowed:
                allowed[key] = await account.may("get", resources.OURS[kind], namespace, name)
            return allowed[key]

        async def state_of(node: ResourceRef) -> ResourceState:
            if node == self._self:
                return ResourceState("NotReady", _REASON)
            # One access review usually answers for a whole namespace.
            if not (await may_read(node.kind, node.namespace, "") or await may_read(*node)):
                return causes.UNREADABLE
            self._indirect[node] = _as_indirect(await self._follower.follow(account, node).state())
            return self._indirect[node]

        await states.explore((known[each.node] for each in unmet), known, state_of, lambda each: each.needs)

    def _describe(
        self,
        unmet: Sequence[Prerequisite],
        known: causes.Known,
        refusals: dict[ResourceRef, str],
        stalls: bool,
    ) -> Obstacle:
        if cycle := causes.cycle_through(self._self, unmet, known):
            return Obstacle(_REASON, causes.describe_cycle(cycle), stalls=True)
        waits = [
            f"{each.node}: Forbidden: {refusals[each.node]}"
            if each.node in refusals
            else f"{each.node}: {causes.why_not(each, known[each.node])}"
            for each in sorted(
                unmet, key=lambda each: (each.node not in refusals, known[each.node].phase != "Stalled")
            )
        ]
        roots = [
            causes.describe(each)
            for each in causes.behind(unmet, known)
            if each.cycle or each.need not in unmet
        ]
        because = f". Root cause: {text.some(roots, 2)}" if roots else ""
        return Obstacle(_REASON, f"waiting for {text.some(waits)}{because}", stalls=stalls)

    def _on_change(self, node: ResourceRef, state: ResourceState | None) -> None:
        if any(each.node == node for each in self._needs):
            if state is None or _as_direct(state) != self._direct.get(node):
                self._direct.pop(node, None)
                self._invalidate()
        elif state is None or _as_indirect(state) != self._indirect.get(node):
            self._debounce()

    def _debounce(self) -> None:
        """Invalidate the answer once changes have paused, or have gone on for too long."""
        loop = asyncio.get_running_loop()
        by = min(self._timer_limit, loop.time() + _LONGEST_DEBOUNCE_SECONDS)
        self._cancel_timer()
        self._timer_limit = by
        self._timer = loop.call_at(min(loop.time() + _DEBOUNCE_SECONDS, by), self._invalidate)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._timer_limit = math.inf


def grace_period(
    revision: str | None, dependencies: Mapping[str, str | None], status: Json, changed_at: float, now: float
) -> tuple[Obstacle | None, float | None]:
    """Return why a changed set does not trust its Ready dependencies yet, and until when.

    `dependencies` has the revision of each dependency by name.
    """
    shared = status.get("sharedRevisionWith") or ()
    behind = [
        f"{name}, which is at revision {theirs or '(none)'}"
        for name, theirs in dependencies.items()
        # The second test serves a status that applygate 0.2.0 wrote.
        if theirs != revision and (name in shared or (theirs and theirs == status.get("revision")))
    ]
    if behind and now < changed_at + _FOLLOW_SECONDS:
        message = (
            f"waiting up to {_FOLLOW_SECONDS:g}s for {text.some(behind)}, to follow to revision "
            f"{revision or '(none)'}: the revisions were the same at the last success"
        )
        return Obstacle(_REASON, message), changed_at + _FOLLOW_SECONDS
    if now < changed_at + _DELIVERY_SECONDS:
        message = f"waiting {_DELIVERY_SECONDS:g}s, in case a dependency was sent along with this set"
        return Obstacle(_REASON, message), changed_at + _DELIVERY_SECONDS
    return None, None


def _as_direct(state: ResourceState) -> ResourceState:
    """Drop the message of a dependency that is itself waiting, since such messages would
    grow along a chain.
    """
    return state._replace(message="" if state.reason == _REASON else state.message, embedded=())


def _as_indirect(state: ResourceState) -> ResourceState:
    """Also drop the progress messages of a rollout, each of which would rewrite the statuses of a whole
    chain.
    """
    return _as_direct(state._replace(message="") if state.reason == Reason.PROGRESSING else state)
