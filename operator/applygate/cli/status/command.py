"""`applygate status` and `applygate wait`."""

from typing import Annotated

import typer

from applygate.cli import options, subjects
from applygate.cli.options import Format

Subject = Annotated[list[str], typer.Argument(metavar="KIND/NAME", hidden=True)]


def status(
    subject: Annotated[list[str] | None, typer.Argument(metavar="KIND/NAME", hidden=True)] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on showing changes.")] = False,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="With --watch, JSON is one line for each change.")
    ] = Format.table,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="With no name, show every namespace.")
    ] = False,
    full: options.Full = False,
) -> None:
    """Show a set's objects or a gate's checks, or all sets and gates.

    KIND/NAME is like mset/shop or gate/database; failures come first. With no name, root causes come first,
    with what waits for each beneath it.
    """
    named = subjects.one(subject) if subject else None
    if named and all_namespaces:
        raise typer.BadParameter("it cannot be used with a name", param_hint="--all-namespaces")
    if watch and not named:
        raise typer.BadParameter("it needs mset/NAME or gate/NAME", param_hint="--watch")

    import asyncio

    from applygate.cli.status import follow, listing

    where, as_json = options.Where(kubeconfig, context, namespace), output == Format.json
    if named:
        asyncio.run(follow.status(where, *named, watch=watch, as_json=as_json, full=full))
    else:
        asyncio.run(listing.status(where, all_namespaces, as_json=as_json, full=full))


def wait(
    subject: Subject,
    timeout: options.Timeout = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    revision: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The spec.revision to wait for. Default: the current release."),
    ] = None,
    full: options.Full = False,
) -> None:
    """Wait for sets and gates to be Ready; fail once one cannot be.

    KIND/NAME is like mset/shop or gate/database.

    Exit code: 0 all are Ready; 1 one is Stalled, superseded, rolled back or deleted, what it waits for is
    Stalled, or time is out; 2 trouble.
    """
    named, seconds = subjects.sets_and_gates(subject), options.seconds(timeout)
    if revision == "":  # as from an unset variable; it would be waited for in vain
        raise typer.BadParameter("it is empty", param_hint="--revision")

    import asyncio

    from applygate.cli.status import waiting

    where = options.Where(kubeconfig, context, namespace)
    raise typer.Exit(asyncio.run(waiting.wait(where, named, seconds, revision, full)))
