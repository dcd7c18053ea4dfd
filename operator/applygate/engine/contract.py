"""The inputs and outputs of the engine."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from applygate.actions import outcomes
from applygate.actions.actor import Adopt
from applygate.checks.health import Health
from applygate.engine.tasks import Task
from applygate.model import inventory, names, objects, text, times
from applygate.model.inventory import Entry, Wave
from applygate.model.objects import Json, ObjectId, dig
from applygate.model.reasons import Reason
from applygate.model.results import Event, Obstacle, is_restored
from applygate.plan.changes import Change


class Failure(NamedTuple):
    """An apply error from a stored status, and when the object first failed for that reason."""

    refused: outcomes.ApplyError
    since: float | None
    version: str = ""  # the API version that was rejected, without its group


@dataclass(frozen=True)
class Stored:
    """The inventory that an earlier run stored. The engine reads the inventory once, at its start."""

    entries: Sequence[Entry] = ()
    # how Jobs and Pods have ended
    endings: Mapping[ObjectId, inventory.Outcome] = field(default_factory=dict)
    failures: Mapping[ObjectId, Failure] = field(default_factory=dict)
    lost: bool = False  # the inventory may lack objects, so the cluster is searched for the owner label
    # the status comes from a backup, so the live objects may belong to a later release
    restored: bool = False


def read_stored(body: Json) -> Stored:
    """Read the inventory and the apply errors from a ManifestSet. Raises inventory.Unreadable."""
    status = body.get("status") or {}
    lines = [inventory.decode(line) for line in status.get("inventory") or ()]
    finalized = names.FINALIZER in (dig(body, "metadata", "finalizers") or ())
    restored = is_restored(dig(body, "metadata", "uid"), status)
    return Stored(
        entries=[entry for entry, _ in lines],
        endings={entry.id: outcome for entry, outcome in lines if outcome},
        failures=read_failures(status.get("objects") or ()),
        # A backup may have no status, or one that lacks the objects of later releases.
        lost=restored or (finalized and "inventory" not in status) or "unsearched" in status,
        restored=restored,
    )


def read_failures(details: Sequence[Json]) -> dict[ObjectId, Failure]:
    """Return the apply errors in `status.objects`."""
    found = {}
    for id_, detail in objects.failed_details(details).items():
        apply = detail["apply"]
        refused = outcomes.ApplyError(
            apply["reason"],
            apply.get("message", ""),
            fields=tuple(apply.get("fields", ())),
            retry_error=apply.get("retryError"),
        )
        version = objects.split_api_version(detail["apiVersion"])[1]
        found[id_] = Failure(refused, times.parse(apply.get("since")), version)
    return found


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The settings by which the engine applies a plan."""

    prune: bool = True  # delete what has left the plan; otherwise orphan it
    max_prune: int | str | None = None  # as in the spec; None for no limit
    allow_empty: bool = False  # a plan with no objects may prune everything
    adopt: Adopt = "Nothing"
    # dry-run every change before the first write
    preflight: bool = False
    drift: Literal["Repair", "Report", "Ignore"] = "Repair"
    additions: Literal["Report", "Remove", "Ignore"] = "Report"  # how to treat fields added with kubectl
    suspended: str | None = None  # why the set is suspended, or None
    deleting: bool = False  # the set is being deleted, and the plan holds at most its delete hooks
    pod_seconds: float = 0.0  # how long the set's deletion waits for a workload's Pods to go
    succeeded: bool = False  # this release has been applied and healthy once
    replaces_pods: bool = True  # delete a StatefulSet's broken Pod of an abandoned revision
    follows_success: bool = False  # this release or an earlier one has
    repair_only: bool = False  # nothing is pruned
    unawaited: frozenset[ObjectId] = frozenset()  # the objects whose health holds back no later wave
    # Grace period for an object that moves between sets: no prune, and no stall on OwnedByOther.
    handover_seconds: float = 0.0
    may_search: bool = True  # no other set uses the owner label, so the label can rebuild a lost inventory

    @property
    def removes_additions(self) -> bool:
        return self.additions == "Remove" and self.drift == "Repair"


class NewAttempt(NamedTuple):
    """A request to start over: earlier errors stop stalling the set, and every back-off ends."""

    repair_drift: bool = False  # apply drifted objects again, whatever the drift mode
    rerun_failed: bool = False  # run the Jobs and Pods again that were seen to fail
    rerun_removed: bool = False  # also run those again that are gone and were not seen to succeed


# Called before each round of writes, with whether any write is due. An Obstacle holds back all but repairs.
Permit = Callable[[bool], Awaitable[Obstacle | None]]


class StuckRemoval(NamedTuple):
    """A prune or deletion that the API server rejects."""

    message: str
    stalls: bool  # the error has lasted long enough to stall the set
    lasting: bool = True  # the server rejected the request, as opposed to being unavailable


@dataclass(frozen=True)
class Facts:
    """The state of every object, from which the status is computed.

    The next step changes the maps in place.
    """

    # Results of applies
    entries: Mapping[ObjectId, Entry]
    refusals: Mapping[ObjectId, outcomes.ApplyError]
    since: Mapping[ObjectId, float]  # when each failure began
    causes: Mapping[ObjectId, ObjectId]  # for each Skipped object, the failed object that it waits for
    # Observations of the live objects
    health: Mapping[ObjectId, Health]
    drifts: Mapping[ObjectId, str]
    unserved: Mapping[ObjectId, str] = field(default_factory=dict)  # warnings about API versions
    # Delays
    waits: Mapping[ObjectId, outcomes.Waiting] = field(default_factory=dict)
    stuck: Mapping[ObjectId, StuckRemoval] = field(default_factory=dict)
    suspensions: Mapping[ObjectId, str] = field(default_factory=dict)  # suspended live objects, and why
    # The set as a whole
    obstacle: Obstacle | None = None
    suspended: str | None = None
    deleting: bool = False
    timed_out: str | None = None  # the timeout, once it has passed
    # The apply errors of the spec's release, while a rollback runs an earlier release.
    unfixed: Mapping[ObjectId, Failure] = field(default_factory=dict)
    unsearched: str | None = None  # why the search for the objects of a lost inventory is incomplete
    by_command: bool = False  # messages name flags of `applygate apply`, and not fields of a spec

    def with_unfixed(self) -> "Facts":
        """Return a copy in which the objects in `unfixed` are Failed, although a rollback
        has applied them.
        """
        if not self.unfixed:
            return self
        entries = dict(self.entries)
        refusals = dict(self.refusals)
        since = dict(self.since)
        for id_, failure in self.unfixed.items():
            entry = entries.get(id_) or Entry(id_, failure.version)
            if entry.state != "Failed":
                entries[id_] = replace(
                    entry, state="Failed", reason=failure.refused.reason, leaving=False, idle=False
                )
                refusals[id_] = failure.refused
                if failure.since:
                    since[id_] = failure.since
        return replace(self, entries=entries, refusals=refusals, since=since, unfixed={})

    @property
    def unjudged(self) -> int:
        """The number of objects that count as healthy only because no rule could judge them."""
        return sum(not each.judged for each in self.health.values())

    def failure(self, entry: Entry) -> str:
        """Return a failed entry's message, or only its reason if the message was lost in a restart."""
        refused = self.refusals.get(entry.id)
        return text.with_retry_error(refused.message, refused.retry_error) if refused else entry.reason


@dataclass(frozen=True)
class Progress:
    """The result of one engine step. The caller stores `inventory`, and only then starts `tasks`."""

    facts: Facts
    inventory: list[str]
    wave: Wave | None  # the first wave that is not yet applied and healthy
    tasks: Sequence[Task]
    events: Sequence[Event]
    again_at: float | None  # when to step again, if nothing wakes the caller sooner
    idle: bool  # no task is running
    changes: Sequence[Change] = ()  # the applies and prunes since the last step, without repairs
    running: Sequence[ObjectId] = ()  # the Jobs and one-off Pods that have not ended
    # The objects that were deleted (Pruned) or orphaned (Released, Orphaned) since the last step.
    removed: Sequence[tuple[Entry, Reason]] = ()
