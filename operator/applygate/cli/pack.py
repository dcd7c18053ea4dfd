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
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A ManifestSet that gives the rest of the set. Flags overrule it."),
    ] = None,
) -> None:
    """Print files as a ManifestSet, with any sources that it needs."""
    from applygate.cli import files
    from applygate.model.objects import Json
    from applygate.plan import hooks, other_tools
    from applygate.render import packing, reading, targets, writing

    rest: Json = {"metadata": {}, "spec": {}}
    if base is not None:
        from applygate.cli import bases  # slow to import

        rest = bases.read(base, name)
    flags = {"serviceAccountName": service_account, "revision": revision}
    spec = rest["spec"] | {field: value for field, value in flags.items() if value is not None}
    metadata = rest["metadata"] | ({} if namespace is None else {"namespace": namespace})
    read = reading.read([], files.read([*filenames, *(more or ())], recursive))

    enabled = spec.get("helmHooks", ())
    planned, unused = hooks.without_unused(read, enabled)
    applied = [each for each in planned if not other_tools.why_left_out(each.body)]
    home = spec.get("targetNamespace") or metadata.get("namespace", "")
    hooks.place(applied, home, targets.presumed_namespaced, enabled)  # refuses an object that is there twice
    packed = packing.pack_into({"name": name} | metadata, spec, read, server_side)
    for warning in unused + other_tools.warnings(planned):
        terminal.complain("warning", warning)
    terminal.emit(writing.to_yaml(packed))
