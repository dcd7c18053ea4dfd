"""What each object's last apply said. Nothing that observes may import this module.

A failure is cleared by a successful apply of that object, or by its leaving the spec. Nothing else.
"""

from collections.abc import Mapping
from dataclasses import replace

from applygate.model import inventory, objects, text, times
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.sets import outcomes, steps

_STALLS_AT_ONCE = ("Invalid", "Immutable", "AdmissionDenied", "OwnedByOther")
# RBAC that was applied beside the set needs a moment to take effect.
FORBIDDEN_SECONDS = 10.0
_NO_VERDICT = ". The last retry got no verdict: "


class Ledger:
    def __init__(self, entries: list[Entry], details: list[Json]) -> None:
        self.entries: dict[ObjectId, Entry] = {entry.id: entry for entry in entries}
        self.refusals: dict[ObjectId, outcomes.Refused] = {}
        self.since: dict[ObjectId, float] = {}
        self.uids: dict[ObjectId, str] = {}  # of what this process applied
        self.causes: dict[ObjectId, ObjectId] = {}  # of what is Skipped
        self._attempt_began = 0.0
        for detail in details:
            id_, apply = objects.identify_detail(detail), detail["apply"]
            if id_ in self.entries and self.entries[id_].state == apply["state"] == "Failed":
                fields = tuple(apply.get("fields", ()))
                self.refusals[id_] = outcomes.Refused(apply["reason"], apply.get("message", ""), fields)
                if since := times.parse(apply.get("since")):
                    self.since[id_] = since

    def align(self, planned: Mapping[ObjectId, steps.Step]) -> None:
        """List what is planned, and mark what has left. Stored before any write, so a kill leaks nothing."""
        aligned = {}
        for id_, step in planned.items():
            version = objects.split_api_version(step.api_version)[1]
            entry = self.entries.get(id_) or Entry(id_, version)
            wanted = version, step.order, step.keep, step.secret
            if entry.leaving or (entry.version, entry.order, entry.keep, entry.secret) != wanted:
                entry = replace(
                    entry,
                    version=version,
                    order=step.order,
                    keep=step.keep,
                    secret=step.secret,
                    leaving=False,
                )
            if entry.content_hash and entry.content_hash != step.content:
                # The hash goes too: a kill after the apply, then a revert, must not look like no change.
                entry = (
                    replace(entry, content_hash="", stalls=False)
                    if entry.state == "Failed"
                    else _pending(entry)
                )
            aligned[id_] = entry
        for id_, entry in self.entries.items():
            if id_ not in planned:
                aligned[id_] = replace(_pending(entry), leaving=True, redo="")
                self._forget_failure(id_)
        self.entries = aligned

    def begin_attempt(self, now: float) -> None:
        """Failures stay, but none stalls the set until the new attempt has a result."""
        self._attempt_began = now
        for id_, entry in self.entries.items():
            if entry.stalls:
                self.relent(id_)

    def relent(self, id_: ObjectId) -> None:
        self.entries[id_] = replace(self.entries[id_], stalls=False)

    def again(self, id_: ObjectId, redo: str = "") -> None:
        """Have an applied object applied once more."""
        self.entries[id_] = replace(_pending(self.entries[id_]), redo=redo)

    def record_applied(self, step: steps.Step, applied: outcomes.Applied, current: bool) -> None:
        """Unless `current`, the spec changed while the request was on its way."""
        entry = replace(self.entries[step.id], fields_hash=applied.fields, foreign=applied.foreign)
        if current:
            entry = replace(
                entry, state="Applied", reason="", content_hash=step.content, stalls=False, redo=""
            )
        self.entries[step.id] = entry if current else _pending(entry)
        self.uids[step.id] = applied.uid
        self._forget_failure(step.id)

    def record_refused(self, step: steps.Step, refused: outcomes.Refused, current: bool, now: float) -> None:
        entry = self.entries[step.id]
        if entry.leaving:
            return
        verdict = (
            entry.state == "Failed" and entry.reason != "Unavailable" and entry.content_hash == step.content
        )
        if verdict and refused.reason == "Unavailable":
            # No answer is not an answer: what the server said of this very content still stands.
            last = self.refusals.get(step.id) or outcomes.Refused(entry.reason, entry.reason)
            words = last.message.partition(_NO_VERDICT)[0] + _NO_VERDICT + text.shorten(refused.message, 300)
            self.refusals[step.id] = replace(last, message=words, case=None)
            self.since.setdefault(step.id, now)
            return
        if entry.reason != refused.reason or step.id not in self.since:
            self.since[step.id] = now
        lasted = entry.stalls and entry.reason == refused.reason
        stalls = refused.reason in _STALLS_AT_ONCE or (
            refused.reason == "Forbidden" and (lasted or now >= self.stall_time(step.id))
        )
        content = step.content if current else ""
        self.entries[step.id] = replace(
            entry, state="Failed", reason=refused.reason, content_hash=content, stalls=stalls and current
        )
        self.refusals[step.id] = refused

    def stall_time(self, id_: ObjectId) -> float:
        return max(self.since[id_], self._attempt_began) + FORBIDDEN_SECONDS

    def record_fields(self, id_: ObjectId, fields: str) -> None:
        self.entries[id_] = replace(self.entries[id_], fields_hash=fields)

    def record_skipped(self, causes: dict[ObjectId, ObjectId]) -> None:
        self.causes = causes
        for id_, entry in self.entries.items():
            if entry.state == "Pending" and id_ in causes:
                self.entries[id_] = replace(entry, state="Skipped", reason="DependencyFailed")
            elif entry.state == "Skipped" and id_ not in causes:
                self.entries[id_] = _pending(entry)

    def recover(self, entry: inventory.Entry) -> None:
        self.entries.setdefault(entry.id, entry)

    def drop(self, id_: ObjectId) -> None:
        if id_ in self.entries and self.entries[id_].leaving:
            del self.entries[id_]
            self.uids.pop(id_, None)

    def _forget_failure(self, id_: ObjectId) -> None:
        self.refusals.pop(id_, None)
        self.since.pop(id_, None)


def _pending(entry: Entry) -> Entry:
    return replace(entry, state="Pending", reason="", content_hash="", stalls=False)
