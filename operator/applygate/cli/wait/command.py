"""`applygate wait`."""

from typing import Annotated

import typer

from applygate.cli import options, subjects

Subject = Annotated[list[str], typer.Argument(metavar="KIND/NAME", hidden=True)]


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

    from applygate.cli.wait import ready

    where = options.Where(kubeconfig, context, namespace)
    raise typer.Exit(asyncio.run(ready.wait(where, named, seconds, revision, full)))
