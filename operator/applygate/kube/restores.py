"""Detect that etcd was restored from a snapshot, which invalidates what the operator remembers."""

import asyncio


class Restores:
    """Collects reports that a resourceVersion has gone back. The operator then reads everything again."""

    def __init__(self) -> None:
        self._seen = asyncio.Event()
        self.evidence = ""  # the latest report, for the log
        self.outages = 0  # how often a watch has found the server unreachable, as it is during a restore

    def note(self, what: str, known: int, found: int) -> bool:
        """Report a restore and return True, if a consistent read `found` a version older than `known`."""
        if 0 < found < known:
            self.evidence = f"{what} has gone back from version {known} to {found}"
            self._seen.set()
        return 0 < found < known

    async def wait(self) -> None:
        """Wait until a restore has been reported since the last `clear`."""
        await self._seen.wait()

    def clear(self) -> None:
        self._seen.clear()
