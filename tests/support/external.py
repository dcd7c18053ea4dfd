"""A pytest plugin that marks `external` each test which needs a server or a fetched program.

`make check` leaves those out. A test is marked by the fixtures that it uses, or by the list below, or by
`@pytest.mark.external`. One that has no mark and asks for a program fails, so the marks cannot go stale.
"""

import pytest

from applygate.sandbox import programs

# Every fixture that uses the shared control plane counts as `plane`. The others start or fetch their own.
FIXTURES = {"plane", "own", "bare", "demo", "image"}
# Tests that start a server or run such a program themselves, by how their IDs begin.
WITHOUT_FIXTURE = (
    "tests/cli/test_diff.py::test_a_first_install_on_a_cluster_without_applygate",
    "tests/cluster/test_uninstall.py",
    "tests/deploy/test_monitoring.py::test_the_chart_misses",
    "tests/deploy/test_monitoring.py::test_the_rules_pass",
    "tests/deploy/test_rendering.py::test_a_",
    "tests/deploy/test_rendering.py::test_the_monitor_finds",
    "tests/deploy/test_rendering.py::test_the_sandbox_has",
    "tests/deploy/test_rendering.py::test_wrong_values",
    "tests/sandbox/test_plane.py",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "external: needs a server or a fetched program")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if FIXTURES & set(item.fixturenames) or item.nodeid.startswith(WITHOUT_FIXTURE):
            item.add_marker("external")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    def refuse(specs, progress=True):
        pytest.fail(f"this test needs {', '.join(specs)}: give it @pytest.mark.external")

    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("external"):
            patch.setattr(programs, "fetch", refuse)
        return (yield)
