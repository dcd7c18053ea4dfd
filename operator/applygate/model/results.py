"""The interface between the runtime and the controllers of ManifestSets and WaitGates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason

_ORPHAN_FINALIZER = "orphan"


class Request(NamedTuple):
    """What a resource asks for: its generation, and the metadata that also makes a controller act."""

    generation: int = 0
    requested_at: str | None = None  # the annotation applygate.dev/requested-at
    suspension: str | None = None  # the annotation applygate.dev/suspend
    deleting: bool = False
    orphaning: bool = False  # has the finalizer of `--cascade=orphan`, which is there only for a moment
    uid: str = ""
    rollback_to: str | None = None  # a set's annotation applygate.dev/rollback-to
    change_cause: str | None = None  # a set's annotation kubernetes.io/change-cause
    meaning: str | None = None  # the hash from `base.meaning`; without a hash, every generation is a change
    by_argo: bool = False  # an Argo CD Application tracks the set

    @classmethod
    def of(cls, body: Json, meaning: str | None = None) -> "Request":
        """Read the request from a resource's metadata."""
        metadata = body["metadata"]
        notes = objects.annotations(body)
        of_set = notes if body.get("kind") == names.SET_KIND else {}
        return cls(
            generation=metadata["generation"],
            requested_at=notes.get(names.REQUESTED_AT),
            suspension=notes.get(names.SUSPEND),
            deleting="deletionTimestamp" in metadata,
            orphaning="deletionTimestamp" in metadata
            and _ORPHAN_FINALIZER in (metadata.get("finalizers") or ()),
            uid=metadata.get("uid", ""),
            rollback_to=of_set.get(names.ROLLBACK_TO),
            change_cause=of_set.get(names.CHANGE_CAUSE),
            meaning=meaning,
        )

    def is_new(self, status: Json) -> bool:
        """Return whether the status was written for another spec or UID, or before the latest request."""
        outdated = self.generation != status.get("observedGeneration") and not self.restates(status)
        return (
            outdated or self.asks_again(status) or self.asks_rollback(status) or is_restored(self.uid, status)
        )

    def restates(self, status: Json) -> bool:
        """Return whether this generation directly follows the status's, and only adds or drops defaults.

        A later generation does not count, since the spec may have been changed and changed back in between.
        """
        before = self.generation - 1
        follows = status.get("observedGeneration") == before and not self.deleting
        return follows and bool(self.meaning) and status.get("specHash") == f"{before}:{self.meaning}"

    def asks_again(self, status: Json) -> bool:
        """Return whether `requested-at` has a value that the status has not handled yet."""
        return bool(self.requested_at) and self.requested_at != status.get("lastHandledRequest")

    def asks_rollback(self, status: Json) -> bool:
        """Return whether `rollback-to` has a value that the status has not handled yet."""
        return bool(self.rollback_to) and self.rollback_to != status.get("lastHandledRollback")

    def echo(self, status: Json) -> Json:
        """Return the status fields that mark this request as handled."""
        handled = self.requested_at or status.get("lastHandledRequest")
        optional = {
            "lastHandledRollback": self.rollback_to or status.get("lastHandledRollback"),
            "specHash": self.meaning and f"{self.generation}:{self.meaning}",
        }
        return {"observedGeneration": self.generation, "lastHandledRequest": handled} | present(optional)


class Obstacle(NamedTuple):
    """Why a set applies nothing, such as a missing source, a render error or a dependency
    that is not Ready.
    """

    reason: Reason
    message: str
    stalls: bool = False  # makes the set Stalled


class Event(NamedTuple):
    """A Kubernetes Event for the runtime to post on the resource."""

    reason: Reason
    message: str
    warning: bool = True  # the Event's type is Warning, and not Normal


@dataclass(frozen=True)
class ReconcileResult:
    """What one reconcile asks the runtime to do."""

    status: Json | None  # the status to store, if there is one
    again_at: float | None = None  # when to reconcile again, unless something wakes the controller sooner
    events: Sequence[Event] = ()
    after_store: Callable[[], None] | None = None  # to call once the status is stored, and not before
    finalized: bool = False  # the finalizer may be removed


class Controller(Protocol):
    """The state of one resource, which the runtime reconciles.

    A controller reads the stored status once. From then on, the controller's memory is authoritative.
    """

    def update(self, body: Json) -> None:
        """Take in a newer version of the resource, for the next reconcile."""

    async def reconcile(self) -> ReconcileResult:
        """Reconcile once. The runtime never runs two reconciles of one controller at the same time."""

    def close(self) -> None:
        """Stop the controller's watches and background work."""


def is_restored(uid: str | None, status: Json) -> bool:
    """Return whether a status was written for a resource with another UID, and so comes from a backup."""
    return bool(uid) and status.get("observedUID", uid) != uid


def present(values: Json) -> Json:
    """Return a copy of a map without the keys whose value is None."""
    return {key: value for key, value in values.items() if value is not None}
