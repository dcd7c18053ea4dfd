"""`applygate pack`."""

from typing import Annotated

import typer

from applygate.cli import exits, options, terminal


def pack(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The ManifestSet's name.")],
    paths: options.Paths,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For the set and its sources.")
    ] = None,
    service_account: Annotated[str | None, typer.Option(help="The account that the set acts as.")] = None,
    revision: Annotated[str | None, typer.Option(help="Free text that names the release.")] = None,
    server_side: Annotated[
        bool, typer.Option("--server-side", help="Allow larger parts, for `kubectl apply --server-side`.")
    ] = False,
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A ManifestSet that gives the rest of the set. Flags overrule it."),
    ] = None,
    adopt: options.Adopt = False,
    max_prune: options.MaxPrune = None,
    change_cause: options.ChangeCause = None,
) -> None:
    """Print files as a ManifestSet, with any sources that it needs."""
    options.refuse(options.WOULD_PRUNE, selector=paths.selector)

    from applygate.cli import files
    from applygate.model import names, text
    from applygate.model.objects import Json
    from applygate.plan import annotations, hooks, other_tools
    from applygate.render import packing, reading, targets, writing

    rest: Json = {"metadata": {}, "spec": {}}
    if base is not None:
        from applygate.cli import setfiles

        rest = setfiles.read_base(base, name)
    flags: Json = {"serviceAccountName": service_account, "revision": revision, "adopt": adopt or None}
    flags["maxPrune"] = int(max_prune) if max_prune and max_prune.isdecimal() else max_prune
    spec = rest["spec"] | {field: value for field, value in flags.items() if value is not None}
    metadata = rest["metadata"] | ({} if namespace is None else {"namespace": namespace})
    if change_cause:
        metadata["annotations"] = (metadata.get("annotations") or {}) | {names.CHANGE_CAUSE: change_cause}
    sources, gaps = files.read(paths, name_seed=spec.get("revision") or "")
    blank: list[str] = []
    read = reading.read([], sources, blank.append)
    gaps += map(reading.describe_blank, blank)
    if gaps:
        raise exits.Trouble(
            f"the input seems incomplete, and the set would prune what it lacks: {text.some(gaps)}"
        )
    enabled = hooks.enabled_by(spec.get("helmHooks"))
    planned, unused = hooks.without_unused(list(map(other_tools.translate, read)), enabled)
    applied = [each for each in planned if not other_tools.why_left_out(each.body)]
    annotations.refuse_unknown_keys(applied)
    home = spec.get("targetNamespace") or metadata.get("namespace", "")
    placed = hooks.place(applied, home, targets.presumed_namespaced, enabled)  # also rejects duplicates
    hooks.refuse_twins(placed, hooks.DELETE_EVENTS, enabled)
    packed = packing.pack({"name": name} | metadata, spec, read, server_side)
    for warning in unused + other_tools.warnings(planned):
        terminal.complain("warning", warning)
    terminal.emit(writing.to_yaml(packed))
