"""Measure what 1,000 sets of 10 objects and 5,000 gates cost while idle, and across a restart."""

import time
from functools import partial

from applygate.model.names import GATE_KIND, SET_KIND
from benchmarks.rig import Rig, Row, config_maps, gate, manifest_set, path, rig

_SETS, _GATES = 1000, 5000
_REST_SECONDS = 70  # long enough for every watch to be renewed
_SUSPEND = {"spec": {"suspend": True}}  # or the set would revert the change
_WORK = "1,000 sets of 10 and 5,000 gates at rest"


def rest_and_restart() -> list[Row]:
    with rig("--leader-elect") as bench:
        space = bench.namespace()
        sets = [manifest_set(f"set-{n}", config_maps(10, f"set-{n}")) for n in range(_SETS)]
        gates = [gate(f"gate-{n}", f"set-{n // 5}-{n % 5}") for n in range(_GATES)]
        bench.until(space, SET_KIND, partial(bench.create, space, sets), _SETS)
        bench.until(space, GATE_KIND, partial(bench.create, space, gates), _GATES, "ValueDiffers")
        bench.settle()
        return _rest(bench) + _restart(bench, space)


def _rest(bench: Rig) -> list[Row]:
    writes, requests = _writes(bench), bench.requests()
    cpu = bench.cpu()
    time.sleep(_REST_SECONDS)
    share, memory = 100 * (bench.cpu() - cpu) / _REST_SECONDS, bench.memory()
    made = bench.requests() - requests
    # A PUT writes either the Lease or a status. The server's own count of writes tells which.
    others = made.total() - made["WATCH"] - made["PUT"] + _writes(bench) - writes
    return [
        Row(
            f"{_WORK}: other requests than watches and the Lease",
            str(others),
            "",
            str(others),
            "0",
            not others,
        ),
        Row(f"{_WORK}: CPU", f"{share:.2f}%", "", f"{share:.2f}% of a core", "1%", share < 1),
        Row(f"{_WORK}: memory", f"{memory:.0f} MiB", "", f"{memory:.0f} MiB", "300 MiB", memory < 300),
    ]


def restart(bench: Rig, resources: int) -> float:
    """Restart the operator, and return the seconds until it has reconciled every set and gate."""
    bench.operator.stop()
    began = time.perf_counter()
    bench.operator.start()
    while bench.metric("applygate_reconcile_duration_seconds_count", "kind").total() < resources or any(
        bench.metric("applygate_queue_depth", "kind").values()
    ):
        time.sleep(1)  # poll slowly, since scraping thousands of resources costs CPU too
    return time.perf_counter() - began


def _restart(bench: Rig, space: str) -> list[Row]:
    before, seconds = _writes(bench), restart(bench, _SETS + _GATES)
    bench.settle()
    writes = _writes(bench) - before
    # Check that the operator really works: a gate from before the restart must open.
    change = partial(
        bench.api.request, "PATCH", path(space, "ConfigMap", "set-0-0"), {"data": {"mode": "open"}}
    )
    bench.until(
        space,
        SET_KIND,
        partial(bench.api.request, "PATCH", path(space, SET_KIND, "set-0"), _SUSPEND),
        1,
        "Suspended",
    )
    bench.until(space, GATE_KIND, change, 1, "Open")
    work = "a restart with all that"
    return [
        Row(
            f"{work}: until all is checked", f"{seconds:.1f} s", "", f"{seconds:.1f} s", "15 s", seconds <= 15
        ),
        Row(f"{work}: writes to objects or status", str(writes), "", str(writes), "0", not writes),
    ]


def _writes(bench: Rig) -> int:
    """Count the writes to objects and status, from the API server's metrics."""
    lines = bench.api.request("GET", "/metrics")["text"].splitlines()
    return sum(
        int(float(line.rpartition(" ")[2]))
        for line in lines
        if line.startswith("apiserver_request_total{")
        and any(f'resource="{each}"' in line for each in ("configmaps", "manifestsets", "waitgates"))
        and not any(f'verb="{each}"' in line for each in ("GET", "LIST", "WATCH"))
    )
