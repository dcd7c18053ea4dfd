"""What each object's last apply said.

A failure is cleared by a successful apply of that object, or by its leaving the plan. Nothing else.
"""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

from applygate.actions import outcomes
from applygate.engine.contract import Failure
from applygate.model import objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.plan import steps

_STALLS_AT_ONCE = (
    Reason.INVALID,
    Reason.IMMUTABLE,
    Reason.ADMISSION_DENIED,
    Reason.OWNED_BY_OTHER,
    Reason.WOULD_LOSE_DATA,
)
# RBAC that was applied beside the set needs a moment to take effect.
FORBIDDEN_SECONDS = 10.0
_PATIENCE: Mapping[str, float] = {Reason.FORBIDDEN: FORBIDDEN_SECONDS}  # what stalls only once it has lasted


class Ledger:
    """The inventory in memory, with the words of each failure. Only its own methods change it."""

    def __init__(self, entries: Iterable[Entry], failures: Mapping[ObjectId, Failure]) -> None:
        self.entries: dict[ObjectId, Entry] = {entry.id: entry for entry in entries}
        self.refusals: dict[ObjectId, outcomes.Refused] = {}  # of what is Failed
        self.since: dict[ObjectId, float] = {}  # when each first failed for its reason
        self.uids: dict[ObjectId, str] = {}  # of what this process applied
        self.causes: dict[ObjectId, ObjectId] = {}  # for what is Skipped, the failed object that it waits for
        self._attempt_began = 0.0
        self._patience: Mapping[str, float] = _PATIENCE
        self.unfixed: dict[ObjectId, Failure] = {}  # the spec's failures, while another plan stands in
        for id_, failure in failures.items():
            if id_ in self.entries and self.entries[id_].state == "Failed":
                self._note_failure(id_, failure)
            else:
                self.unfixed[id_] = failure

    def follow(self, plan: steps.Plan) -> None:
        """Take in a new plan. One that stands in for the spec's sets the spec's failures aside, and back."""
        if plan.stands_in:
            for id_, entry in self.entries.items():
                step = plan.steps.get(id_)
                if entry.state == "Failed" and not (step and step.content_hash == entry.content_hash):
                    refused = self.refusals.get(id_) or outcomes.Refused(entry.reason, entry.reason)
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
        if plan.stands_in:  # a rollback gives back what the undone releases had adopted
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
        """List what is planned, make pending what has changed, and mark what has left."""
        aligned = {id_: _aligned(self.entries.get(id_), step) for id_, step in planned.items()}
        for id_, entry in self.entries.items():
            if id_ not in planned:
                # A Job that comes back before it is pruned, as after a refused release, has already run.
                has_run = id_.group_kind in steps.RUN_KINDS and entry.state == "Applied"
                aligned[id_] = replace(
                    entry if has_run else _pending(entry), leaving=True, idle=False, redo=""
                )
                self._forget_failure(id_)
        self.entries = aligned

    def begin_attempt(self, now: float) -> None:
        """Start over: failures stay, but none stalls until the new attempt has a result."""
        self._attempt_began = now
        for id_, entry in self.entries.items():
            if entry.stalls:
                self.clear_stall(id_)

    def clear_stall(self, id_: ObjectId) -> None:
        """Keep an object's failure, but no longer as one that needs a person."""
        self.entries[id_] = replace(self.entries[id_], stalls=False)

    def reapply(self, id_: ObjectId, redo: str = "") -> None:
        """Have an object applied once more. `redo` names a run that is to be replaced."""
        entry = self.entries[id_]
        self.entries[id_] = replace(entry if entry.state == "Failed" else _pending(entry), redo=redo)

    def record_create(self, step: steps.Step, now: float) -> None:
        """Note that a Job with a TTL is about to be created, as the Job itself may leave no trace."""
        entry = self.entries[step.id]
        self.entries[step.id] = replace(entry, create_time=int(now), content_hash=step.content_hash)
        self.uids.pop(step.id, None)

    def forget_create(self, id_: ObjectId) -> None:
        """Note that the server has certainly not created the Job."""
        self.entries[id_] = replace(self.entries[id_], create_time=0)

    def record_success(self) -> None:
        """Note that the planned objects, and not the leaving ones, are those of the last good release."""
        for id_, entry in self.entries.items():
            if not entry.idle and entry.new != entry.leaving:
                self.entries[id_] = replace(entry, new=entry.leaving)

    def record_applied(self, step: steps.Step, applied: outcomes.Applied, current: bool) -> None:
        """Book a success. Unless `current`, the plan changed meanwhile, and the object is due again."""
        before = self.entries[step.id]
        entry = replace(
            before,
            state="Applied",
            # A repair does not make what people have added since part of the release.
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

    def record_refused(self, step: steps.Step, refused: outcomes.Refused, current: bool, now: float) -> None:
        """Book a failure. Unless `current`, it is of content that has left the plan, and does not stall."""
        id_ = step.id
        entry = self.entries[step.id]
        if not entry.is_planned:
            return
        has_verdict = entry.state == "Failed" and entry.reason != Reason.UNAVAILABLE
        if refused.reason == Reason.UNAVAILABLE and has_verdict and entry.content_hash == step.content_hash:
            # No answer is not an answer: what the server said of this very content still stands.
            last = self.refusals.get(id_) or outcomes.Refused(entry.reason, entry.reason)
            self.refusals[id_] = replace(last, retry_error=text.shorten(refused.message, 300), case=None)
            self.since.setdefault(id_, now)
            return
        if entry.reason != refused.reason or id_ not in self.since:
            self.since[id_] = now
        stalled_before = entry.stalls and entry.reason == refused.reason
        lasted = stalled_before or now >= self.stall_time(id_, refused.reason)
        stalls = lasted if refused.reason in self._patience else refused.reason in _STALLS_AT_ONCE
        self.entries[id_] = replace(
            entry,
            state="Failed",
            reason=refused.reason,
            content_hash=step.content_hash if current else "",
            stalls=stalls and current,
        )
        self.refusals[id_] = refused

    def expect_handover(self, seconds: float) -> None:
        """Give an object's other owner this long to let go of it, before that stalls."""
        self._patience = {**_PATIENCE, Reason.OWNED_BY_OTHER: seconds} if seconds else _PATIENCE

    def stall_time(self, id_: ObjectId, reason: str = Reason.FORBIDDEN) -> float:
        """When a failure for this reason has lasted long enough to stall. Infinite if time does not count."""
        return max(self.since[id_], self._attempt_began) + self._patience.get(reason, math.inf)

    def record_fields(self, id_: ObjectId, fields_hash: str, values_hash: str = "") -> None:
        """Book how an applied object looks now, where that is not drift."""
        self.entries[id_] = replace(self.entries[id_], fields_hash=fields_hash, values_hash=values_hash)

    def accept_additions(self, id_: ObjectId, by_hand: str) -> None:
        """Book what people hold of an applied object as part of what the release found."""
        if self.entries[id_].by_hand != by_hand:
            self.entries[id_] = replace(self.entries[id_], by_hand=by_hand)

    def record_old_status(self, id_: ObjectId, old: bool) -> None:
        """Book whether an object's status is from before its last apply."""
        if id_ in self.entries:
            self.entries[id_] = replace(self.entries[id_], old_status=old)

    def record_skipped(self, causes: dict[ObjectId, ObjectId]) -> None:
        """Mark as Skipped the pending objects that wait for a failed one, and no others."""
        self.causes = causes
        for id_, entry in self.entries.items():
            if entry.state == "Pending" and id_ in causes:
                self.entries[id_] = replace(entry, state="Skipped", reason=Reason.DEPENDENCY_FAILED)
            elif entry.state == "Skipped" and id_ not in causes:
                self.entries[id_] = replace(entry, state="Pending", reason="")

    def has_lost(self, id_: ObjectId, outcome: outcomes.Outcome) -> bool:
        """Whether an outcome, not yet booked, shows our label on an object that we know of no apply to."""
        was_ours = isinstance(outcome, outcomes.Applied) and outcome.was_ours
        return was_ours and id_ in self.entries and not self.entries[id_].fields_hash

    def keep(self, ids: Container[ObjectId]) -> None:
        """Mark the leaving objects among these as never to be deleted."""
        for id_, entry in self.entries.items():
            if entry.leaving and id_ in ids:
                self.entries[id_] = replace(entry, keep=True)

    def recover(self, entry: Entry, idle: bool = False) -> None:
        """List an object that was found by its label, unless it is listed already."""
        listed = self.entries.setdefault(entry.id, _idle(entry) if idle else entry)
        if listed.new:
            self.entries[entry.id] = replace(listed, new=False)

    def drop(self, id_: ObjectId) -> None:
        """Forget an object that has left the plan and is gone."""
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
    """An object's entry, brought in line with its step."""
    version = objects.split_api_version(step.api_version)[1]
    if entry is None:
        return Entry(step.id, version, order=step.order, keep=step.keep, secret=step.secret, new=True)
    # Until it is applied again, the live object has the values of the Secret source that it came from.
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
        # The hash goes too: a kill after the apply, then a revert, must not look like no change.
        return (
            replace(entry, content_hash="", stalls=False, create_time=0)
            if entry.state == "Failed"
            else _pending(entry)
        )
    return entry


def _idle(entry: Entry) -> Entry:
    """An entry that stays as it is. A failure goes, as for any object that has left the plan."""
    return replace(entry if entry.state == "Applied" else _pending(entry), leaving=False, idle=True)


def _pending(entry: Entry) -> Entry:
    return replace(entry, state="Pending", reason="", content_hash="", stalls=False, create_time=0)
