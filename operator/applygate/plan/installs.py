"""Whether a release is an install or an upgrade. That is decided once, and kept in its history entry."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects, ownership, times
from applygate.model.objects import Json
from applygate.plan import hooks, releases, rendering, steps
from applygate.render.manifests import Manifest

_AT_ONCE = 16
# Gives at least the metadata of a manifest's live object, or None if there is none to be seen.
Find = Callable[[Json], Awaitable[Json | None]]


async def nothing(body: Json) -> None:
    """The `Find` of a caller that has no cluster."""


def finder(cluster: Cluster, account: Account, home: str) -> Find:
    """Finds objects for a set of the namespace `home`."""

    async def find(body: Json) -> Json | None:
        id_ = objects.identify(body)
        resource = await rendering.try_resolve(cluster.catalog, body["apiVersion"], id_.kind)
        if resource is None:
            return None
        # At home as ourselves, so that a grant which comes late seeds no database again. Elsewhere that
        # would tell a tenant what another one has.
        reader = cluster.observer(account, home) if id_.namespace == home else account
        try:
            return await reader.get(resource, id_.namespace, id_.name, brief=True)
        except ApiError as error:
            if error.code in (0, 429) or (error.code >= 500 and steps.is_built_in(id_.group)):
                raise
            return None

    return find


def is_installed(history: Sequence[Json], recorded: bool | None) -> bool | None:
    """The next `status.installed`. None while no release has succeeded or has had to ask."""
    if recorded or any(each["outcome"] == "Succeeded" or each.get("event") == "Upgrade" for each in history):
        return True
    return False if any("event" in each for each in history) else recorded


async def event_of(
    number: int, manifests: Sequence[Manifest], history: Sequence[Json], recorded: bool | None, find: Find
) -> hooks.Event | None:
    """The event of the release with this number, given the history from before it was planned.

    None for one that applygate 0.1.0 began, and for one whose plan is the same at any event.
    """
    if (entry := releases.find(history, number)) and "digest" in entry:
        return entry.get("event")
    if (witnesses := await rendering.stage(_witnesses, manifests)) is None:
        return None
    installed = is_installed(history, recorded)
    if installed is None:
        installed = await _was_there(witnesses, history, find)
    return "Upgrade" if installed else "Install"


def _witnesses(manifests: Sequence[Manifest]) -> list[Json] | None:
    """The names of the objects that would show an earlier install. None if the event changes nothing."""
    if not any(
        hooks.named(each.body) or objects.annotations(each.body).get(names.RESTART_ON) is not None
        for each in manifests
    ):
        return None
    return [
        {
            "apiVersion": each.body["apiVersion"],
            "kind": id_.kind,
            "metadata": {"namespace": id_.namespace, "name": id_.name},
        }
        for each in manifests
        if (id_ := objects.identify(each.body)).namespace
        and not hooks.named(each.body)
        and not ownership.is_shareable(id_)
    ]


async def _was_there(bodies: Sequence[Json], history: Sequence[Json], find: Find) -> bool:
    """Whether one of these objects exists, and none of these releases has created it."""
    began = times.earliest(*(times.parse(each["time"]) for each in history if "digest" in each))

    def counts(live: Json | None) -> bool:
        created = times.parse(objects.dig(live, "metadata", "creationTimestamp"))
        return live is not None and (began is None or created is None or created < began)

    for at in range(0, len(bodies), _AT_ONCE):
        if any(map(counts, await asyncio.gather(*map(find, bodies[at : at + _AT_ONCE])))):
            return True
    return False
