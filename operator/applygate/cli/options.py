"""The flags that several commands share, most of them kubectl's."""

from typing import Annotated, NamedTuple

import typer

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


class Where(NamedTuple):
    """The cluster and the namespace that the flags choose. None stands for the default."""

    kubeconfig: str | None
    context: str | None
    namespace: str | None
