"""The releases of a set: their digests, and the history that `status.history` stores."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from applygate.model import text, times
from applygate.model.objects import Json
from applygate.plan import changes

LEAST_LISTED = 5
_MOST_DETAILED = 10  # earlier entries only count their changes, or a long history would fill the status
# A release keeps the rules that it began under, so that upgrading the operator changes no object.
RULES_VERSION = 1
MESSAGE_BYTES = 512
CAUSE_BYTES = 256


def digest(revision: str | None, target_namespace: str | None, bodies: Iterable[Json]) -> str:
    """Return the hash that identifies a release. Changing how it is computed would rerun every Job."""
    hashed = hashlib.sha256(orjson.dumps([revision, target_namespace]))
    for body in bodies:
        hashed.update(orjson.dumps(body, option=orjson.OPT_SORT_KEYS))
    return hashed.hexdigest()[:16]


def short_cause(cause: str) -> str:
    """Shorten a change cause to the length that the history stores."""
    return text.shorten(cause, CAUSE_BYTES)


def has_run(mark: str | None, wanted: Iterable[str]) -> bool:
    """Return whether a Job with this `HASH.NUMBER` mark is the run of the release with the `wanted` marks.

    A set that has lost its status numbers its releases from 1 again, which must not rerun the Job.
    """
    renumbered = (mark or "").partition(".")[0] + ".1"
    return any(each in (mark, renumbered) for each in wanted)


@dataclass(frozen=True, slots=True)
class Release:
    """One entry of `status.history`. `manifestset.Release` documents the fields."""

    number: int
    revision: str | None = None
    digest: str | None = None
    time: str | None = None
    outcome: Literal["Progressing", "Succeeded", "Failed", "Superseded"] = "Progressing"
    event: Literal["Install", "Upgrade"] | None = None
    rules_version: int | None = None
    has_delete_hooks: bool | None = None
    message: str | None = None
    change_cause: str | None = None
    sha256: str | None = None
    wrote: bool | None = None
    rolled_back_to: int | None = None
    rolled_back_by: str | None = None
    rollback_cause: str | None = None
    content_digest: str | None = None
    changes: Json | None = None

    @property
    def title(self) -> str:
        """The release as messages name it."""
        if self.revision:
            return f"revision {self.revision} (release {self.number})"
        return f"release {self.number}"

    @property
    def mark(self) -> str:
        """The release as `DIGEST.NUMBER`. A return to earlier content has a new number."""
        return f"{self.digest}.{self.number}"

    @property
    def is_settled(self) -> bool:
        """Whether the release has succeeded, or has been rolled back."""
        return self.outcome == "Succeeded" or self.rolled_back_to is not None

    def to_json(self) -> Json:
        """Return the release as the status stores it."""
        return {key: value for name, key in _JSON_KEYS.items() if (value := getattr(self, name)) is not None}


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


_JSON_KEYS = {field.name: _camel_case(field.name) for field in dataclasses.fields(Release)}


class History(tuple[Release, ...]):
    """The releases of a set, newest first. Each method that changes the history returns a new one."""

    __slots__ = ()

    @classmethod
    def of(cls, status: Json | None) -> "History":
        """Read the history from a status."""
        return cls(
            Release(**{name: entry[key] for name, key in _JSON_KEYS.items() if key in entry})
            for entry in (status or {}).get("history") or ()
        )

    def to_json(self) -> list[Json]:
        """Return the history as the status stores it."""
        return [each.to_json() for each in self]

    @property
    def latest(self) -> Release:
        """The newest release. An empty history gives a release with the number 0."""
        return self[0] if self else Release(0, rules_version=RULES_VERSION)

    @property
    def earlier(self) -> "History":
        """The history without its newest release."""
        return History(self[1:])

    @property
    def has_current_rules(self) -> bool:
        """Whether the latest release began under today's rules on ownership, pruning, hooks and marks."""
        return (self.latest.rules_version or 0) >= RULES_VERSION

    @property
    def has_succeeded(self) -> bool:
        """Whether the latest release has been Ready, and has not been rolled back since."""
        return self.latest.outcome == "Succeeded" and self.latest.rolled_back_to is None

    @property
    def last_good(self) -> Release | None:
        """The newest release that succeeded. After a rollback, the release that the rollback went to."""
        settled = self._last_settled
        if settled and settled.rolled_back_to is not None:
            return self.find(settled.rolled_back_to)
        return settled

    @property
    def running(self) -> Release | None:
        """The good release that the live objects match, or None if a later release has written to them."""
        return None if self.has_unproven_writes else self.last_good

    @property
    def has_unproven_writes(self) -> bool:
        """Whether any release has written to objects since the last success or rollback."""
        last = self._last_applied
        return bool(last and last.wrote)

    @property
    def rollback_target(self) -> Release | None:
        """The release that a rollback goes to by default.

        That is the newest good release which is older than what runs, has other objects, and was never
        rolled back from.
        """
        running = self.running or self._last_applied
        if running is None:
            return None
        if running.wrote and running.rolled_back_to is not None:  # it was retried after a rollback
            return self.last_good
        abandoned = {each.content_digest for each in self if each.rolled_back_to is not None}
        excluded = {running.content_digest, *abandoned} - {None}
        good = self.before(running.number).last_good
        while good and good.content_digest in excluded:
            good = self.before(good.number).last_good
        return good

    def before(self, number: int) -> "History":
        """Return the releases that are older than this number."""
        return History(each for each in self if each.number < number)

    @property
    def indispensable(self) -> set[int]:
        """The numbers of the releases that must never be trimmed: what runs, and the last good release."""
        return {each.number for each in (self._last_applied, self._last_settled, self.last_good) if each}

    @property
    def _last_settled(self) -> Release | None:
        return next((each for each in self if each.is_settled), None)

    @property
    def _last_applied(self) -> Release | None:
        return next((each for each in self if each.wrote or each.is_settled), None)

    def find(self, number: int | None) -> Release | None:
        """Return the release with this number."""
        return next((each for each in self if each.number == number), None)

    def title(self, number: int) -> str:
        """Name a release in a message, even if the history no longer lists the release."""
        return (self.find(number) or Release(number)).title

    def with_latest(self, **changes: Any) -> "History":
        """Change fields of the latest release."""
        return History((replace(self.latest, **changes), *self.earlier))

    def begin(self, revision: str | None, digest: str | None, now: float, keep: int) -> "History":
        """Add a release, unless it is the latest already. `digest` is None if the manifests did not render.

        `keep` is `spec.keepReleases`. A stored release keeps its entry, however many attempts follow.
        """
        latest = self.latest
        if self and latest.revision == revision:
            if digest in (None, latest.digest):
                return self
            if latest.digest is None:
                return self.with_latest(digest=digest, rules_version=RULES_VERSION)
        new = Release(
            latest.number + 1, revision, digest, times.stamp(now), rules_version=RULES_VERSION, changes={}
        )
        older = (
            replace(each, outcome="Superseded") if each.outcome == "Progressing" else each for each in self
        )
        whole = History((new, *older))
        needed = whole.indispensable if keep else set()
        listed = (
            each
            for index, each in enumerate(whole)
            if index < max(keep, LEAST_LISTED) or each.number in needed or each.sha256
        )
        return History(
            each if index < _MOST_DETAILED else replace(each, changes=changes.counted_only(each.changes))
            for index, each in enumerate(listed)
        )

    def with_changes(self, new: Sequence[changes.Change]) -> "History":
        """Record in the latest release what has been applied and pruned for it."""
        if self.has_succeeded:  # any apply is then a repair
            new = [each for each in new if each.action == "pruned"]
        if not self or not new:
            return self
        return self.with_latest(changes=changes.added(self.latest.changes, new))

    def with_change_cause(self, cause: str | None, handled: str | None = None) -> "History":
        """Give the latest release a cause, unless it has one, or an earlier release has `handled` this one.

        The annotation stays on a set from one release to the next, and people also set it after the apply.
        """
        if not cause or self.latest.change_cause or short_cause(cause) == handled:
            return self
        return self.with_latest(change_cause=short_cause(cause))

    def with_rollback(self, to: int | None, by: str | None = None, cause: str | None = None) -> "History":
        """Record to which release the latest one is rolled back, or with None, that it is not."""
        return self.with_latest(wrote=None, rolled_back_to=to, rolled_back_by=by, rollback_cause=cause)

    def with_outcome(self, ready: bool, stalled: bool, why: str) -> "History":
        """Record how the latest release is doing. A release that was Ready once stays Succeeded."""
        if not self or (self.latest.outcome == "Succeeded" and not ready):
            return self
        if ready:
            return self.with_rollback(None).with_latest(outcome="Succeeded", message=None)
        if stalled:
            return self.with_latest(outcome="Failed", message=text.shorten(why, MESSAGE_BYTES) or None)
        return self.with_latest(outcome="Progressing", message=None)

    def installed(self, recorded: bool | None) -> bool | None:
        """Return the next `status.installed`.

        None until a release succeeds or chooses between Helm's hooks.
        """
        if recorded or any(each.outcome == "Succeeded" or each.event == "Upgrade" for each in self):
            return True
        return False if any(each.event for each in self) else recorded
