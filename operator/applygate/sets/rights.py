"""Tells when an account's rights have changed, for as long as anyone listens.

A change to a role or a binding only prompts a question to the server: what may this account do now? So churn
that concerns others retries nothing, and no news comes before the authorizer has it.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import orjson

from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope
from applygate.model.backoff import Backoff
from applygate.model.objects import Json, dig

_RBAC = [
    Resource("rbac.authorization.k8s.io", "v1", kind, f"{kind.lower()}s", not kind.startswith("Cluster"))
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
]
_RULES_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
_PAUSE = Backoff(0.25, 4.0)  # between the questions of one spell of changes
_QUIET_QUESTIONS = 4  # after the last change, since the authorizer learns of it by a watch of its own
_POLL_SECONDS = 5.0  # where the operator may not watch all four kinds

Listener = Callable[[], None]


class Rights:
    """Keeps one task for each account and namespace that has listeners, and none otherwise."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._listeners: dict[tuple[str | None, str], set[Listener]] = {}
        self._tasks: dict[tuple[str | None, str], asyncio.Task[None]] = {}

    def listen(self, user: str | None, namespace: str, listener: Listener) -> None:
        """Call `listener` when what the user may do in the namespace, or cluster-wide, has changed."""
        if (key := (user, namespace)) not in self._tasks:
            self._listeners[key] = set()
            self._tasks[key] = asyncio.create_task(self._run(user, namespace))
        self._listeners[key].add(listener)

    def leave(self, user: str | None, namespace: str, listener: Listener) -> None:
        """Undo `listen`."""
        self._listeners[key := (user, namespace)].remove(listener)
        if not self._listeners[key]:
            del self._listeners[key]
            self._tasks.pop(key).cancel()

    async def _run(self, user: str | None, namespace: str) -> None:
        changed = asyncio.Event()

        def on_event(type_: str, body: Json) -> None:
            if dig(body, "metadata", "namespace") in (None, namespace):
                changed.set()

        def tell() -> None:
            for listener in tuple(self._listeners[user, namespace]):
                listener()

        with contextlib.ExitStack() as stack:
            scopes = await self._scopes(namespace)
            for scope in scopes:
                subscription = self._cluster.watches.subscribe(scope, None, on_event)
                stack.callback(subscription.close)
                subscription.start()
            poll = None if len(scopes) == len(_RBAC) else _POLL_SECONDS
            await follow(lambda: self._rules(user, namespace), changed, tell, poll)

    async def _scopes(self, namespace: str) -> list[Scope]:
        """The watches of roles and bindings that the operator's own account may open."""
        if not self._cluster.namespaces:
            return [Scope(each, brief=True) for each in _RBAC]
        scopes = []
        for resource in _RBAC:
            where = namespace if resource.namespaced else ""
            with contextlib.suppress(ApiError):
                if await self._cluster.own.may("watch", resource, where, ""):
                    scopes.append(Scope(resource, where, brief=True))
        return scopes

    async def _rules(self, user: str | None, namespace: str) -> object:
        """A value that differs whenever the user's rules do. A refusal to tell is one such value."""
        try:
            reply = await self._cluster.client.request(
                "POST", _RULES_REVIEWS, body={"spec": {"namespace": namespace}}, user=user, fenced=False
            )
        except ApiError as error:
            return error.code
        return hash(tuple(sorted(map(orjson.dumps, dig(reply.body, "status", "resourceRules") or ()))))


async def follow(
    read: Callable[[], Awaitable[object]], changed: asyncio.Event, tell: Listener, poll: float | None
) -> None:
    """Call `tell` when `read` gives something new, until cancelled.

    It reads a few times after `changed` is set, ever more slowly under churn, and every `poll` seconds.
    """
    known = await read()
    tell()  # the rights may have come between the refusal and that read
    while True:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), poll)
        asked = 0
        left = 1
        news = False
        while True:
            left = _QUIET_QUESTIONS if changed.is_set() else left
            changed.clear()
            before = known
            known = await read()
            if known != before:
                left = max(left, 2)
                news = True
                tell()
            asked = asked + 1
            left = left - 1
            if not left:
                break
            await asyncio.sleep(_PAUSE.pause(asked))
        if news:  # the first retry may have been on its way already, or have reached a server that lags
            tell()
