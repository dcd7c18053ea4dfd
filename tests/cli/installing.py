"""The package, installed into a new environment, with no download.

That environment gets links to the installed distributions that pyproject.toml's dependencies lead to, and
to no others. So pip still checks each requirement, and an import that is not declared fails.
"""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata

from packaging.requirements import Requirement

from tests.cli.support import ROOT, environment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def from_git(directory):
    source = _copy(directory)
    who = "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], [*who, "commit", "-m", "Everything"]):
        _run("git", *command, cwd=source)
    return _install(directory, f"git+{source.as_uri()}")


def from_wheel(directory):
    """By way of the source archive, as a release is built."""
    source = _copy(directory)
    _run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", directory, cwd=source)
    offline = "--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"
    _run(sys.executable, "-m", "pip", "wheel", *offline, "-w", directory, *directory.glob("*.tar.gz"))
    return _install(directory, *directory.glob("*.whl"))


def _copy(directory):
    """The working tree, so that what is tested need not be committed."""
    source = directory / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "*venv*"))
    shutil.copy(ROOT / ".gitignore", source)
    return source


def _install(directory, what):
    prefix, tools = directory / "env", directory / "tools"
    venv.create(prefix, symlinks=True)
    site = sysconfig.get_path("purelib", "venv", {"base": prefix})
    link(PROJECT["project"]["dependencies"], prefix / site)
    link(["pip", *PROJECT["build-system"]["requires"]], tools)
    install = "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", what
    _run(prefix / "bin" / "python", *install, cwd=directory, PYTHONPATH=tools)
    shutil.rmtree(directory / "source")
    return prefix / "bin" / "applygate"


def link(requirements, site):
    site.mkdir(exist_ok=True)
    wanted, done = [Requirement(each) for each in requirements], set()
    while wanted:
        requirement = wanted.pop()
        if (key := (requirement.name, frozenset(requirement.extras))) in done:
            continue
        done.add(key)
        distribution = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        for each in map(Requirement, distribution.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": x}) for x in ("", *requirement.extras)):
                wanted.append(each)


def _run(*command, cwd=None, **more):
    env = {name: value for name, value in environment(**more).items() if not name.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
