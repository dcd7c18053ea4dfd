"""Replay the Dockerfile without a container engine.

Each stage is a folder, and this Python is the base image.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.deploy.tools import ROOT


@dataclass
class Stage:
    root: Path
    env: dict
    workdir: str = "/"
    settings: dict = field(default_factory=dict)

    def path(self, path):
        return self.root / os.path.join(self.workdir, path).lstrip("/")

    def relocate(self, text):
        return re.sub(r"(?<![\w/.])/opt/", f"{self.root}/opt/", text)


def _context(folder):
    """Copy the build context: what .dockerignore allows, after it begins by excluding everything."""
    first, *patterns = (ROOT / ".dockerignore").read_text().split()
    assert first == "*"
    folder.mkdir()
    for pattern in patterns:
        if pattern.startswith("!"):
            _copy(ROOT / pattern[1:], folder / pattern[1:])
        else:
            for path in list(folder.glob(pattern)):
                shutil.rmtree(path)
    return folder


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        # Another process may be writing a temporary .pyc file.
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("*.pyc.*"))
    else:
        shutil.copy(source, target)


def _base(folder):
    """Create `python` and `pip` commands, and return an environment that only leads pip to its index."""
    folder.mkdir()
    programs = {"python": [sys._base_executable], "pip": [sys.executable, "-m", "pip"]}
    for name, command in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    wanted = re.compile("PIP_.*|SSL_.*|XDG_.*|REQUESTS_CA_BUNDLE|HOME|.*_PROXY", re.I)
    return {k: v for k, v in os.environ.items() if wanted.fullmatch(k)} | {"PATH": f"{folder}:{os.defpath}"}


def build(folder):
    """Replay the Dockerfile, and return its last stage."""
    context, base, stages = _context(folder / "context"), _base(folder / "base"), {}
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        words = rest.split()
        match instruction:
            case "" | "#":
                pass
            case "FROM":
                stage = stages[words[-1]] = Stage(folder / f"stage-{len(stages)}", {"PATH": base["PATH"]})
            case "WORKDIR":
                stage.workdir = rest
                stage.path(".").mkdir(parents=True)
            case "COPY":
                origin = stages[words.pop(0)[7:]].root if words[0].startswith("--from=") else context
                for source in words[:-1]:
                    name = Path(source).name if words[-1].endswith("/") else ""
                    _copy(origin / source.lstrip("/"), stage.path(words[-1]) / name)
            case "RUN":
                subprocess.run(stage.relocate(rest), shell=True, cwd=stage.path("."), env=base, check=True)
            case "ENV":
                text = stage.relocate(rest).replace("$PATH", stage.env["PATH"])
                stage.env |= dict(each.split("=", 1) for each in text.split())
            case "ENTRYPOINT" | "CMD":
                stage.settings[instruction] = json.loads(rest)
            case "USER" | "EXPOSE":
                stage.settings[instruction] = rest
            case _:
                raise AssertionError(f"cannot replay: {line}")
    # In an image the stages have the same paths. Here a script still names the earlier stage's Python.
    for script in stage.root.glob("opt/*/bin/*"):
        if not script.is_symlink():
            script.write_text(
                re.sub(rf"{re.escape(str(folder))}/stage-\d+", str(stage.root), script.read_text())
            )
    for earlier in list(stages.values())[:-1]:
        shutil.rmtree(earlier.root)
    return stage
