"""`applygate pack`."""

from typing import Annotated

import typer

from applygate.cli import options, terminal


def pack(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The ManifestSet's name.")],
    filenames: options.Paths,
    more: options.MorePaths = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For the set and its sources.")
    ] = None,
    service_account: Annotated[str | None, typer.Option(help="The account that the set acts as.")] = None,
    revision: Annotated[str | None, typer.Option(help="Free text that names the release.")] = None,
    recursive: options.Recursive = False,
    server_side: Annotated[
        bool, typer.Option("--server-side", help="Allow larger parts, for `kubectl apply --server-side`.")
    ] = False,
) -> None:
    """Print files as a ManifestSet, with any sources that it needs."""
    from applygate.cli import files
    from applygate.plan import annotations, other_tools
    from applygate.render import packing, reading, writing

    read = reading.read([], files.read([*filenames, *(more or ())], recursive))
    packed = packing.pack_objects(name, read, namespace, service_account, revision, server_side)
    planned, hooks = annotations.without_other_hooks(read)
    for warning in hooks + other_tools.warnings(planned):
        terminal.complain("warning", warning)
    terminal.emit(writing.to_yaml(packed))
