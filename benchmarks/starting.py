"""How long a short command takes, from the start of its process to the end."""

import compileall
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

import applygate
from applygate.model import names
from benchmarks.rig import APPLYGATE, Row, config_maps, gate, manifest_set, ratio_row, rig, timed

_PAIRS = 15


def status() -> Iterator[Row]:
    # As pip does when it installs the package. It leaves a checkout's own files alone.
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
            mine, its = zip(*pairs[1:], strict=True)  # the first fills kubectl's discovery cache
            yield ratio_row(f"applygate status {subject}", mine, "kubectl get", its, 4)
