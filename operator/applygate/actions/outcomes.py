"""The results that a task on one object (apply, preflight, drift check or removal) can have."""

from dataclasses import dataclass
from typing import NamedTuple

from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.plan import changes


class Notice(NamedTuple):
    """An Event to post about what a task did."""

    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Applied:
    """The object matches its manifest."""

    uid: str  # empty for a Job that may have run and is already gone
    fields_hash: str  # a hash of which fields our field manager now owns
    foreign: bool = False  # the object belongs to someone else, and we did not adopt it
    was_ours: bool = False  # it already had our label
    adopted: bool = False  # it existed before, and may not have been ours
    warnings: tuple[str, ...] = ()  # the server's warnings, and ours about what could not be done
    advice: tuple[str, ...] = ()  # our warnings about the manifest
    values_hash: str = ""  # a hash of the values of our fields
    by_hand: str = ""  # a hash of the fields that people have set with kubectl
    # the fingerprint of the status, if the spec has just changed and the status names no generation
    old_status: str = ""
    action: changes.Action = "unchanged"  # what the server did
    images: tuple[changes.Image, ...] = ()


@dataclass(frozen=True, slots=True)
class ApplyError:
    """The apply failed."""

    reason: str  # a `Reason`, unless a newer version of the operator stored it
    message: str
    fields: tuple[Json, ...] = ()  # the immutable fields, as in `status.objects[].apply.fields`
    recreatable: bool = False  # a dry run has shown that the manifest would be accepted as a new object
    case: object = None  # identifies the failure, so that it is not diagnosed twice
    retry_error: str | None = None  # why a later try could not reach the server; this error still stands
    silent_webhook: str | None = None  # the name of the admission webhook that did not answer
    in_doubt: bool = False  # the reply was lost, so the server may have made the write
    may_be_lag: bool = False  # the server may not have heard yet of a change that makes the manifest valid


@dataclass(frozen=True, slots=True)
class Waiting:
    """The task must be repeated: when the object's resourceVersion passes `version`, or after `seconds`."""

    message: str
    version: int | None = None
    seconds: float = 30.0
    held: bool = False  # someone else has to act: resume the object, or take it over
    settled: bool = False  # for a removal: our part is done, so the set can become Ready
    event: Notice | None = None
    recreating: bool = False  # the object has been deleted, and its replacement is still to be created


@dataclass(frozen=True, slots=True)
class Passed:
    """The preflight dry run found no problem."""


@dataclass(frozen=True, slots=True)
class DriftResult:
    """The result of a drift check."""

    # the cached resourceVersion that prompted the check; None if the object was not cached
    version: int | None
    drift: str | None  # what differs, if anything does
    fields_hash: str | None = None  # set when an apply would change nothing at all
    values_hash: str = ""  # set along with `fields_hash`
    additions: str | None = None  # what people have added with kubectl, if anything
    other_content: str | None = None  # the part of `drift` that may affect the object's health


@dataclass(frozen=True, slots=True)
class PodReplacement:
    """The result of one try at deleting a StatefulSet's broken Pod."""

    pod: str
    event: Notice | None = None
    is_deleted: bool = False


@dataclass(frozen=True, slots=True)
class Gone:
    """The object is deleted, orphaned or was never ours, so it leaves the inventory."""

    event: Notice | None = None


@dataclass(frozen=True, slots=True)
class RemovalError:
    """The removal failed."""

    message: str
    lasting: bool  # the server rejected the request, as opposed to being unavailable
    silent_webhook: str | None = None


Outcome = Applied | ApplyError | Waiting | Passed | DriftResult | PodReplacement | Gone | RemovalError
