"""`applygate history` and `applygate rollback`."""

from typing import Annotated

import typer

from applygate.cli import options, subjects

_Set = Annotated[list[str], typer.Argument(metavar="mset/NAME", hidden=True)]


def history(
    subject: _Set,
    output: options.Output = options.Format.table,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List a set's releases, newest first, and say which one runs."""
    name = subjects.one_set(subject)

    import asyncio

    from applygate.cli.releases import history

    where = options.Where(kubeconfig, context, namespace)
    asyncio.run(history.show(where, name, as_json=output == options.Format.json))


def rollback(
    subject: _Set,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="REVISION|NUMBER",
            help="A release of `applygate history`; revision=2 or number=2 if it could be either. "
            "Default: the last good one before the current.",
        ),
    ] = None,
    timeout: options.Timeout = None,
    full: options.Full = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Go back to an earlier release, and wait until it is healthy.

    The spec is not edited, and the set's next release ends the rollback.

    Exit code: 0 that release is applied and healthy; 1 the rollback failed, was ended or ran out of time;
    2 it was refused, or trouble.
    """
    name = subjects.one_set(subject)
    seconds = options.seconds(timeout)

    import asyncio

    from applygate.cli.releases import rollback

    where = options.Where(kubeconfig, context, namespace)
    raise typer.Exit(asyncio.run(rollback.roll_back(where, name, to, seconds, full)))
