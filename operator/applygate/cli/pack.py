"""`applygate pack`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from applygate.cli import terminal

_SUFFIXES = (".yaml", ".yml", ".json")


def pack(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The ManifestSet's name.")],
    filenames: Annotated[
        list[str],
        typer.Option("--filename", "-f", metavar="PATH", help="A file, a folder, or - for standard input."),
    ],
    more: Annotated[list[str] | None, typer.Argument(metavar="PATH", hidden=True)] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For the set and its sources.")
    ] = None,
    service_account: Annotated[str | None, typer.Option(help="The account that the set acts as.")] = None,
    revision: Annotated[str | None, typer.Option(help="Free text that names the release.")] = None,
    recursive: Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")] = False,
    server_side: Annotated[
        bool, typer.Option("--server-side", help="Allow larger parts, for `kubectl apply --server-side`.")
    ] = False,
) -> None:
    """Print files as a ManifestSet, with any sources that it needs."""
    from applygate.plan import annotations, other_tools
    from applygate.render import errors, manifests, packing, reading, writing

    sources = []
    # `more` is the rest of what the shell makes of `-f *.yaml`.
    for filename in [*filenames, *(more or ())]:
        if filename == "-":
            found = [manifests.Source("standard input", sys.stdin.buffer.read())]
        else:
            files = _files(Path(filename), recursive)
            found = [manifests.Source(str(file), file.read_bytes()) for file in files]
        # An empty pipe is a generator that failed, and packing the rest would prune its objects.
        if not found or (filename == "-" and not found[0].content.strip()):
            problem = "standard input is empty" if found else f"{filename} has no YAML or JSON file"
            raise errors.RenderError(problem)
        sources += found
    read = reading.read([], sources)
    packed = packing.pack_objects(name, read, namespace, service_account, revision, server_side)
    planned, hooks = annotations.without_other_hooks(read)
    for warning in hooks + other_tools.warnings(planned):
        terminal.complain("warning", warning)
    terminal.emit(writing.to_yaml(packed))


def _files(path: Path, recursive: bool) -> Iterator[Path]:
    """Yield a file, or a folder's YAML and JSON files in name order, and warn of each folder skipped."""
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):  # .git, editors' leftovers, and macOS's ._ files
            continue
        if not child.is_dir():
            if child.suffix.lower() in _SUFFIXES:
                yield child
        elif recursive and not child.is_symlink():
            yield from _files(child, recursive)
        else:
            why = "it is a link" if recursive else "add -R to read subfolders"
            terminal.complain("warning", f"skipped {child}: {why}")
