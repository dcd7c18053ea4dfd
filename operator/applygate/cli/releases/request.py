"""Asks the operator for a rollback, on condition that the set is still at the release that was seen."""

import asyncio
import contextlib
import secrets
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.cli.releases import choosing
from applygate.cli.status import versions
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan.releases import History, Release
from applygate.sets.causes import ResourceRef

_STORING_SECONDS = 5.0
_CONFLICTS = 20


class Asked(NamedTuple):
    """A request that has been sent."""

    body: Json  # the set with the annotation on it
    value: str  # of the annotation
    target: Release  # the release to run
    head: Release  # the spec's release

    @property
    def is_forward(self) -> bool:
        """Whether it asks for the spec's own release, and so ends a rollback."""
        return self.target.number == self.head.number


async def ask(cluster: clusters.Cluster, body: Json, to: str | None, deadline: float | None) -> Asked:
    """Choose the release and annotate the set. Raises Trouble, having changed nothing, if it cannot."""
    with contextlib.closing(versions.Follower(cluster, body)) as follower:
        chosen_from = body = await _observed(follower, body, deadline)
        history = History.of(body["status"])
        head = history.latest
        target = choosing.choose(history, to)
        if target is not head:
            body = await _stored(follower, body, target)
    value = f"{target.number} {secrets.token_hex(4)}"
    for _ in range(_CONFLICTS):
        if _basis(body) != _basis(chosen_from):
            break
        try:
            # As the manager `applygate`: Flux removes what a manager named `kubectl…` has written.
            patch = {"annotations": {names.ROLLBACK_TO: value}}
            return Asked(await cluster.own.patch_metadata(resources.SETS, body, patch), value, target, head)
        except ApiError as error:
            if error.code != 409:
                raise
        # Mostly it is only the status that has changed.
        body = _existing(await cluster.own.get(resources.SETS, *names.Key.of(body)), body)
    raise Trouble(
        f"{ResourceRef.of(body)} has changed meanwhile, so nothing was asked for. See `applygate history`"
    )


async def _observed(follower: versions.Follower, body: Json, deadline: float | None) -> Json:
    """The set, once its history has the latest change: only then is it known what comes before that."""
    if _is_unobserved(body):
        terminal.say(
            f"Waiting for the operator to see the latest change to {ResourceRef.of(body)} ...", "dim"
        )
    try:
        async with asyncio.timeout_at(deadline):
            while _is_unobserved(body):
                body = _existing(await follower.next_version(), body)
    except TimeoutError:
        raise Trouble("the operator has not seen that change in time, so nothing was asked for") from None
    return body


def _is_unobserved(body: Json) -> bool:
    """Raises Trouble for a set that no rollback could change."""
    request = Request.of(body)
    node = ResourceRef.of(body)
    if request.deleting:
        raise Trouble(f"{node} is being deleted")
    if request.suspension is not None or body["spec"].get("suspend"):
        how = "spec.suspend" if request.suspension is None else f"the annotation {names.SUSPEND}"
        raise Trouble(f"{node} is suspended by {how}, so a rollback would write nothing. Resume it first")
    return request.is_new(body.get("status") or {})


async def _stored(follower: versions.Follower, body: Json, target: Release) -> Json:
    """The set, once the target is stored. That happens a moment after a release is Ready."""

    def is_stored() -> bool:
        return any(each.sha256 for each in History.of(body["status"]) if each.number == target.number)

    keeps = body["spec"].get("keepReleases") != 0
    overtaken = any(each.sha256 and each.number > target.number for each in History.of(body["status"]))
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_STORING_SECONDS):
            while keeps and not overtaken and not is_stored():
                body = _existing(await follower.next_version(), body)
    if not is_stored():
        why = f". {choosing.choices(History.of(body['status']))}" if keeps else ", as spec.keepReleases is 0"
        raise Trouble(f"{target.title} is not stored{why}")
    return body


def _basis(body: Json) -> tuple[object, ...]:
    """All that a choice of release rests on."""
    return Request.of(body)._replace(change_cause=None), History.of(body.get("status")).latest.number


def _existing(body: Json | None, before: Json) -> Json:
    if body is None:
        raise Trouble(f"{objects.identify(before)} was deleted")
    return body
