"""The repository works for tools that install from Git."""

import subprocess

import pytest

from applygate.model import crds
from tests.deploy import chart, tools


def test_the_chart_has_a_current_copy_of_the_crds():
    copies = {file.name: file.read_text() for file in (chart.PATH / "definitions").iterdir()}
    assert copies == crds.files(), "run `make crds`"


@pytest.mark.skipif(not (tools.ROOT / ".git").exists(), reason="this copy is not a Git checkout")
def test_no_symbolic_link_is_tracked():
    """Flux leaves links out of its artifacts, and Git on Windows writes them as text."""
    listing = subprocess.check_output(["git", "ls-files", "--stage"], cwd=tools.ROOT, text=True)
    assert [line for line in listing.splitlines() if line.startswith("120000")] == []
