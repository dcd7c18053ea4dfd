"""The flags that several commands share. Most of them are kubectl's."""

import re
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from applygate.cli import terminal
from applygate.model import names, times

if TYPE_CHECKING:  # importing it would slow --help
    from applygate.kube.cluster import Cluster

KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig")

Kubeconfig = Annotated[
    str | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG, or ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
]
Paths = Annotated[
    list[str],
    typer.Option("--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input."),
]
# The other paths that the shell makes of `-f *.yaml`.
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
ChangeCause = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for `applygate history`.")]
LOG_LINES = 20
Logs = Annotated[
    int,
    typer.Option(metavar="LINES", min=0, help="How much of a failing container's log to show; 0 for none."),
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
    """Raise BadParameter for --revision or --max-prune without --set, and for a revision of
    a wrong length.
    """
    if max_prune is not None and set_name is None:
        raise typer.BadParameter("it needs --set", param_hint="--max-prune")
    if revision is not None and (set_name is None or not 0 < len(revision) <= 253):
        why = "it needs --set" if set_name is None else "it must have 1 to 253 characters"
        raise typer.BadParameter(why, param_hint="--revision")


def seconds(timeout: str | None) -> float | None:
    """Return the value of --timeout in seconds, or None for no limit.

    As in kubectl, a negative value is no limit.
    """
    if timeout is None:
        return None
    try:
        amount = 0.0 if timeout == "0" else times.seconds(timeout.removeprefix("-"))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--timeout") from None
    return None if amount and timeout.startswith("-") else amount


class Format(StrEnum):
    """The values of --output."""

    table = "table"
    json = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print.")]


class Where(NamedTuple):
    """The values of --kubeconfig, --context and --namespace. None stands for the default."""

    kubeconfig: str | None
    context: str | None
    namespace: str | None

    def connect(
        self, seconds: float | None = None, light: bool = False
    ) -> "AbstractAsyncContextManager[Cluster]":
        """Connect to the cluster for a command with this timeout. `light` is for one with few requests."""
        from applygate.kube import cluster, retries

        policy = retries.CommandRetries(lambda message: terminal.complain("warning", message), seconds)
        return cluster.connect(self.kubeconfig, self.context, light=light, retries=policy)

    async def namespace_in(self, cluster: "Cluster") -> str:
        """Return the namespace of the flag, or else that of the context."""
        return self.namespace or (await cluster.client.credentials.current()).namespace
