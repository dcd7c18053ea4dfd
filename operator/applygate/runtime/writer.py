"""The one writer of a resource's status and finalizer."""

import asyncio
from collections.abc import AsyncIterator

import orjson

from applygate.kube import client as http
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import names, objects
from applygate.model.objects import Json, ObjectId
from applygate.model.results import present
from applygate.runtime import pacing

_CONFLICTS = 5
_ECHOES = 3  # remembered besides the latest, for a watch that lags


class Gone(Exception):
    """The resource was deleted, replaced, or handed to another shard."""


class Overtaken(Exception):
    """Another operator has stored a failure that our status would hide. `body` is the resource with it."""

    def __init__(self, body: Json) -> None:
        super().__init__()
        self.body = body


def _failed(status: Json) -> set[ObjectId]:
    """The objects that a status shows as failed to apply."""
    return set(objects.failed_details(status.get("objects") or ()))


def _digest(status: Json | None) -> int:
    return hash(orjson.dumps(status, option=orjson.OPT_SORT_KEYS))


class Writer:
    """Writes one resource, and remembers what is stored, so that an unchanged status costs no request."""

    __slots__ = (
        "_account",
        "_echoes",
        "_finalizers",
        "_foreign",
        "_key",
        "_others",
        "_outline",
        "_own",
        "_paced_until",
        "_resource",
        "_shard",
        "_spec_bytes",
        "_stored",
        "_version",
        "is_in_doubt",
        "uid",
    )

    def __init__(self, account: Account, resource: Resource, body: Json) -> None:
        self._account = account
        self._resource = resource
        self._key = names.Key(*objects.identify(body)[2:])
        self.uid: str = body["metadata"]["uid"]
        self._shard = objects.labels(body).get(names.SHARD)
        self._version = 0
        self._echoes: tuple[int, ...] = ()  # the versions that we wrote, until the watch has shown them
        self._stored = 0  # a hash of the status that the server has
        self._own: tuple[int, ...] = ()  # the hashes of our statuses that the server may have
        self._foreign: Json | None = None  # the resource, while it has a status that is not ours
        # of our last write, and when its pause ends, in loop time
        self._outline = 0
        self._paced_until = 0.0
        self.is_in_doubt = False  # a write has had no reply, so what looks like another's may be our own
        self._spec_bytes = (0, 0)  # a generation, and the size of its spec
        self._finalizers: list[str] = []
        self._others = b"{}"  # the metadata that others have written, as JSON
        self.on_event(body)
        # we begin from the stored status
        self._own = (self._stored,)
        self._foreign = None

    @property
    def version(self) -> int:
        """The latest resourceVersion that is known."""
        return self._version

    def take_echo(self, version: int) -> bool:
        """Say whether the watch's event of this version only repeats a write of ours."""
        is_echo = version in self._echoes
        self._echoes = tuple(each for each in self._echoes if each > version)
        return is_echo

    def on_event(self, body: Json) -> bool:
        """Take note of a watch event. Says whether someone else has changed what we write."""
        if objects.resource_version(body) <= self._version:
            return False
        before = self._stored, names.FINALIZER in self._finalizers
        self._stored = self._note_whole(body)
        if self._stored != before[0]:
            self._paced_until = 0.0
        if (generation := body["metadata"]["generation"]) != self._spec_bytes[0]:
            copy = objects.annotations(body).get(names.LAST_APPLIED, "")
            self._spec_bytes = generation, len(orjson.dumps(body["spec"])) + len(copy)
        return before != (self._stored, names.FINALIZER in self._finalizers)

    def held_for(self, status: Json) -> float:
        """The seconds that a status is to wait, if it has only new words and the last write is recent."""
        left = self._paced_until - asyncio.get_running_loop().time()
        is_held = left > 0 and pacing.outline(status) == self._outline and _digest(status) != self._stored
        return left if is_held else 0.0

    async def store(self, status: Json) -> bool:
        """Write the status unless it is stored, and say whether it differed.

        It wins over a conflict, unless it would hide a failure that someone else has stored.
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
            # The server keeps what a status write leaves out, but forgets which managers had written it.
            metadata |= orjson.loads(self._others) | {"finalizers": self._finalizers}
            body = {"apiVersion": names.API_VERSION, "kind": self._resource.kind, "metadata": metadata}
            # the watch may echo it before the reply comes
            before = self._stored
            self._stored = digest
            self.is_in_doubt = True
            try:
                reply = await self._account.client.request(
                    "PUT",
                    path,
                    {"fieldValidation": "Ignore"},
                    body=body | {"status": status},
                    accept=http.METADATA,
                )
            except ApiError as error:
                # With no reply, it may or may not be stored.
                self._stored = before if error.code == 409 else 0
                if error.code not in (404, 409):
                    raise
            else:
                self._note_written(reply.body, metadata)
                self._stored = digest
                self._outline = pacing.outline(status)
                self.is_in_doubt = False
                self._own = (digest,)
                if self._version == objects.resource_version(reply.body):
                    self._foreign = None
                size = self._spec_bytes[1] + len(orjson.dumps(status))
                self._paced_until = asyncio.get_running_loop().time() + pacing.pause(size)
                break
        return True

    async def set_finalizer(self, wanted: bool) -> None:
        """Add or remove our finalizer, unless it is so already."""
        if (names.FINALIZER in self._finalizers) == wanted:
            return
        async for metadata in self._attempts():
            others = [each for each in self._finalizers if each != names.FINALIZER]
            finalizers = [*others, names.FINALIZER] if wanted else others
            try:
                patch = {"finalizers": finalizers}
                reply = await self._account.patch_metadata(
                    self._resource, {"metadata": metadata}, patch, brief=True
                )
                self._note_written(reply, metadata)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            else:
                self._finalizers = finalizers
                break

    async def _attempts(self) -> AsyncIterator[Json]:
        """The metadata to write with, read afresh after each attempt that fails."""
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
        # A write that changes nothing is answered with the version before it, which may be another's.
        if (version := objects.resource_version(body)) > int(sent["resourceVersion"]):
            self._echoes = (*self._echoes[-_ECHOES:], version)
        self._note(body)

    def _note_whole(self, body: Json) -> int:
        """Take note of the resource, and of whose its status is. Gives the hash of that status."""
        digest = _digest(body.get("status"))
        if objects.resource_version(body) >= self._version:
            self._foreign = None if digest in self._own else body
        self._note(body)
        return digest

    def _note(self, body: Json) -> None:
        if objects.resource_version(body) >= self._version:
            self._version = objects.resource_version(body)
            self._finalizers = body["metadata"].get("finalizers") or []
            # Not kubectl's copy of the whole spec, which is large, and needs no manager.
            notes = {
                key: value for key, value in objects.annotations(body).items() if key != names.LAST_APPLIED
            }
            others = {key: body["metadata"].get(key) for key in ("labels", "ownerReferences")}
            self._others = objects.packed(present(others | {"annotations": notes or None}))
