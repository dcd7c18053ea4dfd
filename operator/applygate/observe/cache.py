"""A summary of every object that has our owner label, a few hundred bytes each. One watch for each kind."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from applygate.checks import health, status
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.kube.stream import Scope, Stream
from applygate.model import fields, inventory, managers, names, objects, ownership
from applygate.model.objects import Json, ObjectId
from applygate.workers import offload

log = logging.getLogger(__name__)
_SYNC_SECONDS = 20.0
_LEFT_TO_A_PROBE = health.Health("Unknown", "its status is large")  # a probe can judge it in a worker
_PAGE = 250
_BRIEF_PAGE = 2000


class Summary(NamedTuple):
    """What the cache keeps of one version of an object."""

    version: int
    uid: str
    owner: str  # the value of our label
    fields_hash: str  # of the fields that this owner's manager holds
    health: health.Health  # by the built-in rules alone
    no_status: bool  # which may mean that it needs none, or that its controller has not come yet
    suspension: str | None
    writable: (
        bool  # its set has applied it, and it is not suspended, being deleted or claimed by another tool
    )
    deleting: bool
    finished: inventory.Outcome | None  # how it ended, if it is a Job or a Pod
    values_hash: str = ""  # see `Hashes`
    by_hand: str = ""  # a hash of the fields that people hold through kubectl; empty if there are none
    # A change to these alone is no news.
    generation: int = 0  # 0 if the object has none
    content_version: int = 0  # the first version that is known to have had the same content
    status_hash: str = ""  # see `status_hash`
    body: Json | None = None  # the whole object, which only a command keeps: it saves a read before a write

    def differs_from(self, other: "Summary") -> bool:
        """Whether the two differ in anything that a set acts on."""
        return self._replace(**_NO_NEWS) != other._replace(**_NO_NEWS)

    def had_this_content_at(self, version: int) -> bool:
        """Whether the object is known to have had the same content, apart from its status, at a version."""
        return self.content_version <= version <= self.version

    def following(self, old: "Summary | None") -> "Summary":
        """This summary, with the `content_version` of the one before it if only the status has changed."""
        same = old and self.generation and _content(old) == _content(self)
        return self._replace(content_version=old.content_version) if old and same else self


_NO_NEWS: Json = {"version": 0, "generation": 0, "content_version": 0, "status_hash": "", "body": None}


def _content(summary: Summary) -> tuple[object, ...]:
    return summary.uid, summary.generation, summary.fields_hash, summary.values_hash, summary.by_hand


class Hashes(NamedTuple):
    """How an apply leaves an object. Drift is suspected when either differs later."""

    fields: str  # of which fields a manager holds
    values: str  # of their values


def hashes(body: Json, manager: str) -> Hashes:
    """The hashes of a live object. Of a kind that is watched by its metadata alone, any change counts."""
    if status.group_kind(body) in health.STATUSLESS:
        values = names.short_hash(" ".join(objects.preconditions(body).values()).encode())
    else:
        values = managers.values_hash(body, manager)
    return Hashes(fields.fingerprint(body, manager), values)


def status_hash(body: Json) -> str:
    """A hash of a status that does not say which generation it describes. Empty for any other, and none."""
    if not health.may_lag_unseen(body):
        return ""
    return names.short_hash(objects.packed(body["status"]))


# Told of an object, its summary (the last one, if it is gone), and whether more than its version changed.
Listener = Callable[[ObjectId, Summary, bool], None]


def summarise(body: Json) -> Summary:
    """Reduce a live object to what the cache keeps."""
    owner = sys.intern(ownership.owner(body))
    suspension = ownership.suspension(body)
    deleting = "deletionTimestamp" in body["metadata"]
    manager = names.field_manager(owner)
    fields_hash, values_hash = hashes(body, manager)
    of_sets = [each for each in managers.entries(body) if ownership.is_set_manager(each.get("manager", ""))]
    only_applied = bool(fields_hash) and len(of_sets) == 1
    version = objects.resource_version(body)
    return Summary(
        version=version,
        uid=body["metadata"].get("uid", ""),
        owner=owner,
        fields_hash=fields_hash,
        health=_LEFT_TO_A_PROBE if health.is_costly(body) else health.assess(body, time.time()),
        no_status=health.has_no_status(body),
        suspension=suspension,
        writable=only_applied and suspension is None and not deleting and not ownership.rivals(body),
        deleting=deleting,
        finished=health.finished(body),
        values_hash=values_hash,
        by_hand=managers.by_hand_hash(body),
        generation=body["metadata"].get("generation") or 0,
        content_version=version,
        status_hash=status_hash(body),
    )


def _summarise_safely(body: Json) -> Summary:
    """Summarise any object. Anyone can set our label, and a bad object must not end everyone's watch."""
    try:
        return summarise(body)
    except Exception as error:
        log.warning("cannot read %s: %s", objects.identify(body), type(error).__name__)
        kept = {key: body["metadata"].get(key) for key in ("uid", "resourceVersion", "labels")}
        unknown = health.Health("Unknown", "it cannot be read")
        return summarise({"metadata": kept})._replace(health=unknown, writable=False)


class KindCache:
    """The labelled objects of one kind. No summary replaces a later one, be it from the watch or a reply."""

    def __init__(self, cluster: Cluster, scope: Scope, listeners: dict[str, Listener]) -> None:
        self.scope = scope
        self._listeners = listeners
        self.items: dict[ObjectId, Summary] = {}
        self.users: set[Callable[[], None]] = set()  # woken when the watch breaks or recovers
        self.synced = False  # `items` is complete: what is not in it does not exist
        self.error = ""  # why the kind cannot be watched
        self._answered = asyncio.Event()
        self._pages = 0
        self._restores = cluster.client.restores
        hooks = self._on_list, self._on_event, self._on_error
        page_size = _BRIEF_PAGE if scope.brief else _PAGE
        self.stream = Stream(cluster.client, scope, cluster.watches.seconds, *hooks, page_size=page_size)

    async def ready(self) -> None:
        """Wait until the first list has ended or failed. A long one is waited for while its pages come."""
        while not self._answered.is_set():
            pages = self._pages
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._answered.wait(), _SYNC_SECONDS)
            if pages == self._pages and not self._answered.is_set():
                self._on_error(ApiError(0, "the list is taking long"))

    def put(self, body: Json) -> None:
        """Take in an object from a reply, unless the watch is past it and so knows better."""
        position = self.stream.position
        overtaken = position.isdecimal() and 0 < objects.resource_version(body) <= int(position)
        if (ownership.owner(body) or not self.scope.selector) and not overtaken:
            self._on_event("MODIFIED", body)

    def close(self) -> None:
        self.stream.close()

    def add_user(self, user: Callable[[], None]) -> None:
        self.users.add(user)

    def remove_user(self, user: Callable[[], None]) -> None:
        self.users.discard(user)

    def _on_event(self, type_: str, body: Json) -> None:
        id_ = objects.identify(body)
        version = objects.resource_version(body)
        old = self.items.get(id_)
        if not (old and 0 < version <= old.version - (type_ == "DELETED")):
            self._store(id_, _summarise_safely(body).following(old), gone=type_ == "DELETED")

    def _store(self, id_: ObjectId, summary: Summary, gone: bool = False) -> None:
        old = self.items.pop(id_, None)
        if not gone:
            self.items[objects.interned(id_)] = summary
        for owner in {summary.owner, (old or summary).owner} & self._listeners.keys():
            try:
                self._listeners[owner](id_, summary, gone or old is None or summary.differs_from(old))
            except Exception:  # one set's fault must not end everyone's watch
                log.exception("a change of %s could not be handled", id_)

    async def _on_list(self, pages: AsyncIterator[Json]) -> str:
        """Take in a list. It overrules what was known before it began, and yields to replies since."""
        unlisted = dict(self.items)
        async for page in pages:
            self._pages += 1
            for body in page["items"]:
                id_ = objects.identify(body)
                version = objects.resource_version(body)
                async with offload.in_a_slice():
                    old = unlisted.pop(id_, None)
                    went_back = old and self._restores.note(str(id_), old.version, version)
                    if went_back and self.items.get(id_) is old:
                        self._store(id_, _summarise_safely(body))
                    else:
                        self._on_event("MODIFIED", body)
        for id_, old in unlisted.items():
            if self.items.get(id_) is old:
                self._store(id_, old, gone=True)
        self._mark_synced()
        return str(page["metadata"]["resourceVersion"])

    def _mark_synced(self) -> None:
        recovered = bool(self.error)
        self.synced = True
        self.error = ""
        self._answer(wake=recovered)

    def _on_error(self, error: ApiError) -> None:
        # While the server is merely away, what we have stays the best that is known.
        if not self.synced or error.code in (403, 404, 405):
            news = not self.error
            self.synced = False
            self.error = error.message
            self.stream.list_again()
            self._answer(wake=news)

    def _answer(self, wake: bool) -> None:
        self._answered.set()
        if wake:
            for user in tuple(self.users):
                user()


class Cache:
    """The kinds that any set of this process has objects of. A kind is watched while someone uses it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.kinds: dict[Scope, KindCache] = {}
        self.listeners: dict[str, Listener] = {}  # by the value of the owner label

    def listen(self, owner: str, listener: Listener) -> None:
        """Tell the listener of every change to this owner's objects, in place of any earlier listener."""
        self.listeners[owner] = listener

    def unlisten(self, owner: str, listener: Listener) -> None:
        """Stop that, unless a later listener has taken its place."""
        if self.listeners.get(owner) == listener:
            del self.listeners[owner]

    def acquire(
        self, account: Account, resource: Resource, namespace: str, user: Callable[[], None]
    ) -> KindCache:
        """The cache of one kind, whose watch starts with its first user."""
        scope = self._scope(account, resource, namespace)._replace(
            brief=resource.group_kind in health.STATUSLESS
        )
        if scope not in self.kinds:
            self.kinds[scope] = self._open(scope)
        self.kinds[scope].add_user(user)
        return self.kinds[scope]

    def give_back(self, kind: KindCache, user: Callable[[], None]) -> None:
        """Undo `acquire`. The watch ends with its last user."""
        kind.remove_user(user)
        if not kind.users and self.kinds.get(kind.scope) is kind:
            del self.kinds[kind.scope]
            kind.close()

    def _scope(self, account: Account, resource: Resource, namespace: str) -> Scope:
        scope = self._cluster.scope(account, resource, namespace if self._cluster.namespaces else "")
        return scope._replace(selector=names.OWNER)

    def _open(self, scope: Scope) -> KindCache:
        return KindCache(self._cluster, scope, self.listeners)
