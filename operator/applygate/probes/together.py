"""Several checks that must all hold at one time.

They are read one after another, so the first may have broken by the time that the last is read. One read is
therefore taken as the moment. Every other check is read before it and after it, and must have stayed met in
between: its objects are unchanged, or its watch has told of every change.
"""

import asyncio
from collections.abc import Sequence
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
    """The probes of several checks, and their latest verdicts. One pass uses one `now` for all its calls."""

    def __init__(self, probes: Sequence[GroupProbe]) -> None:
        self._probes = probes
        self._verdicts: dict[GroupProbe, Verdict] = {}
        self._read_last: GroupProbe | None = None
        self.was_unmet = False  # a check was unmet, or may have been, since `reset_unmet`
        self.seen_unmet = False  # the same, but only where a watch showed it

    @property
    def verdicts(self) -> list[Verdict]:
        """The verdict of each probe, in their order."""
        return [self._verdicts[probe] for probe in self._probes]

    def reset_unmet(self) -> None:
        self.was_unmet = self.seen_unmet = False

    async def refresh(self, now: float) -> None:
        """Bring every verdict up to date, with a read only where something may have changed."""
        await self._refresh(self._probes, now)

    async def read(self, now: float) -> None:
        """Make every verdict rest on a read of this pass. A watch may have gone silent."""
        await self._read([probe for probe in self._probes if probe.read_at != now], now)

    async def await_watches(self, now: float) -> None:
        """Let every watch open and catch up, so that no break from now on goes unseen."""
        await self._catch_up(self._probes, now, strict=True)
        await self.refresh(now)

    async def confirm(self, now: float, unbroken: bool) -> bool:
        """Return whether all checks held at one moment of this pass. Call it when every verdict is Met.

        With `unbroken`, the watches must also account for all the time before, or `was_unmet` is set.
        A single check is read no more than once in the pass.
        """
        moment = self._read_last if self._read_last and self._read_last.read_at == now else None
        for attempt in range(_ATTEMPTS):
            if moment is None or attempt:
                moment = moment or self._probes[0]
                await self._read([moment], now)
            others = [probe for probe in self._probes if probe is not moment]
            broken = await self._read(others, now)
            if any(verdict.state != "Met" for verdict in self.verdicts):
                return False
            broken += await self._catch_up(self._probes if unbroken else others, now, strict=unbroken)
            # The read that is the moment needs no proof, so that is the part for a restless check.
            if (restless := next((probe for probe in broken if probe is not moment), None)) is None:
                return True
            moment = restless
        return False

    async def _read(self, probes: Sequence[GroupProbe], now: float) -> list[GroupProbe]:
        for probe in probes:
            probe.touch()
        return await self._refresh(probes, now)

    async def _refresh(self, probes: Sequence[GroupProbe], now: float) -> list[GroupProbe]:
        for probe in probes:
            reads = probe.reads
            self._verdicts[probe] = await probe.refresh(now)
            if probe.reads != reads:
                self._read_last = probe
        return self._take_breaks(probes)

    async def _catch_up(self, probes: Sequence[GroupProbe], now: float, strict: bool) -> list[GroupProbe]:
        waits = (probe.catch_up(now, strict) for probe in probes)
        for error in await asyncio.gather(*waits, return_exceptions=True):  # so that none outlives the pass
            if error:
                raise error
        return self._take_breaks(probes)

    def _take_breaks(self, probes: Sequence[GroupProbe]) -> list[GroupProbe]:
        """Return the probes that may have been unmet since they were last asked, and remember that."""
        broken = [probe for probe in probes if probe.was_unmet]
        for probe in broken:
            self.was_unmet, self.seen_unmet = True, self.seen_unmet or probe.seen_unmet
            probe.reset_unmet()
        return broken
