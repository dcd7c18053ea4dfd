"""The flags that several commands share, most of them kubectl's."""

import re
from enum import StrEnum
from typing import Annotated, NamedTuple

import typer

from applygate.model import names, times

KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")

Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
]
SetFiles = Annotated[
    list[str],
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="A file with a ManifestSet and any of its sources, or - for standard input. Repeatable.",
    ),
]
Paths = Annotated[
    list[str],
    typer.Option("--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input."),
]
# The rest of what the shell makes of `-f *.yaml`.
MorePaths = Annotated[list[str] | None, typer.Argument(metavar="PATH", hidden=True)]
Recursive = Annotated[
    bool | None,
    typer.Option(
        "--recursive/--no-recursive",
        "-R",
        help="Read subfolders too. --recursive=false skips them on purpose.",
    ),
]
HealthRules = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Checks that replace built-in health, written like healthChecks."),
]
Timeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Such as 90s or 10m; 0 looks once. Default: no limit.")
]
Full = Annotated[bool, typer.Option("--full", help="Show every row of a long table.")]


def check_set_name(name: str | None) -> str | None:
    """Return the value of --set, or raise BadParameter unless a ManifestSet could have that name."""
    most = names.LONGEST_COMMAND_SET
    if name is not None and not (len(name) <= most and re.fullmatch(names.SUBDOMAIN, name)):
        raise typer.BadParameter(f"{name!r} is not a name of up to {most} lowercase letters, digits, - and .")
    return name


SetName = Annotated[
    str | None,
    typer.Option(
        "--set", metavar="NAME", callback=check_set_name, help="The set whose inventory lists the objects."
    ),
]
SetRevision = Annotated[
    str | None,
    typer.Option("--revision", metavar="TEXT", help="With --set: free text that names the release."),
]
Prune = Annotated[bool, typer.Option(help="With --set: delete what has left the files, or else release it.")]
Adopt = Annotated[bool, typer.Option("--adopt", help="Take over objects that someone else has made.")]


def _check_max_prune(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(names.SHARE_OR_NUMBER, value):
        raise typer.BadParameter(f"{value!r} is neither a share such as 75% nor a number")
    return value


MaxPrune = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE|NUMBER",
        callback=_check_max_prune,
        help="How much of a set a release may delete. Default: 50%.",
    ),
]


def check_needs_set(set_name: str | None, revision: str | None, max_prune: str | None = None) -> None:
    """Raise BadParameter for a --revision that cannot be stored, or a --max-prune with nothing to prune."""
    if max_prune is not None and set_name is None:
        raise typer.BadParameter("it needs --set", param_hint="--max-prune")
    if revision is not None and (set_name is None or not 0 < len(revision) <= 253):
        why = "it needs --set" if set_name is None else "it must have 1 to 253 characters"
        raise typer.BadParameter(why, param_hint="--revision")


def seconds(timeout: str | None) -> float | None:
    """The value of --timeout in seconds, or None for no limit. A negative one is no limit either."""
    if timeout is None:
        return None
    try:
        amount = 0.0 if timeout == "0" else times.seconds(timeout.removeprefix("-"))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None
    return None if amount and timeout.startswith("-") else amount  # as in kubectl


class Format(StrEnum):
    """How a command prints what it has found."""

    table = "table"
    json = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print.")]


class Where(NamedTuple):
    """The cluster and the namespace that the flags choose. None stands for the default."""

    kubeconfig: str | None
    context: str | None
    namespace: str | None
