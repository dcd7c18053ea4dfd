"""Statuses that were written before our last change of spec, and do not say so themselves.

Such a status names no generation. It counts again once it changes, or after a few seconds: a controller
that has nothing new to say writes nothing.
"""

from typing import NamedTuple

from applygate.checks.health import Health
from applygate.engine.ledger import Ledger
from applygate.model.objects import ObjectId
from applygate.observe.observer import Observer

SECONDS = 5.0
_WAITING = "its status is from before the last change, and names no generation"


class _Old(NamedTuple):
    status_hash: str  # empty after a restart, until the cache has shown one
    until: float


class OldStatuses:
    """The objects that have such a status. The ledger marks them too, so that a restart waits again."""

    def __init__(self, ledger: Ledger, now: float) -> None:
        self._ledger = ledger
        self._old = {id_: _Old("", now + SECONDS) for id_, each in ledger.entries.items() if each.old_status}

    def __contains__(self, id_: ObjectId) -> bool:
        return id_ in self._old

    def note(self, id_: ObjectId, status_hash: str, now: float) -> None:
        """Begin to wait for an object whose spec we have just changed under this status."""
        self._old[id_] = _Old(status_hash, now + SECONDS)
        self._ledger.record_old_status(id_, True)

    def withheld(self, observer: Observer, now: float) -> dict[ObjectId, Health]:
        """Stop waiting where that is over, and give the health to use meanwhile for the others."""
        found = {}
        for id_, old in list(self._old.items()):
            cached = observer.objects.get(id_)
            health = observer.health.get(id_)
            if cached and not old.status_hash:
                old = self._old[id_] = old._replace(status_hash=cached.status_hash)
            answered = (
                cached is not None
                and cached.status_hash != old.status_hash
                and observer.version_judged(id_) >= cached.version
            )
            if answered or now >= old.until or id_ not in self._ledger.entries:
                del self._old[id_]
                self._ledger.record_old_status(id_, False)
            elif health and health.state in ("Current", "Failed"):
                found[id_] = Health("InProgress", _WAITING, old.until)
        return found

    @property
    def due(self) -> float | None:
        """When the first wait ends by itself."""
        return min((old.until for old in self._old.values()), default=None)
