"""The workers' memory caps against the container's limit."""

from pathlib import Path

import pytest
import yaml

from applygate.plan.rendering import MEMORY
from applygate.probes.tools import CEL_MEMORY
from applygate.workers import budget

MIB = 1 << 20


def test_the_caps_fit_any_limit_and_leave_a_quarter_to_the_operator():
    for limit in range(683 * MIB, 9000 * MIB, 7 * MIB):
        found = budget.within(limit, CEL_MEMORY, MEMORY)
        assert found.checks * CEL_MEMORY + found.renders * found.render_memory <= limit * 0.75
        assert found.render_memory >= 1024 * MIB or limit < 2048 * MIB


@pytest.mark.parametrize(
    ("gib", "checks", "renders", "cap"),
    [(1, 1, 1, 512), (2, 2, 1, 1024), (4, 3, 2, 1152), (7, 3, 3, 1536), (None, 3, 3, 1536)],
)
def test_the_sizes_are_those_of_the_manual(gib, checks, renders, cap):
    assert budget.within(gib and gib << 30, CEL_MEMORY, MEMORY) == (checks, renders, cap * MIB)


def test_the_charts_limit_leaves_a_render_worker_for_a_second_tenant():
    values = yaml.safe_load((Path(__file__).parents[3] / "deploy/helm/values.yaml").read_text())
    limit = int(values["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert budget.within(limit, CEL_MEMORY, MEMORY).renders > 1


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("memory.max", "1024\n", 1024),
        ("memory.max", "max\n", None),
        ("memory/memory.limit_in_bytes", "7\n", 7),
    ],
)
def test_the_limit_is_read_from_either_version_of_cgroups(tmp_path, name, content, limit):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(content)
    assert budget.container_limit(tmp_path) == limit
