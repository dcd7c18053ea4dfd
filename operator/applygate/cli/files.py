"""The text behind `-f`: files, folders and standard input."""

import codecs
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from applygate.cli import terminal, unrendered
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

if TYPE_CHECKING:
    from applygate.checks import overrides

_SUFFIXES = (".yaml", ".yml", ".json")
# What Helm prints before the manifests of a chart from an OCI registry.
_PULLED = re.compile(rb"(?m)^(\xef\xbb\xbf)?Pulled: \S+\r?\nDigest: \w+:[0-9a-f]+(?=\r?$)")


def read(filenames: Iterable[str], recursive: bool) -> list[Source]:
    """Read each file, or each YAML and JSON file of a folder. `-` is standard input.

    Raises RenderError for a chart or a kustomization, with the command that renders it.
    """
    sources = []
    for filename in filenames:
        if filename == "-":
            found = [Source("standard input", _take_standard_input())]
        else:
            found = [Source(str(file), file.read_bytes()) for file in _files(Path(filename), recursive)]
        found = [Source(each.name, _without_helm_notice(each.content)) for each in found]
        # An empty pipe is a generator that failed, and going on with the rest would hide that.
        if not found or (filename == "-" and not found[0].content.strip()):
            raise RenderError("standard input is empty" if found else f"{filename} has no YAML or JSON file")
        sources += found
    return sources


def _take_standard_input() -> bytes:
    """Read all of it, and close it, so that a credential plugin does not count on it for a prompt."""
    if sys.stdin is None or sys.stdin.closed:
        raise RenderError("standard input is closed, or is given more than once")
    with sys.stdin:
        return sys.stdin.buffer.read()


def _without_helm_notice(content: bytes | str) -> bytes | str:
    """The text with those lines blank, so that the others keep their numbers."""
    if isinstance(content, str):
        return content
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell saves it
        try:
            content = content.decode("UTF-16").encode()
        except UnicodeError:
            return content
    return _PULLED.sub(b"\n", content)


def health_rules(filename: str | None) -> "tuple[overrides.Rule, ...]":
    """The rules of `--health-rules`. Without the flag there are none."""
    from applygate.checks import overrides  # slow to import, and `pack` has no use for it

    return () if filename is None else overrides.read(Source(filename, Path(filename).read_bytes()))


def _files(path: Path, recursive: bool) -> Iterator[Path]:
    """Yield a file, or a folder's YAML and JSON files in name order, and warn of each folder skipped."""
    if explanation := unrendered.explain(path):
        raise RenderError(explanation)
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):  # .git, editors' leftovers, and macOS's ._ files
            continue
        if not child.is_dir():
            if child.suffix.lower() in _SUFFIXES:
                yield from _files(child, recursive)
        elif recursive and not child.is_symlink():
            yield from _files(child, recursive)
        else:
            why = "it is a link" if recursive else "add -R to read subfolders"
            terminal.complain("warning", f"skipped {child}: {unrendered.explain(child) or why}")
