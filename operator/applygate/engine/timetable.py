"""Whether an object's next task is due now, and if not, when to look again."""

import math
from collections.abc import Container

from applygate.actions import outcomes
from applygate.engine.retries import Retries
from applygate.model import times
from applygate.model.objects import ObjectId
from applygate.observe.observer import Lookup


class Timetable:
    """Joins the retries with the cache and the running tasks, and collects the time of the next step."""

    def __init__(self, objects: Lookup, busy: Container[ObjectId]) -> None:
        self._objects = objects
        self._busy = busy
        self.retries = Retries()
        self.again_at: float | None = None  # the earliest moment that this step has asked for

    def begin_step(self) -> None:
        self.again_at = None

    def is_due(self, id_: ObjectId, at: float | None, now: float) -> bool:
        """Whether a task that is wanted from `at` on may start. One that is due later asks for a step."""
        if at is None or id_ in self._busy:
            return False
        if id_ in self.retries:
            at = max(at, self.retries.due_at(id_, self._objects.get(id_)))
        self.wake_at(at, now)
        return at <= now

    def wake_at(self, moment: float | None, now: float) -> None:
        """Ask for a step at this moment, if it is still to come."""
        if moment is not None and now < moment < math.inf:
            self.again_at = times.earliest(self.again_at, moment)

    def back_off(self, id_: ObjectId, now: float, latest: float = math.inf, is_stalled: bool = False) -> None:
        """Pause after a refusal."""
        self.retries.back_off(id_, self._objects.get(id_), now, latest, is_stalled)

    def wait(self, id_: ObjectId, waiting: outcomes.Waiting, now: float) -> None:
        """Pause until the object changes, or for as long as the outcome says."""
        watched = self._objects.is_watched(id_) and self._objects.get(id_) is not None
        self.retries.wait(id_, waiting, now, watched)
