"""The fixtures that give a test a real control plane, the operator, and a namespace."""

import uuid

import pytest
from hypothesis import HealthCheck, settings

from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane

pytest.register_assert_rewrite("tests.support")

from tests.support.faulty import proxied_space  # noqa: E402
from tests.support.space import watched_space  # noqa: E402

pytest_plugins = ["tests.support.external"]

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def plane():
    """A control plane without applygate, shared by the tests of one process."""
    with ControlPlane(audit=True) as running:
        yield running


@pytest.fixture(scope="session")
def installed(plane):
    """The shared control plane, with applygate's CRDs and RBAC installed."""
    operators.install(plane)
    return plane


@pytest.fixture(scope="session")
def operator(installed):
    """The operator that the tests of one process share. A test that kills it must start it again."""
    with operators.Operator(installed) as running:
        yield running


@pytest.fixture
def space(installed, operator):
    """A new namespace. `space.sets` and `space.gates` record every version of its sets and gates."""
    with watched_space(installed, operator) as space:
        yield space
    if not operator.is_running:
        operator.start()


@pytest.fixture
def alone(installed):
    """Like `space`, with an operator of its own in `space.operator`, which the test may kill and restart."""
    shard = uuid.uuid4().hex[:8]
    with (
        operators.Operator(installed, f"--shard={shard}") as running,
        watched_space(installed, running, {"applygate.dev/shard": shard}) as space,
    ):
        space.operator = running
        yield space


@pytest.fixture
def proxied(installed):
    """Like `alone`, with `space.proxy` between that operator and the API server."""
    with proxied_space(installed) as space:
        yield space
