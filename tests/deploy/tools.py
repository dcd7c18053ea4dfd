"""Run the real programs that users run with applygate, such as Helm, Argo CD, Flux and promtool."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from applygate.sandbox import programs

ROOT = Path(__file__).parents[2]
_PACKAGES = {"helm": "kubernetes-helm 4.*", "argocd": "argocd-cli 3.*", "flux": "flux 2.*"}


def require(found, what):
    if not found:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"this test needs {what}")
    return found


def program(name):
    if name in _PACKAGES:
        return programs.fetch([_PACKAGES[name]]) / name
    return require(shutil.which(name), f"{name}, from Debian's prometheus package")


def run(name, *args, plane=None, check=True):
    """Run a program that sees no cluster except `plane`, and none of the user's settings."""
    env = plane.env if plane else {"KUBECONFIG": os.devnull}
    env = env | {"HOME": str(plane.directory if plane else programs.cache())}
    done = subprocess.run([program(name), *args], env=env, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def documents(text):
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]
