"""`applygate status`."""

from typing import Annotated

import typer

from applygate.cli import options, subjects
from applygate.cli.options import Format


def status(
    subject: Annotated[list[str] | None, typer.Argument(metavar="KIND/NAME", hidden=True)] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on showing changes.")] = False,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="With --watch, JSON is one line for each change.")
    ] = Format.table,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="With no name, show every namespace.")
    ] = False,
    full: options.Full = False,
    set_name: options.SetName = None,
    *,
    where: options.Where,
) -> None:
    """Show a set's objects or a gate's checks, or all sets and gates.

    KIND/NAME is like mset/shop or gate/database; failures come first. With no name, root causes come first,
    with what waits for each beneath it. With --set, it shows what `apply --set` has applied.
    """
    if set_name and (subject or all_namespaces or watch):
        raise typer.BadParameter("it cannot be used with a name, -A or --watch", param_hint="--set")
    named = subjects.one(subject) if subject else None
    if named and all_namespaces:
        raise typer.BadParameter("it cannot be used with a name", param_hint="--all-namespaces")
    if watch and not named:
        raise typer.BadParameter("it needs mset/NAME or gate/NAME", param_hint="--watch")

    import asyncio

    as_json = output == Format.json
    if set_name:
        from applygate.cli.apply import records

        asyncio.run(records.show(where, set_name, as_json, full))
    elif named:
        from applygate.cli.status import resource

        asyncio.run(resource.show(where, *named, watch=watch, as_json=as_json, full=full))
    else:
        from applygate.cli.status import overview

        asyncio.run(overview.show(where, all_namespaces, as_json=as_json, full=full))
