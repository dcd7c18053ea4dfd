"""Writes the status and the finalizer of a ManifestSet or WaitGate."""

import asyncio
from collections.abc import AsyncIterator

import orjson

from applygate.kube.access import Account
from applygate.kube.client import METADATA
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects
from applygate.model.objects import Json, ObjectId
from applygate.model.results import present

_CONFLICTS = 5
_ECHOES = 3  # how many of our earlier writes are remembered, for a watch that lags

# Each status write stores the whole resource again, and sends the resource to every watcher.
_BYTES_A_SECOND = 128 << 10


class Gone(Exception):
    """The resource was deleted, replaced, or moved to another shard."""


class Overtaken(Exception):
    """Another operator has stored an apply error that our status would hide.

    `body` is the stored resource.
    """

    def __init__(self, body: Json) -> None:
        super().__init__()
        self.body = body


def _failed(status: Json) -> set[ObjectId]:
    """Return the objects that a status shows as failed to apply."""
    return set(objects.failed_details(status.get("objects") or ()))


def _digest(status: Json | None) -> int:
    return hash(orjson.dumps(status, option=orjson.OPT_SORT_KEYS))


class StatusWriter:
    """Writes one resource. Remembers the stored status, so that an unchanged status costs no request."""

    def __init__(self, account: Account, resource: Resource, body: Json) -> None:
        self._account = account
        self._resource = resource
        self._key = names.Key.of(body)
        self.uid: str = body["metadata"]["uid"]
        self._shard = objects.labels(body).get(names.SHARD)
        self._version = 0
        # the resourceVersions of our writes that the watch has not shown yet
        self._echoes: tuple[int, ...] = ()
        self._stored = 0  # the hash of the status on the server
        self._own: tuple[int, ...] = ()  # the hashes of our statuses that may be on the server
        self._foreign: Json | None = None  # the resource, while its status is another writer's
        self._outline = 0  # the hash of our last status without its progress messages
        self._paced_until = 0.0  # on the event loop's clock
        self.is_in_doubt = False  # a write got no reply, so a status that looks foreign may be our own
        self._generation = 0
        self._spec_bytes = 0  # the size of that generation's spec, with kubectl's copy
        self._finalizers: list[str] = []
        self._others = b"{}"  # the metadata that others have written, as JSON
        self.on_event(body)
        # The status that is stored at the start counts as our own.
        self._own = (self._stored,)
        self._foreign = None

    @property
    def version(self) -> int:
        """The latest known resourceVersion."""
        return self._version

    def take_echo(self, version: int) -> bool:
        """Return whether the watch event with this resourceVersion only echoes our own write."""
        is_echo = version in self._echoes
        self._echoes = tuple(each for each in self._echoes if each > version)
        return is_echo

    def on_event(self, body: Json) -> bool:
        """Take in a watch event. Returns whether someone else has changed the status or our finalizer."""
        if objects.resource_version(body) <= self._version:
            return False
        stored_before = self._stored
        had_finalizer = names.FINALIZER in self._finalizers
        self._stored = self._note_whole(body)
        if self._stored != stored_before:
            self._paced_until = 0.0
        if body["metadata"]["generation"] != self._generation:
            self._generation = body["metadata"]["generation"]
            copy = objects.annotations(body).get(names.LAST_APPLIED, "")
            self._spec_bytes = len(orjson.dumps(body["spec"])) + len(copy)
        return self._stored != stored_before or had_finalizer != (names.FINALIZER in self._finalizers)

    def held_for(self, status: Json) -> float:
        """Return how long to delay a status in which only progress messages have changed since a recent
        write.
        """
        left = self._paced_until - asyncio.get_running_loop().time()
        is_held = (
            left > 0 and _hash_without_messages(status) == self._outline and _digest(status) != self._stored
        )
        return left if is_held else 0.0

    async def store(self, status: Json) -> bool:
        """Write the status unless it is already stored, and return whether it differed.

        The write overrides a conflicting status, unless that would hide an apply error that someone else has
        stored.
        """
        digest = _digest(status)
        if digest == self._stored:
            return False
        path = self._resource.path(*self._key) + "/status"
        async for metadata in self._attempts():
            if self._foreign and _failed(self._foreign.get("status") or {}) - _failed(status):
                raise Overtaken(self._foreign)
            if digest not in self._own:
                self._own += (digest,)
            # The server keeps the metadata that a status write leaves out, but forgets its field managers.
            metadata |= orjson.loads(self._others) | {"finalizers": self._finalizers}
            body = {"apiVersion": names.API_VERSION, "kind": self._resource.kind, "metadata": metadata}
            # Set before the request, because the watch may echo the write before the reply comes.
            before = self._stored
            self._stored = digest
            self.is_in_doubt = True
            try:
                reply = await self._account.client.request(
                    "PUT",
                    path,
                    {"fieldValidation": "Ignore"},
                    body=body | {"status": status},
                    accept=METADATA,
                )
            except ApiError as error:
                # Without a reply, the status may or may not be stored.
                self._stored = before if error.code == 409 else 0
                if error.code not in (404, 409):
                    raise
            else:
                self._note_written(reply.body, metadata)
                self._stored = digest
                self._outline = _hash_without_messages(status)
                self.is_in_doubt = False
                self._own = (digest,)
                if self._version == objects.resource_version(reply.body):
                    self._foreign = None
                size = self._spec_bytes + len(orjson.dumps(status))
                self._paced_until = asyncio.get_running_loop().time() + _pause_after_write(size)
                break
        return True

    async def set_finalizer(self, wanted: bool) -> None:
        """Add or remove our finalizer."""
        if (names.FINALIZER in self._finalizers) == wanted:
            return
        async for metadata in self._attempts():
            others = [each for each in self._finalizers if each != names.FINALIZER]
            finalizers = [*others, names.FINALIZER] if wanted else others
            try:
                patch = {"finalizers": finalizers}
                reply = await self._account.patch_metadata(
                    self._resource, {"metadata": metadata}, patch, metadata_only=True
                )
                self._note_written(reply, metadata)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            else:
                self._finalizers = finalizers
                break

    async def _attempts(self) -> AsyncIterator[Json]:
        """Yield the metadata for a conditional write, and read the resource again after
        each failed attempt.
        """
        for _ in range(_CONFLICTS):
            namespace, name = self._key
            yield {
                "namespace": namespace,
                "name": name,
                "uid": self.uid,
                "resourceVersion": str(self._version),
            }
            known = self._version
            body = await self._account.get(self._resource, namespace, name)
            if (
                body is None
                or body["metadata"]["uid"] != self.uid
                or objects.labels(body).get(names.SHARD) != self._shard
            ):
                raise Gone
            if self._account.client.restores.note(str(self._key), known, objects.resource_version(body)):
                raise ApiError(
                    409, "etcd has been restored, and this status is of what came after its snapshot"
                )
            self._note_whole(body)
        raise ApiError(409, "the resource changes faster than its status can be written")

    def _note_written(self, body: Json, sent: Json) -> None:
        # A write that changes nothing returns the previous resourceVersion, which may be another writer's.
        if (version := objects.resource_version(body)) > int(sent["resourceVersion"]):
            self._echoes = (*self._echoes[-_ECHOES:], version)
        self._note(body)

    def _note_whole(self, body: Json) -> int:
        """Take in a version of the resource with its status, and return the hash of the status."""
        digest = _digest(body.get("status"))
        if objects.resource_version(body) >= self._version:
            self._foreign = None if digest in self._own else body
        self._note(body)
        return digest

    def _note(self, body: Json) -> None:
        if objects.resource_version(body) >= self._version:
            self._version = objects.resource_version(body)
            self._finalizers = body["metadata"].get("finalizers") or []
            # kubectl's copy of the spec is left out: the copy is large, and needs no field manager.
            notes = {
                key: value for key, value in objects.annotations(body).items() if key != names.LAST_APPLIED
            }
            others = {key: body["metadata"].get(key) for key in ("labels", "ownerReferences")}
            self._others = objects.packed(present(others | {"annotations": notes or None}))


def _pause_after_write(size: int) -> float:
    """Return how long a change of only progress messages waits, after a write of this many bytes."""
    return max(1.0, size / _BYTES_A_SECOND)


def _hash_without_messages(status: Json) -> int:
    """Hash a status without its progress messages. The message of an apply error is kept."""
    outlined = status | {
        "conditions": [
            each if (each["type"], each["status"]) == ("Applied", "False") else _without_message(each)
            for each in status.get("conditions") or ()
        ],
        "objects": [
            each | {"health": _without_message(each.get("health")), "prune": "prune" in each}
            for each in status.get("objects") or ()
        ],
        "checks": [_without_message(each) for each in status.get("checks") or ()],
        "history": [_without_message(each) for each in status.get("history") or ()],
        "rollback": _without_message(status.get("rollback")),
    }
    return hash(orjson.dumps(outlined, option=orjson.OPT_SORT_KEYS))


def _without_message(part: Json | None) -> Json:
    return {key: value for key, value in (part or {}).items() if key not in ("message", "observed")}
