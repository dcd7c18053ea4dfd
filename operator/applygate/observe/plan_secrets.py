"""What the health messages of a plan's objects must not show."""

from collections.abc import Mapping

from applygate.model.masking import Secrets
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps


class PlanSecrets:
    """Knows the secrets of a plan and of the one before it, whose Pods may still be there to quote them."""

    def __init__(self) -> None:
        self._planned: Mapping[ObjectId, steps.Step] = {}
        # The steps that hold secrets, in this plan and in the last one that had others.
        self._now: dict[ObjectId, steps.Step] = {}
        self._before: dict[ObjectId, steps.Step] = {}
        self._shared = Secrets()  # the values of their Secrets, which any workload may use
        self._by_object: dict[ObjectId, Secrets] = {}

    def follow(self, planned: Mapping[ObjectId, steps.Step]) -> None:
        """Take in the current plan."""
        if planned is self._planned or not planned:
            return
        self._planned = planned
        self._by_object = {}
        now = {id_: step for id_, step in planned.items() if step.secret or b"Secret" in step.raw}
        if now != self._now:
            self._before = self._now
            self._now = now
            both = [*self._before.values(), *now.values()]
            self._shared = Secrets.among(lambda: map(_as_used, both))

    def of(self, id_: ObjectId) -> Secrets:
        """What a message about this object must not show."""
        if id_ not in self._by_object:
            secrets = self._shared
            for step in filter(None, (self._planned.get(id_), self._before.get(id_))):
                secrets |= Secrets.of(step.body, whole=step.secret)
            self._by_object[id_] = secrets
        return self._by_object[id_]


def _as_used(step: steps.Step) -> Json:
    """A step's object. To the Pods that use it, a ConfigMap from a Secret source is as good as a Secret."""
    return step.body | {"kind": "Secret"} if step.secret and step.id.kind == "ConfigMap" else step.body
