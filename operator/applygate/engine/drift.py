"""Tracks drift: which objects may have drifted, what drift checks found, and when to repair."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from applygate.actions import outcomes
from applygate.checks.health import Health
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry
from applygate.model.objects import POD, ObjectId
from applygate.observe import runs
from applygate.observe.cache import Summary
from applygate.observe.observer import Lookup
from applygate.plan import steps

_FREE_REPAIRS = 5
_BETWEEN_REPAIRS = Backoff(1.0, 300.0)
_QUIET_SECONDS = 30.0
# Other controllers may write to an object all the time without changing a field of the manifest.
_BETWEEN_INSPECTIONS = Backoff(0.2, 10.0)
_FREE_INSPECTIONS = 5


def suspects(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    objects: Lookup,
    health: Mapping[ObjectId, Health],
    over: Container[ObjectId],
    owner: str,
) -> dict[ObjectId, steps.Step]:
    """Return the applied objects that may have drifted.

    `over` are finished Jobs and Pods, which stay gone.
    """
    found = {}
    for id_, step in planned.items():
        entry = entries[id_]
        if entry.state != "Applied" or id_ in over:
            continue
        cached = objects.get(id_)
        if entry.foreign or (cached is None and not objects.is_watched(id_)):
            suspect = id_ in health and health[id_].state == "NotFound"
        else:
            suspect = is_suspect(entry, step, cached, owner)
        if suspect:
            found[id_] = step
    return found


def is_suspect(entry: Entry, step: steps.Step, live: Summary | None, owner: str) -> bool:
    """Return whether an applied object is gone, has another owner, or has a changed field of the manifest.

    A server Pod that was stopped is as good as gone.
    """
    if live is None or live.owner != owner or (live.finished and runs.is_replaced_once_stopped(step)):
        return True
    return not live.deleting and not step.if_absent and is_changed(entry, live)


def is_changed(entry: Entry, live: Summary) -> bool:
    """Return whether an object differs from its last apply. applygate 0.1.0 stored no `values_hash`."""
    return live.fields_hash != entry.fields_hash or entry.values_hash not in ("", live.values_hash)


def has_new_additions(entry: Entry, live: Summary) -> bool:
    """Return whether the fields that were added with kubectl have changed since the release began."""
    return live.by_hand not in ("", entry.by_hand)


def state_to_inspect(entry: Entry, live: Summary | None) -> int | None:
    """Return a number that identifies what a drift check would compare, to avoid repeating the check."""
    if live is None:
        return None
    # If only added fields are in question, a new resourceVersion alone is no reason to check again.
    is_ended_pod = live.finished and entry.id.group_kind == POD
    return live.version if is_changed(entry, live) or is_ended_pod else hash(live.by_hand)


def is_current(found: outcomes.DriftResult, entry: Entry, live: Summary | None) -> bool:
    """Return whether a drift check saw the content that the object has now."""
    if live is None or found.version is None or not is_changed(entry, live):
        return found.version == state_to_inspect(entry, live)
    return live.had_this_content_at(found.version)


def with_additions(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    objects: Lookup,
    only_new: bool = False,
) -> dict[ObjectId, steps.Step]:
    """Return the applied objects with fields added through kubectl. `only_new`: added during this release."""
    found = {}
    for id_, step in planned.items():
        live = objects.get(id_)
        if live and not live.deleting and not step.if_absent and entries[id_].state == "Applied":
            has_additions = has_new_additions(entries[id_], live) if only_new else bool(live.by_hand)
            if has_additions:
                found[id_] = step
    return found


@dataclass(slots=True)
class _RepairStreak:
    """Consecutive repairs of one object, as when another controller keeps undoing them."""

    repairs: int = 0
    last: float = 0.0

    @property
    def pause(self) -> float:
        return _BETWEEN_REPAIRS.pause(self.repairs - _FREE_REPAIRS + 1)

    def is_over(self, now: float) -> bool:
        return now - self.last > self.pause + _QUIET_SECONDS


class Drifts:
    """Remembers the results of drift checks, and backs off repeated checks and repairs."""

    def __init__(self) -> None:
        self.found: dict[ObjectId, outcomes.DriftResult] = {}  # the last drift check of each suspect
        # When each object was last checked, and how many checks in a row found no drift.
        self._inspected: dict[ObjectId, tuple[float, int]] = {}
        self._streaks: dict[ObjectId, _RepairStreak] = {}

    def keep(self, suspects: Container[ObjectId], now: float) -> None:
        """Forget the checks of objects that are no longer suspect, and the repair streaks that have ended."""
        self.found = {id_: found for id_, found in self.found.items() if id_ in suspects}
        self._inspected = {
            id_: (at, clean_checks)
            for id_, (at, clean_checks) in self._inspected.items()
            if id_ in suspects or now - at < _QUIET_SECONDS
        }
        self._streaks = {id_: streak for id_, streak in self._streaks.items() if not streak.is_over(now)}

    def record(self, id_: ObjectId, found: outcomes.DriftResult, now: float) -> None:
        """Record the result of a drift check."""
        _, clean_checks = self._inspected.get(id_, (now, 0))
        self.found[id_] = found
        self._inspected[id_] = (now, clean_checks + 1 if found.fields_hash else 0)

    @property
    def has_repairs(self) -> bool:
        """Whether applying any checked object would change the object."""
        return any(found.fields_hash is None for found in self.found.values())

    def repaired(self, id_: ObjectId, now: float, with_additions: bool) -> str | None:
        """Record an apply, and describe the drift that the apply repaired, if any."""
        found = self.found.pop(id_, None)
        if found is None:
            return None
        streak = self._streaks.setdefault(id_, _RepairStreak())
        streak.repairs += 1
        streak.last = now
        return _describe(found, with_additions) or None

    def inspect_at(self, id_: ObjectId, version: int | None, likely: bool) -> float | None:
        """Return when to check this version of an object, or None if the version has been checked.

        Unless drift is `likely`, the pause grows with each consecutive check that finds no drift.
        """
        if id_ in self.found and self.found[id_].version == version:
            return None
        at, clean_checks = self._inspected.get(id_, (0.0, 0))
        least = _BETWEEN_INSPECTIONS.first if id_ in self.found else 0.0
        return at + max(
            least, 0.0 if likely else _BETWEEN_INSPECTIONS.pause(clean_checks - _FREE_INSPECTIONS)
        )

    def repair_at(self, id_: ObjectId) -> float | None:
        """Return when to apply a checked object again, or None if an apply would change nothing.

        An apply is useful even without drift if another manager has taken over fields, because changes to
        fields of other managers are not noticed.
        """
        if id_ not in self.found or self.found[id_].fields_hash is not None:
            return None
        streak = self._streaks.get(id_, _RepairStreak())
        return streak.last + streak.pause

    def messages(self, with_additions: bool) -> dict[ObjectId, str]:
        """Describe the drift of each object that has drifted."""
        messages = {}
        for id_, found in self.found.items():
            if message := _describe(found, with_additions):
                if id_ in self._streaks and self._streaks[id_].pause:
                    message += " again and again, so repairs are backing off"
                messages[id_] = message
        return messages


def _describe(found: outcomes.DriftResult, with_additions: bool) -> str:
    return ", ".join(filter(None, (found.drift, found.additions if with_additions else None)))
