"""How long `applygate apply` takes."""

import itertools
import subprocess
from functools import partial
from pathlib import Path

from applygate.sandbox.plane import ControlPlane
from benchmarks import apps, distance
from benchmarks.rig import APPLYGATE, Row, ratio_row, timed, to_json, without_controllers

_RUNS = 5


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
