"""How long `applygate apply` takes."""

import contextlib
import itertools
import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from applygate.sandbox.plane import ControlPlane
from benchmarks import apps, distance
from benchmarks.rig import Row, ratio_row, timed

_RUNS = 5
_APPLYGATE = Path(sys.executable).with_name("applygate")


def apply_at_a_distance() -> list[Row]:
    with ControlPlane() as plane, _without_controllers(), distance.relayed(plane.port, 0.02) as server:
        file, numbers = plane.directory / "apps.json", itertools.count()
        file.write_text("\n".join(map(json.dumps, apps.apps(100))))
        env = plane.env | {"KUBECONFIG": str(plane.kubeconfig_for(plane.token, server))}

        def run(*command: str | Path) -> float:
            name = f"bench-{next(numbers)}"
            plane.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
            arguments = [*command, "-n", name, "-f", file]
            return timed(partial(subprocess.run, arguments, env=env, check=True, stdout=subprocess.DEVNULL))

        ours = _APPLYGATE, "apply", "--no-wait"
        commands = ours, (*ours, "--set", "shop"), (plane.bin / "kubectl", "apply", "--server-side")
        runs = [[run(*command) for command in commands] for _ in range(_RUNS + 1)]
    plain, marked, kubectls = zip(*runs[1:], strict=True)
    return [
        ratio_row("`apply --no-wait` of 100 apps, 20 ms away", plain, "kubectl apply", kubectls, 0.3),
        ratio_row("the same, with `--set`", marked, "kubectl apply", kubectls, 0.3),
    ]


@contextlib.contextmanager
def _without_controllers() -> Iterator[None]:
    """Pause the controller manager. In a cluster, starting Pods does not take the client's CPU."""
    manager = next(each for each in psutil.Process().children() if each.name().startswith("kube-controller"))
    manager.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        manager.send_signal(signal.SIGCONT)
