"""Compare ManifestSets with Applications of the real Argo CD. This needs root, for a network namespace."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import psutil

from applygate.model.names import SET_KIND
from applygate.model.objects import Json, dig
from benchmarks.rig import Rig, Row, config_maps, cpu_seconds, manifest_set, ratio_row, rig
from tests.support import argocd

_COUNT, _RUNS = 100, 3
_APPLICATIONS = f"/apis/{argocd.API}/namespaces/{argocd.NAMESPACE}/applications"


def hundred_sets() -> list[Row]:
    if lacking := argocd.missing():
        print(f"  skipped, as it needs {lacking}", file=sys.stderr)
        return []
    groups = [config_maps(4, f"set-{number}") for number in range(_COUNT)]
    with argocd.isolated():
        runs = [
            (*_in_new_cluster(_as_sets, groups), *_in_new_cluster(_as_applications, groups))
            for _ in range(_RUNS)
        ]
    our_time, our_cpu, its_time, its_cpu = zip(*runs, strict=True)
    return [
        ratio_row("100 sets of 4: time", our_time, "100 Argo CD Applications", its_time, 0.05),
        ratio_row("the same: CPU", our_cpu, "Argo CD and Redis", its_cpu, 0.02),
    ]


def _in_new_cluster(
    deploy: Callable[[Rig, Sequence[list[Json]]], tuple[float, float]], groups: Sequence[list[Json]]
) -> tuple[float, float]:
    """Deploy in a new cluster, since Argo CD watches every object and earlier runs would slow it."""
    with rig() as bench:
        bench.settle_server()
        return deploy(bench, groups)


def _as_sets(bench: Rig, groups: Sequence[list[Json]]) -> tuple[float, float]:
    """Return the seconds until all sets are Ready, and the operator's CPU seconds until it is idle again."""
    space, before = bench.namespace(), bench.cpu()
    bodies = [manifest_set(f"set-{number}", group) for number, group in enumerate(groups)]
    seconds = bench.until(space, SET_KIND, partial(bench.create, space, bodies), len(bodies))
    bench.settle()
    return seconds, bench.cpu() - before


def _as_applications(bench: Rig, groups: Sequence[list[Json]]) -> tuple[float, float]:
    """Return the seconds until all are Synced and Healthy, and the CPU seconds of Argo CD and Git."""
    with argocd.ArgoCD(bench.plane) as argo:
        applications = [argocd.Application(argo, bench.namespace()) for _ in groups]
        commits = [each.write(*group) for each, group in zip(applications, groups, strict=True)]
        processes = [psutil.Process(pid) for pid in argo.pids]
        with bench.api.watch(f"{_APPLICATIONS}?timeoutSeconds=900") as watch:
            before, began, done = cpu_seconds(processes), time.perf_counter(), set()
            for application, commit in zip(applications, commits, strict=True):
                application.point_at(commit, automated=True)
            for event in watch:
                status = event["object"].get("status")
                if (dig(status, "sync", "status"), dig(status, "health", "status")) == ("Synced", "Healthy"):
                    done.add(event["object"]["metadata"]["name"])
                if len(done) == len(applications):
                    return time.perf_counter() - began, cpu_seconds(processes) - before
    raise SystemExit(f"only {len(done)} Applications became Synced and Healthy")
