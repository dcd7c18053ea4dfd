"""A list that passes from one worker process to the next without the operator unpickling its items."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

T = TypeVar("T")


class Parcel(Sequence[T]):
    """A sequence that stays in pickled form until an item is first asked for."""

    def __init__(self, items: Iterable[T] = (), packed: bytes = b"", length: int = 0) -> None:
        """Wrap the items. Only unpickling passes the other arguments."""
        self._items = list(items)
        self._packed = packed
        self._length = length or len(self._items)

    def _open(self) -> list[T]:
        if self._packed:
            self._items = pickle.loads(self._packed)
            self._packed = b""
        return self._items

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return iter(self._open())

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        return self._open()[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._open() == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, ((), self._packed or pickle.dumps(self._items), self._length)
