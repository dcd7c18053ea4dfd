"""Drift: suspected when our managedFields entry changes, and confirmed by a dry run.

The server does the comparing, so defaults, mutating webhooks and other spellings are not drift.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from applygate.kube.errors import ApiError
from applygate.model import fields, text
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.sets import explain, ignoring, outcomes, owned, refusals, steps
from applygate.sets.actor import Actor
from applygate.sets.sightings import Sightings
from applygate.sets.view import View

_FREE_REPAIRS = 5
_LONGEST_PAUSE = 300.0
_PEACE_SECONDS = 30.0
_INSPECT_EVERY = 0.2


def suspects(
    planned: Mapping[ObjectId, steps.Step],
    entries: Mapping[ObjectId, Entry],
    sightings: Sightings,
    view: View,
    owner: str,
) -> dict[ObjectId, steps.Step]:
    found = {}
    for id_, step in planned.items():
        entry = entries[id_]
        if entry.state != "Applied" or id_ in view.spent:
            continue
        feed, seen = sightings.feed(id_), sightings.get(id_)
        if entry.foreign or feed is None or (seen is None and not feed.synced):
            suspect = id_ in view.health and view.health[id_].state == "NotFound"
        else:
            suspect = _is_suspect(entry, step, seen, owner)
        if suspect:
            found[id_] = step
    return found


def _is_suspect(entry: Entry, step: steps.Step, seen: owned.Seen | None, owner: str) -> bool:
    if seen is None or seen.owner != owner:
        return True
    return not seen.deleting and not step.if_absent and seen.fields != entry.fields_hash


async def inspect(
    actor: Actor, step: steps.Step, version: int | None
) -> outcomes.Inspected | outcomes.Waiting:
    live = None
    try:
        resource = await actor.resolve(step)
        live = await actor.account.get(resource, *step.id[2:])
        if live is None:
            return outcomes.Inspected(version, "it has been deleted")
        if step.if_absent:
            return outcomes.Inspected(version, None, fields.fingerprint(live, actor.manager))
        body = ignoring.body_for(step, live, actor.manager)
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
        result = (await actor.account.apply(resource, body, actor.manager, dry=True)).body
    except ApiError as error:
        if refusals.reason(error) == "Unavailable":
            return outcomes.Waiting("", seconds=_INSPECT_EVERY if error.code == 409 else 2)
        words = text.shorten(explain.masked(error.message, step, live), 300)
        return outcomes.Inspected(version, f"it was changed, and cannot be compared: {words}")
    changed = []
    for change in fields.changes(fields.authored(live), fields.authored(result)):
        if change.new is not fields.ABSENT and actor.manager not in fields.owners(result, change.new_path):
            continue  # a webhook's doing, not the manifest's
        by = sorted(set(fields.owners(live, change.old_path)) - {actor.manager})
        verb = "removed" if change.old is fields.ABSENT else "changed"
        changed.append(f"{fields.spell(change.path)} was {verb}" + (f" by {', '.join(by)}" if by else ""))
    if changed:
        return outcomes.Inspected(version, text.some(changed, 4, ", "))
    held = fields.fingerprint(live, actor.manager)
    return outcomes.Inspected(
        version, None, held if held == fields.fingerprint(result, actor.manager) else None
    )


@dataclass(slots=True)
class _Fight:
    repairs: int = 0
    last: float = 0.0

    @property
    def pause(self) -> float:
        over = self.repairs - _FREE_REPAIRS
        return 0.0 if over < 0 else min(2.0 ** min(over, 16), _LONGEST_PAUSE)

    def is_over(self, now: float) -> bool:
        return now - self.last > self.pause + _PEACE_SECONDS


class Drifts:
    """What inspections found, and when each object may next be repaired."""

    def __init__(self) -> None:
        self.found: dict[ObjectId, outcomes.Inspected] = {}
        self._inspected_at: dict[ObjectId, float] = {}
        self._fights: dict[ObjectId, _Fight] = {}

    def keep(self, suspects: Container[ObjectId], now: float) -> None:
        self.found = {id_: found for id_, found in self.found.items() if id_ in suspects}
        self._inspected_at = {id_: at for id_, at in self._inspected_at.items() if id_ in suspects}
        self._fights = {id_: fight for id_, fight in self._fights.items() if not fight.is_over(now)}

    def record(self, id_: ObjectId, found: outcomes.Inspected, now: float) -> None:
        self.found[id_], self._inspected_at[id_] = found, now

    def repaired(self, id_: ObjectId, now: float) -> str | None:
        """What was repaired, if this apply was a repair of real drift."""
        found = self.found.pop(id_, None)
        if found is None:
            return None
        fight = self._fights.setdefault(id_, _Fight())
        fight.repairs, fight.last = fight.repairs + 1, now
        return found.drift

    def inspect_at(self, id_: ObjectId, version: int | None) -> float | None:
        """None if what we know is current."""
        if id_ not in self.found:
            return 0.0
        return None if self.found[id_].version == version else self._inspected_at[id_] + _INSPECT_EVERY

    def repair_at(self, id_: ObjectId) -> float | None:
        """Also without drift, to win back fields: an edit to one that we do not hold would go unseen."""
        if id_ not in self.found or self.found[id_].fields is not None:
            return None
        fight = self._fights.get(id_, _Fight())
        return fight.last + fight.pause

    def messages(self) -> dict[ObjectId, str]:
        fighting = {id_ for id_, fight in self._fights.items() if fight.pause}
        return {
            id_: found.drift + (" again and again, so repairs are backing off" if id_ in fighting else "")
            for id_, found in self.found.items()
            if found.drift
        }
