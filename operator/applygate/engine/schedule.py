"""Decides when each object is next due for a task: after an error, or while the object waits."""

import math
import random
from collections.abc import Container
from typing import NamedTuple

from applygate.actions import outcomes
from applygate.model import times
from applygate.model.backoff import Backoff
from applygate.model.objects import ObjectId
from applygate.observe.observer import Lookup

_AFTER_REFUSAL = Backoff(0.25, 60.0, jitter=0.2)
_POLL = Backoff(0.05, 10.0)  # for an object that is not watched
# With more than _MANY_RETRIES failed objects, lasting failures are spread out to about this rate.
_MANY_RETRIES = 50
_RETRIES_PER_SECOND = 4.0
_QUICK_FAILURES = 5
_ROUND_SECONDS = 10.0


class _Retry(NamedTuple):
    at: float
    failures: int = 0  # in a row
    uid: str | None = None  # of the live object at the time of the error
    waiting: outcomes.Waiting | None = None
    began: float = 0.0  # when this wait began
    polls: int = 0  # consecutive polls


class Schedule:
    """Keeps the retry time of each object, and collects the time of the engine's next step."""

    def __init__(self, objects: Lookup, busy: Container[ObjectId]) -> None:
        self._objects = objects
        self._busy = busy  # the objects that have a running task
        self._retries: dict[ObjectId, _Retry] = {}
        self.again_at: float | None = None  # the earliest time that the current step has asked for

    def is_due(self, id_: ObjectId, at: float | None, now: float) -> bool:
        """Return whether a task that is wanted from `at` on may start. A later task schedules a step."""
        if at is None or id_ in self._busy:
            return False
        if id_ in self._retries:
            at = max(at, self._retry_time(id_))
        self.wake_at(at, now)
        return at <= now

    def wake_at(self, moment: float | None, now: float) -> None:
        """Schedule a step for a moment in the future."""
        if moment is not None and now < moment < math.inf:
            self.again_at = times.earliest(self.again_at, moment)

    def has_retry(self, id_: ObjectId) -> bool:
        """Return whether an object is backing off or waiting."""
        return id_ in self._retries

    def clear(self) -> None:
        """Make every object due now."""
        self._retries.clear()

    def forget(self, id_: ObjectId) -> None:
        """Make an object due now, and reset its back-off."""
        self._retries.pop(id_, None)

    def retry_now(self, id_: ObjectId) -> None:
        """Make an object due now, without resetting its back-off."""
        if id_ in self._retries:
            self._retries[id_] = self._retries[id_]._replace(at=0.0)

    def back_off(self, id_: ObjectId, now: float, latest: float = math.inf, is_stalled: bool = False) -> None:
        """Count a failure, and delay the next try for longer than the last, but not past `latest`."""
        failures = self._retries[id_].failures + 1 if id_ in self._retries else 1
        at = now + _AFTER_REFUSAL.pause(failures)
        if len(self._retries) > _MANY_RETRIES and failures > (1 if is_stalled else _QUICK_FAILURES):
            at = max(at, now + random.uniform(0, 2 * len(self._retries) / _RETRIES_PER_SECOND))
            # Retries go in rounds, because each round costs a step over all objects.
            at = math.ceil(at / _ROUND_SECONDS) * _ROUND_SECONDS
        live = self._objects.get(id_)
        self._retries[id_] = _Retry(min(at, latest), failures, uid=live.uid if live else None)

    def wait(self, id_: ObjectId, waiting: outcomes.Waiting, now: float) -> None:
        """Delay an object's next task as the outcome asks. An object that is not watched is polled."""
        seconds = waiting.seconds
        polls = 0
        is_watched = self._objects.is_watched(id_) and self._objects.get(id_) is not None
        if waiting.version is not None and not is_watched:
            polls = self._retries[id_].polls + 1 if id_ in self._retries else 1
            seconds = min(seconds, _POLL.pause(polls))
        self._retries[id_] = _Retry(now + seconds, waiting=waiting, began=now, polls=polls)

    def waits(self) -> dict[ObjectId, outcomes.Waiting]:
        """Return what each waiting object waits for."""
        return {id_: retry.waiting for id_, retry in self._retries.items() if retry.waiting}

    def _retry_time(self, id_: ObjectId) -> float:
        """Return when an object is due. Any change ends a wait, but only a deletion ends a back-off."""
        retry = self._retries[id_]
        live = self._objects.get(id_)
        if retry.waiting is None:
            return retry.at if retry.uid == (live.uid if live else None) else 0.0
        if retry.waiting.version is None:
            return retry.at
        if live is None:  # the object is gone, or is polled because the cache never had it
            return retry.at if retry.polls else retry.began + _POLL.first
        return 0.0 if live.version > retry.waiting.version else retry.at
