"""Warns, on both sides, when a set that others depend on is deleted. It never holds up the deletion."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, text
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.sets import causes
from applygate.sets.causes import Node

log = logging.getLogger(__name__)
# Sets that one command deletes go within this time, and need no warning of each other.
_TOGETHER_SECONDS = 0.5


class _Set(NamedTuple):
    key: names.Key
    uid: str
    account: access.Account
    needs: frozenset[Node]


class Dependants:
    """Knows which sets depend on others, and posts the Events."""

    def __init__(
        self, cluster: Cluster, elsewhere: str, post: Callable[[str, names.Key, str, Event], None]
    ) -> None:
        """`elsewhere` is the label selector of the sets that other shards run."""
        self._cluster = cluster
        self._elsewhere = elsewhere
        self._post = post
        self._local: dict[str, _Set] = {}  # those with a `dependsOn`, by UID
        self._announced: set[str] = set()  # the UIDs of those that are being deleted
        self._deleted: asyncio.Queue[_Set] = asyncio.Queue()

    def note(self, body: Json) -> None:
        """Take in a version of a set."""
        found = self._read(body)
        self._local.pop(found.uid, None)
        if "deletionTimestamp" not in body["metadata"]:
            self._local |= {found.uid: found} if found.needs else {}
        elif found.uid not in self._announced:
            self._announced.add(found.uid)
            self._deleted.put_nowait(found)

    def forget(self, uid: str) -> None:
        """Drop a set that is gone, or has gone to another shard."""
        self._local.pop(uid, None)
        self._announced.discard(uid)

    async def run(self) -> None:
        """Post the warnings, until cancelled."""
        while True:
            deleted = [await self._deleted.get()]
            await asyncio.sleep(_TOGETHER_SECONDS)
            deleted += (self._deleted.get_nowait() for _ in range(self._deleted.qsize()))
            remote = await self._remote()
            for each in deleted:
                node = Node(names.SET_KIND, *each.key)
                await self._warn(each, [one for one in (*self._local.values(), *remote) if node in one.needs])

    async def _warn(self, deleted: _Set, listing: Sequence[_Set]) -> None:
        """Tell each side only of what its own tenant may know: its namespace, and what its account reads."""
        dependants = sorted([each for each in listing if await _may_know(each, deleted)], key=lambda s: s.key)
        for each in dependants:
            message = (
                f"{names.SET_KIND} {deleted.key}, which this set depends on, was deleted. "
                "No new release of this set begins until it is back, or has left dependsOn"
            )
            self._post(names.SET_KIND, each.key, each.uid, Event(Reason.DEPENDENCY_DELETED, message))
        if dependants:
            named = [str(each.key) for each in dependants if await _may_know(deleted, each)]
            parts = (
                text.some(named, 10, ", "),
                "sets of other namespaces" if len(named) < len(dependants) else "",
            )
            message = f"deleted while it is in the dependsOn of {', and of '.join(filter(None, parts))}"
            self._post(names.SET_KIND, deleted.key, deleted.uid, Event(Reason.DEPENDENCY_DELETED, message))

    async def _remote(self) -> list[_Set]:
        """The sets of other shards."""
        found: list[_Set] = []
        try:
            for namespace in self._cluster.namespaces or ("",):
                query = {"labelSelector": self._elsewhere, "limit": "50"}
                async for page in self._cluster.own.pages(resources.SETS, namespace, query):
                    staying = (each for each in page["items"] if "deletionTimestamp" not in each["metadata"])
                    found += map(self._read, staying)
        except ApiError as error:
            log.debug("cannot list the sets of other shards: %s", error)
        return found

    def _read(self, body: Json) -> _Set:
        node = Node.of(body)
        spec = body["spec"]
        account = access.for_set(self._cluster.client, node.namespace, spec.get("serviceAccountName"))
        needs = frozenset(each.node for each in causes.needs_of(node, spec))
        return _Set(names.Key(*node[1:]), body["metadata"]["uid"], account, needs)


async def _may_know(one: _Set, other: _Set) -> bool:
    try:
        return one.key.namespace == other.key.namespace or await one.account.may(
            "get", resources.SETS, *other.key
        )
    except ApiError:
        return False
