"""Runs `retry`, `suspend` and `resume`, which each change one annotation."""

import time

from applygate.cli import options, terminal
from applygate.cli.exits import Trouble
from applygate.cli.status import resource
from applygate.cli.subjects import Named
from applygate.kube import resources
from applygate.model import names, objects, times
from applygate.model.objects import Json, dig
from applygate.sets.causes import ResourceRef


async def retry(where: options.Where, named: Named) -> None:
    """Ask for another attempt."""
    body = await _annotate(where, named, names.REQUESTED_AT, times.micro_stamp(time.time()))
    ending = ", which ends its rollback" if dig(body, "status", "rolledBackTo") else ""
    terminal.say(f"{ResourceRef.of(body)}: another attempt is requested{ending}")
    if names.SUSPEND in objects.annotations(body) or body["spec"].get("suspend"):
        terminal.complain("warning", "it is suspended, so nothing is written until it is resumed")


async def suspend(where: options.Where, name: str, reason: str | None) -> None:
    """Suspend a set."""
    body = await _annotate(
        where, Named(names.SET_KIND, name), names.SUSPEND, reason or "by applygate suspend"
    )
    terminal.say(f"{ResourceRef.of(body)} is suspended: it writes no object until `applygate resume`")


async def resume(where: options.Where, name: str) -> None:
    """End a set's suspension. Raises Trouble if its spec keeps it suspended."""
    body = await _annotate(where, Named(names.SET_KIND, name), names.SUSPEND, None)
    if body["spec"].get("suspend"):
        raise Trouble(
            f"{ResourceRef.of(body)} stays suspended by spec.suspend. Remove that from its manifest"
        )
    terminal.say(f"{ResourceRef.of(body)} is resumed")


async def _annotate(where: options.Where, named: Named, key: str, value: str | None) -> Json:
    async with where.connect() as cluster:
        body = await resource.first(cluster, where, *named)
        # The field manager is `applygate`, because Flux removes what a manager named `kubectl…` has written.
        patch = {"annotations": {key: value}}
        return await cluster.own.patch_metadata(resources.OURS[named.kind], objects.unversioned(body), patch)
