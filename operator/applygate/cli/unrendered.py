"""Recognises a Helm chart or a kustomization among the files of `-f`, and says how to render it."""

import re
import shlex
from pathlib import Path

_CHART = "Chart.yaml"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_GROUP = re.compile(rb"""(?m)^(?:\xef\xbb\xbf)?["']?apiVersion["']?:\s*["']?([\w.-]+)/""")
_THEN = "and pipe that into this command with -f -"


def explain(path: Path) -> str | None:
    """Say what a folder or a file is, and how to render it. None means that it can be read as it is."""
    if path.is_dir():
        return next(filter(None, (_explain_marker(path / name) for name in (_CHART, *_KUSTOMIZATIONS))), None)
    return _explain_marker(path) or _explain_template(path)


def _explain_marker(file: Path) -> str | None:
    """Explain the file that makes its folder a chart or a kustomization."""
    if file.name not in (_CHART, *_KUSTOMIZATIONS) or not file.is_file():
        return None
    # Flux's Kustomization is an object like any other, and is often in a file of this name.
    if set(_GROUP.findall(file.read_bytes())) - {b"kustomize.config.k8s.io"}:
        return None
    if file.name == _CHART:
        return _explain_chart(file.parent)
    command = f"kubectl kustomize {shlex.quote(file.parent.as_posix())}"
    return f"{file.parent} is a kustomization, not plain manifests. Render it with `{command}`, {_THEN}"


def _explain_template(file: Path) -> str | None:
    for folder in file.parents:
        if folder.name == "templates" and (folder.parent / _CHART).is_file() and b"{{" in file.read_bytes():
            return _explain_chart(folder.parent)
    return None


def _explain_chart(folder: Path) -> str:
    command = f"helm template NAME {shlex.quote(folder.as_posix())} --include-crds"
    return f"{folder} is a Helm chart, not plain manifests. Render it with `{command}`, {_THEN}"
