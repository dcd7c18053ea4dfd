"""Measure how time and memory grow with the load, and check that memory grows with nothing else."""

import time
from collections.abc import Callable
from functools import partial

from applygate.model.names import GATE_KIND, SET_KIND
from benchmarks import resting
from benchmarks.rig import Rig, Row, config_maps, gate, manifest_set, path, rig

_SLACK_MIB = 5
_SOAK_ROUNDS = 20


def _objects(bench: Rig, space: str, count: int) -> float:
    body = manifest_set("app", config_maps(count))
    return bench.until(space, SET_KIND, partial(bench.create, space, [body]))


def _sets(bench: Rig, space: str, count: int) -> float:
    bodies = [manifest_set(f"set-{n}", config_maps(4, f"set-{n}")) for n in range(count)]
    return bench.until(space, SET_KIND, partial(bench.create, space, bodies), count)


def _gates(bench: Rig, space: str, count: int) -> float:
    bodies = [gate(f"gate-{n}", f"absent-{n}") for n in range(count)]
    return bench.until(space, GATE_KIND, partial(bench.create, space, bodies), count, "ObjectNotFound")


def _cost(load: Callable[[Rig, str, int], float], count: int) -> tuple[float, float]:
    with rig() as bench:
        load(bench, bench.namespace(), 10)
        seconds = load(bench, bench.namespace(), count)
        bench.settle()
        return seconds, bench.memory()


def tenfold() -> list[Row]:
    rows = []
    for noun, load, usual in (
        ("objects in a set", _objects, 500),
        ("sets of 4", _sets, 1000),
        ("gates", _gates, 1000),
    ):
        costs = zip(
            _cost(load, 10 * usual), _cost(load, usual), ("time", "memory"), ("s", "MiB"), strict=True
        )
        for large, small, what, unit in costs:
            work, beside = f"{10 * usual:,} {noun}: {what}", f"{usual:,}: {small:.1f} {unit}"
            rows.append(
                Row(work, f"{large:.1f} {unit}", beside, f"{large / small:.1f}x", "12x", large <= 12 * small)
            )
    return rows


def capacity() -> list[Row]:
    """Measure 100,000 objects, as a guide for sizing. There is no goal."""
    with rig() as bench:
        space = bench.namespace()
        bodies = [manifest_set(f"set-{n}", config_maps(100, f"set-{n}")) for n in range(1000)]
        seconds = bench.until(space, SET_KIND, partial(bench.create, space, bodies), len(bodies))
        bench.settle()
        figures = {"first apply": f"{seconds:.0f} s", "memory": f"{bench.memory():.0f} MiB"}
        figures["restart"] = f"{resting.restart(bench, len(bodies)):.0f} s"
    return [
        Row(f"100,000 objects in 1,000 sets: {what}", each, "", each, "", None)
        for what, each in figures.items()
    ]


def strangers() -> list[Row]:
    """Measure memory with foreign objects in the kind and namespace that a set and a gate are watching."""
    with rig() as bench:
        space = bench.namespace()
        _objects(bench, space, 10)
        _gates(bench, space, 10)
        bench.settle()
        before = bench.memory()
        bench.create(
            space, (body | {"data": {"text": "x" * 4096}} for body in config_maps(10_000, "stranger"))
        )
        bench.settle()
        return [_growth("10,000 objects of 4 KiB that are not ours", before, bench.memory())]


def soak() -> list[Row]:
    sizes = []
    with rig() as bench:
        for _ in range(_SOAK_ROUNDS):
            space = bench.namespace()
            _sets(bench, space, 100)
            _gates(bench, space, 200)
            for kind in (GATE_KIND, SET_KIND):
                bench.api.request("DELETE", path(space, kind))
            while bench.api.request("GET", path(space, SET_KIND) + "?limit=1")["items"]:
                time.sleep(0.2)
            bench.settle()
            sizes.append(bench.memory())
    return [
        _growth(f"100 sets and 200 gates made and deleted, rounds 5 to {_SOAK_ROUNDS}", sizes[4], sizes[-1])
    ]


def _growth(work: str, before: float, after: float) -> Row:
    grown = after - before
    return Row(
        work,
        f"{after:.0f} MiB",
        f"before: {before:.0f} MiB",
        f"{grown:+.1f} MiB",
        f"+{_SLACK_MIB} MiB",
        grown <= _SLACK_MIB,
    )
