"""Why an update was refused, found by asking the server with a bounded number of dry runs.

Most refusals never say "immutable", and their `causes` blame a whole spec. So no message is parsed
and no kind is known here: a field is in the way if the update passes without it and not with it.
"""

import copy
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from applygate.actions import refusals, undo_changes
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.model.fields import Change
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason

MOST_DRY_RUNS = 48


@dataclass(frozen=True)
class Finding:
    """What a diagnosis found."""

    error: ApiError  # the refusal to report
    fields: Sequence[Change] = ()  # the immutable ones
    exact: bool = True  # otherwise the dry runs ran out, and `fields` holds harmless ones too
    recreatable: bool = False
    leftover: bool = False  # a field that we do not hold is in the way


class Diagnosis:
    """The search for the cause of one refused update."""

    def __init__(self, account: Account, resource: Resource, manager: str, desired: Json, live: Json) -> None:
        self._account, self._resource, self._manager = account, resource, manager
        self._desired, self._live = desired, live
        self._left = MOST_DRY_RUNS  # dry runs that may still be made

    async def run(self, refusal: ApiError) -> Finding:
        """Find the fields that are in the way. Raises ApiError if the server stops answering on the way."""
        as_new = await self._create(self._desired)
        inconclusive = as_new is not None and not refusals.is_about_content(as_new)
        if as_new and not inconclusive:
            return Finding(as_new)
        whole = copy.deepcopy(self._desired)
        whole["metadata"]["resourceVersion"] = self._live["metadata"]["resourceVersion"]
        if await self._try(self._account.replace(self._resource, whole, self._manager, dry=True)) is None:
            return Finding(refusal, leftover=True)
        changes = undo_changes.changes(self._live, self._desired, self._manager)
        if not changes or await self._update(changes):
            return Finding(refusal)  # it refuses any update, so no field is to blame
        needed = await self._minimal([], changes, grew=False)
        exact = self._left > 0
        if 1 < len(needed) <= self._left // 2:
            needed = [each for each in needed if await self._is_fixed(each, needed, refusal)] or needed
        return Finding(refusal, needed, exact, recreatable=not inconclusive)

    async def _minimal(self, undone: list[Change], open_: list[Change], grew: bool) -> list[Change]:
        """QuickXplain: the fewest of `open_` to undo, beside `undone`, for the update to pass."""
        if self._left <= 0:
            return open_
        if grew and await self._update(undone) is None:
            return []
        if len(open_) == 1:
            return open_
        first, second = open_[: len(open_) // 2], open_[len(open_) // 2 :]
        of_second = await self._minimal(undone + first, second, grew=True)
        return await self._minimal(undone + of_second, first, grew=bool(of_second)) + of_second

    async def _is_fixed(self, change: Change, needed: list[Change], refusal: ApiError) -> bool:
        """Whether a field is itself immutable, unlike a template's label that must follow its selector."""
        others = [each for each in needed if each is not change]
        error = await self._update(others)
        if error is None:
            return False
        if _causes(error) & _causes(refusal):
            return True
        return await self._create(undo_changes.undo(self._desired, self._live, others)) is None

    async def _update(self, undone: list[Change]) -> ApiError | None:
        """Dry-run the update with these changes undone, and give the refusal if there is one."""
        body = undo_changes.undo(self._desired, self._live, undone)
        return await self._try(self._account.apply(self._resource, body, self._manager, dry=True, brief=True))

    async def _create(self, body: Json) -> ApiError | None:
        self._left -= 1
        return await try_create(self._account, self._resource, self._manager, body, self._live)

    async def _try(self, request: Awaitable[object]) -> ApiError | None:
        self._left -= 1
        try:
            await request
        except ApiError as error:
            if error.code != 409 and refusals.reason(error) == Reason.UNAVAILABLE:
                raise
            return error
        return None


async def try_create(
    account: Account, resource: Resource, manager: str, body: Json, live: Json
) -> ApiError | None:
    """Why the object would be refused once `live` is gone. The name is checked last, so a clash is a pass."""
    body = copy.deepcopy(body)
    if objects.identify(live).group_kind == ("", "Service") and isinstance(body.get("spec"), dict):
        _without_allocated(body["spec"], live["spec"])
    try:
        await account.create(resource, body, manager, dry=True)
    except ApiError as error:
        if error.reason == "AlreadyExists":
            return None
        if refusals.reason(error) == Reason.UNAVAILABLE:
            raise
        return error
    return None


def _without_allocated(spec: Json, live: Json) -> None:
    """Take the live Service's address and ports out of a trial one, which would collide with them."""
    for key in ("clusterIP", "clusterIPs", "healthCheckNodePort"):
        if key in spec and spec[key] == live.get(key) and spec[key] not in ("None", ["None"]):
            del spec[key]
    held = [port.get("nodePort") for port in live.get("ports") or ()]
    for port in spec.get("ports") or ():
        if dig(port, "nodePort") and port["nodePort"] in held:
            del port["nodePort"]


def _causes(error: ApiError) -> set[tuple[str, str]]:
    found = {
        (cause.get("field") or cause.get("message", ""), cause.get("reason", "")) for cause in error.causes
    }
    return found or {(error.message, "")}
