"""`applygate status` and `applygate wait`."""

from typing import Annotated, NamedTuple

import typer

from applygate.cli import options
from applygate.cli.options import Format
from applygate.model import names, times

_KINDS = {
    spelling: kind
    for kind, short in ((names.SET_KIND, "mset"), (names.GATE_KIND, "gate"))
    for word in (kind.lower(), names.PLURALS[kind], short, f"{short}s")
    for spelling in (word, f"{word}.{names.GROUP}", f"{word}.{names.VERSION}.{names.GROUP}")
}

Subject = Annotated[list[str], typer.Argument(metavar="KIND/NAME", hidden=True)]


class _Target(NamedTuple):
    kind: str
    name: str


def status(
    subject: Subject,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Go on showing changes.")] = False,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="With --watch, JSON is one line for each change.")
    ] = Format.table,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show a set's objects or a gate's checks, failures first.

    KIND/NAME is like mset/shop or gate/database.
    """
    kind, name = _parse_subject(subject)

    import asyncio

    from applygate.cli.status import follow

    where = options.Where(kubeconfig, context, namespace)
    asyncio.run(follow.status(where, kind, name, watch=watch, as_json=output == Format.json))


def wait(
    subject: Subject,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Such as 90s or 10m; 0 looks once. Default: no limit."),
    ] = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Wait for a set or a gate to be Ready; fail once it is Stalled.

    KIND/NAME is like mset/shop or gate/database.

    Exit code: 0 Ready for its current generation; 1 Stalled, deleted or out of time; 2 trouble.
    """
    kind, name = _parse_subject(subject)
    try:
        seconds = None if timeout is None else 0.0 if timeout == "0" else times.seconds(timeout)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None

    import asyncio

    from applygate.cli.status import follow

    raise typer.Exit(
        asyncio.run(follow.wait(options.Where(kubeconfig, context, namespace), kind, name, seconds))
    )


def _parse_subject(words: list[str]) -> _Target:
    whole = "/".join(words)  # kubectl takes `KIND NAME` too
    kind, _, name = whole.partition("/")
    if kind.lower() not in _KINDS or not name or "/" in name:
        raise typer.BadParameter(f"{' '.join(words)!r} is not mset/NAME or gate/NAME", param_hint="KIND/NAME")
    return _Target(_KINDS[kind.lower()], name)
