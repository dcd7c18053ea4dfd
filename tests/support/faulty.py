"""Run an operator that reaches the API server through a fault-injecting proxy, and kill it mid-request."""

import contextlib
import uuid

from applygate.sandbox import operator as operators
from tests.support.proxy import Proxy
from tests.support.space import watched_space


@contextlib.contextmanager
def proxied_space(plane, *arguments):
    shard = uuid.uuid4().hex[:8]
    with Proxy(plane) as proxy:
        config = plane.kubeconfig_for(plane.token_for(operators.NAMESPACE, operators.ACCOUNT), proxy.server)
        with (
            operators.Operator(plane, f"--shard={shard}", *arguments, kubeconfig=config) as running,
            watched_space(plane, running, {"applygate.dev/shard": shard}) as space,
        ):
            space.operator, space.proxy = running, proxy
            yield space


def is_apply(request):
    return request.content_type == "application/apply-patch+yaml" and "dryRun" not in request.query


def kill_at(space, matches, nth=1, after=True):
    """SIGKILL the operator at its nth matching request: just `after` the server handles it, or before."""
    count = 0

    def fault(request):
        nonlocal count
        count += bool(matches(request))
        if count < nth or not matches(request):
            return None
        space.operator.process.kill()
        return "lose" if after and count == nth else "cut"

    space.proxy.fault = fault


def revive(space, fault=lambda request: None):
    """Wait until the operator has died, replace the proxy's fault, and start the operator again."""
    space.operator.process.wait(45)
    space.operator.kill()
    space.proxy.fault = fault
    space.operator.start()
