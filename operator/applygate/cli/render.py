"""`applygate render`."""

from enum import StrEnum
from typing import Annotated

import typer

from applygate.cli import options, terminal


class Format(StrEnum):
    yaml = "yaml"
    json = "json"


def render(
    paths: options.Paths,
    output: Annotated[Format, typer.Option("--output", "-o", help="JSON is one List.")] = Format.yaml,
    offline: Annotated[bool, typer.Option("--offline", help="Contact no cluster.")] = False,
    *,
    where: options.Where,
) -> None:
    """Print the objects that a set would apply.

    Sources come from the same files, else from the cluster. Without a cluster it prints the same objects,
    or says what it needs one for. Secrets are printed as they are.
    """
    import asyncio

    from applygate.cli import building, setfiles
    from applygate.render import writing

    manifests = setfiles.read(paths)
    bodies = asyncio.run(building.render(manifests, where, offline))
    if output == Format.json:
        terminal.emit_json({"apiVersion": "v1", "kind": "List", "items": bodies})
    else:
        terminal.emit(writing.to_yaml(bodies))
