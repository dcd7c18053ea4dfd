"""Run the benchmarks and print a table: `make bench`, or `make bench ARGS="new change"` for some."""

import argparse
import os
import sys

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import (
    applying,
    argo,
    commands,
    extremes,
    growing,
    histories,
    real_work,
    resting,
    waiting,
)
from benchmarks.rig import Row

SCENARIOS = {
    "apps": real_work.hundred_apps,
    "update": real_work.new_images,
    "bundle": real_work.monitoring_bundle,
    "new": applying.new_objects,
    "change": applying.one_change,
    "sets": applying.many_sets,
    "argo": argo.hundred_sets,
    "fair": applying.small_beside_large,
    "apply": commands.apply_at_a_distance,
    "gates": waiting.latency,
    "start": commands.status,
    "rest": resting.rest_and_restart,
    "tenfold": growing.tenfold,
    "extremes": extremes.tenfold,
    "limits": extremes.refusals,
    "capacity": growing.capacity,
    "strangers": growing.strangers,
    "soak": growing.soak,
    "histories": histories.pairs,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}; default: all")
    chosen = parser.parse_args().scenarios or list(SCENARIOS)
    if unknown := set(chosen) - SCENARIOS.keys():
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    rows: list[Row] = []
    for name in chosen:
        print(f"measuring {name} ...", file=sys.stderr)
        for row in SCENARIOS[name]():
            print(f"  {row.work}: {row.result}", file=sys.stderr)
            rows.append(row)
    table = Table("work", "applygate", "beside", "result", "goal", "holds", box=box.MARKDOWN)
    for row in rows:
        holds = {True: "yes", False: "NO", None: ""}[row.holds]
        table.add_row(row.work, row.ours, row.beside, row.result, row.goal, holds)
    Console(width=220).print(table, f"{os.cpu_count()} cores, shared with the control plane.")


main()
