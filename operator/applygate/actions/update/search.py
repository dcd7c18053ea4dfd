"""Finding the few among many changes that a refusal is about, with few dry runs."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def fewest(
    items: list[T], suffices: Callable[[list[T]], Awaitable[bool]], can_ask: Callable[[], bool]
) -> list[T]:
    """The fewest items that suffice, given that all do and none do not (the QuickXplain algorithm).

    Once `can_ask` says no, the items that are still in doubt are all counted in.
    """

    async def among(taken: list[T], doubtful: list[T], taken_grew: bool) -> list[T]:
        if not can_ask():
            return doubtful
        if taken_grew and await suffices(taken):
            return []
        if len(doubtful) == 1:
            return doubtful
        first = doubtful[: len(doubtful) // 2]
        second = doubtful[len(doubtful) // 2 :]
        of_second = await among(taken + first, second, taken_grew=True)
        return await among(taken + of_second, first, taken_grew=bool(of_second)) + of_second

    return await among([], items, taken_grew=False)
