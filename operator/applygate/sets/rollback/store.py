"""Stores the archives of releases as Secrets in the operator's namespace, with the operator's own rights."""

import asyncio
import base64
import contextlib
import hashlib
import logging
from collections.abc import Callable, Container, Iterable
from typing import Protocol

from applygate.kube import resources, watches
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.kube.stream import Scope
from applygate.model import names, objects
from applygate.model.backoff import Backoff
from applygate.model.objects import Json

log = logging.getLogger(__name__)
SYSTEM_NAMESPACE = "applygate-system"  # used if no flag, Pod or context names a namespace
_PART_BYTES = 900 << 10  # a Secret holds 1 MiB
_KEY = "release.json.gz"
_AT_ONCE = 16
_SWEEP_RETRY = Backoff(5.0, 3600.0)
_SWEEP_DELAY = 1.0  # lets one sweep serve all the sets that are deleted together


class Damaged(Exception):
    """A stored release is gone, or does not match its hash."""


def short(sha256: str) -> str:
    """Return the start of an archive's hash, which is in the names and labels of the archive's Secrets."""
    return sha256[:16]


async def create_secret(cluster: Cluster, body: Json) -> None:
    """Create a Secret as the operator.

    If the Secret goes to `applygate-system`, create that namespace as needed.
    """
    namespace = body["metadata"]["namespace"]
    try:
        try:
            await cluster.own.create(resources.SECRETS, body, "applygate", metadata_only=True)
        except ApiError as error:
            if error.code != 404 or namespace != SYSTEM_NAMESPACE:
                raise
            await _create_namespace(cluster, namespace)
            await cluster.own.create(resources.SECRETS, body, "applygate", metadata_only=True)
    except ApiError as error:
        if error.code != 403 or " cannot create " not in error.message:  # a full quota is a 403 too
            raise
        advice = (
            f"The operator needs the namespace {namespace}, with list, create and delete on secrets there. "
            "Grant that, or name another namespace with --leader-elect-namespace"
        )
        raise ApiError(403, f"{error.message}. {advice}", error.reason) from None


async def _create_namespace(cluster: Cluster, name: str) -> None:
    try:
        await cluster.own.create(resources.NAMESPACES, {"metadata": {"name": name}}, "applygate")
    except ApiError as error:
        if error.reason != "AlreadyExists":
            raise


class Listener(Protocol):
    """Hears what exists of one set's archives, which go by their `short` hashes."""

    def note_sweep(self, found: set[str]) -> None: ...
    def note_deleted(self, archive: str) -> None: ...


class ReleaseStore:
    """Stores, finds and deletes the archives of all sets. Every method may raise ApiError."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self.namespace = namespace
        self.slots = asyncio.Semaphore(_AT_ONCE)  # callers hold a slot during background work
        self.listeners: dict[names.Key, Listener] = {}  # for each set of this process
        self._sweep_due = asyncio.Event()

    async def put(self, key: names.Key, archive: bytes) -> str:
        """Store an archive, and return its SHA-256."""
        sha256 = hashlib.sha256(archive).hexdigest()
        owner = names.owner_value(key)
        parts = [archive[at : at + _PART_BYTES] for at in range(0, len(archive), _PART_BYTES)]
        for number, part in enumerate(parts, 1):
            metadata = {
                "namespace": self.namespace,
                "name": f"applygate-release-{owner}-{short(sha256)}-{number:03}",
                "labels": {names.RELEASE_OF: owner, names.ARCHIVE: short(sha256)},
                "annotations": {names.OWNER_NAME: str(key)},
            }
            body: Json = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": names.RELEASE}
            body |= {"immutable": True, "data": {_KEY: base64.b64encode(part).decode()}}
            try:
                await create_secret(self._cluster, body)
            except ApiError as error:
                # The name holds the hash, so an existing Secret is from an earlier try whose reply was lost.
                if error.reason != "AlreadyExists":
                    raise
        return sha256

    async def get(self, key: names.Key, sha256: str) -> bytes:
        """Read an archive. Raises Damaged unless the archive has exactly this hash."""
        selector = f"{names.RELEASE_OF}={names.owner_value(key)},{names.ARCHIVE}={short(sha256)}"
        parts = await self._cluster.own.list(resources.SECRETS, self.namespace, {"labelSelector": selector})
        archive = _join(parts)
        if hashlib.sha256(archive).hexdigest() != sha256:
            what = "do not match the hash in status.history" if parts else "are gone"
            raise Damaged(f"its Secrets in the namespace {self.namespace} {what}")
        return archive

    async def copy(self, key: names.Key, destination: "ReleaseStore") -> None:
        """Copy a set's archives to another store, except archives that do not match the
        hash in their label.
        """
        query = {"labelSelector": f"{names.RELEASE_OF}={names.owner_value(key)}"}
        by_archive: dict[str, list[Json]] = {}
        for secret in await self._cluster.own.list(resources.SECRETS, self.namespace, query):
            by_archive.setdefault(_archive(secret), []).append(secret)
        for label, parts in by_archive.items():
            archive = _join(parts)
            if short(hashlib.sha256(archive).hexdigest()) == label:
                await destination.put(key, archive)

    async def list_by_set(self) -> dict[names.Key, list[Json]]:
        """Return the metadata of the Secrets of all archives, by the set that they belong to."""
        by_set: dict[names.Key, list[Json]] = {}
        for secret in await self._list(names.RELEASE_OF):
            key = _set_of(secret)
            if names.owner_value(key) == objects.labels(secret)[names.RELEASE_OF]:
                by_set.setdefault(key, []).append(secret)
        return by_set

    async def trim(self, key: names.Key, kept: Container[str] = ()) -> set[str]:
        """Delete a set's archives, except those whose `short` hash is in `kept`.

        Returns the remaining hashes.
        """
        found = await self._list(f"{names.RELEASE_OF}={names.owner_value(key)}")
        await self.delete(each for each in found if _archive(each) not in kept)
        return {_archive(each) for each in found if _archive(each) in kept}

    def sweep_soon(self) -> None:
        """Ask for a sweep, which deletes the archives of sets that are gone, as after a finalizer was removed
        by hand.
        """
        self._sweep_due.set()

    async def run(self, is_listed: Callable[[], bool]) -> None:
        """Sweep once all sets are listed, and watch for archives that are deleted. Runs until cancelled."""
        while not is_listed():
            await asyncio.sleep(0.05)
        scope = Scope(resources.SECRETS, self.namespace, names.RELEASE_OF, metadata_only=True)

        def on_event(type_: str, secret: Json) -> None:
            if type_ == watches.SYNC and not watch.is_refused:
                self.sweep_soon()
            elif type_ == "DELETED" and (listener := self.listeners.get(_set_of(secret))):
                listener.note_deleted(_archive(secret))

        with contextlib.closing(self._cluster.watches.subscribe(scope, None, on_event)) as watch:
            watch.start()
            await self._keep_sweeping()

    async def _keep_sweeping(self) -> None:
        failures = 0
        while True:
            self._sweep_due.clear()
            try:
                await self._sweep()
            except ApiError as error:
                failures += 1
                log.warning("cannot look for stored releases in %s: %s", self.namespace, error)
                await asyncio.sleep(_SWEEP_RETRY.pause(failures))
            else:
                failures = 0
                await self._sweep_due.wait()
                await asyncio.sleep(_SWEEP_DELAY)

    async def _sweep(self) -> None:
        # Secrets are listed first. A set that is missing from the later list cannot have stored one since.
        by_set = await self.list_by_set()
        for key, listener in tuple(self.listeners.items()):
            listener.note_sweep({_archive(each) for each in by_set.pop(key, ())})
        if by_set:  # these sets are gone, or other shards run them
            sets = await self._cluster.own.list(resources.SETS, "", {}, metadata_only=True)
            for key in by_set.keys() - set(map(names.Key.of, sets)):
                await self.delete(by_set[key])

    async def _list(self, selector: str) -> list[Json]:
        query = {"labelSelector": selector, "fieldSelector": f"type={names.RELEASE}"}
        return await self._cluster.own.list(resources.SECRETS, self.namespace, query, metadata_only=True)

    async def delete(self, secrets: Iterable[Json]) -> None:
        """Delete Secrets that were listed earlier, unless they are gone or have been replaced since."""
        for secret in secrets:
            try:
                await self._cluster.own.delete(resources.SECRETS, objects.unversioned(secret), "Background")
            except ApiError as error:
                if error.code not in (404, 409):
                    raise


def _join(parts: Iterable[Json]) -> bytes:
    return b"".join(base64.b64decode(objects.dig(each, "data", _KEY) or "") for each in parts)


def _set_of(secret: Json) -> names.Key:
    namespace, _, name = objects.annotations(secret).get(names.OWNER_NAME, "").partition("/")
    return names.Key(namespace, name)


def _archive(secret: Json) -> str:
    return objects.labels(secret).get(names.ARCHIVE, "")
