"""Confirms that several checks all held at the same moment.

Checks are read one after another, so the first may be unmet again by the time that the last is read. One read
is therefore chosen as the reference. Every other check is read before and after it, and must have stayed met
in between: either its objects are unchanged, or its watch has reported every change.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import Protocol

from applygate.checks.evaluate import Verdict

_ATTEMPTS = 3


class GroupProbe(Protocol):
    """The part of `Probe` that a group uses. `Probe` documents each member."""

    read_at: float
    reads: int

    @property
    def was_unmet(self) -> bool: ...
    @property
    def seen_unmet(self) -> bool: ...
    def reset_unmet(self) -> None: ...
    def touch(self) -> None: ...
    async def refresh(self, now: float) -> Verdict: ...
    async def catch_up(self, now: float, strict: bool) -> None: ...


class Group:
    """The probes of several checks, and their latest verdicts.

    All calls of one reconcile pass the same `now`.
    """

    def __init__(self, probes: Sequence[GroupProbe], at_once: int = 1) -> None:
        """`at_once` is how many probes may be reading at the same time."""
        self._probes = probes
        self._at_once = at_once
        self._verdicts: dict[GroupProbe, Verdict] = {}
        self._read_last: GroupProbe | None = None
        self.was_unmet = False  # a check was unmet, or may have been, since `reset_unmet`
        self.seen_unmet = False  # like `was_unmet`, but only if a watch event proved it

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdict of each probe, in their order."""
        return [self._verdicts[probe] for probe in self._probes]

    def reset_unmet(self) -> None:
        self.was_unmet = False
        self.seen_unmet = False

    async def refresh(self, now: float) -> None:
        """Bring every verdict up to date, with a read only where something may have changed."""
        await self._refresh(self._probes, now)

    async def read(self, now: float) -> None:
        """Read every check that this reconcile has not read yet, in case a watch has gone silent."""
        await self._read([probe for probe in self._probes if probe.read_at != now], now)

    async def await_watches(self, now: float) -> None:
        """Wait for every watch to open and catch up, so that from now on no unmet moment goes unseen."""
        await self._catch_up(self._probes, now, strict=True)
        await self.refresh(now)

    async def confirm(self, now: float, unbroken: bool) -> bool:
        """Return whether all checks held at one moment of this reconcile.

        Call this when every verdict is Met.

        With `unbroken`, the watches must also cover all the time before, or else `was_unmet` is set. A group
        of one check needs at most one read in the reconcile.
        """
        reference = self._read_last if self._read_last and self._read_last.read_at == now else None
        for attempt in range(_ATTEMPTS):
            if reference is None or attempt:
                reference = reference or self._probes[0]
                await self._read([reference], now)
            others = [probe for probe in self._probes if probe is not reference]
            broken = await self._read(others, now)
            if any(verdict.state != "Met" for verdict in self.verdicts):
                return False
            broken += await self._catch_up(self._probes if unbroken else others, now, strict=unbroken)
            # Retry with the flapping check as the reference read: only the other checks must stay met.
            if (flapping := next((probe for probe in broken if probe is not reference), None)) is None:
                return True
            reference = flapping
        return False

    async def _read(self, probes: Sequence[GroupProbe], now: float) -> list[GroupProbe]:
        for probe in probes:
            probe.touch()
        return await self._refresh(probes, now)

    async def _refresh(self, probes: Sequence[GroupProbe], now: float) -> list[GroupProbe]:
        for start in range(0, len(probes), self._at_once):
            reads = {probe: probe.reads for probe in probes[start : start + self._at_once]}
            try:
                await _all(self._refresh_one(probe, now) for probe in reads)
            finally:
                if read := [probe for probe in reads if probe.reads != reads[probe]]:
                    # If several reads overlapped, none is known to be the last.
                    self._read_last = read[0] if len(read) == 1 else None
        return self._collect_unmet(probes)

    async def _refresh_one(self, probe: GroupProbe, now: float) -> None:
        self._verdicts[probe] = await probe.refresh(now)

    async def _catch_up(self, probes: Sequence[GroupProbe], now: float, strict: bool) -> list[GroupProbe]:
        await _all(probe.catch_up(now, strict) for probe in probes)
        return self._collect_unmet(probes)

    def _collect_unmet(self, probes: Sequence[GroupProbe]) -> list[GroupProbe]:
        """Return the probes that may have been unmet since the last call. Their flags move to the group."""
        broken = [probe for probe in probes if probe.was_unmet]
        for probe in broken:
            self.was_unmet = True
            self.seen_unmet = self.seen_unmet or probe.seen_unmet
            probe.reset_unmet()
        return broken


async def _all(calls: Iterable[Awaitable[None]]) -> None:
    """Run the calls concurrently. Raise an error only once all have ended, so none outlives the reconcile."""
    started = list(calls)
    if len(started) == 1:
        await started[0]
        return
    for error in await asyncio.gather(*started, return_exceptions=True):
        if error:
            raise error
