"""Refuses a release that would delete too many objects, or that would prune although its
input is incomplete.
"""

import collections
import re
from collections.abc import Mapping, Sequence

from applygate.actions.decide import Action, Mode
from applygate.actions.lists import Lists
from applygate.actions.performer import Performer
from applygate.engine import removals
from applygate.engine.contract import Policy
from applygate.model import limiter, objects, text
from applygate.model.backoff import Backoff
from applygate.model.inventory import Entry
from applygate.model.objects import ObjectId
from applygate.model.reasons import Reason
from applygate.model.results import Obstacle
from applygate.observe.observer import Lookup
from applygate.plan import steps

_ALWAYS_ALLOWED = 3
_RECHECK = Backoff(1.0, 60.0)
_GENERATED_KINDS = (objects.CONFIG_MAP, objects.SECRET, objects.JOB)
# A suffix counts as a hash if it has a digit, has no vowel, or is hexadecimal.
_HASHED_NAME = re.compile(r"(.+)[-.](?=[a-z0-9]{5,64}$)([a-z]*[0-9][a-z0-9]*|[^aeiou.-]+|[a-f]+)")


def counted(entries: Mapping[ObjectId, Entry], plan: steps.Plan, policy: Policy) -> list[Entry]:
    """Return the leaving entries that count towards `maxPrune`, as far as the inventory can tell."""
    if policy.max_prune is None or not policy.prune or (policy.allow_empty and not plan.steps):
        return []
    leaving = [each for each in entries.values() if each.leaving and not (each.keep or each.foreign)]
    if plan.incomplete or not leaving:
        return leaving
    successors = collections.Counter(_without_hash(id_) for id_ in plan.steps if entries[id_].new)
    found = []
    for entry in leaving:
        stem = _without_hash(entry.id)
        if stem and successors[stem] and not entry.new:
            successors[stem] -= 1
        elif not entry.new:
            found.append(entry)
    return found


def _without_hash(id_: ObjectId) -> ObjectId | None:
    """Return the ID of a generated ConfigMap, Secret or Job without its hash suffix, or else None."""
    match = _HASHED_NAME.fullmatch(id_.name) if id_.group_kind in _GENERATED_KINDS else None
    return id_._replace(name=match[1]) if match else None


def refusal(count: int, entries: Mapping[ObjectId, Entry], plan: steps.Plan, policy: Policy) -> str | None:
    """Explain why `count` objects may not be deleted and how to go ahead, or return None if they may."""
    if count and plan.incomplete:
        return f"the input seems incomplete, so nothing may be pruned: {plan.incomplete}"
    if count <= _ALWAYS_ALLOWED:
        return None
    limit = str(policy.max_prune)
    total = sum(not each.new for each in entries.values())
    if count <= (total * int(limit[:-1]) / 100 if limit.endswith("%") else int(limit)):
        return None
    return (
        f"{count} of the last good release's {total} objects would be deleted, and maxPrune is {limit}. "
        f"If that is meant, set spec.maxPrune to {count} (or pass --max-prune {count})"
    )


class PruneLimit:
    """Checks a plan's deletions before the first write, and repeats the check while there are too many."""

    def __init__(self, objects: Lookup) -> None:
        self._objects = objects
        self.again_at: float | None = None  # when to check a refused plan again
        self._allowed: set[ObjectId] = set()  # the counted objects of the last check that passed
        self._obstacle: Obstacle | None = None
        self._owners: list[str | None] = []  # the owner labels of the counted objects at the last refusal
        self._refusals = 0

    async def obstacle(
        self,
        performer: Performer,
        entries: Mapping[ObjectId, Entry],
        plan: steps.Plan,
        policy: Policy,
        moves_end: float,
        now: float,
    ) -> Obstacle | None:
        """Return why the plan is held back, or None. Objects may move to other sets until `moves_end`."""
        leaving = counted(entries, plan, policy)
        is_allowed = self._allowed.issuperset(each.id for each in leaving)
        if is_allowed or not refusal(len(leaving), entries, plan, policy):
            self.again_at = None
            return None
        owners = [cached.owner if (cached := self._objects.get(each.id)) else None for each in leaving]
        if self.again_at is not None and now < self.again_at and owners == self._owners:
            return self._obstacle
        actions = await _foresee(performer, leaving, plan, min(moves_end, now))
        to_delete = [str(each.id) for each in leaving if actions[each.id] in (Action.PRUNE, Action.POSTPONE)]
        why = refusal(len(to_delete), entries, plan, policy)
        if why is None:
            self._allowed = {each.id for each in leaving}
            self.again_at = None
            return None
        if now < moves_end or Action.POSTPONE in actions.values():
            message = (
                f"waiting to see whether {text.count(len(to_delete), 'object')} will move to another set"
            )
            self._obstacle = Obstacle(Reason.PROGRESSING, message)
            self.again_at = moves_end if now < moves_end else now + _RECHECK.first
        else:
            message = f"{why}. To be deleted: {text.some(to_delete, 20, ', ')}"
            self._obstacle = Obstacle(Reason.TOO_MANY_DELETIONS, message, stalls=True)
            self._refusals += 1
            self.again_at = now + _RECHECK.pause(self._refusals)
        self._owners = owners
        return self._obstacle


async def _foresee(
    performer: Performer, leaving: Sequence[Entry], plan: steps.Plan, not_before: float
) -> dict[ObjectId, Action]:
    """Return what a prune would do with each leaving object."""
    lists = Lists()

    async def foresee(entry: Entry) -> tuple[ObjectId, Action]:
        removal = removals.removal_of(
            entry, Mode.DELETE, plan, final=False, due_since=not_before, lists=lists
        )
        return entry.id, await performer.foresee(removal)

    return dict(await limiter.map_concurrently(foresee, leaving))
