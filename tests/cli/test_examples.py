"""Each file in examples/ does what its comment says."""

import pytest

from tests.cli.support import ROOT, at, cli

OUTCOMES = {
    "gate.yaml": ("gate/database", 0, "is Ready"),
    "healthy.yaml": ("mset/hello", 0, "3 objects applied and healthy"),
    "release.yaml": ("mset/shop", 0, "4 objects applied and healthy"),
    "service-without-ports.yaml": ("mset/cassandra", 1, "spec.ports: Required value"),
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").iterdir()), ids=lambda path: path.name)
def test_example(space, path):
    subject, code, words = OUTCOMES[path.name]
    space.kubectl("apply", "-f", path)
    for line in path.read_text().splitlines():
        if line.startswith("#   kubectl "):
            space.kubectl(*line.split()[2:])
    done = cli("wait", subject, "--timeout=1m", *at(space))
    assert done.code == code and words in done.out + done.err
    if subject.startswith("mset/"):
        assert cli("diff", "-f", path, *at(space)).code == code
