"""`status` with no name: reads all sets and gates, as far as the caller may."""

import json

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.cli.status import overview, overview_table, versions
from applygate.kube import cluster as clusters
from applygate.kube import resources
from applygate.kube.errors import ApiError
from applygate.sets import causes, states
from applygate.sets.causes import ResourceRef, ResourceState

_PAGE = "100"  # a set can be more than a megabyte


async def status(where: options.Where, all_namespaces: bool, as_json: bool, full: bool) -> None:
    """Print the overview of one namespace, or of all."""
    async with clusters.connect(where.kubeconfig, where.context, light=True) as cluster:
        namespace = "" if all_namespaces else await versions.namespace_of(cluster, where)
        known, kinds = await _list(cluster, namespace)
        listed = list(known)

        async def state_of(node: ResourceRef) -> ResourceState:
            would_be_listed = node.kind in kinds and namespace in ("", node.namespace)
            return causes.MISSING if would_be_listed else await states.read(cluster.own, node)

        for node in listed:
            await states.explore([known[node]], known, state_of)
        for need in [each for node in listed for each in known[node].needs]:  # a Ready set's may be gone
            if need.node not in known:
                known[need.node] = await state_of(need.node)
                await states.explore([known[need.node]], known, state_of)
    found = overview.build(listed, known)
    if as_json:
        terminal.emit(json.dumps(found, indent=2) + "\n")
    elif listed:
        terminal.show(overview_table.page(found, namespace or None, terminal.width(), full))
    else:
        what = " or ".join(f"{kind}s" for kind in kinds)
        terminal.say(
            f"There are no {what} in " + (f"the namespace {namespace}" if namespace else "any namespace")
        )


async def _list(
    cluster: clusters.Cluster, namespace: str
) -> tuple[dict[ResourceRef, ResourceState], list[str]]:
    """The states of what may be listed, and the kinds that may be. One of the two is enough."""
    found: dict[ResourceRef, ResourceState] = {}
    refused: dict[str, ApiError] = {}
    for kind, resource in resources.OURS.items():
        try:
            async for page in cluster.own.pages(resource, namespace, {"limit": _PAGE}):
                found |= {ResourceRef.of(body): causes.state_of(body) for body in page["items"]}
        except ApiError as error:
            if error.code == 404:
                raise versions.not_installed(resource) from None
            if error.code != 403:
                raise
            refused[kind] = error
    if len(refused) == len(resources.OURS):
        raise Trouble(next(iter(refused.values())).message)
    for kind, refusal in refused.items():
        terminal.complain("warning", f"{kind}s are not listed: {refusal.message}")
    return found, [kind for kind in resources.OURS if kind not in refused]
