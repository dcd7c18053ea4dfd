"""What a caller gives the engine, and what it gets back."""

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


class Failure(NamedTuple):
    """A stored refusal, and when the object first failed for that reason."""

    refused: outcomes.Refused
    since: float | None
    version: str = ""  # the API version that was refused, without its group


@dataclass(frozen=True)
class Stored:
    """What an earlier run left behind. An engine starts from it, and its memory is the authority after."""

    entries: Sequence[Entry] = ()
    endings: Mapping[ObjectId, inventory.Outcome] = field(default_factory=dict)  # of Jobs and Pods
    failures: Mapping[ObjectId, Failure] = field(default_factory=dict)
    lost: bool = False  # there was an inventory once, so objects must be searched for by their label
    restored: bool = False  # it comes from a backup, so the live objects may hold a later release


def read_stored(body: Json) -> Stored:
    """What a set's status holds for the engine. Raises inventory.Unreadable."""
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
    """The failed applies among the entries of `status.objects`."""
    found = {}
    for id_, detail in objects.failed_details(details).items():
        apply = detail["apply"]
        refused = outcomes.Refused(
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
    """How one step is to treat the plan."""

    prune: bool = True  # delete what has left the plan; otherwise orphan it
    max_prune: int | str | None = None  # as in the spec; None for no limit
    allow_empty: bool = False  # a plan with no objects may prune everything
    adopt: Adopt = "Nothing"
    preflight: bool = False
    drift: Literal["Repair", "Report", "Ignore"] = "Repair"
    additions: Literal["Report", "Remove", "Ignore"] = "Report"  # what people have added with kubectl
    suspended: str | None = None  # why nothing may be written
    deleting: bool = False  # the owner is going away, and the plan has at most its delete hooks
    fresh: bool = False  # a new attempt begins: no earlier failure stalls it, and nothing is backed off
    restore: bool = False  # apply what has drifted again, whatever `drift` says
    rerun_failed: bool = False  # run the Jobs and Pods again that were seen to fail
    rerun_removed: bool = False  # also run those again that are gone, and were not seen to succeed
    pod_seconds: float = 0.0  # how long the owner's deletion waits for a workload's Pods to go
    succeeded: bool = False  # the plan has been applied and healthy once
    follows_success: bool = False  # it, or an earlier plan of the same owner, has
    repair_only: bool = False  # nothing is removed
    # How far apart the two halves of a move may arrive. So long, nothing is deleted, and no rival stalls it.
    handover_seconds: float = 0.0
    may_search: bool = True  # the label is this owner's alone, so a lost inventory can be made up from it

    @property
    def removes_additions(self) -> bool:
        return self.additions == "Remove" and self.drift == "Repair"

    def reruns_removed(self, ending: inventory.Outcome | None) -> bool:
        """Whether to create a Job or Pod again that has been removed, given how it was seen to end."""
        return ending != "Succeeded" and (self.rerun_removed or (self.rerun_failed and ending == "Failed"))


# Asked before each round of writes, and told whether any is due. An obstacle holds them all back.
Permit = Callable[[bool], Awaitable[Obstacle | None]]


class StuckRemoval(NamedTuple):
    """A removal that the server refuses."""

    message: str
    stalls: bool  # it has lasted long enough to need a person
    lasting: bool = True  # it is a verdict, not an outage


@dataclass(frozen=True)
class Facts:
    """Where every object stands. Read them before the next step, which changes them in place."""

    # What applies said
    entries: Mapping[ObjectId, Entry]
    refusals: Mapping[ObjectId, outcomes.Refused]
    since: Mapping[ObjectId, float]  # when each failure began
    causes: Mapping[ObjectId, ObjectId]  # for each Skipped object, the failed one that it waits for
    # What observation sees
    health: Mapping[ObjectId, Health]
    drifts: Mapping[ObjectId, str]
    # What is held up
    waits: Mapping[ObjectId, outcomes.Waiting]
    stuck: Mapping[ObjectId, StuckRemoval]
    suspensions: Mapping[ObjectId, str]  # live objects that are suspended, and why
    # Of the whole
    obstacle: Obstacle | None = None
    suspended: str | None = None
    deleting: bool = False
    timed_out: str | None = None  # the caller's timeout, once that has passed
    # The failures of the spec's release, while an earlier release's plan stands in for it.
    unfixed: Mapping[ObjectId, Failure] = field(default_factory=dict)
    unsearched: str | None = None  # why the search for the objects of a lost inventory is not whole yet
    by_command: bool = False  # the owner has flags in place of a spec

    def with_unfixed(self) -> "Facts":
        """These facts, with each of the unfixed objects as Failed, whatever has been applied over it."""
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
                since |= {id_: failure.since} if failure.since else {}
        return replace(self, entries=entries, refusals=refusals, since=since, unfixed={})

    @property
    def unjudged(self) -> int:
        """How many objects are Current only because no rule found a sign of their health."""
        return sum(not each.judged for each in self.health.values())

    def failure(self, entry: Entry) -> str:
        """The message of a failed entry. After a restart, one that was not stored is only its reason."""
        refused = self.refusals.get(entry.id)
        return text.with_retry_error(refused.message, refused.retry_error) if refused else entry.reason


@dataclass(frozen=True)
class Progress:
    """What one step found. The caller stores `inventory`, and only then starts `tasks`."""

    facts: Facts
    inventory: list[str]
    wave: Wave | None  # the first that is not done
    tasks: Sequence[Task]
    events: Sequence[Event]
    again_at: float | None  # when to step again, if nothing wakes the caller sooner
    idle: bool  # no task is running
    wrote: bool = False  # this plan has changed an object, other than by a repair
    running: Sequence[ObjectId] = ()  # the Jobs and one-off Pods that have not ended
    # What has been deleted (Pruned) or left to itself (Released, Orphaned) since the last step.
    removed: Sequence[tuple[Entry, Reason]] = ()
