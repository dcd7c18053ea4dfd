"""Keeps one set's stored releases in step with its history, in the background and after Ready."""

import asyncio
from collections.abc import Callable, Sequence

from applygate.actions import messages
from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.backoff import Backoff
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import Event, present
from applygate.plan import archives, releases
from applygate.sets.rollback.store import ReleaseStore, short

_RETRY = Backoff(1.0, 600.0, jitter=0.2)
_SMALL_BYTES = 64 << 10  # less than this takes no time that is worth a thread
_LONGEST_RUSH_SECONDS = 30.0
_RUSH_POLL_SECONDS = 0.5


class Keeper:
    """Stores the releases that it is offered, and deletes the archives that the history no longer names."""

    def __init__(
        self, store: ReleaseStore, key: names.Key, history: Sequence[Json], wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._key = key
        self._wake = wake
        self._offered: dict[int, bytes] = {}  # the content that waits to be stored, by release number
        self._new: dict[int, str] = {}  # the hashes of what is stored, until the stored history has them
        self._recorded: list[int] = []  # those among them that the last pass knew of
        self._named = _hashes(history)  # by the stored history, in short
        self._lost: set[str] = set()  # those among them that are gone or damaged
        self._untidy = False  # the archives may not be those that are named
        self._can_wait = False  # all that is offered is the newest release, which no rollback goes to
        self._failures = 0  # in a row
        self._events: list[Event] = []
        self._task: asyncio.Task[None] | None = None
        self._discarded = False
        store.listeners[key] = self._on_found

    def is_storing(self, number: int) -> bool:
        """Whether a release is not stored yet, and soon will be."""
        return number in self._new or (number in self._offered and not self._failures)

    def has(self, number: int) -> bool:
        """Whether a release has been offered, and has not been lost since."""
        return number in self._offered or number in self._new

    def offer(self, number: int, content: bytes) -> None:
        """Take a release that has succeeded. It is stored after the next `work`."""
        self._offered[number] = content

    def recorded(self, history: Sequence[Json], keep: int) -> list[Json]:
        """The history with a hash on each release that is stored and is to stay so, and on no other."""
        self._recorded = list(self._new)
        hashes = {each["number"]: self._new.get(each["number"], each.get("sha256")) for each in history}
        stored = [number for number, sha256 in hashes.items() if sha256 and short(sha256) not in self._lost]
        kept = {*stored[:keep], *(releases.indispensable(history) & set(stored) if keep else ())}
        return [
            present(each | {"sha256": hashes[each["number"]] if each["number"] in kept else None})
            for each in history
        ]

    def lose(self, sha256: str) -> None:
        """Give up an archive that has proved to be damaged."""
        self._lost.add(short(sha256))
        self._wake()

    def doubt(self) -> None:
        """Compare the archives with the history at the next `work`, as after a restore from a backup."""
        self._untidy = True

    def take_events(self) -> list[Event]:
        """The warnings since the last call."""
        events = self._events
        self._events = []
        return events

    def work(self, history: Sequence[Json], keep: int) -> None:
        """Go on in the background. Call it once the status with the last `recorded` history is stored."""
        named = _hashes(history)
        named_before = self._named | {short(self._new.pop(number)) for number in self._recorded}
        self._recorded = []
        self._untidy |= bool(named_before - named)
        self._named = named
        self._lost = self._lost & named
        wanted = {each["number"] for each in history if keep and "sha256" not in each}
        self._offered = {number: content for number, content in self._offered.items() if number in wanted}
        self._can_wait = bool(history) and list(self._offered) == [history[0]["number"]]
        if (self._offered or self._untidy) and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run())

    async def discard(self) -> None:
        """Delete all of the set's archives. What cannot be deleted now is left to a sweep."""
        self._offered.clear()
        if self._task and not self._failures:
            await asyncio.wait([self._task], timeout=10)  # a create that is on its way would come after us
        try:
            await self._store.trim(self._key)
        except ApiError:
            return
        self._discarded = self._task is None or self._task.done()

    def close(self) -> None:
        """Stop working. Unless the archives are discarded, a sweep finds out whether the set is gone."""
        if self._task:
            self._task.cancel()
        if self._store.listeners.get(self._key) == self._on_found:
            del self._store.listeners[self._key]
        if not self._discarded:
            self._store.sweep_soon()

    async def _give_way(self) -> None:
        """Let a rush of other sets' releases pass, for a while."""
        for _ in range(int(_LONGEST_RUSH_SECONDS / _RUSH_POLL_SECONDS)):
            if not (self._offered and self._can_wait and self._store.rush.is_on):
                return
            await asyncio.sleep(_RUSH_POLL_SECONDS)

    async def _run(self) -> None:
        await self._give_way()
        while self._offered or self._untidy:
            try:
                async with self._store.slots:
                    await (self._store_next() if self._offered else self._tidy())
                self._failures = 0
            except ApiError as error:
                self._failures += 1
                if self._failures == 1 and self._offered:
                    where = f"in the namespace {self._store.namespace}"
                    message = f"release {min(self._offered)} cannot be stored for a rollback {where}"
                    self._events.append(Event(Reason.STORE_FAILED, f"{message}: {messages.unquoted(error)}"))
                    self._wake()
                self._untidy = True  # some parts may be there
                await asyncio.sleep(_RETRY.pause(self._failures))

    async def _store_next(self) -> None:
        number, content = next(iter(self._offered.items()))
        small = len(content) < _SMALL_BYTES
        archive = archives.compress(content) if small else await asyncio.to_thread(archives.compress, content)
        self._new[number] = await self._store.put(self._key, archive)
        self._offered.pop(number, None)
        self._wake()

    async def _tidy(self) -> None:
        self._untidy = False
        named = self._named
        remaining = await self._store.trim(self._key, named | set(map(short, self._new.values())))
        if lost := named - remaining:
            self._lost |= lost
            self._wake()

    def _on_found(self, found: set[str]) -> None:
        if found != self._named | set(map(short, self._new.values())):
            self._untidy = True
            self._wake()


def _hashes(history: Sequence[Json]) -> set[str]:
    return {short(each["sha256"]) for each in history if "sha256" in each}
