"""Finds out which fields caused an update to be rejected, with a bounded number of dry runs.

Most such errors never say "immutable", and their `causes` blame the whole spec. So this module parses no
message and knows no kind: a field is to blame if the update passes without the change to it, and fails with
it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from applygate.actions import api_errors
from applygate.actions.actor import off_loop
from applygate.actions.update import dry_runs, undo_changes
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.fields import Change
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.render import values

MOST_DRY_RUNS = 48
_SPENT_BEFORE = 8  # the part of them that is reserved for planning the update, before the diagnosis


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a rejected update."""

    error: ApiError  # the error to report
    fields: Sequence[Change] = ()  # the changes to immutable fields
    exact: bool = True  # False if the dry runs ran out, so that `fields` includes harmless changes
    recreatable: bool = False


class Diagnoser:
    """Searches for the cause of one rejected update."""

    def __init__(
        self,
        account: Account,
        resource: Resource,
        manager: str,
        desired: Json,
        live: Json,
        try_update: Callable[[Json], Awaitable[ApiError | None]],
    ) -> None:
        """`try_update` dry-runs an update to the given manifest, and returns the error if it is rejected."""
        self._account = account
        self._resource = resource
        self._manager = manager
        self._desired = desired
        self._live = live
        self._try_update = try_update
        self._left = MOST_DRY_RUNS - _SPENT_BEFORE  # dry runs that may still be made

    async def run(self, rejection: ApiError) -> Diagnosis:
        """Find the immutable fields. Raises ApiError if the server becomes unavailable."""
        as_new = await self._create(self._desired)
        inconclusive = as_new is not None and not api_errors.is_about_content(as_new)
        if as_new and not inconclusive:
            return Diagnosis(as_new)
        changes = await off_loop(undo_changes.changes, self._live, self._desired, self._manager)
        if not changes or await self._update(changes):
            return Diagnosis(rejection)  # every update is rejected, so no field is to blame
        needed = await dry_runs.fewest(changes, self._passes, lambda: self._left > 0)
        exact = self._left > 0
        if 1 < len(needed) <= self._left // 2:
            needed = [each for each in needed if await self._is_immutable(each, needed, rejection)] or needed
        return Diagnosis(rejection, needed, exact, recreatable=not inconclusive)

    async def _is_immutable(self, change: Change, needed: list[Change], rejection: ApiError) -> bool:
        """Return whether a field is itself immutable, unlike a label that must merely match a selector."""
        others = [each for each in needed if each is not change]
        error = await self._update(others)
        if error is None:
            return False
        if api_errors.causes(error) & api_errors.causes(rejection):
            return True
        return (
            await self._create(await off_loop(undo_changes.undo, self._desired, self._live, others)) is None
        )

    async def _update(self, undone: list[Change]) -> ApiError | None:
        """Dry-run the update with these changes undone, and return the error if it is rejected."""
        self._left -= 1
        return await self._try_update(await off_loop(undo_changes.undo, self._desired, self._live, undone))

    async def _passes(self, undone: list[Change]) -> bool:
        return await self._update(undone) is None

    async def _create(self, body: Json) -> ApiError | None:
        self._left -= 1
        return await try_create(self._account, self._resource, self._manager, body, self._live)


async def try_create(
    account: Account, resource: Resource, manager: str, body: Json, live: Json
) -> ApiError | None:
    """Return the error that creating the object would get once `live` is deleted, if any.

    The server checks the name last, so AlreadyExists means that all else is accepted.
    """
    body = values.copy(body)
    dry_runs.without_allocated(body, live)
    try:
        await account.create(resource, body, manager, dry=True)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            return None
        if api_errors.reason(error) == Reason.UNAVAILABLE:
            raise
        return error
    return None
