"""Kinds that are not served yet: hearing when their API group changes."""

from collections.abc import Callable, Iterable

from applygate.kube.catalog import Catalog
from applygate.model.objects import ObjectId


class AwaitedKinds:
    """Calls `on_change` with the waiting objects as soon as a CRD or APIService of their groups changes."""

    def __init__(self, catalog: Catalog, on_change: Callable[[list[ObjectId]], None]) -> None:
        self._catalog = catalog
        self._on_change = on_change
        self._waiting: list[ObjectId] = []

    def wait_for(self, ids: Iterable[ObjectId]) -> None:
        """Listen for the kinds of these objects, and no longer for any others."""
        self.close()
        self._waiting = list(ids)
        for id_ in self._waiting:
            self._catalog.listen(id_.group, self._announce)

    def close(self) -> None:
        while self._waiting:
            self._catalog.unlisten(self._waiting.pop().group, self._announce)

    def _announce(self) -> None:
        self._on_change(self._waiting)
