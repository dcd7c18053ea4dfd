"""Asks the operator for a rollback, on condition that the set has not changed since the
release was chosen.
"""

import asyncio
import contextlib
import secrets
from typing import NamedTuple

from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.cli.status import resource
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.model import names, objects, text
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan.releases import History, Release
from applygate.sets.causes import ResourceRef
from applygate.sets.rollback.rules import RollbackAnnotation

_STORING_SECONDS = 5.0
_CONFLICTS = 20
_SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


class RollbackRequest(NamedTuple):
    """A rollback request that has been sent."""

    body: Json  # the set, with the annotation
    value: str  # of the annotation
    target: Release  # the release to run
    head: Release  # the spec's release

    @property
    def is_forward(self) -> bool:
        """Whether the request names the spec's own release, and so ends a rollback."""
        return self.target.number == self.head.number


async def find_target(
    cluster: clusters.Cluster, body: Json, to: str | None, deadline: float | None
) -> tuple[Json, Release]:
    """Return an up-to-date version of the set, and the release to go to. Raises Trouble if there is none."""
    with contextlib.closing(resource.ResourceWatch(cluster, body)) as follower:
        chosen_from = await _observed(follower, body, deadline)
        history = History.of(chosen_from["status"])
        target = choose(history, to)
        if target is not history.latest:
            await _stored(follower, chosen_from, target)
    return chosen_from, target


async def _who_am_i(cluster: clusters.Cluster) -> str | None:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        reply = await cluster.client.request("POST", _SELF_REVIEWS, body=review)
    except ApiError:  # the name is only for the history, and must not hold up a rollback
        return None
    return str(objects.dig(reply.body, "status", "userInfo", "username"))


async def ask(cluster: clusters.Cluster, body: Json, target: Release, cause: str | None) -> RollbackRequest:
    """Annotate the set. Raises Trouble, having changed nothing, if the set has changed since `body`."""
    chosen_from = body
    head = History.of(body["status"]).latest
    value = RollbackAnnotation(target.number, await _who_am_i(cluster), cause).write(secrets.token_hex(4))
    for _ in range(_CONFLICTS):
        if objects.annotations(body).get(names.ROLLBACK_TO) == value:  # only the reply was lost
            return RollbackRequest(body, value, target, head)
        if _basis(body) != _basis(chosen_from):
            break
        try:
            # The field manager is `applygate`, because Flux removes what a manager named `kubectl…` has
            # written.
            patch = {"annotations": {names.ROLLBACK_TO: value}}
            return RollbackRequest(
                await cluster.own.patch_metadata(resources.SETS, body, patch), value, target, head
            )
        except ApiError as error:
            if error.code != 409 and not error.is_lost:
                raise
        # Usually only the status has changed.
        body = _existing(await cluster.own.get(resources.SETS, *names.Key.of(body)), body)
    raise Trouble(
        f"{ResourceRef.of(body)} has changed meanwhile, so nothing was asked for. See `applygate history`"
    )


async def _observed(follower: resource.ResourceWatch, body: Json, deadline: float | None) -> Json:
    """Return the set once the operator has seen its latest change, which the choice of a
    release depends on.
    """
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
    """Return whether the status is outdated. Raises Trouble for a set that a rollback could not change."""
    request = Request.of(body)
    node = ResourceRef.of(body)
    if request.deleting:
        raise Trouble(f"{node} is being deleted")
    if request.suspension is not None or body["spec"].get("suspend"):
        how = "spec.suspend" if request.suspension is None else f"the annotation {names.SUSPEND}"
        raise Trouble(f"{node} is suspended by {how}, so a rollback would write nothing. Resume it first")
    return request.is_new(body.get("status") or {})


async def _stored(follower: resource.ResourceWatch, body: Json, target: Release) -> None:
    """Wait a moment for the target release to be stored. Raises Trouble if it is not."""

    def is_stored() -> bool:
        return any(each.sha256 for each in History.of(body["status"]) if each.number == target.number)

    keeps = body["spec"].get("keepReleases") != 0
    overtaken = any(each.sha256 and each.number > target.number for each in History.of(body["status"]))
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_STORING_SECONDS):
            while keeps and not overtaken and not is_stored():
                body = _existing(await follower.next_version(), body)
    if not is_stored():
        why = f". {choices(History.of(body['status']))}" if keeps else ", as spec.keepReleases is 0"
        raise Trouble(f"{target.title} is not stored{why}")


def _basis(body: Json) -> tuple[object, ...]:
    """Return everything that the choice of a release depends on."""
    return Request.of(body)._replace(change_cause=None), History.of(body.get("status")).latest.number


def _existing(body: Json | None, before: Json) -> Json:
    if body is None:
        raise Trouble(f"{objects.identify(before)} was deleted")
    return body


def choose(history: History, to: str | None) -> Release:
    """Return the release that `--to` names, or else the default. Raises Trouble."""
    release = history.rollback_target if to is None else _named(history, to)
    if release is None:
        running = history.running or history.latest
        raise Trouble(
            f"there is nothing to go back to: no release before {running.title} has succeeded with other "
            f"objects, and was not rolled back from. {choices(history)}"
        )
    if release.outcome != "Succeeded":
        raise Trouble(f"{release.title} never succeeded. {choices(history)}")
    return release


def choices(history: History) -> str:
    """Return a sentence that lists the releases to which a rollback can go."""
    stored = [each.title for each in history.earlier if each.sha256]
    return (
        f"With --to, you can go to {text.some(stored, 5, ', ')}" if stored else "No earlier release is stored"
    )


def _named(history: History, to: str) -> Release:
    """Find `to` as a revision and as a number. Raises Trouble if it could mean two releases."""
    form, equals, value = to.partition("=")
    if not equals or form not in ("revision", "number"):
        form = ""
        value = to
    same = [each for each in history if each.revision == value and form != "number"]
    by_revision = next((each for each in same if each.outcome == "Succeeded"), same[0] if same else None)
    by_number = next((each for each in history if str(each.number) == value and form != "revision"), None)
    if by_revision and by_number and by_revision is not by_number:
        raise Trouble(
            f"--to {to} could be {by_revision.title} or {by_number.title}. "
            f"Say --to revision={to} for the first, or --to number={to} for the second"
        )
    if (release := by_revision or by_number) is None:
        raise Trouble(f"the history has no {form or 'revision or number'} {value!r}. {choices(history)}")
    return release
