"""Reads the manifests that `-f`, `-k` and `-l` name, for every command."""

import codecs
import glob
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from applygate.cli import options, terminal
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

if TYPE_CHECKING:
    from applygate.checks.health import overrides

_SUFFIXES = (".yaml", ".yml", ".json")
# The lines that Helm prints before the manifests of a chart from an OCI registry.
_PULLED = re.compile(rb"(?m)^(\xef\xbb\xbf)?Pulled: \S+\r?\nDigest: \w+:[0-9a-f]+(?=\r?$)")

_URL = re.compile(r"https?://")
# Not the field's entry in a CRD's schema, which has a map as its value.
_GENERATE_NAME = re.compile(rb"""generateName["']? *: *[^\s{]""")

_CHART = "Chart.yaml"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_GROUP = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?["']?apiVersion["']?:\s*["']?([\w.-]+)/""")
_THEN = "and pipe that into this command with -f -"


class Input(NamedTuple):
    """The contents of the paths of `-f`."""

    sources: list[Source]
    skipped: list[str]  # a sentence about each skipped folder of manifests, unless skipped on purpose


def read(paths: options.Paths, name_seed: str | None = None) -> Input:
    """Read the manifests that the flags name. Raises RenderError.

    An object with a generateName gets a name that follows from the object and `name_seed`, if given.
    """
    if paths.kustomize is None and not paths.filenames:
        raise RenderError("name the manifests with -f PATH or -k DIR")
    if paths.kustomize is not None and (paths.filenames or paths.more or paths.recursive):
        raise RenderError("-k takes one folder, and cannot be used with -f or -R")
    if paths.kustomize is None:
        given = [*(paths.filenames or ()), *(paths.more or ())]
        found = _read_paths([path for each in given for path in _expand(each)], paths.recursive)
    else:
        found = Input([_kustomize(paths.kustomize)], [])

    def needs_rewrite(source: Source) -> bool:
        content = source.content if isinstance(source.content, bytes) else source.content.encode()
        return bool(paths.selector or (name_seed is not None and _GENERATE_NAME.search(content)))

    if not any(map(needs_rewrite, found.sources)):
        return found
    from applygate.render import selecting

    rewrite = selecting.rewriter(paths.selector, name_seed)
    return found._replace(sources=[rewrite(each) if needs_rewrite(each) else each for each in found.sources])


def _expand(filename: str) -> list[str]:
    """Return the paths in one value of -f. As in kubectl, it may be a list with commas, or a pattern."""
    if not filename:  # as from an unset variable; Path would take it for the working directory
        raise RenderError("-f has an empty path")
    if _URL.match(filename) or os.path.lexists(filename):
        return [filename]
    if "," in filename:
        return [path for each in filename.split(",") for path in _expand(each)]
    return sorted(glob.glob(filename)) or [filename]


def _kustomize(folder: str) -> Source:
    """Build a kustomization with the user's kustomize or kubectl, which prints its own errors."""
    import shutil
    import subprocess

    if not folder:
        raise RenderError("-k has an empty path")
    for program, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if path := shutil.which(program):
            done = subprocess.run(
                [path, verb, "--", folder], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
            )
            if done.returncode:
                raise RenderError(f"`{program} {verb}` exited with {done.returncode}")
            return Source(f"the output of `{program} {verb}`", done.stdout)
    raise RenderError("-k needs kustomize or kubectl on the PATH")


def _read_paths(filenames: list[str], recursive: bool | None) -> Input:
    """Read each URL or file, or each YAML and JSON file of a folder. `-` is standard input.

    Raises RenderError for a chart or a kustomization, with the command that renders it.
    """
    sources: list[Source] = []
    skipped: list[Path] = []
    for filename in filenames:
        if filename == "-":
            found = [Source("standard input", _take_standard_input())]
        elif _URL.match(filename):
            from applygate.cli import download

            found = [download.fetch(filename)]
        else:
            found = [
                Source(str(file), file.read_bytes())
                for file in _files(Path(filename), bool(recursive), skipped)
            ]
        found = [Source(each.name, _without_helm_notice(each.content)) for each in found]
        # An empty pipe means that a generator has failed, which going on with the other files would hide.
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
                terminal.complain("warning", ". ".join(filter(None, (gaps[-1], _explain_unrendered(folder)))))
    return Input(sources, gaps)


def _all_files(folder: Path) -> Iterator[Path]:
    """Yield the YAML and JSON files at any depth of a folder, following links."""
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
    """Return whether a file seems to hold objects, unlike a chart's values.

    An unreadable file counts as such.
    """
    try:
        content = file.read_bytes().replace(b"\0", b"")  # turns UTF-16 into ASCII
    except OSError:
        return True
    return b"apiVersion" in content and b"kind" in content


def _take_standard_input() -> bytes:
    """Read all of standard input and close it, so that a credential plugin does not try to prompt on it."""
    if sys.stdin is None or sys.stdin.closed:
        raise RenderError("standard input is closed, or is given more than once")
    with sys.stdin:
        return sys.stdin.buffer.read()


def _without_helm_notice(content: bytes | str) -> bytes | str:
    """Blank out Helm's "Pulled:" lines, so that the other lines keep their numbers."""
    if isinstance(content, str):
        return content
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell saves it
        try:
            content = content.decode("UTF-16").encode()
        except UnicodeError:
            return content
    return _PULLED.sub(b"\n", content)


def health_rules(filename: str | None) -> "tuple[overrides.HealthRule, ...]":
    """Return the rules of `--health-rules`, which are empty without the flag."""
    from applygate.checks.health import overrides

    return () if filename is None else overrides.read(Source(filename, Path(filename).read_bytes()))


def _files(path: Path, recursive: bool, skipped: list[Path]) -> Iterator[Path]:
    """Yield a file, or a folder's YAML and JSON files in name order.

    Skipped subfolders are added to `skipped`.
    """
    if explanation := _explain_unrendered(path):
        raise RenderError(explanation)
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.name.startswith("."):  # .git, editors' backups, and macOS's ._ files
            continue
        if not child.is_dir():
            if child.suffix.lower() in _SUFFIXES:
                yield from _files(child, recursive, skipped)
        elif recursive and not child.is_symlink():
            yield from _files(child, recursive, skipped)
        else:
            skipped.append(child)


def _explain_unrendered(path: Path) -> str | None:
    """Say that a path is a Helm chart or a kustomization, and how to render it. None for plain manifests."""
    if path.is_dir():
        return next(filter(None, (_explain_marker(path / name) for name in (_CHART, *_KUSTOMIZATIONS))), None)
    return _explain_marker(path) or _explain_template(path)


def _explain_marker(file: Path) -> str | None:
    """Explain a Chart.yaml or a kustomization.yaml."""
    if file.name not in (_CHART, *_KUSTOMIZATIONS) or not file.is_file():
        return None
    # Flux's Kustomization is an ordinary object, and is often in a file of this name.
    if set(_GROUP.findall(file.read_bytes())) - {b"kustomize.config.k8s.io"}:
        return None
    if file.name == _CHART:
        return _explain_chart(file.parent)
    command = f"kubectl kustomize {shlex.quote(file.parent.as_posix())}"
    way_out = f"Use -k, or render it with `{command}`, {_THEN}"
    return f"{file.parent} is a kustomization, not plain manifests. {way_out}"


def _explain_template(file: Path) -> str | None:
    for folder in file.parents:
        if folder.name == "templates" and (folder.parent / _CHART).is_file() and b"{{" in file.read_bytes():
            return _explain_chart(folder.parent)
    return None


def _explain_chart(folder: Path) -> str:
    command = f"helm template NAME {shlex.quote(folder.as_posix())} --include-crds"
    return f"{folder} is a Helm chart, not plain manifests. Render it with `{command}`, {_THEN}"
