"""Decides whether a release runs Helm's install hooks or its upgrade hooks.

The history keeps the decision.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import limiter, names, objects, ownership, times
from applygate.model.objects import Json
from applygate.plan import hook_needs, hooks, rendering, steps
from applygate.plan.releases import History
from applygate.render.manifests import Manifest

# Returns at least the metadata of a manifest's live object, or None if there is none or it may not be read.
Find = Callable[[Json], Awaitable[Json | None]]


async def nothing(body: Json) -> None:
    """Find nothing. For a caller that has no cluster."""


def finder(cluster: Cluster, account: Account, home: str) -> Find:
    """Return a `Find` for a set in the namespace `home`."""

    async def find(body: Json) -> Json | None:
        id_ = objects.identify(body)
        resource = await rendering.try_resolve(cluster.catalog, body["apiVersion"], id_.kind)
        if resource is None:
            return None
        # In the set's namespace the operator reads with its own rights, so that a late RoleBinding cannot
        # make an upgrade look like an install. In other namespaces that would show a tenant what others have.
        reader = cluster.reader_for(account, home) if id_.namespace == home else account
        try:
            return await reader.get(resource, id_.namespace, id_.name, metadata_only=True)
        except ApiError as error:
            if error.code in (0, 429) or (error.code >= 500 and steps.is_built_in(id_.group)):
                raise
            return None

    return find


async def event_of(
    number: int, manifests: Sequence[Manifest], history: History, recorded: bool | None, find: Find
) -> Literal["Install", "Upgrade"] | None:
    """Return the event of the release with this number, given the history from before it was planned.

    Returns None for a release that applygate 0.1.0 began, and for one whose plan is the same for both events.
    """
    if (release := history.find(number)) and release.digest:
        return release.event
    if (witnesses := await rendering.stage(_witnesses, manifests)) is None:
        return None
    installed = history.installed(recorded)
    if installed is None:
        installed = await _was_there(witnesses, history, find)
    return "Upgrade" if installed else "Install"


def _witnesses(manifests: Sequence[Manifest]) -> list[Json] | None:
    """Return the objects whose existence would show an earlier install, or None if the
    event does not matter.
    """
    if not any(
        hooks.named(each.body) or objects.annotations(each.body).get(names.RESTART_ON) is not None
        for each in manifests
    ):
        return None
    bodies = {objects.identify(each.body): each.body for each in hooks.of_releases(manifests, ())}
    own = [
        id_
        for each in manifests
        if (id_ := objects.identify(each.body)).namespace
        and not hooks.named(each.body)
        and not ownership.is_shareable(id_)
    ]
    # An install whose hook has failed leaves behind the objects that were created for that hook.
    pre_install = (id_ for id_, body in bodies.items() if "pre-install" in hooks.named(body))
    early = {need for hook in pre_install for need in hook_needs.needed_by(hook, bodies)}
    return [
        {
            "apiVersion": bodies[id_]["apiVersion"],
            "kind": id_.kind,
            "metadata": {"namespace": id_.namespace, "name": id_.name},
        }
        for id_ in [id_ for id_ in own if id_ not in early] or own
    ]


async def _was_there(bodies: Sequence[Json], history: History, find: Find) -> bool:
    """Return whether one of these objects existed before the first release of the history."""
    began = times.earliest(*(times.parse(each.time) for each in history if each.digest))
    for live in filter(None, await limiter.map_concurrently(find, bodies)):
        created = times.parse(objects.dig(live, "metadata", "creationTimestamp"))
        if began is None or created is None or created < began:
            return True
    return False
