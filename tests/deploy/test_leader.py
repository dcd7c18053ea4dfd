"""Leader election: one replica works, a standby takes over in time, and two never write at once."""

import asyncio
import contextlib
import itertools
import time
import uuid

import pytest

from applygate.model import times
from applygate.sandbox import operator as operators
from tests.support import manifests as m
from tests.support.proxy import Proxy
from tests.support.space import Space
from tests.support.waiting import until


@pytest.fixture
def shard(installed):
    """A space with a Lease of its own. `replica()` starts one more operator for it."""
    key = uuid.uuid4().hex[:8]
    space = Space(installed, {"applygate.dev/shard": key})
    space.lease = m.obj("coordination.k8s.io/v1", "Lease", f"applygate-{key}", namespace=operators.NAMESPACE)
    with contextlib.ExitStack() as stack:

        def replica(proxy=None, wait=True):
            token = installed.token_for(operators.NAMESPACE, operators.ACCOUNT)
            config = installed.kubeconfig_for(token, proxy and proxy.server)
            operator = operators.Operator(installed, "--leader-elect", f"--shard={key}", kubeconfig=config)
            operator.start(wait)
            stack.callback(operator.kill)
            return operator

        space.replica = replica
        yield space
    space.clear()


def leads(operator):
    lines = operator.get("/metrics")[1].splitlines()
    return any(line.startswith("applygate_leader{") and line.endswith(" 1.0") for line in lines)


def pair(shard):
    leader = shard.replica()
    until(lambda: leads(leader))
    return leader, shard.replica()


@pytest.mark.parametrize(("signal", "limit"), [("terminate", 2), ("kill", 15)])
def test_a_standby_takes_over_in_time(shard, signal, limit):
    leader, standby = pair(shard)
    shard.ready(shard.set("app", m.config_map("c")))
    assert not leads(standby) and "applygate_ready{" not in standby.get("/metrics")[1]
    # Just after a renewal, a dead leader's Lease has longest to run.
    renewed = shard.get(shard.lease)["spec"]["renewTime"]
    until(lambda: signal == "terminate" or shard.get(shard.lease)["spec"]["renewTime"] != renewed)

    began = time.monotonic()
    getattr(leader.process, signal)()
    until(lambda: leads(standby))
    took = time.monotonic() - began
    print(f"took over after {took:.2f} s")
    assert took < limit
    assert leader.process.wait(10) == (0 if signal == "terminate" else -9)
    shard.ready(shard.set("app", m.config_map("c", {"mode": "later"})))


def test_a_leader_that_cannot_renew_stops_writing_before_its_lease_runs_out(shard):
    writes, broken_at = [], None

    def fault(request):
        if "/leases" not in request.path:
            writes.extend([time.time()] * (request.method != "GET"))
        elif broken_at is not None:
            # The last request hangs, so the process lives past its deadline and must stop writing by itself.
            return 503 if time.time() < broken_at + 8.2 else asyncio.sleep(60)
        return None

    with Proxy(shard.plane) as proxy:
        proxy.fault = fault
        leader = shard.replica(proxy)
        shard.ready(shard.set("app", m.config_map("c")))
        broken_at = times.parse(shard.get(shard.lease)["spec"]["renewTime"])
        numbers = itertools.count()

        def gives_up_amid_work():
            shard.set("app", m.config_map("c", {"number": str(next(numbers))}))
            return not leader.is_running

        until(gives_up_amid_work)
    spec = shard.get(shard.lease)["spec"]
    renewed = times.parse(spec["renewTime"])
    assert renewed + 5 < writes[-1] < renewed + spec["leaseDurationSeconds"] - 1
    assert leader.process.returncode == 1 and "the Lease is lost" in leader.log.read_text()


def test_a_leader_whose_lease_is_taken_exits_and_leaves_it_alone(shard):
    leader = shard.replica()
    until(lambda: leads(leader))
    shard.patch(shard.lease, {"spec": {"holderIdentity": "another"}})
    assert leader.process.wait(30) == 1
    assert shard.get(shard.lease)["spec"]["holderIdentity"] == "another"


def test_deleting_the_lease_does_not_make_two_leaders(shard):
    leader, standby = pair(shard)
    before = shard.get(shard.lease)["spec"]
    until(lambda: shard.get(shard.lease)["spec"] != before)  # from here, the standby would look first
    shard.delete(shard.lease)
    assert until(lambda: shard.get(shard.lease))["spec"]["holderIdentity"] == before["holderIdentity"]
    assert leads(leader) and not leads(standby)


def test_a_replica_that_cannot_read_the_lease_is_not_ready(shard):
    with Proxy(shard.plane) as proxy:
        proxy.fault = lambda request: 403 if "/leases" in request.path else None
        replica = shard.replica(proxy, wait=False)
        until(lambda: "cannot get the Lease" in replica.log.read_text())
        assert replica.get("/readyz") == (503, "the Lease has not been read\n")
        proxy.fault = lambda request: None
        until(lambda: replica.get("/readyz")[0] == 200)
