"""Rebuilds a lost inventory by searching the cluster for the owner label."""

import asyncio
from collections.abc import Callable

from applygate.actions.performer import Performer
from applygate.actions.recover import Recovered
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry

_RETRY = Backoff(2.0, 300.0)


class Recovery:
    """Searches until every kind has been listed.

    The first search delays the engine's step. Retries run in the background, as an API may be down for long.
    """

    def __init__(self, is_due: bool, is_from_backup: bool, wake: Callable[[], None]) -> None:
        self._is_due = is_due
        self.is_from_backup = is_from_backup  # until the engine has compared the live objects with a plan
        self._wake = wake
        self._failures = 0  # consecutive searches that could not list every kind
        self._retry: asyncio.Task[Recovered] | None = None
        self.again_at: float | None = None
        self.problem: str | None = None  # why the last search was incomplete

    def begin(self) -> None:
        """Make the next call of `found` start a search."""
        self._is_due = True

    async def found(self, performer: Performer, now: float) -> list[Entry]:
        """Return the entries of a search that has just ended, and start a search if one is due."""
        if self._is_due:
            self.close()
            found = await performer.recover()
            self._is_due = False
        elif self._retry and self._retry.done():
            retry = self._retry
            self._retry = None
            self.again_at = now
            found = retry.result()
        else:
            if self.again_at is not None and now >= self.again_at:
                self._retry = asyncio.create_task(performer.recover())
                self.again_at = None
                self._retry.add_done_callback(lambda task: task.cancelled() or self._wake())
            return []
        self._failures = self._failures + 1 if found.problem else 0
        self.problem = found.problem
        self.again_at = now + _RETRY.pause(self._failures) if found.problem else None
        return found.entries

    def close(self) -> None:
        """Cancel a search that runs in the background."""
        if self._retry:
            self._retry.cancel()
        self._retry = None
