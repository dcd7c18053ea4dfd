"""Limits on concurrent work."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")
_Waiting = dict[Hashable, collections.deque[asyncio.Future[None]]]  # by member, in order of arrival
_CALLS_AT_ONCE = 16


async def map_concurrently(
    function: Callable[[Item], Awaitable[Value]], items: Iterable[Item]
) -> list[Value]:
    """Call an async function for each item, a few at a time, and return the results in order."""
    semaphore = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def call(item: Item) -> Value:
        async with semaphore:
            return await function(item)

    return await asyncio.gather(*map(call, items))


class FairLimiter:
    """Shares `total` slots among groups, such as namespaces. One group holds at most `each` slots.

    A group holds at most half as many slots as are free, and a member of a group at most as many as the group
    has to spare. So a newcomer finds a slot even while other groups or members hang.
    """

    def __init__(self, total: int = 192, each: int = 64) -> None:
        self._free = total
        self._each = each
        self._of_group: collections.Counter[Hashable] = collections.Counter()
        self._of_member: collections.Counter[Hashable] = collections.Counter()
        self._waiting: dict[Hashable, _Waiting] = {}  # by group, the most recently served last

    @contextlib.asynccontextmanager
    async def take(self, group: Hashable, member: Hashable = None) -> AsyncIterator[None]:
        """Wait for a slot, and hold the slot for the block. Without `member`, only the group is limited."""
        if group not in self._waiting and self._may_take(group, member):
            self._count(group, member, 1)
        else:
            await self._wait(group, member)
        try:
            yield
        finally:
            self._count(group, member, -1)
            self._grant()

    async def _wait(self, group: Hashable, member: Hashable) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(group, {}).setdefault(member, collections.deque()).append(granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():  # the slot was granted just before the cancellation
                self._count(group, member, -1)
                self._grant()
            raise

    def _spare(self, group: Hashable) -> float:
        return min(self._each, self._free / 2) - self._of_group[group]

    def _may_take(self, group: Hashable, member: Hashable) -> bool:
        return self._spare(group) > self._of_member[member]

    def _count(self, group: Hashable, member: Hashable, change: int) -> None:
        self._free -= change
        self._of_group[group] += change
        if not self._of_group[group]:
            del self._of_group[group]
        if member is not None:
            self._of_member[member] += change
            if not self._of_member[member]:
                del self._of_member[member]

    def _grant(self) -> None:
        """Hand free slots to the waiting groups in rotation."""
        while self._free and (found := self._next()):
            group, member = found
            members = self._waiting.pop(group)
            if not (granted := members[member].popleft()).cancelled():
                self._count(group, member, 1)
                granted.set_result(None)
            if not members[member]:
                del members[member]
            if members:
                self._waiting[group] = members

    def _next(self) -> tuple[Hashable, Hashable] | None:
        # A group or member that is passed over holds a slot, so the search is short however many wait.
        for group, members in self._waiting.items():
            if self._spare(group) > 0:
                for member in members:
                    if self._may_take(group, member):
                        return group, member
        return None
