"""Which set holds an object, and which one is waiting to take it, by the sets' inventories.

A set is a ManifestSet, or else what `applygate apply --set` has applied under that name.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from applygate.kube import access, resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import inventory, names, objects, ownership
from applygate.model.inventory import Entry, is_claim
from applygate.model.objects import Json, ObjectId, dig
from applygate.sets import command_claims

_FRESH_SECONDS = 0.5


class Peer(Protocol):
    """A set that this process knows from its memory, which is ahead of the stored status."""

    @property
    def key(self) -> names.Key: ...
    @property
    def account(self) -> access.Account: ...
    @property
    def entries(self) -> Mapping[ObjectId, Entry]: ...
    @property
    def is_planned(self) -> bool:
        """Whether `entries` are those of its latest spec."""

    def retry(self, id_: ObjectId) -> None:
        """Try this object again at once: its holder is ready to let go."""


class Claimant(NamedTuple):
    """A set that lists an object, and whose rights decide whether it could take it."""

    key: names.Key
    account: access.Account


class SetClaims:
    """The engine's `Claims` for ManifestSets. An index finds the sets that list an object."""

    def __init__(self, cluster: Cluster, elsewhere: str | None = None) -> None:
        """`elsewhere` is the label selector of the sets that other shards run."""
        self._cluster, self._elsewhere = cluster, elsewhere
        self.local: dict[str, Peer] = {}  # by the value of the owner label
        self._listed: dict[str, tuple[ObjectId, ...]] = {}  # what each of them may claim
        self._listers: dict[ObjectId, tuple[str, ...]] = {}  # the same, the other way round
        self._remote: dict[ObjectId, list[Claimant]] = {}
        self._remote_read_at = 0.0
        self._lock = asyncio.Lock()
        self._of_commands = command_claims.Waiting(cluster.own)

    def add(self, peer: Peer, ids: Iterable[ObjectId]) -> None:
        """Take in a set and all that it may claim, in place of any earlier set of that name."""
        self.local[names.owner_value(peer.key)] = peer
        self.update(peer, ids)

    def update(self, peer: Peer, ids: Iterable[ObjectId]) -> None:
        """Note all that a set may claim from now on, unless a later one has taken its place."""
        owner = names.owner_value(peer.key)
        if self.local.get(owner) is not peer:
            return
        self._unlist(owner)
        self._listed[owner] = tuple(ids)
        alone = (owner,)  # shared by nearly all of its objects, which saves memory
        for id_ in self._listed[owner]:
            self._listers[id_] = self._listers.get(id_, ()) + alone

    def remove(self, peer: Peer) -> None:
        """Forget a set, unless a later one of the same name has taken its place."""
        owner = names.owner_value(peer.key)
        if self.local.get(owner) is peer:
            del self.local[owner]
            self._unlist(owner)

    @property
    def is_complete(self) -> bool:
        return all(peer.is_planned for peer in self.local.values())

    async def holder(self, live: Json, account: access.Account) -> names.Key | None:
        """The set whose label the object has, while that set exists and lists it, or may not be read."""
        owner, id_ = ownership.owner(live), objects.identify(live)
        if (peer := self.local.get(owner)) and (peer.entries or peer.is_planned):
            return peer.key if is_claim(peer.entries.get(id_)) else None
        key = names.Key(*objects.annotations(live).get(names.OWNER_NAME, "").partition("/")[::2])
        if names.owner_value(key) != owner:
            return None
        reader = self._cluster.observer(account, key.namespace)
        try:
            body = await get_set(self._cluster, reader, key)
        except ApiError as error:
            if error.code != 403:
                raise
            return key
        if body and "inventory" in (body.get("status") or ()):
            return key if _lists(body, id_) else None
        key = names.CommandKey(*key)
        return key if await command_claims.holds(reader, key, id_) else None

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        """Another set that lists the object and may write it: listing alone must not hold up a prune."""
        peers = filter(None, map(self.local.get, self._listers.get(id_, ())))
        claimants = [Claimant(peer.key, peer.account) for peer in peers if is_claim(peer.entries.get(id_))]
        for key, account in claimants + await self._remote_claimants(id_):
            if key != asker and await account.may("patch", resource, *id_[2:]):
                if peer := self.local.get(names.owner_value(key)):
                    peer.retry(id_)
                return key
        waiting = await self._of_commands.waiting_for(id_, asker.namespace)
        return next(
            (key for key in waiting if key != asker and names.owner_value(key) not in self.local), None
        )

    def _unlist(self, owner: str) -> None:
        for id_ in self._listed.pop(owner, ()):
            if others := tuple(each for each in self._listers.pop(id_) if each != owner):
                self._listers[id_] = others

    async def _remote_claimants(self, id_: ObjectId) -> list[Claimant]:
        """Those among the other shards' sets. One list serves all the objects of a prune."""
        async with self._lock:
            if self._elsewhere and time.monotonic() - self._remote_read_at > _FRESH_SECONDS:
                remote: dict[ObjectId, list[Claimant]] = {}
                for namespace in self._cluster.namespaces or ("",):
                    query = {"labelSelector": self._elsewhere, "limit": "50"}
                    async for page in self._cluster.own.pages(resources.SETS, namespace, query):
                        for body in page["items"]:
                            for entry in unapplied_claims(body):
                                remote.setdefault(entry.id, []).append(self._claimant(body))
                self._remote, self._remote_read_at = remote, time.monotonic()
            return self._remote.get(id_, [])

    def _claimant(self, body: Json) -> Claimant:
        key = names.Key(*objects.identify(body)[2:])
        account_name = body["spec"].get("serviceAccountName")
        return Claimant(key, access.for_set(self._cluster.client, key.namespace, account_name))


def unapplied_claims(body: Json) -> Iterator[Entry]:
    """What a stored set lists and has not applied yet: the objects that it may be waiting to take."""
    for line in dig(body, "status", "inventory") or ():
        # One set that a newer version wrote must not stop every prune here.
        with contextlib.suppress(inventory.Unreadable):
            if " Applied " not in line and is_claim(entry := inventory.decode(line)[0]):
                yield entry


async def get_set(cluster: Cluster, reader: access.Account, key: names.Key) -> Json | None:
    """Read a ManifestSet. Without our CRDs there is none, whatever the reader's rights."""
    try:
        return await reader.get(resources.SETS, *key)
    except ApiError as error:
        if error.code == 403 and not await cluster.catalog.resolve(names.API_VERSION, names.SET_KIND):
            return None
        raise


def _lists(body: Json, id_: ObjectId) -> bool:
    """Whether a stored set claims the object. An inventory that cannot be read counts as a claim."""
    lines = (line for line in dig(body, "status", "inventory") or () if f" {id_.kind} " in line)
    try:
        return any(entry.id == id_ and is_claim(entry) for entry, _ in map(inventory.decode, lines))
    except inventory.Unreadable:
        return True
