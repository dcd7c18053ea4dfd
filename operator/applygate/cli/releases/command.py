"""`applygate history`, `rollback`, `retry`, `suspend` and `resume`."""

from typing import Annotated

import typer

from applygate.cli import options, subjects

_Set = Annotated[list[str], typer.Argument(metavar="mset/NAME", hidden=True)]


def history(
    subject: Annotated[list[str] | None, typer.Argument(metavar="mset/NAME", hidden=True)] = None,
    release: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="Show what this release created, changed and pruned.")
    ] = None,
    set_name: options.SetName = None,
    output: options.Output = options.Format.table,
    *,
    where: options.Where,
) -> None:
    """List a set's releases, newest first, and say which one runs."""
    if bool(subject) == bool(set_name):
        raise typer.BadParameter("name one set, as mset/NAME or with --set", param_hint="mset/NAME")
    name = set_name or subjects.one_set(subject or ())

    import asyncio

    from applygate.cli.releases import history

    read = history.of_command_set if set_name else history.of_manifest_set
    history.show(asyncio.run(read(where, name)), release, as_json=output == options.Format.json)


def rollback(
    subject: _Set,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="REVISION|NUMBER",
            help="A release of `applygate history`; revision=2 or number=2 if it could be either. "
            "Default: the last good release whose objects differ from those that run.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what the rollback would change, and would leave.")
    ] = False,
    change_cause: options.ChangeCause = None,
    timeout: options.Timeout = None,
    logs: options.Logs = options.LOG_LINES,
    full: options.Full = False,
    *,
    where: options.Where,
) -> None:
    """Go back to an earlier release, and wait until it is healthy.

    The spec is not edited. The rollback holds until a release has other objects, or until `applygate retry`.

    Exit code: 0 that release is applied and healthy; 1 the rollback failed, was ended or ran out of time;
    2 it was refused, or trouble.
    """
    name = subjects.one_set(subject)
    seconds = options.seconds(timeout)

    import asyncio

    from applygate.cli.releases import rollback

    if dry_run:
        asyncio.run(rollback.show_preview(where, name, to, seconds))
        return
    raise typer.Exit(asyncio.run(rollback.roll_back(where, name, to, change_cause, seconds, full, logs)))


def retry(
    subject: _Set,
    *,
    where: options.Where,
) -> None:
    """Make a set try its release again, or re-arm a gate.

    Failed Jobs run again, drift is repaired, and a rollback ends. Follow it with `applygate wait`.
    """
    named = subjects.one(subject)

    import asyncio

    from applygate.cli.releases import annotate

    asyncio.run(annotate.retry(where, named))


def suspend(
    subject: _Set,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown in the set's status.")] = None,
    *,
    where: options.Where,
) -> None:
    """Stop a set from writing to its objects, so that you can repair them by hand."""
    name = subjects.one_set(subject)

    import asyncio

    from applygate.cli.releases import annotate

    asyncio.run(annotate.suspend(where, name, reason))


def resume(
    subject: _Set,
    *,
    where: options.Where,
) -> None:
    """Let a suspended set write again. It then repairs what was changed by hand."""
    name = subjects.one_set(subject)

    import asyncio

    from applygate.cli.releases import annotate

    asyncio.run(annotate.resume(where, name))
