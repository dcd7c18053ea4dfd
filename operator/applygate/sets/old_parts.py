"""Deletes the ConfigMaps and Secrets ("parts") that `applygate pack` wrote for a set's earlier releases.

Applying an existing part changes nothing, so nothing would show that an incoming release needs the part
again. Removal therefore has two steps. When the spec changes, the old parts lose their `packed-for`
annotation (their "mark"), which any later apply restores. Once the set is Ready, the parts that still have no
mark are deleted.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator

from applygate.actions import messages
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import conditions, managers, manifestset, names, objects, ownership, times
from applygate.model.backoff import Backoff
from applygate.model.objects import Json, dig
from applygate.model.results import Request, present
from applygate.plan import annotations, sources
from applygate.plan.releases import History
from applygate.render import parts
from applygate.sets import inputs

log = logging.getLogger(__name__)
_GRACE_SECONDS = 5.0  # between the two steps, for a `kubectl apply` that is under way
_ABANDONED_SECONDS = 24 * 3600.0  # after this long, a marked part's set is no longer expected to arrive
_MOST_MARKS = 20
_RETRY = Backoff(1.0, 600.0, jitter=0.2)


class OldParts:
    """Follows one set's spec, and deletes the set's old parts in the background."""

    def __init__(
        self, cluster: Cluster, key: names.Key, status: Json, clock: times.Clock, wake: Callable[[], None]
    ) -> None:
        self._cluster = cluster
        self._key = key
        self._clock = clock
        self._wake = wake
        stored = status.get("packed") or {}
        # the old marks still to be removed, and then the spec's
        self._marks: list[str] = stored.get("marks", [])
        self._untidy_since = times.parse(stored.get("untidySince"))  # when the spec changed; None once done
        self._task: asyncio.Task[None] | None = None
        self._working_for: object = None

    def follow(self, spec: manifestset.Spec, history: History, last: Json) -> Json:
        """Take in the current spec and history, and return the field `packed` of the next status."""
        before = History.of(last)
        is_new_release = bool(before) and before.latest.number != history.latest.number
        current = sources.marks_of(self._key.name, spec)
        old = [each for each in self._marks if each not in current]
        # Only a change starts a removal, because upgrading the operator must delete nothing.
        has_moved = bool(self._marks) and self._marks != [*old, *current]
        if has_moved or (current and is_new_release) or (old and self._untidy_since is None):
            self._untidy_since = self._clock()
        self._marks = [*old[-_MOST_MARKS:], *current]
        since = self._untidy_since and times.stamp(self._untidy_since)
        packed = present({"marks": self._marks or None, "untidySince": since})
        return {"packed": packed} if packed else {}

    def work(self, spec: manifestset.Spec, request: Request, account: Account, status: Json) -> None:
        """Start or continue the removal in the background. Call after the status is stored."""
        ready = conditions.holds(status, "Ready")
        may_write = not request.deleting and inputs.suspension(spec, request) is None
        since = self._untidy_since
        wanted = (request.generation, ready, since) if since and may_write else None
        if wanted != self._working_for:
            self.close()
            self._working_for = wanted
            if wanted:
                self._task = asyncio.create_task(self._run(spec, account, since if ready else None))

    async def discard(self, spec: manifestset.Spec, account: Account) -> None:
        """Delete the parts of a set that is being deleted, except the parts of a release that may still
        arrive.
        """
        self.close()
        marks = {None, *self._marks, *sources.marks_of(self._key.name, spec)}
        now = self._clock()

        def is_old(part: Json) -> bool:
            return _mark(part) in marks or _written(part) < now - _ABANDONED_SECONDS

        if len(marks) > 1 or self._untidy_since or spec.manifests_yaml:
            try:
                await self._delete(account, is_old, deleting=True)
            except ApiError as error:
                log.warning("%s %s: its parts stay: %s", names.SET_KIND, self._key, messages.unquoted(error))

    def close(self) -> None:
        """Cancel the background work."""
        if self._task:
            self._task.cancel()
        self._task = None
        self._working_for = None

    async def _run(self, spec: manifestset.Spec, account: Account, moved_at: float | None) -> None:
        """Remove the old marks, and then delete the old parts. `moved_at` is None until the set is Ready."""
        if old := set(self._marks).difference(sources.marks_of(self._key.name, spec)):
            await _retrying(lambda: self._unmark(spec, account, old))
            self._marks = [each for each in self._marks if each not in old]
            # Not at once: the release is being applied, and its next status usually stores this anyway.
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._wake)
        if moved_at is None:
            return

        def is_old(part: Json) -> bool:
            if _written(part) < self._clock() - _ABANDONED_SECONDS:
                return True
            # `pack` set no mark in 0.1.0, so only a part's age tells which release the part belongs to.
            return _mark(part) is None and _written(part) <= moved_at

        await asyncio.sleep(_GRACE_SECONDS)
        await _retrying(lambda: self._delete(account, is_old))
        self._untidy_since = None
        self._wake()

    async def _unmark(self, spec: manifestset.Spec, account: Account, marks: Collection[str]) -> None:
        named = {(each.kind, each.name) for each in spec.manifests_from}
        for part in await self._list(account):
            if _mark(part) in marks and _name(part) not in named:
                with _unless_refused():
                    unmarked = {"annotations": {parts.PACKED_FOR: None}}
                    await account.patch_metadata(
                        sources.RESOURCES[part["kind"]], part, unmarked, metadata_only=True
                    )

    async def _delete(self, account: Account, is_old: Callable[[Json], bool], deleting: bool = False) -> None:
        """Delete the old parts that no set refers to, unless a part has changed since it was listed."""
        for part in filter(is_old, await self._list(account)):
            resource = sources.RESOURCES[part["kind"]]
            with _unless_refused():
                whole = await account.get(resource, self._key.namespace, part["metadata"]["name"])
                if whole and _is_as_packed(whole) and not await self._is_used(part, deleting):
                    await account.delete(resource, part, "Background")

    async def _is_used(self, part: Json, deleting: bool) -> bool:
        """Return whether any set refers to the part now. This set does not count if it is being deleted."""
        return any(
            (source.get("kind"), source.get("name")) == _name(part)
            for each in await self._cluster.own.list(resources.SETS, self._key.namespace, {})
            if not (deleting and each["metadata"]["name"] == self._key.name)
            for source in dig(each, "spec", "manifestsFrom") or ()
        )

    async def _list(self, account: Account) -> list[Json]:
        """List the metadata of this set's parts, except the parts that another tool or a person manages."""
        namespace, name = self._key
        reader = self._cluster.reader_for(account, namespace)
        found = list[Json]()
        query = {"labelSelector": f"{parts.LABEL}={parts.short_name(name)}"}
        for resource in sources.RESOURCES.values():
            with _unless_refused():
                found += await reader.list(resource, namespace, query, metadata_only=True)
        return [
            each for each in found if parts.is_part(name, *_name(each)) and not _is_managed_by_others(each)
        ]


def _is_as_packed(part: Json) -> bool:
    data = (part.get("data") or {}) | (part.get("binaryData") or {})
    return data.keys() == {parts.KEY} and not (part["kind"] == "ConfigMap" and part.get("data"))


def _is_managed_by_others(part: Json) -> bool:
    marks = objects.labels(part) | objects.annotations(part)
    claimed = ownership.rivals(part) or ownership.owner(part) or "meta.helm.sh/release-name" in marks
    held = dig(part, "metadata", "ownerReferences") or ownership.suspension(part) is not None
    return bool(claimed or held) or annotations.is_kept(objects.identify(part), marks)


def _name(part: Json) -> tuple[str, str]:
    return part["kind"], part["metadata"]["name"]


def _mark(part: Json) -> str | None:
    return objects.annotations(part).get(parts.PACKED_FOR)


def _written(part: Json) -> float:
    stamps = [part["metadata"]["creationTimestamp"], *(each.get("time") for each in managers.entries(part))]
    return max(times.parse(each) or 0.0 for each in stamps)


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    """Skip a part that has just changed, or that the service account may not change."""
    try:
        yield
    except ApiError as error:
        if not 400 <= error.code < 500 or error.code == 429:
            raise


async def _retrying(work: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        try:
            return await work()
        except ApiError:
            failures += 1
            await asyncio.sleep(_RETRY.pause(failures))
