"""`dependsOn`: other sets and gates, read as the set's account whenever a watch says that they changed."""

from collections.abc import Callable
from typing import NamedTuple

from applygate.kube import access, resources, watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import conditions, manifestset, names, text
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle, Request

_REASON = Reason.DEPENDENCY_NOT_READY
_RETRY_SECONDS = 5.0
_MOST_FOLLOWED = 64


class _Node(NamedTuple):
    """A set or a gate."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Dependencies:
    """One set's dependencies. The answer is kept until one of them changes."""

    def __init__(self, cluster: Cluster, key: names.Key, wake: Callable[[], None]) -> None:
        self._cluster, self._self, self._wake = cluster, _Node(names.SET_KIND, *key), wake
        self.again_at: float | None = None  # when to ask again, where no watch will tell
        self._subscriptions: dict[_Node, watches.Subscription] = {}
        self._known: tuple[manifestset.Spec, Obstacle | None] | None = None
        self._changes = 0  # counts events, to notice one that comes during a read

    def close(self) -> None:
        """Stop watching, until the next question."""
        while self._subscriptions:
            self._subscriptions.popitem()[1].close()
        self._known = self.again_at = None

    async def obstacle(self, spec: manifestset.Spec, account: access.Account, now: float) -> Obstacle | None:
        """What the set has to wait for, or None if all its dependencies are Ready."""
        if self._known and self._known[0] is spec and now < (self.again_at or float("inf")):
            return self._known[1]
        changes, self.again_at = self._changes, None
        nodes = [
            _Node(each.kind, each.namespace or self._self.namespace, each.name) for each in spec.depends_on
        ]
        for gone in self._subscriptions.keys() - set(nodes):
            self._subscriptions.pop(gone).close()
        waits, unready = [], {}
        for node, dependency in zip(nodes, spec.depends_on, strict=True):
            resource = resources.OURS[node.kind]
            if node not in self._subscriptions:
                scope = self._cluster.scope(account, resource, node.namespace, brief=True)
                self._subscriptions[node] = self._cluster.watches.subscribe(scope, node.name, self._on_event)
            try:
                body = await account.get(resource, *node[1:])
            except ApiError as error:
                if error.code != 403:
                    raise
                self._subscriptions.pop(node).close()
                self.again_at = now + _RETRY_SECONDS
                waits.append(
                    f"{node}: Forbidden: {access.advice(account, error, 'get', resource, node.namespace)}"
                )
                continue
            self._subscriptions[node].start()
            if why := _why_not(body, dependency.same_revision, spec.revision):
                waits.append(f"{node}: {why}")
                unready[node] = body
        found = Obstacle(_REASON, f"waiting for {text.some(waits)}") if waits else None
        if cycle := await self._cycle(account, unready):
            found = Obstacle(_REASON, "dependency cycle: " + " needs ".join(map(str, cycle)), stalls=True)
            self.again_at = now + _RETRY_SECONDS  # it may be broken at a member that we do not watch
        self._known = (spec, found) if changes == self._changes else None
        return found

    async def _cycle(self, account: access.Account, unready: dict[_Node, Json | None]) -> list[_Node] | None:
        """A chain of dependencies that leads from this set back to it, if there is one."""
        trails = [[self._self, node] for node in unready]
        visited = set(unready)
        for trail in trails:
            node = trail[-1]
            if node == self._self:
                return trail
            if node.kind != names.SET_KIND or len(visited) > _MOST_FOLLOWED:
                continue
            try:
                body = unready[node] if node in unready else await account.get(resources.SETS, *node[1:])
            except ApiError:
                continue
            for each in dig(body, "spec", "dependsOn") or ():
                following = _Node(each["kind"], each.get("namespace") or node.namespace, each["name"])
                if following not in visited:
                    visited.add(following)
                    trails.append([*trail, following])
        return None

    def _on_event(self, type_: str, body: Json) -> None:
        self._known = None
        self._changes += 1
        self._wake()


def _why_not(body: Json | None, same_revision: bool, revision: str | None) -> str | None:
    """Why a dependency does not count as Ready, or None if it does."""
    if body is None:
        return "it does not exist"
    request, status = Request.of(body), body.get("status") or {}
    if request.deleting:
        return "it is being deleted"
    if same_revision and body["spec"].get("revision") != revision:
        return f"it is at revision {body['spec'].get('revision') or '(none)'}, not {revision or '(none)'}"
    if request.is_new(status):
        return "its latest change has not been looked at yet"
    ready = conditions.find(status, "Ready")
    if ready.get("status") == "True":
        return None
    # Not its message when it waits in turn: round a cycle, each would quote the other for ever.
    detail = "" if ready.get("reason") == _REASON else f": {text.shorten(ready.get('message', ''), 500)}"
    return f"it is not Ready ({ready.get('reason')}){detail}"
