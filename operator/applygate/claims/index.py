"""Tells which set holds an object, and which other sets want the object.

A set *claims* an object by listing the object in its inventory. The index knows the sets of this process from
memory, and reads the others from two sources: `manifest_sets` and `inventory_secret`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from applygate.actions.actor import Interest
from applygate.claims import inventory_secret, manifest_sets
from applygate.claims.manifest_sets import Claimant, Survey, Unplanned
from applygate.kube import access
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects, ownership
from applygate.model.inventory import Entry, is_claim
from applygate.model.objects import Json, ObjectId

T = TypeVar("T")
_FRESH_SECONDS = 0.5


class LocalSet(Protocol):
    """A set that this process knows from memory, which is ahead of the stored status."""

    @property
    def key(self) -> names.Key: ...
    @property
    def service_account(self) -> str | None: ...
    @property
    def entries(self) -> Mapping[ObjectId, Entry]: ...
    @property
    def is_planned(self) -> bool:
        """Whether `entries` match the set's latest spec."""

    @property
    def unplanned(self) -> Unplanned | None:
        """The latest spec, for as long as `entries` may still change to match the spec."""

    def has_seen(self, uid: str, generation: int) -> bool:
        """Return whether this is the set with that UID, at that generation or a later one."""

    def retry(self, id_: ObjectId) -> None:
        """Apply an object again at once, because its holder is ready to give the object up."""


@dataclass(frozen=True)
class PlannedSet:
    """A LocalSet with the inventory that the set would have once some files are applied."""

    key: names.Key
    service_account: str | None
    entries: Mapping[ObjectId, Entry]
    is_planned = True
    unplanned = None

    def has_seen(self, uid: str, generation: int) -> bool:
        return True

    def retry(self, id_: ObjectId) -> None:
        """Do nothing, as this set applies nothing."""


@dataclass
class _SharedRead(Generic[T]):
    """Lets one read serve all the objects of a prune."""

    value: T | None = None
    began: float = 0.0
    fresh_until: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def get(self, read: Callable[[], Awaitable[T]], not_before: float) -> T:
        """Return the last value if it is recent and was read after `not_before`. Otherwise read again."""
        async with self.lock:
            if self.value is None or self.began < not_before or time.time() >= self.fresh_until:
                began = time.time()
                self.value = await read()
                self.began = began
                # A slow read serves for longer, or with many sets the reading would never pause.
                self.fresh_until = began + max(_FRESH_SECONDS, 3 * (time.time() - began))
            return self.value


class ClaimIndex:
    """Answers the engine's questions about other sets: see `actor.Claims`."""

    def __init__(self, cluster: Cluster, reader: manifest_sets.Reader, with_unplanned: bool = True) -> None:
        """`with_unplanned` is False for a diff, which shows what happens once all other sets are planned."""
        self._cluster = cluster
        self._with_unplanned = with_unplanned
        self._reader = reader
        self._local: dict[str, LocalSet] = {}  # by the value of the owner label
        self._objects_of: dict[str, tuple[ObjectId, ...]] = {}  # what each local set may claim
        self._owners_of: dict[ObjectId, tuple[str, ...]] = {}  # the inverse of `_objects_of`
        self._survey = _SharedRead[Survey]()
        self._inventory_secrets: dict[str, _SharedRead[inventory_secret.Claimants]] = {}  # by namespace
        # These two belong to the last survey.
        self._lagging: list[LocalSet] = []  # the local sets that had no plan for their spec
        self._rights: dict[tuple[access.Account, Resource, str, str], bool] = {}

    def add(self, local: LocalSet) -> None:
        """Add a set with its entries, in place of any earlier set of the same name."""
        self._local[names.owner_value(local.key)] = local
        self.update(local, local.entries)

    def update(self, local: LocalSet, ids: Iterable[ObjectId]) -> None:
        """Record all that a set may claim from now on, unless a newer set has replaced the set."""
        owner = names.owner_value(local.key)
        if self._local.get(owner) is not local:
            return
        self._unlist(owner)
        self._objects_of[owner] = tuple(ids)
        alone = (owner,)  # nearly all objects share this tuple, which saves memory
        for id_ in self._objects_of[owner]:
            self._owners_of[id_] = self._owners_of.get(id_, ()) + alone

    def remove(self, local: LocalSet) -> None:
        """Forget a set, unless a newer set of the same name has replaced the set."""
        owner = names.owner_value(local.key)
        if self._local.get(owner) is local:
            del self._local[owner]
            self._unlist(owner)

    async def holder(self, live: Json, account: access.Account) -> names.Key | None:
        """Return the set whose label an object has, if the set claims the object or may not be read."""
        owner = ownership.owner(live)
        id_ = objects.identify(live)
        if (local := self._local.get(owner)) and (local.entries or local.is_planned):
            return local.key if is_claim(local.entries.get(id_)) else None
        namespace, _, name = objects.annotations(live).get(names.OWNER_NAME, "").partition("/")
        key = names.Key(namespace, name)
        if names.owner_value(key) != owner:
            return None
        reader = self._cluster.reader_for(account, namespace)
        try:
            body = await manifest_sets.get(self._cluster, reader, key)
        except ApiError as error:
            if error.code != 403:
                raise
            return key
        if body and "inventory" in (body.get("status") or ()):
            return key if manifest_sets.holds(body, id_) else None
        key = names.CommandKey(namespace, name)
        return key if await inventory_secret.holds(reader, key, id_) else None

    async def taker(self, id_: ObjectId, resource: Resource, asker: names.Key) -> names.Key | None:
        """Return another set that is waiting to own an object and may write the object, and wake that set."""
        survey = await self._survey.get(self._take_survey, 0.0)
        key = await self._claimant(survey, id_, resource, asker, only_takers=True)
        if key and (local := self._local.get(names.owner_value(key))):
            local.retry(id_)
        return key

    async def interest(
        self, id_: ObjectId, resource: Resource, asker: names.Key, not_before: float
    ) -> Interest | None:
        """Return another set that may write an object, and that lists the object or may
        once it is planned.
        """
        survey = await self._survey.get(self._take_survey, not_before)
        # Unplanned sets come first, so that a set which gets its plan meanwhile is found by
        # the second search.
        for other in self._unplanned(survey):
            is_awaited = other.could_list(id_)
            # A set that is never planned delays no prune for long, but keeps the objects that it spells out.
            is_wanted = is_awaited or (time.time() >= other.until and other.spells_out(id_))
            if other.key != asker and is_wanted and await self._may_write(other, resource, id_):
                return Interest(other.key, is_certain=not is_awaited)
        key = await self._claimant(survey, id_, resource, asker, only_takers=False)
        return Interest(key, is_certain=True) if key else None

    async def _take_survey(self) -> Survey:
        survey = Survey()
        async for body in self._reader.stored_sets(self._is_known):
            survey.add(body)
        if not self._with_unplanned:
            survey.unplanned.clear()
        self._lagging = [each for each in self._local.values() if each.unplanned]
        self._rights = {}
        self._inventory_secrets = {}
        return survey

    def _is_known(self, body: Json) -> bool:
        local = self._local.get(names.owner_value(names.Key.of(body)))
        return local is not None and local.has_seen(body["metadata"]["uid"], body["metadata"]["generation"])

    def _unplanned(self, survey: Survey) -> Iterator[Unplanned]:
        for local in self._lagging:
            if local.unplanned:
                yield local.unplanned
        for metadata, as_stored in survey.unplanned:
            if not self._is_known(metadata):
                yield as_stored
            elif current := self._local[names.owner_value(as_stored.key)].unplanned:
                yield current

    async def _claimant(
        self, survey: Survey, id_: ObjectId, resource: Resource, asker: names.Key, only_takers: bool
    ) -> names.Key | None:
        """Return another set that has an object in its plan.

        A set with no right to the object does not count.
        """
        claimants = []
        for owner in self._owners_of.get(id_, ()):
            local = self._local[owner]
            if (entry := local.entries.get(id_)) and not entry.leaving:
                claimants.append(Claimant(local.key, local.service_account, takes=not entry.foreign))
        for other in claimants + survey.claimants.get(id_, []):
            is_candidate = other.key != asker and (other.takes or not only_takers)
            if is_candidate and await self._may_write(other, resource, id_):
                return other.key
        # The rights of whoever ran `apply --set` are unknown. So such a set counts only if its inventory is
        # in the object's namespace or in the asking set's.
        for namespace in sorted({asker.namespace, id_.namespace or asker.namespace}):
            for other in (await self._command_claimants(namespace)).get(id_, ()):
                is_replaced = names.owner_value(other.key) in self._local
                if other.key != asker and not is_replaced and (other.takes or not only_takers):
                    return other.key
        return None

    async def _command_claimants(self, namespace: str) -> inventory_secret.Claimants:
        shared = self._inventory_secrets.setdefault(namespace, _SharedRead())
        return await shared.get(lambda: inventory_secret.claimants(self._cluster.own, namespace), 0.0)

    async def _may_write(self, other: Claimant | Unplanned, resource: Resource, id_: ObjectId) -> bool:
        """Return whether another set may patch an object. An account that cannot be impersonated may not."""
        account = await self._reader.account(other.key, other.service_account)
        # An unplanned set of another namespace is asked about once for each kind, and not for each object.
        by_name = isinstance(other, Claimant) or other.key.namespace == id_.namespace
        name = id_.name if by_name else ""
        question = account, resource, id_.namespace, name
        allowed = self._rights.get(question)
        if allowed is None:
            try:
                allowed = await account.may("patch", resource, id_.namespace, name)
            except ApiError as error:
                if error.code != 403:
                    raise
                allowed = False
            self._rights[question] = allowed
        return allowed

    def _unlist(self, owner: str) -> None:
        for id_ in self._objects_of.pop(owner, ()):
            if others := tuple(each for each in self._owners_of.pop(id_) if each != owner):
                self._owners_of[id_] = others
