"""Measure how long `applygate apply` and `applygate status` take, from process start to exit."""

import compileall
import itertools
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

import applygate
from applygate.model import names
from applygate.sandbox.plane import ControlPlane
from benchmarks import apps, distance
from benchmarks.rig import (
    APPLYGATE,
    Row,
    config_maps,
    gate,
    manifest_set,
    ratio_row,
    rig,
    timed,
    to_json,
    without_controllers,
)

_RUNS = 5
_PAIRS = 15


def apply_at_a_distance() -> list[Row]:
    with (
        ControlPlane(fsync=True) as plane,
        without_controllers(),
        distance.relayed(plane.port, 0.02) as server,
    ):
        file, numbers = plane.directory / "apps.json", itertools.count()
        file.write_text(to_json(apps.apps(100)))
        env = plane.env | {"KUBECONFIG": str(plane.kubeconfig_for(plane.token, server))}

        def run(*command: str | Path) -> float:
            name = f"bench-{next(numbers)}"
            plane.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            arguments = [*command, "-n", name, "-f", file]
            return timed(partial(subprocess.run, arguments, env=env, check=True, stdout=subprocess.DEVNULL))

        ours = APPLYGATE, "apply", "--no-wait"
        commands = ours, (*ours, "--set", "shop"), (plane.bin / "kubectl", "apply", "--server-side")
        runs = [[run(*command) for command in commands] for _ in range(_RUNS + 1)]
    plain, marked, kubectls = zip(*runs[1:], strict=True)
    return [
        ratio_row("`apply --no-wait` of 100 apps, 20 ms away", plain, "kubectl apply", kubectls, 0.3),
        ratio_row("the same, with `--set`", marked, "kubectl apply", kubectls, 0.3),
    ]


def status() -> Iterator[Row]:
    # Compile bytecode, as pip does on install but not for an editable checkout.
    compileall.compile_dir(Path(applygate.__file__).parent, quiet=1)
    with rig() as here:
        namespace, plane = here.namespace(), here.plane
        bodies = [manifest_set("app", config_maps(10)), gate("app", "absent")]
        here.until(namespace, names.SET_KIND, lambda: here.create(namespace, bodies))
        here.settle()
        kubeconfig = plane.directory / "as-people-have-it.yaml"
        kubeconfig.write_text(yaml.safe_dump(yaml.safe_load(plane.kubeconfig.read_text())))
        env = plane.env | {"KUBECONFIG": str(kubeconfig), "KUBECACHEDIR": str(plane.directory / "cache")}

        def seconds(*command: str | Path) -> float:
            arguments = [*command, "-n", namespace]
            return timed(lambda: subprocess.run(arguments, env=env, check=True, capture_output=True))

        theirs = plane.bin / "kubectl"
        for subject in ("mset/app", "gate/app"):
            pairs = [
                (seconds(APPLYGATE, "status", subject), seconds(theirs, "get", subject))
                for _ in range(_PAIRS + 1)
            ]
            mine, its = zip(*pairs[1:], strict=True)  # the first run fills kubectl's discovery cache
            yield ratio_row(f"applygate status {subject}", mine, "kubectl get", its, 4)
