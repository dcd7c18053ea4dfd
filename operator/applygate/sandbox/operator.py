"""Install applygate in a sandbox, and run the operator there with only the chart's RBAC permissions."""

import contextlib
import http.client
import sys
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

from applygate.model import crds
from applygate.sandbox import SandboxError, api, processes
from applygate.sandbox.plane import ControlPlane

NAMESPACE = "applygate-system"
ACCOUNT = "applygate"
_START_SECONDS = 120


class ProbeResponse(NamedTuple):
    """An HTTP response from the operator's metrics and health port."""

    code: int
    text: str


def install(plane: ControlPlane) -> None:
    """Apply the CRDs, RBAC and admission policy, and wait until they are in force."""
    access = resources.files(__package__).joinpath("access.yaml").read_text()
    plane.kubectl("apply", "--server-side", "-f", "-", input="\n---\n".join([*crds.files().values(), access]))

    def in_force() -> bool:
        served = plane.api.request("GET", "/apis/applygate.dev/v1alpha1")["resources"]
        edit = plane.api.request("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit")["rules"]
        return len(served) == 4 and any("manifestsets" in rule.get("resources", ()) for rule in edit)

    if not _poll_until(in_force):
        raise SandboxError(f"the CRDs and roles were not in force after {_START_SECONDS} s")


class Operator:
    """A context manager that runs the operator. It can be started again, on the same port and log."""

    def __init__(
        self,
        plane: ControlPlane,
        *arguments: str,
        kubeconfig: Path | None = None,
        namespace: str | None = NAMESPACE,
    ) -> None:
        """`namespace` is the value of --leader-elect-namespace. With None, the flag is left out."""
        self._plane = plane
        self._arguments = [f"--leader-elect-namespace={namespace}", *arguments] if namespace else arguments
        self.kubeconfig = kubeconfig or plane.kubeconfig_for(plane.token_for(NAMESPACE, ACCOUNT))
        self.port = processes.free_port()
        self.log = plane.directory / f"operator-{self.port}.log"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, wait: bool = True) -> None:
        """Start the process. With `wait`, return once it is ready, or raise SandboxError."""
        command = [sys.executable, "-m", "applygate", "run", f"--metrics-address=127.0.0.1:{self.port}"]
        command += self._arguments
        self.process = processes.spawn(
            command, self.log, self._plane.env | {"KUBECONFIG": str(self.kubeconfig)}
        )
        if not wait:
            return
        in_time = _poll_until(lambda: not self.is_running or self.get("/readyz").code == 200)
        if not in_time or not self.is_running:
            self.kill()
            raise SandboxError("the operator did not become ready. Its log ends:", processes.tail(self.log))

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        """End the process gracefully, with SIGTERM."""
        processes.stop(self.process)

    def kill(self) -> None:
        """End the process at once, with SIGKILL."""
        processes.stop(self.process, grace=0)

    def get(self, path: str) -> ProbeResponse:
        """Request a path such as /metrics or /readyz."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return ProbeResponse(response.status, response.read().decode())


def _poll_until(condition: Callable[[], bool]) -> bool:
    """Poll a condition, ignoring server errors, and return whether it became true in time."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(api.StatusError, http.client.HTTPException, *api.UNREACHABLE):
            if condition():
                return True
        time.sleep(0.05)
    return False
