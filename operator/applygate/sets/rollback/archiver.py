"""Stores one set's successful releases in the background, and deletes the archives that are
no longer needed.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from applygate.actions import messages
from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.backoff import Backoff
from applygate.model.reasons import Reason
from applygate.model.results import Event
from applygate.plan import archives
from applygate.plan.releases import History, Release
from applygate.sets.rollback.store import ReleaseStore, short

_RETRY = Backoff(1.0, 600.0, jitter=0.2)
_SMALL_BYTES = 64 << 10  # compressing less than this is quicker than starting a thread


class Archiver:
    """Keeps a set's archives in line with `status.history`.

    A release is first offered, then stored, and then its hash is written to the history. An archive whose
    hash is not in the history is deleted.
    """

    def __init__(
        self, store: ReleaseStore, key: names.Key, history: History, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._key = key
        self._wake = wake
        self._offered: dict[int, bytes] = {}  # the content that waits to be stored, by release number
        self._stored: dict[int, str] = {}  # the hashes of new archives, until the stored history has them
        self._reported: list[int] = []  # the keys of `_stored` that the last `with_hashes` saw
        self._listed = _short_hashes(history)  # the archives that the stored history lists
        self._lost: set[str] = set()  # the listed archives that are gone or damaged
        self._needs_trim = False  # the existing archives may differ from the listed ones
        self._failures = 0  # consecutive
        self._events: list[Event] = []
        self._task: asyncio.Task[None] | None = None
        self._discarded = False
        self._offered_at = -math.inf  # by the event loop's clock
        self._has_tried = asyncio.Event()  # the last offer has been stored, or has failed to be
        self._has_work = asyncio.Event()  # ends the pause after a failure
        store.listeners[key] = self

    def is_storing(self, number: int) -> bool:
        """Return whether a release will soon have its hash in the history."""
        return number in self._stored or (number in self._offered and not self._failures)

    def lacks(self, release: Release) -> bool:
        """Return whether a release has succeeded, and is neither stored nor offered."""
        is_known = release.sha256 or release.number in self._offered or release.number in self._stored
        return release.outcome == "Succeeded" and not is_known

    def offer(self, number: int, content: bytes) -> None:
        """Start storing a successful release."""
        self._offered[number] = content
        self._offered_at = asyncio.get_running_loop().time()
        self._has_tried.clear()
        self._start()

    async def await_offer(self, seconds: float) -> None:
        """Wait until the last offer is stored or has failed to be, for at most `seconds` since the offer."""
        if self._offered and not self._failures:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(self._offered_at + seconds):
                    await self._has_tried.wait()

    def with_hashes(self, history: History, keep: int) -> History:
        """Return the history with a hash on exactly the releases that are stored and are to be kept."""
        self._reported = list(self._stored)
        hashes = {}
        for release in history:
            sha256 = self._stored.get(release.number, release.sha256)
            if sha256 and short(sha256) not in self._lost:
                hashes[release.number] = sha256
        # A release that cannot be stored counts too, so that an older one makes room under a quota.
        room = max(keep - 1, 1) if self._offered and self._failures else keep
        stored = _distinct_first([each for each in history if each.number in hashes])
        kept = {*(each.number for each in stored[:room]), *history.indispensable} if keep else set()
        return History(
            replace(each, sha256=hashes.get(each.number) if each.number in kept else None) for each in history
        )

    def forget(self, sha256: str) -> None:
        """Give up an archive that has turned out to be damaged."""
        self._lost.add(short(sha256))
        self._wake()

    def resync(self) -> None:
        """Make the next `work` compare the existing archives with the history."""
        self._needs_trim = True

    def take_events(self) -> list[Event]:
        """Return the warnings since the last call."""
        events = self._events
        self._events = []
        return events

    def work(self, history: History, keep: int) -> None:
        """Store and delete archives in the background. Call once the result of `with_hashes` is stored."""
        listed = _short_hashes(history)
        before = self._listed | {short(self._stored.pop(number)) for number in self._reported}
        self._reported = []
        if before - listed:
            self._needs_trim = True
            self._has_work.set()
        self._listed = listed
        self._lost &= listed
        good = [each for each in history if each.outcome == "Succeeded"]
        wanted = {each.number for each in good[:keep] if not each.sha256}
        self._offered = {number: content for number, content in self._offered.items() if number in wanted}
        if self._offered or self._needs_trim:
            self._start()

    def _start(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    async def discard(self) -> None:
        """Delete all of the set's archives. What cannot be deleted now is left to the store's sweep."""
        self._offered.clear()
        if self._task and not self._failures:
            await asyncio.wait([self._task], timeout=10)  # a create in flight would outlive the deletion
        try:
            await self._store.trim(self._key)
        except ApiError:
            return
        self._discarded = self._task is None or self._task.done()

    def close(self) -> None:
        """Stop working. Unless the archives were discarded, a sweep finds out whether the set is gone."""
        if self._task:
            self._task.cancel()
        if self._store.listeners.get(self._key) is self:
            del self._store.listeners[self._key]
        if not self._discarded:
            self._store.sweep_soon()

    async def _run(self) -> None:
        while self._offered or self._needs_trim:
            self._has_work.clear()
            try:
                async with self._store.slots:
                    if self._needs_trim and (self._failures or not self._offered):
                        await self._trim()
                    if self._offered:
                        await self._store_newest()
                self._failures = 0
            except ApiError as error:
                self._failures += 1
                if self._failures == 1 and self._offered:
                    where = f"in the namespace {self._store.namespace}"
                    message = f"release {max(self._offered)} cannot be stored for a rollback {where}"
                    self._events.append(Event(Reason.STORE_FAILED, f"{message}: {messages.unquoted(error)}"))
                    self._wake()
                self._needs_trim = True  # some of the archive's Secrets may have been created
                self._has_tried.set()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._has_work.wait(), _RETRY.pause(self._failures))

    async def _store_newest(self) -> None:
        number = max(self._offered)
        content = self._offered[number]
        small = len(content) < _SMALL_BYTES
        archive = archives.compress(content) if small else await asyncio.to_thread(archives.compress, content)
        self._stored[number] = await self._store.put(self._key, archive)
        self._offered.pop(number, None)
        self._has_tried.set()
        self._wake()

    async def _trim(self) -> None:
        self._needs_trim = False
        listed = self._listed
        remaining = await self._store.trim(self._key, self._expected())
        if lost := listed - remaining:
            self._lost |= lost
            self._wake()

    def _expected(self) -> set[str]:
        return self._listed | set(map(short, self._stored.values()))

    def note_sweep(self, found: set[str]) -> None:
        """Compare the archives that a sweep has found with those that should exist."""
        if found != self._expected():
            self._needs_trim = True
            self._wake()

    def note_deleted(self, archive: str) -> None:
        """Look at the set's archives again if one that should exist has lost a Secret."""
        if archive in self._expected():
            self._needs_trim = True
            self._wake()


def _distinct_first(releases: list[Release]) -> list[Release]:
    """Move to the end each release whose objects a newer one has too: going back to it changes nothing."""
    newest = {each.content_digest: each.number for each in reversed(releases) if each.content_digest}
    return sorted(
        releases, key=lambda each: newest.get(each.content_digest or "", each.number) != each.number
    )


def _short_hashes(history: History) -> set[str]:
    return {short(each.sha256) for each in history if each.sha256}
