"""The flags that several commands share. Most of them are kubectl's."""

import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from applygate.cli import terminal
from applygate.model import names, times

if TYPE_CHECKING:  # importing it would slow --help
    from applygate.kube.access import WriteOptions
    from applygate.kube.cluster import Cluster

KUBECTL_FLAGS = ("-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group", "--as-uid")

Kubeconfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The file to read. Default: $KUBECONFIG, or ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="The namespace. Default: the context's."),
]
Filenames = Annotated[
    list[str] | None,
    typer.Option(
        "--filename", "-f", metavar="PATH", help="A file, a folder, a URL, or - for standard input."
    ),
]
Kustomize = Annotated[
    str | None,
    typer.Option("--kustomize", "-k", metavar="DIR", help="What your kustomize or kubectl builds."),
]


def check_not_empty(value: str | None) -> str | None:
    """Return a flag's value, or raise BadParameter if it is empty, as from an unset variable."""
    if value is not None and not value.strip():
        raise typer.BadParameter("it is empty")
    return value


Selector = Annotated[
    str | None,
    typer.Option(
        "--selector", "-l", metavar="LABELS", callback=check_not_empty, help="Such as app=web,tier!=db."
    ),
]
Recursive = Annotated[
    bool | None,
    typer.Option(
        "--recursive/--no-recursive",
        "-R",
        help="Read subfolders too. --recursive=false skips them on purpose.",
    ),
]


@dataclass(frozen=True)
class Paths:
    """The flags that name manifests. `files.read` reads them."""

    filenames: Filenames = None
    # The other paths that the shell makes of `-f *.yaml`.
    more: Annotated[list[str] | None, typer.Argument(metavar="PATH", hidden=True)] = None
    kustomize: Kustomize = None
    recursive: Recursive = None
    selector: Selector = None


HealthRules = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Checks that replace built-in health, written like healthChecks."),
]
Timeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="Such as 90s or 10m; 0 looks once. Default: no limit.")
]
ChangeCause = Annotated[
    str | None, typer.Option(metavar="TEXT", help="The reason to show in `applygate history`.")
]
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
Prune = Annotated[
    bool | None, typer.Option(help="With --set: delete what has left the files (the default), or orphan it.")
]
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


def refuse(why: str, **flags: object) -> None:
    """Raise BadParameter for the first of these flags that was given: one that is neither None nor False."""
    for name, value in flags.items():
        if value is not None and value is not False:
            raise typer.BadParameter(why, param_hint="--" + name.replace("_", "-"))


def check_set_flags(set_name: str | None, paths: Paths, revision: str | None, **of_sets: object) -> None:
    """Raise BadParameter for a set's flags without --set, for -l with it, and for a bad revision."""
    if set_name is None:
        refuse("it needs --set NAME, which records what was applied", revision=revision, **of_sets)
    else:
        refuse(WOULD_PRUNE, selector=paths.selector)
    if revision is not None and not 0 < len(revision) <= 253:
        refuse("it must have 1 to 253 characters", revision=revision)


WOULD_PRUNE = "a set would prune the objects that do not match. Give the selected objects files of their own"


class DryRun(StrEnum):
    """The values of --dry-run."""

    none = "none"
    client = "client"
    server = "server"


DryRunFlag = Annotated[
    DryRun, typer.Option(help="Change nothing. With =server, the API server checks each request.")
]
_VALIDATIONS = {"strict": "Strict", "true": "Strict", "warn": "Warn", "ignore": "Ignore", "false": "Ignore"}


@dataclass(frozen=True)
class Writing:
    """kubectl's flags that say how to write an object."""

    server_side: Annotated[
        bool, typer.Option("--server-side", help="Use server-side apply, as --set always does.")
    ] = False
    force_conflicts: Annotated[
        bool, typer.Option("--force-conflicts", help="Take fields from other managers, as --set always does.")
    ] = False
    field_manager: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --server-side. Default: kubectl.")
    ] = None
    validate: Annotated[
        str, typer.Option(metavar="strict|warn|ignore", help="What to do about an unknown field.")
    ] = "strict"

    def options(self, has_set: bool) -> "WriteOptions":
        """Return the options for the requests. Raises BadParameter for a flag that would have no effect."""
        from applygate.kube.access import WriteOptions

        if self.validate.lower() not in _VALIDATIONS:
            refuse("it must be strict, warn, ignore, true or false", validate=True)
        validation = _VALIDATIONS[self.validate.lower()]
        if has_set:
            refuse("a set has a field manager of its own", field_manager=self.field_manager)
            refuse("a set rejects unknown fields. Remove them", validate=validation != "Strict")
            return WriteOptions()
        if self.server_side:
            is_taken = self.field_manager == names.CLIENT_SIDE_MANAGER
            refuse("that is the manager of client-side applies", field_manager=is_taken)
            return WriteOptions(validation, self.field_manager or "kubectl", self.force_conflicts)
        refuse(
            "it needs --server-side", force_conflicts=self.force_conflicts, field_manager=self.field_manager
        )
        return WriteOptions(validation)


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


Output = Annotated[Format, typer.Option("--output", "-o", help="The output format.")]


@dataclass(frozen=True)
class Where:
    """The flags that say which cluster to use, and as whom. None stands for the default."""

    namespace: Namespace = None
    context: Context = None
    kubeconfig: Kubeconfig = None
    as_user: Annotated[
        str | None,
        typer.Option("--as", metavar="USER", callback=check_not_empty, help="Whom to impersonate."),
    ] = None
    as_group: Annotated[list[str] | None, typer.Option(metavar="GROUP", help="With --as. Repeatable.")] = None
    as_uid: Annotated[str | None, typer.Option(metavar="UID", help="With --as.")] = None

    def connect(self, seconds: float | None = None) -> "AbstractAsyncContextManager[Cluster]":
        """Connect to the cluster for a command with this timeout."""
        from applygate.kube import cluster, retries

        policy = retries.CommandRetries(lambda message: terminal.complain("warning", message), seconds)
        flags = {"as": self.as_user, "as-groups": self.as_group, "as-uid": self.as_uid}
        fields = {field: value for field, value in flags.items() if value}
        return cluster.connect(self.kubeconfig, self.context, light=True, retries=policy, user_fields=fields)

    async def namespace_in(self, cluster: "Cluster") -> str:
        """Return the namespace of the flag, or else that of the context."""
        return self.namespace or (await cluster.client.credentials.current()).namespace
