"""Signs that etcd has been restored from a snapshot, so that what a process remembers may never have been."""

import asyncio


class Restores:
    """Whoever sees a resourceVersion go back says so here. The operator then reads everything again."""

    def __init__(self) -> None:
        self._seen = asyncio.Event()
        self.sign = ""  # the latest
        self.outages = 0  # how often a watch has found the server away, as it is during a restore

    def note(self, what: str, known: int, found: int) -> bool:
        """Whether a consistent read has found an older version than was known before it began."""
        if 0 < found < known:
            self.sign = f"{what} has gone back from version {known} to {found}"
            self._seen.set()
        return 0 < found < known

    async def wait(self) -> None:
        """Return once there has been a sign since `clear`."""
        await self._seen.wait()

    def clear(self) -> None:
        self._seen.clear()
