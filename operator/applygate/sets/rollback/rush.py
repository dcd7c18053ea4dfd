"""Tells when many sets are beginning releases, so that storing earlier ones can give way to applying."""

import asyncio
import collections

_MANY = 5
_WITHIN_SECONDS = 1.0


class Rush:
    """Counts the releases that have begun in the last second."""

    def __init__(self) -> None:
        self._begun_at: collections.deque[float] = collections.deque(maxlen=_MANY)

    def note_release(self) -> None:
        self._begun_at.append(asyncio.get_running_loop().time())

    @property
    def is_on(self) -> bool:
        now = asyncio.get_running_loop().time()
        return len(self._begun_at) == _MANY and now < self._begun_at[0] + _WITHIN_SECONDS
