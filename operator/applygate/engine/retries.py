"""When each object is next due, after a refusal or while it waits."""

import math
import random
from typing import NamedTuple

from applygate.actions import outcomes
from applygate.model.backoff import Backoff
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary

_AFTER_REFUSAL = Backoff(0.25, 60.0, jitter=0.2)
# For a wait that no watch will end.
_POLL = Backoff(0.05, 10.0)
# more failures than this are tried at about this many a second
_CROWD = 50
_CROWD_RATE = 4.0
_QUICK_FAILURES = 5
_ROUND_SECONDS = 10.0


class _Retry(NamedTuple):
    at: float
    failures: int = 0  # in a row
    uid: str | None = None  # of the object that was refused
    waiting: outcomes.Waiting | None = None
    began: float = 0.0  # of this wait
    polls: int = 0  # waits in a row that no watch could end


class Retries:
    """The objects that have been tried and must be tried again."""

    def __init__(self) -> None:
        self._retries: dict[ObjectId, _Retry] = {}

    def __contains__(self, id_: ObjectId) -> bool:
        return id_ in self._retries

    def clear(self) -> None:
        self._retries.clear()

    def forget(self, id_: ObjectId) -> None:
        """Make an object due now, as if it had never failed."""
        self._retries.pop(id_, None)

    def hurry(self, id_: ObjectId) -> None:
        """Make an object due now, without forgetting how often it has failed."""
        if id_ in self._retries:
            self._retries[id_] = self._retries[id_]._replace(at=0.0)

    def back_off(
        self,
        id_: ObjectId,
        cached: Summary | None,
        now: float,
        latest: float = math.inf,
        is_stalled: bool = False,
    ) -> None:
        """Count a failure, and pause for longer than after the last one, but not past `latest`.

        Among many that have stalled or failed for long, each waits longer, so that few go at a time.
        """
        failures = self._retries[id_].failures + 1 if id_ in self._retries else 1
        at = now + _AFTER_REFUSAL.pause(failures)
        if len(self._retries) > _CROWD and failures > (1 if is_stalled else _QUICK_FAILURES):
            at = max(at, now + random.uniform(0, 2 * len(self._retries) / _CROWD_RATE))
            at = math.ceil(at / _ROUND_SECONDS) * _ROUND_SECONDS  # together, as each round costs a step
        self._retries[id_] = _Retry(min(at, latest), failures, uid=cached.uid if cached else None)

    def wait(self, id_: ObjectId, waiting: outcomes.Waiting, now: float, watched: bool = True) -> None:
        """Pause as the outcome asks. Unless the cache has the object `watched`, poll it ever more slowly."""
        seconds = waiting.seconds
        polls = 0
        if waiting.version is not None and not watched:
            polls = self._retries[id_].polls + 1 if id_ in self._retries else 1
            seconds = min(seconds, _POLL.pause(polls))
        self._retries[id_] = _Retry(now + seconds, waiting=waiting, began=now, polls=polls)

    def waiting(self, id_: ObjectId) -> outcomes.Waiting | None:
        """What an object waits for, if it does."""
        return self._retries[id_].waiting if id_ in self._retries else None

    def waits(self) -> dict[ObjectId, outcomes.Waiting]:
        """What each waiting object waits for."""
        return {id_: retry.waiting for id_, retry in self._retries.items() if retry.waiting}

    def due_at(self, id_: ObjectId, cached: Summary | None) -> float:
        """When an object is due. Any change to it ends a wait; only a deletion ends a back-off."""
        retry = self._retries.get(id_)
        if retry is None:
            return 0.0
        if retry.waiting is None:
            return retry.at if retry.uid == (cached.uid if cached else None) else 0.0
        if retry.waiting.version is None:
            return retry.at
        if cached is None:  # it has gone since, or the cache never had it and it is polled
            return retry.at if retry.polls else retry.began + _POLL.first
        return 0.0 if cached.version > retry.waiting.version else retry.at
