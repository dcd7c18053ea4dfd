"""Measure how soon a gate opens, against a `kubectl wait` that is already watching."""

import statistics
import subprocess
import time
from functools import partial

from applygate.model import conditions
from applygate.model.names import GATE_KIND
from benchmarks.rig import Rig, Row, config_maps, gate, path, rig

_GATES = 1000
_SAMPLES = 200
_OPEN = {"data": {"mode": "open"}}


def latency() -> list[Row]:
    ours, theirs = [], []
    with rig() as bench:
        space = bench.namespace()
        bench.create(space, [*config_maps(_GATES + _SAMPLES), *config_maps(_SAMPLES, "peer")])
        gates = [gate(f"gate-{number}", f"map-{number}") for number in range(_GATES + _SAMPLES)]
        bench.until(space, GATE_KIND, partial(bench.create, space, gates), len(gates), "ValueDiffers")
        bench.settle()
        for number in range(_SAMPLES):
            ours.append(1000 * _gate(bench, space, number))
            theirs.append(1000 * _kubectl(bench, space, number))
    rows = []
    for name, percentile, goal in (("median", 50, 25), ("p99", 99, 100)):
        mine, its = (statistics.quantiles(each, n=100)[percentile - 1] for each in (ours, theirs))
        work, result = f"a field changes, until 1 of 1,000 gates is open: {name}", f"{mine - its:+.0f} ms"
        rows.append(
            Row(
                work,
                f"{mine:.0f} ms",
                f"kubectl wait: {its:.0f} ms",
                result,
                f"+{goal} ms",
                mine - its <= goal,
            )
        )
    return rows


def _gate(bench: Rig, space: str, number: int) -> float:
    with bench.api.watch(
        f"{path(space, GATE_KIND)}?fieldSelector=metadata.name=gate-{number}&resourceVersion=0"
    ) as watch:
        next(watch)
        began = time.perf_counter()
        bench.api.request("PATCH", path(space, "ConfigMap", f"map-{number}"), _OPEN)
        next(event for event in watch if conditions.holds(event["object"]["status"], "Ready"))
        return time.perf_counter() - began


def _kubectl(bench: Rig, space: str, number: int) -> float:
    command = [str(bench.plane.bin / "kubectl"), "wait", "-n", space, f"configmap/peer-{number}"]
    command += ["--for=jsonpath={.data.mode}=open", "-v=6"]
    with subprocess.Popen(
        command, env=bench.plane.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        next(line for line in process.stdout if "watch=true" in line)
        time.sleep(0.15)  # kubectl checks every 100 ms whether its cache has synced
        began = time.perf_counter()
        bench.api.request("PATCH", path(space, "ConfigMap", f"peer-{number}"), _OPEN)
        next(line for line in process.stdout if "condition met" in line)
        return time.perf_counter() - began
