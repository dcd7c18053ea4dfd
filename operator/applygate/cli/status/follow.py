"""`status` of one set or gate."""

import contextlib
import json

from applygate.cli import options, terminal
from applygate.cli.status import progress, summary, tables, versions
from applygate.kube import cluster as clusters
from applygate.model.objects import Json
from applygate.model.results import present
from applygate.sets import causes, states


async def status(
    where: options.Where, kind: str, name: str, watch: bool, as_json: bool, full: bool = False
) -> None:
    """Print the resource's summary, and with `watch`, each change to it until it is deleted."""
    async with clusters.connect(where.kubeconfig, where.context, light=True) as cluster:
        body = await versions.first(cluster, where, kind, name)
        now = summary.summarize(body)
        if not watch:
            now |= present({"rootCauses": await _root_causes(cluster, body) or None})
            if as_json:
                terminal.emit(json.dumps(now, indent=2) + "\n")
            else:
                terminal.show(tables.page(now, terminal.width(), full))
            return
        with (
            contextlib.closing(versions.Follower(cluster, body)) as follower,
            contextlib.nullcontext() if as_json else progress.display(full=full) as display,
        ):
            before = None
            latest = body or None
            while latest is not None:
                now = summary.summarize(latest)
                if display:
                    display.update(now)
                elif now != before:
                    terminal.emit(json.dumps(now) + "\n")
                before = now
                latest = await follower.next_version()
    terminal.complain("warning", f"{kind} {now['namespace']}/{name} was deleted")


async def _root_causes(cluster: clusters.Cluster, body: Json) -> list[Json]:
    """What a set is waiting for in the end, as far as the caller may read."""
    own = causes.state_of(body)
    known = {causes.ResourceRef.of(body): own}
    await states.explore([own], known, lambda node: states.read(cluster.own, node))
    found = causes.behind(causes.blockers(own, known), known)
    return [summary.of_cause(each) for each in found if each.state != causes.UNREADABLE]
