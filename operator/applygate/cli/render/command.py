"""`applygate render`."""

from enum import StrEnum
from typing import Annotated

import typer

from applygate.cli import options, terminal


class Format(StrEnum):
    yaml = "yaml"
    json = "json"


def render(
    filenames: options.SetFiles,
    output: Annotated[Format, typer.Option("--output", "-o", help="JSON is one List.")] = Format.yaml,
    offline: Annotated[bool, typer.Option("--offline", help="Contact no cluster.")] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print the objects that a set would apply.

    Sources come from the same file, else from the cluster. Without a cluster it prints the same objects,
    or says what it needs one for. Secrets are printed as they are.
    """
    import asyncio
    import json

    from applygate.cli import setfiles
    from applygate.cli.render import objects
    from applygate.render import writing

    where = options.Where(kubeconfig, context, namespace)
    bodies = asyncio.run(objects.bodies(setfiles.read(filenames), where, offline))
    if output == Format.json:
        terminal.emit(json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies}, indent=2) + "\n")
    else:
        terminal.emit(writing.to_yaml(bodies))
