"""Drift over time: which objects are suspected, what their inspections found, and when to repair them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from applygate.actions import outcomes
from applygate.checks.health import Health
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.observe.cache import Summary
from applygate.observe.observer import Lookup
from applygate.plan import steps

_FREE_REPAIRS = 5
_BETWEEN_REPAIRS = Backoff(1.0, 300.0)
_PEACE_SECONDS = 30.0
# Others may write to an object all the time without touching what we set.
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
    """The applied objects that may have drifted. `over` are the runs that must not be put back."""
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
    """Whether an applied object is gone, or someone has changed or removed a field that we set."""
    if live is None or live.owner != owner:
        return True
    return not live.deleting and not step.if_absent and is_changed(entry, live)


def is_changed(entry: Entry, live: Summary) -> bool:
    """Whether an object is not as its last apply left it. Release 0.1.0 stored no hash of the values."""
    return live.fields_hash != entry.fields_hash or entry.values_hash not in ("", live.values_hash)


def has_new_additions(entry: Entry, live: Summary) -> bool:
    """Whether people hold other fields through kubectl than they did when the release began."""
    return live.by_hand not in ("", entry.by_hand)


def state_to_inspect(entry: Entry, live: Summary | None) -> int | None:
    """Name what an inspection would look at, so that the same is not inspected twice."""
    if live is None:
        return None
    # With nothing but additions to look at, a change of status is no reason to look again.
    return live.version if is_changed(entry, live) else hash(live.by_hand)


def is_current(found: outcomes.Inspected, entry: Entry, live: Summary | None) -> bool:
    """Whether an inspection is of the content that the object has now."""
    if live is None or found.version is None or not is_changed(entry, live):
        return found.version == state_to_inspect(entry, live)
    return live.had_this_content_at(found.version)


def with_additions(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    objects: Lookup,
    only_new: bool = False,
) -> dict[ObjectId, steps.Step]:
    """The applied objects in which people hold fields through kubectl, or `only_new` ones."""
    return {
        id_: step
        for id_, step in planned.items()
        if (cached := objects.get(id_))
        and (has_new_additions(entries[id_], cached) if only_new else cached.by_hand)
        and not (cached.deleting or step.if_absent)
        and entries[id_].state == "Applied"
    }


@dataclass(slots=True)
class _Fight:
    """Repairs of one object in a row, as when another controller keeps changing it back."""

    repairs: int = 0
    last: float = 0.0

    @property
    def pause(self) -> float:
        return _BETWEEN_REPAIRS.pause(self.repairs - _FREE_REPAIRS + 1)

    def is_over(self, now: float) -> bool:
        return now - self.last > self.pause + _PEACE_SECONDS


class Drifts:
    """What inspections found, and when each object may next be repaired."""

    def __init__(self) -> None:
        self.found: dict[ObjectId, outcomes.Inspected] = {}  # the last inspection of each suspect
        self._inspected: dict[ObjectId, tuple[float, int]] = {}  # when, and how many in a row found no drift
        self._fights: dict[ObjectId, _Fight] = {}

    def keep(self, suspects: Container[ObjectId], now: float) -> None:
        """Forget all objects but these, and the fights that have died down."""
        self.found = {id_: found for id_, found in self.found.items() if id_ in suspects}
        self._inspected = {
            id_: (at, in_vain)
            for id_, (at, in_vain) in self._inspected.items()
            if id_ in suspects or now - at < _PEACE_SECONDS
        }
        self._fights = {id_: fight for id_, fight in self._fights.items() if not fight.is_over(now)}

    def record(self, id_: ObjectId, found: outcomes.Inspected, now: float) -> None:
        """Book an inspection."""
        _, in_vain = self._inspected.get(id_, (now, 0))
        self.found[id_] = found
        self._inspected[id_] = (now, in_vain + 1 if found.fields_hash else 0)

    @property
    def has_repairs(self) -> bool:
        """Whether an apply would change any inspected object."""
        return any(found.fields_hash is None for found in self.found.values())

    def repaired(self, id_: ObjectId, now: float, with_additions: bool = False) -> str | None:
        """Book an apply. Says what it repaired, if it was a repair of real drift."""
        found = self.found.pop(id_, None)
        if found is None:
            return None
        fight = self._fights.setdefault(id_, _Fight())
        fight.repairs = fight.repairs + 1
        fight.last = now
        return ", ".join(filter(None, (found.drift, found.additions if with_additions else None))) or None

    def inspect_at(self, id_: ObjectId, version: int | None, likely: bool = True) -> float | None:
        """When to inspect this version of a suspect. None if it has been inspected.

        Unless drift is `likely`, the pause grows with each inspection in a row that finds none.
        """
        if id_ in self.found and self.found[id_].version == version:
            return None
        at, in_vain = self._inspected.get(id_, (0.0, 0))
        least = _BETWEEN_INSPECTIONS.first if id_ in self.found else 0.0
        return at + max(least, 0.0 if likely else _BETWEEN_INSPECTIONS.pause(in_vain - _FREE_INSPECTIONS))

    def repair_at(self, id_: ObjectId) -> float | None:
        """When to apply an inspected object again. None if that would change nothing.

        It is worth it also without drift, to win back fields: an edit to one that we do not hold goes unseen.
        """
        if id_ not in self.found or self.found[id_].fields_hash is not None:
            return None
        fight = self._fights.get(id_, _Fight())
        return fight.last + fight.pause

    def messages(self, with_additions: bool = True) -> dict[ObjectId, str]:
        """What differs in each object that has drifted."""
        fighting = {id_ for id_, fight in self._fights.items() if fight.pause}
        return {
            id_: words + (" again and again, so repairs are backing off" if id_ in fighting else "")
            for id_, found in self.found.items()
            if (words := ", ".join(filter(None, (found.drift, found.additions if with_additions else None))))
        }
