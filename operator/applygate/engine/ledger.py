"""The ledger: the inventory in memory, with the result of each object's last apply.

An apply error is cleared only by a successful apply of the object, or when the object leaves the plan.
"""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from applygate.actions import outcomes
from applygate.checks import health
from applygate.engine.contract import Failure
from applygate.model import inventory, objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.plan import steps

_STALLS_IMMEDIATELY = (
    Reason.INVALID,
    Reason.IMMUTABLE,
    Reason.ADMISSION_DENIED,
    Reason.OWNED_BY_OTHER,
    Reason.WOULD_LOSE_DATA,
)
_CAUSED_BY_LAG = (Reason.INVALID, Reason.IMMUTABLE, Reason.ADMISSION_DENIED)
# A RoleBinding that was applied together with the set needs a moment to take effect.
FORBIDDEN_SECONDS = 10.0
# The reasons that stall a set only after they have lasted for some seconds.
_STALLS_AFTER: Mapping[str, float] = {Reason.FORBIDDEN: FORBIDDEN_SECONDS}


class Ledger:
    """Holds the inventory entries and their apply errors. Only the methods of this class change them."""

    def __init__(self, entries: Iterable[Entry], failures: Mapping[ObjectId, Failure]) -> None:
        self.entries: dict[ObjectId, Entry] = {entry.id: entry for entry in entries}
        self.refusals: dict[ObjectId, outcomes.ApplyError] = {}  # the error of each Failed object
        self.since: dict[ObjectId, float] = {}  # when each object first failed for its current reason
        self.uids: dict[ObjectId, str] = {}  # of the objects that this process has applied
        self.causes: dict[ObjectId, ObjectId] = {}  # for each Skipped object, the failed object it waits for
        self._attempt_began = 0.0
        self._stalls_after: Mapping[str, float] = _STALLS_AFTER
        self.unfixed: dict[ObjectId, Failure] = {}  # the spec's errors, while a rollback runs
        self._encoder = inventory.Encoder()
        for id_, failure in failures.items():
            if id_ in self.entries and self.entries[id_].state == "Failed":
                self._note_failure(id_, failure)
            else:
                self.unfixed[id_] = failure

    def encode(self, endings: Mapping[ObjectId, inventory.Outcome]) -> list[str]:
        """Return the lines of `status.inventory`, with how Jobs and Pods have ended."""
        return self._encoder.lines(self.entries.values(), endings)

    def follow(self, plan: steps.Plan) -> None:
        """Align the entries with a new plan.

        A rollback's plan moves the spec's apply errors to `unfixed`, and the spec's plan moves them back.
        """
        if plan.stands_in:
            for id_, entry in self.entries.items():
                step = plan.steps.get(id_)
                if entry.state == "Failed" and not (step and step.content_hash == entry.content_hash):
                    refused = self.refusals.get(id_) or outcomes.ApplyError(entry.reason, entry.reason)
                    self.unfixed.setdefault(id_, Failure(refused, self.since.get(id_), entry.version))
                    self.entries[id_] = _pending(entry)
                    self._forget_failure(id_)
        idle = {
            id_: each for id_, each in self.entries.items() if id_ not in plan.steps and plan.is_idle(each)
        }
        self.align(plan.steps)
        for id_, entry in idle.items():
            self.entries[id_] = _idle(entry)
        self.keep(plan.left_out)
        if plan.stands_in:  # a rollback orphans the objects that the undone releases had adopted
            self.keep({id_ for id_, entry in self.entries.items() if entry.adopted})
        else:
            self._take_back_unfixed(plan.steps)

    def _take_back_unfixed(self, planned: Container[ObjectId]) -> None:
        for id_, failure in self.unfixed.items():
            if id_ in planned and self.entries[id_].state != "Failed":
                self.entries[id_] = replace(
                    _pending(self.entries[id_]), state="Failed", reason=failure.refused.reason
                )
                self._note_failure(id_, failure)
        self.unfixed = {}

    def align(self, planned: Mapping[ObjectId, steps.Step]) -> None:
        """Add the planned objects, mark changed objects as Pending, and mark the others as leaving."""
        aligned = {id_: _aligned(self.entries.get(id_), step) for id_, step in planned.items()}
        for id_, entry in self.entries.items():
            if id_ not in planned:
                # A Job that returns to the plan before it is pruned has already run, and must stay Applied.
                has_run = id_.group_kind in steps.RUN_KINDS and entry.state == "Applied"
                aligned[id_] = replace(
                    entry if has_run else _pending(entry), leaving=True, idle=False, redo=""
                )
                self._forget_failure(id_)
        self.entries = aligned

    def begin_attempt(self, now: float) -> None:
        """Start a new attempt.

        Errors stay, but do not stall the set until the object has been tried again.
        """
        self._attempt_began = now
        for id_, entry in self.entries.items():
            if entry.stalls:
                self.clear_stall(id_)

    def clear_stall(self, id_: ObjectId) -> None:
        """Keep an object's error, but stop counting the error as stalling the set."""
        self.entries[id_] = replace(self.entries[id_], stalls=False)

    def reapply(self, id_: ObjectId, redo: str = "") -> None:
        """Mark an object to be applied again. `redo` identifies a Job or Pod that is to be replaced."""
        entry = self.entries[id_]
        self.entries[id_] = replace(entry if entry.state == "Failed" else _pending(entry), redo=redo)

    def record_create(self, step: steps.Step, now: float) -> None:
        """Record that a Job with a TTL is about to be created, since the Job itself may leave no trace."""
        entry = self.entries[step.id]
        self.entries[step.id] = replace(entry, create_time=int(now), content_hash=step.content_hash)
        self.uids.pop(step.id, None)

    def forget_create(self, id_: ObjectId) -> None:
        """Record that the server has certainly not created the Job."""
        self.entries[id_] = replace(self.entries[id_], create_time=0)

    def record_success(self) -> None:
        """Record that the planned objects, and not the leaving objects, make up the last good release."""
        for id_, entry in self.entries.items():
            if not entry.idle and entry.new != entry.leaving:
                self.entries[id_] = replace(entry, new=entry.leaving)

    def record_applied(self, step: steps.Step, applied: outcomes.Applied, current: bool) -> None:
        """Record a successful apply. If the manifest is no longer `current`, the object is due again."""
        before = self.entries[step.id]
        is_repair = before.state == "Applied" and applied.was_ours
        entry = replace(
            before,
            state="Applied",
            old_status=applied.old_status or before.old_status,
            passed=before.passed if is_repair or not health.is_custom(step.id.group_kind) else False,
            # Fields that were added with kubectl during the release still count as additions after a repair.
            by_hand=before.by_hand if before.state == "Applied" else applied.by_hand,
            reason="",
            content_hash=step.content_hash,
            fields_hash=applied.fields_hash,
            values_hash=applied.values_hash,
            foreign=applied.foreign,
            adopted=before.adopted or (applied.adopted and not (applied.was_ours and before.fields_hash)),
            zero_replicas=step.zero_replicas,
            create_time=0,
            stalls=False,
            redo="" if current else before.redo,
        )
        self.entries[step.id] = entry if current else _pending(entry)
        if applied.uid:
            self.uids[step.id] = applied.uid
        self._forget_failure(step.id)

    def record_refused(
        self, step: steps.Step, refused: outcomes.ApplyError, current: bool, now: float
    ) -> None:
        """Record a failed apply. The error of a manifest that is no longer `current` does not stall."""
        id_ = step.id
        entry = self.entries[step.id]
        if not entry.is_planned:
            return
        has_verdict = entry.state == "Failed" and entry.reason != Reason.UNAVAILABLE
        if refused.reason == Reason.UNAVAILABLE and has_verdict and entry.content_hash == step.content_hash:
            # An outage says nothing about the manifest, so the server's earlier rejection still stands.
            last = self.refusals.get(id_) or outcomes.ApplyError(entry.reason, entry.reason)
            self.refusals[id_] = replace(last, retry_error=text.shorten(refused.message, 300), case=None)
            self.since.setdefault(id_, now)
            return
        if entry.reason != refused.reason or id_ not in self.since:
            self.since[id_] = now
        stalled_before = entry.stalls and entry.reason == refused.reason
        lasted = stalled_before or now >= self.stall_time(id_, refused.reason)
        stalls = lasted if refused.reason in self._stalls_after else refused.reason in _STALLS_IMMEDIATELY
        if refused.may_be_lag and refused.reason in _CAUSED_BY_LAG:
            stalls = stalled_before
        self.entries[id_] = replace(
            entry,
            state="Failed",
            reason=refused.reason,
            content_hash=step.content_hash if current else "",
            stalls=stalls and current,
        )
        self.refusals[id_] = refused

    def expect_handover(self, seconds: float) -> None:
        """Give another set this long to give up an object, before OwnedByOther stalls this set."""
        self._stalls_after = {**_STALLS_AFTER, Reason.OWNED_BY_OTHER: seconds} if seconds else _STALLS_AFTER

    def stall_time(self, id_: ObjectId, reason: str) -> float:
        """Return when an error begins to stall the set. Infinite if the reason does not stall with time."""
        return max(self.since[id_], self._attempt_began) + self._stalls_after.get(reason, math.inf)

    def record_fields(self, id_: ObjectId, fields_hash: str, values_hash: str) -> None:
        """Record the new hashes of an applied object whose change was not drift."""
        self.entries[id_] = replace(self.entries[id_], fields_hash=fields_hash, values_hash=values_hash)

    def accept_additions(self, id_: ObjectId, by_hand: str) -> None:
        """Record the fields that were added with kubectl as already present when the release began."""
        if self.entries[id_].by_hand != by_hand:
            self.entries[id_] = replace(self.entries[id_], by_hand=by_hand)

    def forget_old_status(self, id_: ObjectId) -> None:
        """Record that an object's status is no longer the one that its last apply found."""
        self.entries[id_] = replace(self.entries[id_], old_status="")

    def record_passed(self, id_: ObjectId) -> None:
        """Record that an object has counted as healthy without being judged."""
        self.entries[id_] = replace(self.entries[id_], passed=True)

    def record_skipped(self, causes: dict[ObjectId, ObjectId]) -> None:
        """Mark the Pending objects that wait for a failed object as Skipped, and all others
        as Pending again.
        """
        self.causes = causes
        for id_, entry in self.entries.items():
            if entry.state == "Pending" and id_ in causes:
                self.entries[id_] = replace(entry, state="Skipped", reason=Reason.DEPENDENCY_FAILED)
            elif entry.state == "Skipped" and id_ not in causes:
                self.entries[id_] = replace(entry, state="Pending", reason="")

    def has_lost(self, id_: ObjectId, outcome: outcomes.Outcome) -> bool:
        """Return whether an outcome shows that the inventory is incomplete.

        Call before recording the outcome.

        The sign is our owner label on an object that the inventory does not know as applied.
        """
        was_ours = isinstance(outcome, outcomes.Applied) and outcome.was_ours
        return was_ours and id_ in self.entries and not self.entries[id_].fields_hash

    def keep(self, ids: Container[ObjectId]) -> None:
        """Mark the leaving objects among `ids` to be orphaned instead of deleted."""
        for id_, entry in self.entries.items():
            if entry.leaving and id_ in ids:
                self.entries[id_] = replace(entry, keep=True)

    def recover(self, entry: Entry, idle: bool = False) -> None:
        """Add an object that was found by its owner label, unless the inventory has the object."""
        listed = self.entries.setdefault(entry.id, _idle(entry) if idle else entry)
        if listed.new:
            self.entries[entry.id] = replace(listed, new=False)

    def drop(self, id_: ObjectId) -> None:
        """Remove the entry of an object that has left the plan and is deleted or orphaned."""
        if id_ in self.entries and self.entries[id_].leaving:
            del self.entries[id_]
            self.uids.pop(id_, None)

    def _note_failure(self, id_: ObjectId, failure: Failure) -> None:
        self.refusals[id_] = failure.refused
        if failure.since:
            self.since[id_] = failure.since

    def _forget_failure(self, id_: ObjectId) -> None:
        self.refusals.pop(id_, None)
        self.since.pop(id_, None)


def _aligned(entry: Entry | None, step: steps.Step) -> Entry:
    """Return an object's entry, updated from its step in the new plan."""
    version = objects.split_api_version(step.api_version)[1]
    if entry is None:
        return Entry(step.id, version, order=step.order, keep=step.keep, secret=step.secret, new=True)
    # Until the object is applied again, the live object holds the values of its earlier Secret source.
    secret = step.secret or (
        entry.secret and (entry.state, entry.content_hash) != ("Applied", step.content_hash)
    )
    wanted = version, step.order, step.keep, secret
    if not entry.is_planned or (entry.version, entry.order, entry.keep, entry.secret) != wanted:
        entry = replace(
            entry,
            version=version,
            order=step.order,
            keep=step.keep,
            secret=secret,
            leaving=False,
            idle=False,
        )
    if entry.content_hash and entry.content_hash != step.content_hash:
        # The hash is cleared too. Otherwise an apply, a kill and then a revert would look like no change.
        if entry.state == "Failed":
            return replace(entry, content_hash="", stalls=False, create_time=0)
        return _pending(entry)
    return entry


def _idle(entry: Entry) -> Entry:
    """Return the entry of an object that the plan neither applies nor prunes. An apply error is dropped."""
    return replace(entry if entry.state == "Applied" else _pending(entry), leaving=False, idle=True)


def _pending(entry: Entry) -> Entry:
    return replace(entry, state="Pending", reason="", content_hash="", stalls=False, create_time=0)
