"""`dependsOn`: whether a set may go on, and if not, the root cause of its wait.

The verdict comes from reads as the set's account, made whenever a watch says that a dependency has changed.
What lies further down the chain comes from the shared states, as far as that account may read them.
"""

import asyncio
import math
from collections.abc import Callable, Sequence

from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import manifestset, names, text
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.sets import cause_text, causes, states
from applygate.sets.causes import Need, Node, State

_REASON = Reason.DEPENDENCY_NOT_READY
_RETRY_SECONDS = 5.0
# A change far down the chain rewrites the status of every set above it, so it is left to settle first.
_SETTLE_SECONDS = 1.0
_LONGEST_SETTLE_SECONDS = 5.0


class Dependencies:
    """One set's dependencies. The answer is kept until something that it rests on changes."""

    def __init__(
        self,
        cluster: Cluster,
        key: names.Key,
        wake: Callable[[], None],
        registry: states.Registry | None = None,
    ) -> None:
        self._self = Node(names.SET_KIND, *key)
        self._wake = wake
        self._follower = states.Follower(cluster, {} if registry is None else registry, self._on_change)
        self.again_at: float | None = None  # when to ask again, where no watch will tell
        self.forbidden: frozenset[Node] = frozenset()  # what the last answer lacks for want of a right
        self._needs: tuple[Need, ...] = ()
        self._direct: dict[Node, State] = {}  # the dependencies, as read and until they change
        self._far: dict[Node, State] = {}  # what they wait for in turn, as the last answer saw it
        self._known: tuple[manifestset.Spec, Obstacle | None] | None = None
        self._spec: manifestset.Spec | None = None  # the one that `_direct` was read for
        self._changes = 0  # counts them, to notice one that comes during a read
        self._settling: asyncio.TimerHandle | None = None
        self._settle_by = math.inf  # on the loop's clock

    def close(self) -> None:
        """Stop watching, until the next question."""
        self._follower.keep()
        self._stop_settling()
        self._direct = {}
        self._far = {}
        self.forbidden = frozenset()
        self._known = self._spec = self.again_at = None

    def look_again(self) -> None:
        """Drop the answer, and ask for a pass that works it out again."""
        self._known = None
        self._changes += 1
        self._wake()

    async def obstacle(self, spec: manifestset.Spec, account: access.Account, now: float) -> Obstacle | None:
        """What the set has to wait for, or None if all its dependencies are Ready."""
        if self._known and self._known[0] is spec and now < (self.again_at or math.inf):
            return self._known[1]
        if spec is not self._spec:
            written = spec.model_dump(by_alias=True, include={"depends_on", "revision"})
            self._spec = spec
            self._needs = causes.needs_of(self._self, written)
            self._direct = {}
        self._stop_settling()
        changes = self._changes
        self._known = None
        self.again_at = None
        self._far = {}
        kept = set(self._direct)
        known, refusals = await self._read_direct(account)
        if kept and all(causes.is_met(each, known[each.node]) for each in self._needs):
            # A watch may have gone silent, so nothing begins on what was read earlier.
            self._direct = {node: state for node, state in self._direct.items() if node not in kept}
            known, refusals = await self._read_direct(account)
        unmet = [each for each in self._needs if not causes.is_met(each, known[each.node])]
        await self._read_far(account, unmet, known)
        self.forbidden = frozenset(node for node, state in known.items() if state == causes.UNREADABLE)
        self._follower.keep(known.keys() - self.forbidden)
        found = self._describe(unmet, known, refusals) if unmet else None
        self.again_at = now + _RETRY_SECONDS if refusals else None
        self._known = (spec, found) if changes == self._changes else None
        return found

    async def _read_direct(self, account: access.Account) -> tuple[dict[Node, State], dict[Node, str]]:
        """The state of each dependency, and for those that may not be read, what to grant."""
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
                known[node] = _as_direct(causes.state_of(await account.get(resource, *node[1:])))
            except ApiError as error:
                if error.code != 403:
                    raise
                known[node] = causes.UNREADABLE
                refusals[node] = access.advice(account, error, "get", resource, node.namespace)
                continue
            tracked.subscription.start()
            if changes == self._changes:
                self._direct[node] = known[node]
        return known, refusals

    async def _read_far(self, account: access.Account, unmet: list[Need], known: dict[Node, State]) -> None:
        """Add to `known` what the unmet dependencies wait for in turn."""
        allowed: dict[tuple[str, str, str], bool] = {}

        async def may_read(kind: str, namespace: str, name: str) -> bool:
            if (key := (kind, namespace, name)) not in allowed:
                allowed[key] = await account.may("get", resources.OURS[kind], namespace, name)
            return allowed[key]

        async def state_of(node: Node) -> State:
            if node == self._self:
                return State("NotReady", _REASON)
            # One review mostly answers for a whole namespace.
            if not (await may_read(node.kind, node.namespace, "") or await may_read(*node)):
                return causes.UNREADABLE
            self._far[node] = _as_far(await self._follower.follow(account, node).state())
            return self._far[node]

        await states.explore((known[each.node] for each in unmet), known, state_of, lambda each: each.needs)

    def _describe(self, unmet: Sequence[Need], known: causes.Known, refusals: dict[Node, str]) -> Obstacle:
        if cycle := causes.cycle_through(self._self, unmet, known):
            return Obstacle(_REASON, cause_text.cycle(cycle), stalls=True)
        waits = [
            f"{each.node}: Forbidden: {refusals[each.node]}"
            if each.node in refusals
            else f"{each.node}: {cause_text.why_not(each, known[each.node])}"
            for each in sorted(unmet, key=lambda each: known[each.node].phase != "Stalled")
        ]
        roots = [
            cause_text.describe(each)
            for each in causes.behind(unmet, known)
            if each.cycle or each.need not in unmet
        ]
        because = f". Root cause: {text.some(roots, 2)}" if roots else ""
        return Obstacle(_REASON, f"waiting for {text.some(waits)}{because}")

    def _on_change(self, node: Node, state: State | None) -> None:
        if any(each.node == node for each in self._needs):
            if state is None or _as_direct(state) != self._direct.get(node):
                self._direct.pop(node, None)
                self.look_again()
        elif state is None or _as_far(state) != self._far.get(node):
            self._settle()

    def _settle(self) -> None:
        """Look again once changes have paused, or have gone on for too long."""
        loop = asyncio.get_running_loop()
        by = min(self._settle_by, loop.time() + _LONGEST_SETTLE_SECONDS)
        self._stop_settling()
        self._settle_by = by
        self._settling = loop.call_at(min(loop.time() + _SETTLE_SECONDS, by), self.look_again)

    def _stop_settling(self) -> None:
        if self._settling:
            self._settling.cancel()
        self._settling = None
        self._settle_by = math.inf


def _as_direct(state: State) -> State:
    """A state without the message of a set that waits in turn, which would grow along a chain."""
    return state._replace(message="" if state.reason == _REASON else state.message, embedded=())


def _as_far(state: State) -> State:
    """Also without the news of a rollout, each piece of which would rewrite a whole chain."""
    return _as_direct(state._replace(message="") if state.reason == Reason.PROGRESSING else state)
