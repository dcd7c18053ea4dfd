"""Posts warning Events on both sets when a set that another set depends on is deleted."""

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
from applygate.sets.causes import ResourceRef

log = logging.getLogger(__name__)
# Sets that one command deletes go within this time, and need no warning about each other.
_TOGETHER_SECONDS = 0.5


class _Set(NamedTuple):
    key: names.Key
    uid: str
    account: access.Account
    needs: frozenset[ResourceRef]


class Dependants:
    """Tracks which sets depend on other sets, and posts the Events. Never delays a deletion."""

    def __init__(
        self, cluster: Cluster, other_shards: str, post: Callable[[str, names.Key, str, Event], None]
    ) -> None:
        """`other_shards` is the label selector of the sets that other shards run."""
        self._cluster = cluster
        self._other_shards = other_shards
        self._post = post
        self._local: dict[str, _Set] = {}  # this shard's sets that have a `dependsOn`, by UID
        self._announced: set[str] = set()  # the UIDs of the sets that are being deleted
        self._deleted: asyncio.Queue[_Set] = asyncio.Queue()

    def note(self, body: Json) -> None:
        """Take in a new version of a set."""
        found = self._read(body)
        self._local.pop(found.uid, None)
        if "deletionTimestamp" not in body["metadata"]:
            if found.needs:
                self._local[found.uid] = found
        elif found.uid not in self._announced:
            self._announced.add(found.uid)
            self._deleted.put_nowait(found)

    def forget(self, uid: str) -> None:
        """Forget a set that is gone, or has moved to another shard."""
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
                node = ResourceRef(names.SET_KIND, *each.key)
                await self._warn(each, [one for one in (*self._local.values(), *remote) if node in one.needs])

    async def _warn(self, deleted: _Set, listing: Sequence[_Set]) -> None:
        """Post the Events.

        Each names only the sets of its own namespace, and sets that its account may read.
        """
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
        """List the sets of other shards."""
        found: list[_Set] = []
        try:
            for namespace in self._cluster.namespaces or ("",):
                query = {"labelSelector": self._other_shards, "limit": "50"}
                async for page in self._cluster.own.pages(resources.SETS, namespace, query):
                    staying = (each for each in page["items"] if "deletionTimestamp" not in each["metadata"])
                    found += map(self._read, staying)
        except ApiError as error:
            log.debug("cannot list the sets of other shards: %s", error)
        return found

    def _read(self, body: Json) -> _Set:
        node = ResourceRef.of(body)
        spec = body["spec"]
        account = access.for_set(self._cluster.client, node.namespace, spec.get("serviceAccountName"))
        needs = frozenset(each.node for each in causes.needs_of(node, spec))
        return _Set(node.key, body["metadata"]["uid"], account, needs)


async def _may_know(one: _Set, other: _Set) -> bool:
    try:
        return one.key.namespace == other.key.namespace or await one.account.may(
            "get", resources.SETS, *other.key
        )
    except ApiError:
        return False
