"""How a task on one object can end."""

from dataclasses import dataclass
from typing import NamedTuple

from applygate.model.objects import Json
from applygate.model.reasons import Reason


class Notice(NamedTuple):
    """What a task did that is worth an Event."""

    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Applied:
    """The object is as its manifest has it."""

    uid: str  # empty for a Job that may have run, and is gone
    fields_hash: str  # of the fields that our manager now holds
    foreign: bool = False  # it is someone else's, and stays so
    was_ours: bool = False  # it already had our label
    adopted: bool = False  # it was there before, and may not have been ours
    warnings: tuple[str, ...] = ()  # the server's, and ours about what could not be done
    advice: tuple[str, ...] = ()  # about the manifest
    values_hash: str = ""  # of the values in those fields
    by_hand: str = ""  # a hash of the fields that people hold through kubectl
    old_status: str = ""  # the hash of a status that names no generation, if the spec has changed under it


@dataclass(frozen=True, slots=True)
class Refused:
    """The apply failed."""

    reason: str  # a `Reason`, unless a newer operator stored it
    message: str
    fields: tuple[Json, ...] = ()  # the immutable ones, as in `status.objects[].apply.fields`
    recreatable: bool = False  # a dry run has shown that it would be accepted as a new object
    case: object = None  # what was diagnosed: the same case is not diagnosed again
    retry_error: str | None = None  # why a later try got no verdict, which leaves this one standing
    silent_webhook: str | None = None  # the name of the one that gave no answer
    in_doubt: bool = False  # the reply was lost, so the server may have made the write


@dataclass(frozen=True, slots=True)
class Waiting:
    """Neither done nor refused. Look again when the object is past `version`, or after `seconds`."""

    message: str
    version: int | None = None
    seconds: float = 30.0
    held: bool = False  # someone else has to act: resume the object, or take it over
    settled: bool = False  # in a removal: our part is done, so Ready need not wait
    event: Notice | None = None
    recreating: bool = False  # the object has been deleted, and its replacement is still to be created


@dataclass(frozen=True, slots=True)
class Passed:
    """Preflight found nothing in the way."""


@dataclass(frozen=True, slots=True)
class Inspected:
    """What a dry run showed of an object that may have drifted."""

    version: int | None  # of the object as the cache had it; None if it had none
    drift: str | None  # what differs, if anything does
    fields_hash: str | None = None  # set when an apply would change nothing at all
    values_hash: str = ""  # set along with it
    additions: str | None = None  # what people have added with kubectl, if anything
    other_content: str | None = None  # the part of `drift` that its health may be owed to


@dataclass(frozen=True, slots=True)
class Gone:
    """The object is deleted, orphaned or was never ours, so it leaves the inventory."""

    event: Notice | None = None


@dataclass(frozen=True, slots=True)
class Stuck:
    """The removal was refused."""

    message: str
    lasting: bool  # it is a verdict, not an outage
    silent_webhook: str | None = None


Outcome = Applied | Refused | Waiting | Passed | Inspected | Gone | Stuck
