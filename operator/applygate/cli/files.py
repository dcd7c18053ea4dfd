"""The text behind `-f`: files, folders and standard input."""

import codecs
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from applygate.cli import terminal, unrendered
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

if TYPE_CHECKING:
    from applygate.checks.health import overrides

_SUFFIXES = (".yaml", ".yml", ".json")
# What Helm prints before the manifests of a chart from an OCI registry.
_PULLED = re.compile(rb"(?m)^(\xef\xbb\xbf)?Pulled: \S+\r?\nDigest: \w+:[0-9a-f]+(?=\r?$)")


class Input(NamedTuple):
    """What `-f` names."""

    sources: list[Source]
    skipped: list[str]  # a sentence on each folder with manifests that was skipped, unless on purpose


def read(filenames: Sequence[str], recursive: bool | None) -> Input:
    """Read each file, or each YAML and JSON file of a folder. `-` is standard input.

    `recursive` is None without the flag.
    Raises RenderError for a chart or a kustomization, with the command that renders it.
    """
    sources: list[Source] = []
    skipped: list[Path] = []
    for filename in filenames:
        if filename == "-":
            found = [Source("standard input", _take_standard_input())]
        else:
            found = [
                Source(str(file), file.read_bytes())
                for file in _files(Path(filename), bool(recursive), skipped)
            ]
        found = [Source(each.name, _without_helm_notice(each.content)) for each in found]
        # An empty pipe is a generator that failed, and going on with the rest would hide that.
        if not found or (filename == "-" and not found[0].content.strip()):
            raise RenderError("standard input is empty" if found else f"{filename} has no YAML or JSON file")
        sources += found
    read_files = {Path(each.name).resolve() for each in sources}
    gaps = []
    if recursive is not False:
        for folder in skipped:
            if any(file.resolve() not in read_files and _has_manifests(file) for file in _all_files(folder)):
                way_out = (
                    "Name it with -f" if recursive else "Add -R to read it, or --recursive=false to skip it"
                )
                what = "link" if folder.is_symlink() else "folder"
                gaps.append(f"the {what} {folder} has manifests, and is skipped. {way_out}")
                terminal.complain("warning", ". ".join(filter(None, (gaps[-1], unrendered.explain(folder)))))
    return Input(sources, gaps)


def _all_files(folder: Path) -> Iterator[Path]:
    """Yield the YAML and JSON files at any depth of a folder, and of the folders that it links to."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (file for file in files if file.suffix.lower() in _SUFFIXES)


def _has_manifests(file: Path) -> bool:
    """Whether a file seems to hold objects, unlike a chart's values. One that cannot be read may."""
    try:
        content = file.read_bytes().replace(b"\0", b"")  # which makes ASCII of UTF-16
    except OSError:
        return True
    return b"apiVersion" in content and b"kind" in content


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
    from applygate.checks.health import overrides

    return () if filename is None else overrides.read(Source(filename, Path(filename).read_bytes()))


def _files(path: Path, recursive: bool, skipped: list[Path]) -> Iterator[Path]:
    """Yield a file, or a folder's YAML and JSON files in name order. Folders left out go into `skipped`."""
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
                yield from _files(child, recursive, skipped)
        elif recursive and not child.is_symlink():
            yield from _files(child, recursive, skipped)
        else:
            skipped.append(child)
