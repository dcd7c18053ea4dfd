"""What a controller is told, and what it hands back for the runtime to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.reasons import Reason

_ORPHAN_FINALIZER = "orphan"


class Request(NamedTuple):
    """What a resource asks for now: its generation, and all outside the spec that can change that."""

    generation: int
    requested_at: str | None  # the value of the annotation applygate.dev/requested-at
    suspension: str | None  # the value of the annotation applygate.dev/suspend
    deleting: bool
    orphaning: bool = False  # it is being deleted with `--cascade=orphan`, which shows only for a moment
    uid: str = ""
    rollback_to: str | None = None  # of a set: the value of the annotation applygate.dev/rollback-to
    change_cause: str | None = None  # of a set: that of kubernetes.io/change-cause
    meaning: str | None = None  # the spec's, as `base.meaning` gives it; without one, every generation is new
    by_argo: bool = False  # of a set, as its controller reads it: an Application of Argo CD tracks it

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
        """Whether the status was written for another spec or UID, or before the last request."""
        outdated = self.generation != status.get("observedGeneration") and not self.restates(status)
        return (
            outdated or self.asks_again(status) or self.asks_rollback(status) or is_restored(self.uid, status)
        )

    def restates(self, status: Json) -> bool:
        """Whether this generation follows that of the status, and only adds or drops defaults.

        One further on does not count, as the spec may have been changed and changed back in between.
        """
        before = self.generation - 1
        follows = status.get("observedGeneration") == before and not self.deleting
        return follows and bool(self.meaning) and status.get("specHash") == f"{before}:{self.meaning}"

    def asks_again(self, status: Json) -> bool:
        """Whether `requested-at` has a value that the status has not handled yet."""
        return bool(self.requested_at) and self.requested_at != status.get("lastHandledRequest")

    def asks_rollback(self, status: Json) -> bool:
        """Whether `rollback-to` has a value that the status has not handled yet."""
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
    """Why a set applies nothing: its sources are missing or do not render, or a dependency is not Ready."""

    reason: Reason
    message: str
    stalls: bool = False  # it needs a person


class Event(NamedTuple):
    """A Kubernetes Event for the runtime to post on the resource."""

    reason: Reason  # a Reason
    message: str
    warning: bool = True  # its type is Warning, and not Normal


@dataclass(frozen=True)
class Result:
    """What one pass of a controller asks the runtime to do."""

    status: Json | None  # the status to store, if there is one
    again_at: float | None = None  # when to run the next pass, if nothing wakes the controller sooner
    events: Sequence[Event] = ()
    after_store: Callable[[], None] | None = None  # to call once the status is stored, and not before
    finalized: bool = False  # the finalizer may go


class Controller(Protocol):
    """The state machine of one resource, as the runtime drives it.

    It is given the stored status once. After that, its memory is the authority.
    """

    def update(self, body: Json) -> None:
        """Take in a newer version of the resource, for the next pass to act on."""

    async def reconcile(self) -> Result:
        """Run one pass. The runtime never runs two of one controller at once."""

    def close(self) -> None:
        """Stop the controller's watches and background work."""


def is_restored(uid: str | None, status: Json) -> bool:
    """Whether the status of the resource with this UID was written for another, and so is from a backup."""
    return bool(uid) and status.get("observedUID", uid) != uid


def present(values: Json) -> Json:
    """Return a copy of a map without the keys whose value is None."""
    return {key: value for key, value in values.items() if value is not None}
