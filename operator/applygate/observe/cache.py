"""A cache of every object that has our owner label: one watch for each kind, and a short summary of each
object.
"""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from applygate.checks import health, status, status_age
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope, Stream, is_aggregated
from applygate.model import fields, inventory, managers, names, objects, ownership
from applygate.model.objects import Json, ObjectId
from applygate.workers import offload

log = logging.getLogger(__name__)
_SYNC_SECONDS = 20.0
_LEFT_TO_A_PROBE = health.Health("Unknown", "its status is large")  # a probe then judges it in a worker
_PAGE = 250
_BRIEF_PAGE = 2000


class Summary(NamedTuple):
    """What the cache keeps of one version of an object."""

    version: int  # the resourceVersion
    uid: str
    owner: str  # the value of the owner label
    fields_hash: str  # a hash of which fields that owner's field manager owns
    health: health.Health  # by the built-in rules alone
    no_verdict: bool  # it is a custom resource whose CRD may show that more of a status will come
    suspension: str | None  # the value of the suspend annotation
    writable: bool  # its set has applied it, and it is not suspended, being deleted or another tool's
    deleting: bool
    finished: inventory.Outcome | None  # how it ended, if it is a Job or a Pod
    values_hash: str = ""  # see `Hashes`
    by_hand: str = ""  # a hash of the fields that people have set with kubectl; empty if there are none
    # A change to only the following fields does not wake the set.
    generation: int = 0  # 0 if the object has none
    content_version: int = 0  # the oldest resourceVersion known to have the same content, apart from status
    fingerprint: status_age.Fingerprint | None = None  # if its health rests on a status with no generation
    # the whole object; only the command line keeps it, to save a read before a write
    body: Json | None = None

    def differs_from(self, other: "Summary") -> bool:
        """Return whether the two summaries differ in anything that a set acts on."""
        return self._replace(**_IGNORED_CHANGES) != other._replace(**_IGNORED_CHANGES)

    def had_this_content_at(self, version: int) -> bool:
        """Return whether the object is known to have had this content, apart from status, at `version`."""
        return self.content_version <= version <= self.version

    def following(self, old: "Summary | None") -> "Summary":
        """Return this summary, keeping the `content_version` of `old` if only the status has changed."""
        same = old and self.generation and _content(old) == _content(self)
        return self._replace(content_version=old.content_version) if old and same else self


_IGNORED_CHANGES: Json = {
    "version": 0,
    "generation": 0,
    "content_version": 0,
    "fingerprint": None,
    "body": None,
}


def _content(summary: Summary) -> tuple[object, ...]:
    return summary.uid, summary.generation, summary.fields_hash, summary.values_hash, summary.by_hand


class Hashes(NamedTuple):
    """Hashes of the fields that a manager owns.

    If either changes after an apply, the object may have drifted.
    """

    fields: str  # of which fields the manager owns
    values: str  # of their values


def hashes(body: Json, manager: str) -> Hashes:
    """Hash a live object. For a kind that is watched by its metadata alone, any change alters the hash."""
    if status.group_kind(body) in health.STATUSLESS:
        values = names.short_hash(" ".join(objects.preconditions(body).values()).encode())
    else:
        values = managers.values_hash(body, manager)
    return Hashes(fields.fingerprint(body, manager), values)


# Called with an object's id, its summary (the last one, if it was deleted), and whether the change matters.
Listener = Callable[[ObjectId, Summary, bool], None]


def summarise(body: Json, manager: str | None = None) -> Summary:
    """Reduce a live object to what the cache keeps. `manager` defaults to that of the object's owner."""
    owner = sys.intern(ownership.owner(body))
    suspension = ownership.suspension(body)
    deleting = "deletionTimestamp" in body["metadata"]
    fields_hash, values_hash = hashes(body, manager or names.field_manager(owner))
    of_sets = [each for each in managers.entries(body) if ownership.is_set_manager(each.get("manager", ""))]
    only_applied = bool(fields_hash) and len(of_sets) == 1
    version = objects.resource_version(body)
    fingerprint = status_age.fingerprint(body)
    return Summary(
        version=version,
        uid=body["metadata"].get("uid", ""),
        owner=owner,
        fields_hash=fields_hash,
        health=_LEFT_TO_A_PROBE if health.has_large_status(body) else health.assess(body, time.time()),
        no_verdict=health.may_await_status(body),
        suspension=suspension,
        writable=only_applied and suspension is None and not deleting and not ownership.rivals(body),
        deleting=deleting,
        finished=health.finished(body),
        values_hash=values_hash,
        by_hand=managers.by_hand_hash(body) if owner else "",  # without a set, we write as kubectl does
        generation=body["metadata"].get("generation") or 0,
        content_version=version,
        fingerprint=fingerprint if fingerprint and not health.needs_no_status(body) else None,
    )


def _summarise_safely(body: Json, cluster: Cluster) -> Summary:
    """Summarise an object without raising. Anyone can set our label, and must not break the shared watch."""
    try:
        return summarise(body, cluster.write_options.server_side_manager)
    except Exception as error:
        log.warning("cannot read %s: %s", objects.identify(body), type(error).__name__)
        kept = {key: body["metadata"].get(key) for key in ("uid", "resourceVersion", "labels")}
        unknown = health.Health("Unknown", "it cannot be read")
        return summarise({"metadata": kept})._replace(health=unknown, writable=False)


class KindCache:
    """The labelled objects of one kind, fed by a watch and by replies to our requests. The newest wins."""

    def __init__(self, cluster: Cluster, scope: Scope, listeners: dict[str, Listener]) -> None:
        self.scope = scope
        self._listeners = listeners
        self.items: dict[ObjectId, Summary] = {}
        self.users: set[Callable[[], None]] = set()  # called when the watch breaks or recovers
        self.synced = False  # `items` is complete: an object that is not in it does not exist
        self.error = ""  # why the kind cannot be watched
        self.resets = 0  # how often a list has shown that an object's resourceVersion went back
        self._answered = asyncio.Event()
        self._pages = 0
        self._cluster = cluster
        hooks = self._on_list, self._on_event, self._on_error
        page_size = _BRIEF_PAGE if scope.metadata_only else _PAGE
        self.stream = Stream(cluster.client, scope, cluster.watches.seconds, *hooks, page_size=page_size)

    async def ready(self) -> None:
        """Wait until the first list has finished or failed. Keep waiting for as long as pages arrive."""
        while not self._answered.is_set():
            pages = self._pages
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), _SYNC_SECONDS)
            if pages == self._pages and not self._answered.is_set():
                self._on_error(ApiError(0, "the list is taking long"))

    def put(self, body: Json) -> None:
        """Store an object from a reply, unless the watch has already passed its resourceVersion."""
        position = self.stream.position
        overtaken = position.isdecimal() and 0 < objects.resource_version(body) <= int(position)
        if (ownership.owner(body) or not self.scope.selector) and not overtaken:
            self._on_event("MODIFIED", body)

    def close(self) -> None:
        self.stream.close()

    def _on_event(self, type_: str, body: Json) -> None:
        id_ = objects.identify(body)
        version = objects.resource_version(body)
        old = self.items.get(id_)
        is_deletion = type_ == "DELETED"
        is_known = old and 0 < version <= old.version
        # A deletion may carry the resourceVersion of the object's last update.
        if not is_known or (old and is_deletion and version == old.version):
            self._store(id_, _summarise_safely(body, self._cluster).following(old), gone=is_deletion)

    def _store(self, id_: ObjectId, summary: Summary, gone: bool = False) -> None:
        old = self.items.pop(id_, None)
        if not gone:
            self.items[objects.interned(id_)] = summary
        for owner in {summary.owner, (old or summary).owner} & self._listeners.keys():
            try:
                self._listeners[owner](id_, summary, gone or old is None or summary.differs_from(old))
            except Exception:  # one set's bug must not end the shared watch
                log.exception("a change of %s could not be handled", id_)

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        """Replace the cached objects with a list, but keep those that a reply has shown to be newer."""
        before = dict(self.items)
        listed = set()
        went_back: tuple[str, int, int] | None = None  # an object, with its cached and its listed version
        async for page in pages:
            self._pages += 1
            for body in page["items"]:
                id_ = objects.identify(body)
                version = objects.resource_version(body)
                async with offload.time_slice():
                    listed.add(id_)
                    old = before.pop(id_, None)
                    if old and 0 < version < old.version:
                        went_back = str(id_), old.version, version
                        self.resets += 1
                        if self.items.get(id_) is old:
                            self._store(id_, _summarise_safely(body, self._cluster))
                    self._on_event("MODIFIED", body)
            # Only a restore of the cluster's own etcd calls the operator's other state into question.
            if went_back and not await is_aggregated(self._cluster.own, self.scope.resource):
                self._cluster.client.restores.note(*went_back)
            went_back = None
        for id_ in self.items.keys() - listed:
            cached = self.items[id_]
            # An object that was cached during the list may have been deleted before the list's
            # resourceVersion. The watch starts from that version, so it would never report the deletion.
            if cached is before.get(id_) or 0 < cached.version <= objects.resource_version(page):
                self._store(id_, cached, gone=True)
        self._mark_synced()
        return str(page["metadata"]["resourceVersion"])

    def _mark_synced(self) -> None:
        recovered = bool(self.error)
        self.synced = True
        self.error = ""
        self._answer(wake=recovered)

    def _on_error(self, error: ApiError) -> None:
        # While the server is merely unreachable, the cached objects remain the best that we know.
        if not self.synced or error.code in (403, 404, 405):
            is_new_error = not self.error
            self.synced = False
            self.error = error.message
            self.stream.list_again()
            self._answer(wake=is_new_error)

    def _answer(self, wake: bool) -> None:
        self._answered.set()
        if wake:
            for user in tuple(self.users):
                user()


class Cache:
    """The caches of all kinds that the sets of this process use. A kind is watched while it has a user."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.kinds: dict[Scope, KindCache] = {}
        self.listeners: dict[str, Listener] = {}  # by the value of the owner label

    def listen(self, owner: str, listener: Listener) -> None:
        """Call the listener for every change to this owner's objects. It replaces any earlier listener."""
        self.listeners[owner] = listener

    def unlisten(self, owner: str, listener: Listener) -> None:
        """Remove the listener, unless a later one has replaced it."""
        if self.listeners.get(owner) == listener:
            del self.listeners[owner]

    def acquire(
        self, account: Account, resource: Resource, namespace: str, user: Callable[[], None]
    ) -> KindCache:
        """Return the cache of one kind, and start its watch if this is its first user."""
        scope = self._scope(account, resource, namespace)._replace(
            metadata_only=resource.group_kind in health.STATUSLESS
        )
        if scope not in self.kinds:
            self.kinds[scope] = self._open(scope)
        self.kinds[scope].users.add(user)
        return self.kinds[scope]

    def release(self, kind: KindCache, user: Callable[[], None]) -> None:
        """Undo `acquire`, and stop the watch if this was its last user."""
        kind.users.discard(user)
        if not kind.users and self.kinds.get(kind.scope) is kind:
            del self.kinds[kind.scope]
            kind.close()

    def _scope(self, account: Account, resource: Resource, namespace: str) -> Scope:
        scope = self._cluster.scope(account, resource, namespace if self._cluster.namespaces else "")
        return scope._replace(selector=names.OWNER)

    def _open(self, scope: Scope) -> KindCache:
        return KindCache(self._cluster, scope, self.listeners)
