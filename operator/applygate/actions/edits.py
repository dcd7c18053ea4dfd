"""What must change beyond a plain apply for an object to equal a fresh create, and how much of it can."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from applygate.actions import adoption, extras, leftovers, search
from applygate.actions.computing import compute
from applygate.actions.extras import Extra
from applygate.actions.trials import Trials
from applygate.kube.errors import ApiError
from applygate.model import fields, managers, ownership
from applygate.model.fields import ABSENT
from applygate.model.objects import Json
from applygate.plan import steps


class Edit(NamedTuple):
    """One change to what a plain apply would store."""

    extra: Extra  # the place, and the value that is there
    to: Any = ABSENT  # ABSENT removes it, so that the server works out its default
    fresh: Any = ABSENT  # what a fresh create has there, to set outright if that is not enough
    required: bool = False  # we set this field, so it is a failure if it does not follow
    inherited: bool = False  # another tool or a person set it, so it is worth a word if it has to stay

    def value_in(self, other: Json, merged: Json) -> Any:
        """What another object has in this place of the merged one."""
        return leftovers.value_at(self.extra.path, merged, other)


class Found(NamedTuple):
    """The edits that an update needs."""

    edits: list[Edit]
    uncompared: ApiError | None = None  # the refusal of a fresh create, without which some may be missing


async def find(
    trials: Trials,
    step: steps.Step,
    result: Json,
    body: Json,
    tools: set[str],
    manager: str,
    remove_additions: bool,
) -> Found:
    """Compare a merged object with its manifest, and where they differ, with a fresh create.

    `tools` are the earlier managers, whose fields go unless the manifest has them.
    """
    live = trials.live
    edits, dropped, unheld, unmet = await compute(
        _differences, step, live, result, body, tools, manager, remove_additions
    )
    if not unheld and not unmet and all(each.path[0] == "metadata" for each in dropped):
        return Found(edits + [Edit(each) for each in dropped])

    fresh = await trials.fresh(body)
    if isinstance(fresh, ApiError):
        return Found(edits + [Edit(each) for each in dropped], uncompared=fresh)
    edits += await compute(_inherited, dropped, result, fresh)
    earlier = [each for each in managers.entries(live) if adoption.is_earlier(each, tools, manager)]
    for each in await leftovers.find(trials, result, fresh, unheld, earlier, manager):
        edits.append(Edit(each.extra, fresh=each.fresh, required=each.was_ours))
    return Found(edits + await compute(_to_meet, unmet, body, fresh))


class _Differences(NamedTuple):
    """How a merged object differs from its manifest."""

    edits: list[Edit]  # those that are certain: they take off the marks of other tools
    dropped: list[Extra]  # what an earlier tool or a person has set, and is to go
    unheld: list[Extra]  # what nobody holds
    unmet: list[fields.Change]  # what the manifest sets in vain


def _differences(
    step: steps.Step,
    live: Json,
    result: Json,
    body: Json,
    tools: set[str],
    manager: str,
    remove_additions: bool,
) -> _Differences:
    every = extras.find(result, body, manager)
    rival_marks = {("metadata", each.section, each.key) for each in ownership.rivals(live)}
    edits = [Edit(each) for each in every if each.path in rival_marks]
    others = extras.changeable(step, result, (each for each in every if each.path not in rival_marks))

    def is_dropped(extra: Extra) -> bool:
        is_unwanted = remove_additions and extras.is_addition(step, extra)
        return is_unwanted or adoption.is_inherited(extra, tools, manager)

    dropped = extras.with_their_defaults(others, is_dropped)
    gone = {each.path for each in dropped}
    unheld = [each for each in others if not each.holders and each.path[: each.depth] not in gone]
    unheld = [each for each in unheld if each.path[0] != "metadata"]
    # A list that is merged item by item may hold others' items beside ours.
    unmet = [each for each in leftovers.unmet(result, body) if not _is_shared(result, each, tools)]
    return _Differences(edits, dropped, unheld, unmet)


def _inherited(dropped: Sequence[Extra], result: Json, fresh: Json) -> list[Edit]:
    """The edits of those dropped fields that a fresh create does not have too."""
    edits = []
    for extra in dropped:
        value, wanted = (leftovers.value_at(extra.path, result, each) for each in (result, fresh))
        if value != wanted:
            edits.append(Edit(extra._replace(value=value), fresh=wanted, inherited=True))
    return edits


def _to_meet(unmet: Sequence[fields.Change], body: Json, fresh: Json) -> list[Edit]:
    """The edits that set a field as the manifest has it, where a fresh create does."""
    edits = []
    for change in unmet:
        wanted = leftovers.value_at(change.new_path, body, fresh)
        # Any other difference is the server's own spelling.
        if wanted == change.new or (change.old is ABSENT and wanted is not ABSENT):
            place = Extra(change.old_path, change.old, len(change.old_path))
            edits.append(Edit(place, to=change.new, required=wanted == change.new))
    return edits


def _is_shared(result: Json, change: fields.Change, tools: set[str]) -> bool:
    holders = managers.holders(result, change.old_path) if isinstance(change.old, list) else []
    return any(each.get("manager") not in tools for each in holders)


async def make(trials: Trials, merged: Json, edits: Sequence[Edit]) -> Json:
    """The merged object with all the edits that the server lets through."""
    result = await _with_most(trials, merged, list(edits))
    stayed = await compute(_stayed, edits, result, merged) if edits else set()
    if not (to_set := {at for at in stayed if trials.may_copy(edits[at].extra.path, edits[at].fresh)}):
        return result
    outright = [each._replace(to=each.fresh) if at in to_set else each for at, each in enumerate(edits)]
    return await _with_most(trials, merged, outright)


def _stayed(edits: Sequence[Edit], result: Json, merged: Json) -> set[int]:
    """The positions of the edits whose fields kept their value when left out. They may follow when set."""
    return {
        at
        for at, edit in enumerate(edits)
        if edit.fresh is not ABSENT and edit.value_in(result, merged) == edit.extra.value
    }


def _edited(merged: Json, made: Sequence[Edit]) -> Json:
    values = [(each.extra.path, each.to) for each in made if each.to is not ABSENT]
    return extras.without(fields.edited(merged, values), [each.extra for each in made if each.to is ABSENT])


async def _with_most(trials: Trials, merged: Json, edits: list[Edit]) -> Json:
    """The object with these edits, less the fewest that must be held back for it to be accepted."""
    results = {frozenset(each.extra.path for each in edits): merged}  # by what is held back

    async def passes(held_back: list[Edit]) -> bool:
        paths = frozenset(each.extra.path for each in held_back)
        if paths not in results:
            made = [each for each in edits if each.extra.path not in paths]
            found = await trials.rewrite(await compute(_edited, merged, made))
            if isinstance(found, ApiError):
                return False
            results[paths] = found
        return True

    held_back = [] if await passes([]) else await search.fewest(edits, passes, trials.can_ask)
    return results[frozenset(each.extra.path for each in held_back)] if await passes(held_back) else merged
