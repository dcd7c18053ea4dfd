"""Retries a set's forbidden objects as soon as a role or a binding changes.

Otherwise a commit that grants the missing right would fail under Argo CD, which reads the set's status
seconds after the grant, and up to a minute before the next retry.
"""

import asyncio
from collections.abc import Callable

from applygate.engine.contract import Facts
from applygate.kube import watches
from applygate.kube.cluster import Cluster
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.reasons import Reason

_KINDS = [
    Resource("rbac.authorization.k8s.io", "v1", kind, f"{kind.lower()}s", not kind.startswith("Cluster"))
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
]
_PAUSE_SECONDS = 0.5  # the server's authorizer learns of a change through a watch of its own


class Grants:
    """Watches RBAC for one set, but only while the set has a forbidden object."""

    def __init__(self, cluster: Cluster, retry: Callable[[ObjectId], None]) -> None:
        self._cluster = cluster
        self._retry = retry
        self._forbidden: list[ObjectId] = []
        self._watches: dict[Scope, watches.Subscription] = {}
        self._timer: asyncio.TimerHandle | None = None

    def follow(self, facts: Facts) -> None:
        """Take in the result of a step."""
        forbidden = (id_ for id_, entry in facts.entries.items() if entry.reason == Reason.FORBIDDEN)
        # One object of each kind and namespace is enough, because one success retries the others.
        self._forbidden = list({(id_.group_kind, id_.namespace): id_ for id_ in forbidden}.values())
        self._watch(self._scopes())

    def close(self) -> None:
        self._watch(set())
        if self._timer:
            self._timer.cancel()

    def _scopes(self) -> set[Scope]:
        if not self._cluster.namespaces:
            return {Scope(kind, metadata_only=True) for kind in _KINDS if self._forbidden}
        namespaces = {id_.namespace for id_ in self._forbidden}.intersection(self._cluster.namespaces)
        kinds = [kind for kind in _KINDS if kind.namespaced]
        return {Scope(kind, each, metadata_only=True) for kind in kinds for each in namespaces}

    def _watch(self, scopes: set[Scope]) -> None:
        for scope in self._watches.keys() - scopes:
            self._watches.pop(scope).close()
        for scope in scopes - self._watches.keys():
            self._watches[scope] = self._cluster.watches.subscribe(scope, None, self._on_event)
            self._watches[scope].start()

    def _on_event(self, type_: str, body: Json) -> None:
        namespace = dig(body, "metadata", "namespace")
        matters = namespace is None or any(id_.namespace == namespace for id_ in self._forbidden)
        if matters and type_ not in ("DELETED", watches.SYNC) and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._retry_all)

    def _retry_all(self) -> None:
        self._timer = None
        for id_ in self._forbidden:
            self._retry(id_)
