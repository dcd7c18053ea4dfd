"""Removes the parts that `pack` wrote for a set's earlier releases.

Applying a part that is there already changes nothing, so it would not show that a release which is on its
way needs that part again. Removal therefore has two steps. When the spec moves on, its old parts lose their
mark, which any later apply puts back. Once the set is Ready, those that still have none are deleted.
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
from applygate.render import parts
from applygate.sets import inputs

log = logging.getLogger(__name__)
_GRACE_SECONDS = 5.0  # between the two steps, for an apply that is under way
_ABANDONED_SECONDS = 24 * 3600.0  # after which the set of a marked part is no longer expected
_MOST_MARKS = 20
_RETRY = Backoff(1.0, 600.0, jitter=0.2)


class OldParts:
    """Follows one set's spec, and removes its old parts in the background."""

    def __init__(
        self, cluster: Cluster, key: names.Key, status: Json, clock: times.Clock, wake: Callable[[], None]
    ) -> None:
        self._cluster = cluster
        self._key = key
        self._clock = clock
        self._wake = wake
        stored = status.get("packed") or {}
        self._marks: list[str] = stored.get("marks", [])  # of the spec, after those still to be taken off
        self._untidy_since = times.parse(stored.get("untidySince"))  # when the spec moved on, until tidied
        self._task: asyncio.Task[None] | None = None
        self._working_for: object = None

    def follow(self, spec: manifestset.Spec, history: list[Json], last: Json) -> Json:
        """Take in a pass's spec and history. Returns this one's part of the status that follows `last`."""
        is_new_release = any(each["number"] != history[0]["number"] for each in last.get("history", ())[:1])
        current = sources.marks_of(self._key.name, spec)
        old = [each for each in self._marks if each not in current]
        # Only a change counts, as upgrading the operator must delete nothing.
        has_moved = bool(self._marks) and self._marks != [*old, *current]
        if has_moved or (current and is_new_release) or (old and self._untidy_since is None):
            self._untidy_since = self._clock()
        self._marks = [*old[-_MOST_MARKS:], *current]
        since = self._untidy_since and times.stamp(self._untidy_since)
        packed = present({"marks": self._marks or None, "untidySince": since})
        return {"packed": packed} if packed else {}

    def work(self, spec: manifestset.Spec, request: Request, account: Account, status: Json) -> None:
        """Go on in the background. Call it once a status has been stored."""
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
        """Delete the parts of a set that is going, but not those of a release that may yet come."""
        self.close()
        marks = {None, *self._marks, *sources.marks_of(self._key.name, spec)}
        now = self._clock()

        def is_old(part: Json) -> bool:
            return _mark(part) in marks or _written(part) < now - _ABANDONED_SECONDS

        if len(marks) > 1 or self._untidy_since or spec.manifests_yaml:
            try:
                await self._delete(account, is_old, going=True)
            except ApiError as error:
                log.warning("%s %s: its parts stay: %s", names.SET_KIND, self._key, messages.unquoted(error))

    def close(self) -> None:
        """Stop working."""
        if self._task:
            self._task.cancel()
        self._task = self._working_for = None

    async def _run(self, spec: manifestset.Spec, account: Account, moved_at: float | None) -> None:
        """Take both steps. `moved_at` is when the spec moved on, if the set is Ready."""
        if old := set(self._marks).difference(sources.marks_of(self._key.name, spec)):
            await _retrying(lambda: self._unmark(spec, account, old))
            self._marks = [each for each in self._marks if each not in old]
            self._wake()
        if moved_at is None:
            return

        def is_old(part: Json) -> bool:
            if _written(part) < self._clock() - _ABANDONED_SECONDS:
                return True
            # The `pack` of 0.1.0 sets no mark, so only the age tells which release its parts came for.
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
                    await account.patch_metadata(sources.RESOURCES[part["kind"]], part, unmarked, brief=True)

    async def _delete(self, account: Account, is_old: Callable[[Json], bool], going: bool = False) -> None:
        """Delete the old parts that no set names, on condition that they have not been written since."""
        for part in filter(is_old, await self._list(account)):
            resource = sources.RESOURCES[part["kind"]]
            with _unless_refused():
                whole = await account.get(resource, self._key.namespace, part["metadata"]["name"])
                if whole and _is_as_packed(whole) and not await self._is_used(part, going):
                    await account.delete(resource, part, "Background")

    async def _is_used(self, part: Json, going: bool) -> bool:
        """Whether a set names the part right now. That includes this one, unless it is going."""
        return any(
            (source.get("kind"), source.get("name")) == _name(part)
            for each in await self._cluster.own.list(resources.SETS, self._key.namespace, {})
            if not (going and each["metadata"]["name"] == self._key.name)
            for source in dig(each, "spec", "manifestsFrom") or ()
        )

    async def _list(self, account: Account) -> list[Json]:
        """The metadata of this set's parts, without those that another tool or a person looks after."""
        namespace, name = self._key
        reader = self._cluster.observer(account, namespace)
        found = list[Json]()
        query = {"labelSelector": f"{parts.LABEL}={parts.short_name(name)}"}
        for resource in sources.RESOURCES.values():
            with _unless_refused():
                found += await reader.list(resource, namespace, query, brief=True)
        return [each for each in found if parts.is_part(name, *_name(each)) and not _is_looked_after(each)]


def _is_as_packed(part: Json) -> bool:
    data = (part.get("data") or {}) | (part.get("binaryData") or {})
    return data.keys() == {parts.KEY} and not (part["kind"] == "ConfigMap" and part.get("data"))


def _is_looked_after(part: Json) -> bool:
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
    """Leave a part alone that has just changed, or that the account may not touch."""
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
