"""A hard limit on concurrent work, shared so that whoever holds seats for long cannot keep the others out."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncIterator, Hashable

_Waiting = dict[Hashable, collections.deque[asyncio.Future[None]]]  # by member, in the order that they came


class FairLimiter:
    """`total` seats for groups, such as namespaces, of which one group gets at most `each`.

    A group holds at most half as many as are free, and a member of it at most what its group has to spare.
    So however many of either are stuck, a newcomer finds a seat.
    """

    def __init__(self, total: int, each: int) -> None:
        self._free = total
        self._each = each
        self._of_group: collections.Counter[Hashable] = collections.Counter()
        self._of_member: collections.Counter[Hashable] = collections.Counter()
        self._waiting: dict[Hashable, _Waiting] = {}  # by group; the one that was served last is last

    @contextlib.asynccontextmanager
    async def take(self, group: Hashable, member: Hashable = None) -> AsyncIterator[None]:
        """Wait for a seat, and hold it for the block. With no `member`, only the group is limited."""
        if group not in self._waiting and self._may_sit(group, member):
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
            if not granted.cancelled():  # the seat came at the same moment
                self._count(group, member, -1)
                self._grant()
            raise

    def _spare(self, group: Hashable) -> float:
        return min(self._each, self._free / 2) - self._of_group[group]

    def _may_sit(self, group: Hashable, member: Hashable) -> bool:
        return self._spare(group) > self._of_member[member]

    def _count(self, group: Hashable, member: Hashable, change: int) -> None:
        self._free -= change
        for counter, key in ((self._of_group, group), (self._of_member, member))[
            : 1 if member is None else 2
        ]:
            counter[key] += change
            if not counter[key]:
                del counter[key]

    def _grant(self) -> None:
        """Give out seats for as long as anyone may have one. Groups take turns."""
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
        # Whoever is passed over holds a seat, so this looks at few, however many wait.
        groups = (group for group in self._waiting if self._spare(group) > 0)
        return next(
            (
                (group, member)
                for group in groups
                for member in self._waiting[group]
                if self._may_sit(group, member)
            ),
            None,
        )
