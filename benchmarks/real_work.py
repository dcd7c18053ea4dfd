"""Measure how long sets take to apply realistic manifests, until their Applied condition is True."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from applygate.model.names import SET_KIND
from applygate.model.objects import Json
from applygate.render import packing, reading
from applygate.render.manifests import Source
from benchmarks import apps, bundle
from benchmarks.rig import APPLYGATE, Rig, Row, ratio_row, rig, timed, to_json, without_controllers

_RUNS = 5


def hundred_apps() -> Iterator[Row]:
    yield _hundred_apps("100 apps as one set", 0, 0.6)
    yield _hundred_apps("the same, 20 ms away", 0.02, 0.25)


def _hundred_apps(work: str, round_trip: float, goal: float) -> Row:
    bodies, runs = apps.apps(100), []
    with rig(round_trip=round_trip) as bench, without_controllers():
        plain = bench.file(bodies)
        packed = _packed(bench, bodies)
        for _ in range(_RUNS + 1):
            mine, theirs = bench.namespace(), bench.namespace()
            ours = bench.until(mine, SET_KIND, partial(bench.kubectl_apply, mine, packed), type_="Applied")
            bench.settle()
            runs.append((ours, timed(partial(bench.kubectl_apply, theirs, plain))))
    sets, kubectls = zip(*runs[1:], strict=True)
    return ratio_row(work, sets, "kubectl apply", kubectls, goal)


def new_images() -> Iterator[Row]:
    """Measure the everyday update, a new image for each of 100 apps, by each way of applying."""
    runs = []
    with rig() as bench, without_controllers():
        of_operator, of_set, of_plain, of_kubectl = (bench.namespace() for _ in range(4))

        def apply(namespace: str, file: Path, *flags: str) -> float:
            command = [APPLYGATE, "apply", "--no-wait", "-n", namespace, "-f", file, *flags]
            env = bench.plane.env
            return timed(partial(subprocess.run, command, env=env, check=True, stdout=subprocess.DEVNULL))

        for number in range(_RUNS + 2):  # the first run installs, and the second warms up
            bodies = apps.apps(100, f"2.{number}")
            plain = bench.file(bodies)
            send = partial(bench.kubectl_apply, of_operator, _packed(bench, bodies))
            by_operator = bench.until(of_operator, SET_KIND, send, type_="Applied")
            bench.settle()
            by_set = apply(of_set, plain, "--set", "shop")
            bench.settle()
            by_kubectl = timed(partial(bench.kubectl_apply, of_kubectl, plain))
            by_plain = apply(of_plain, plain)
            again = apply(of_plain, plain)
            kubectl_again = timed(partial(bench.kubectl_apply, of_kubectl, plain))
            runs.append((by_operator, by_set, by_plain, by_kubectl, again, kubectl_again))
    operators, sets, plains, kubectls, agains, kubectl_agains = zip(*runs[2:], strict=True)
    yield ratio_row("a new image for 100 apps, by the operator", operators, "kubectl apply", kubectls, 0.5)
    yield ratio_row("the same, by `apply --set`", sets, "kubectl apply", kubectls, 0.6)
    yield ratio_row("the same, by plain `apply`", plains, "kubectl apply", kubectls, 0.9)
    yield ratio_row("the same files again, by plain `apply`", agains, "kubectl apply", kubectl_agains, 0.9)


def _packed(bench: Rig, bodies: list[Json]) -> Path:
    manifests = reading.read([], [Source("apps", to_json(bodies))])
    return bench.file(packing.pack({"name": "shop"}, {}, manifests, server_side=True))


def monitoring_bundle() -> list[Row]:
    """Measure a generated bundle, or a real one in $APPLYGATE_BUNDLE with CRDs and namespaces in `setup`."""
    with tempfile.TemporaryDirectory() as generated:
        if not (given := os.environ.get("APPLYGATE_BUNDLE")):
            bundle.write(Path(generated))
        folder = Path(given or generated)
        runs = [
            (_in_new_cluster(_as_a_set, folder), _in_new_cluster(_by_kubectl, folder)) for _ in range(_RUNS)
        ]
    sets, kubectls = zip(*runs, strict=True)
    return [ratio_row("a bundle like kube-prometheus, `pack` included", sets, "kubectl apply", kubectls, 0.6)]


def _in_new_cluster(apply: Callable[[Rig, Path], float], folder: Path) -> float:
    """Apply in a new cluster, since CRDs are cluster-scoped and would be left from the last run."""
    with rig() as bench, without_controllers():
        bench.settle_server()
        return apply(bench, folder)


def _as_a_set(bench: Rig, folder: Path) -> float:
    space = bench.privileged_namespace()

    def pack_and_apply() -> None:
        pack = [APPLYGATE, "pack", "all", "-R", "-f", folder, "--service-account=default", "--server-side"]
        with subprocess.Popen(pack, stdout=subprocess.PIPE) as packer:
            bench.kubectl("apply", "--server-side", "-n", space, "-f", "-", stdin=packer.stdout)

    return bench.until(space, SET_KIND, pack_and_apply, type_="Applied")


def _by_kubectl(bench: Rig, folder: Path) -> float:
    """Time the three commands that kube-prometheus tells its users to run."""

    def install() -> None:
        bench.kubectl("apply", "--server-side", "-f", folder / "setup")
        bench.kubectl("wait", "--for=condition=Established", "--all", "customresourcedefinition")
        bench.kubectl("apply", "--server-side", "-f", folder)

    return timed(install)
