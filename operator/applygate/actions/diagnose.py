"""Why an update was refused, found by asking the server with a bounded number of dry runs.

Most refusals never say "immutable", and their `causes` blame a whole spec. So no message is parsed
and no kind is known here: a field is in the way if the update passes without it and not with it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from applygate.actions import refusals
from applygate.actions.computing import compute
from applygate.actions.update import search, trials, undo_changes
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.fields import Change
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.render import values

MOST_DRY_RUNS = 48
_SPENT_BEFORE = 8  # of those, what is left for finding that no form of the update passes


@dataclass(frozen=True)
class Finding:
    """What a diagnosis found."""

    error: ApiError  # the refusal to report
    fields: Sequence[Change] = ()  # the immutable ones
    exact: bool = True  # otherwise the dry runs ran out, and `fields` holds harmless ones too
    recreatable: bool = False


class Diagnosis:
    """The search for the cause of one refused update."""

    def __init__(
        self,
        account: Account,
        resource: Resource,
        manager: str,
        desired: Json,
        live: Json,
        try_update: Callable[[Json], Awaitable[ApiError | None]],
    ) -> None:
        """`try_update` dry-runs an update to a manifest, and returns the refusal if there is one."""
        self._account = account
        self._resource = resource
        self._manager = manager
        self._desired = desired
        self._live = live
        self._try_update = try_update
        self._left = MOST_DRY_RUNS - _SPENT_BEFORE  # dry runs that may still be made

    async def run(self, refusal: ApiError) -> Finding:
        """Find the fields that are in the way. Raises ApiError if the server stops answering on the way."""
        as_new = await self._create(self._desired)
        inconclusive = as_new is not None and not refusals.is_about_content(as_new)
        if as_new and not inconclusive:
            return Finding(as_new)
        changes = await compute(undo_changes.changes, self._live, self._desired, self._manager)
        if not changes or await self._update(changes):
            return Finding(refusal)  # it refuses any update, so no field is to blame
        needed = await search.fewest(changes, self._passes, lambda: self._left > 0)
        exact = self._left > 0
        if 1 < len(needed) <= self._left // 2:
            needed = [each for each in needed if await self._is_fixed(each, needed, refusal)] or needed
        return Finding(refusal, needed, exact, recreatable=not inconclusive)

    async def _is_fixed(self, change: Change, needed: list[Change], refusal: ApiError) -> bool:
        """Whether a field is itself immutable, unlike a template's label that must follow its selector."""
        others = [each for each in needed if each is not change]
        error = await self._update(others)
        if error is None:
            return False
        if refusals.causes(error) & refusals.causes(refusal):
            return True
        return await self._create(await compute(undo_changes.undo, self._desired, self._live, others)) is None

    async def _update(self, undone: list[Change]) -> ApiError | None:
        """Dry-run the update with these changes undone, and give the refusal if there is one."""
        self._left -= 1
        return await self._try_update(await compute(undo_changes.undo, self._desired, self._live, undone))

    async def _passes(self, undone: list[Change]) -> bool:
        return await self._update(undone) is None

    async def _create(self, body: Json) -> ApiError | None:
        self._left -= 1
        return await try_create(self._account, self._resource, self._manager, body, self._live)


async def try_create(
    account: Account, resource: Resource, manager: str, body: Json, live: Json
) -> ApiError | None:
    """Why the object would be refused once `live` is gone. The name is checked last, so a clash is a pass."""
    body = values.copy(body)
    trials.without_allocated(body, live)
    try:
        await account.create(resource, body, manager, dry=True)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            return None
        if refusals.reason(error) == Reason.UNAVAILABLE:
            raise
        return error
    return None
