"""Start a new control plane with the real operator on it, and measure both."""

import collections
import contextlib
import itertools
import json
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from applygate.model import conditions, names
from applygate.model.objects import Json
from applygate.sandbox import api, operator
from applygate.sandbox.plane import ControlPlane
from benchmarks import distance

MIB = 1 << 20
APPLYGATE = Path(sys.executable).with_name("applygate")
_TIMEOUT_SECONDS = 900
_PAUSE_SECONDS = 1.2  # the operator looks idle for a second before it reads an unhealthy workload's Pods


class Row(NamedTuple):
    """One line of the results.

    `beside` is the figure to compare with, and `holds` says whether the goal is met.
    """

    work: str
    ours: str
    beside: str
    result: str
    goal: str
    holds: bool | None


def ratio_row(work: str, ours: Sequence[float], peer: str, theirs: Sequence[float], goal: float) -> Row:
    """Compare two series of times. The ratio is taken run by run, in case the machine's speed drifts."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    ratio, mine, its = map(statistics.median, (ratios, ours, theirs))
    result = f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    return Row(work, f"{mine:.2f} s", f"{peer}: {its:.2f} s", result, f"{goal}x", ratio <= goal)


def config_maps(count: int, prefix: str = "map") -> list[Json]:
    data = {"mode": "live", "endpoint": "https://shop.example.com", "retries": "3"}
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"{prefix}-{number}"}, "data": data}
        for number in range(count)
    ]


def to_yaml(bodies: Iterable[Json]) -> str:
    return yaml.dump_all(bodies, Dumper=yaml.CSafeDumper)


def to_json(bodies: Iterable[Json]) -> str:
    return "\n".join(map(json.dumps, bodies))


def resource(kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def manifest_set(name: str, bodies: Iterable[Json], **spec: object) -> Json:
    return resource(names.SET_KIND, name, manifestsYaml=to_yaml(bodies), **spec)


def gate(name: str, config_map: str) -> Json:
    target = {"apiVersion": "v1", "kind": "ConfigMap", "name": config_map}
    return resource(names.GATE_KIND, name, checks=[{"target": target, "for": "jsonpath={.data.mode}=open"}])


def path(namespace: str, kind: str, name: str = "") -> str:
    prefix = f"/apis/{names.API_VERSION}" if kind in names.PLURALS else "/api/v1"
    return f"{prefix}/namespaces/{namespace}/{kind.lower()}s/{name}".rstrip("/")


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """Return the CPU time of these processes, and of their children that have ended."""
    return float(sum(sum(process.cpu_times()[:4]) for process in processes))


class Rig:
    """A control plane and an operator, with helpers that create load and take measurements."""

    def __init__(self, plane: ControlPlane, running: operator.Operator, server: str) -> None:
        """`server` is the API server's address for the operator and kubectl alike."""
        self.plane, self.api, self.operator = plane, plane.api, running
        self._env = plane.env | {"KUBECONFIG": str(plane.kubeconfig_for(plane.token, server))}
        self._numbers = itertools.count()

    def namespace(self) -> str:
        name = f"bench-{next(self._numbers)}"
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def privileged_namespace(self) -> str:
        """Create a namespace whose service account `default` is a cluster-admin."""
        name = self.namespace()
        binding = (
            "clusterrolebinding",
            name,
            "--clusterrole=cluster-admin",
            f"--serviceaccount={name}:default",
        )
        self.kubectl("create", *binding)
        return name

    def file(self, bodies: Iterable[Json]) -> Path:
        """Write objects as JSON, which kubectl reads fastest."""
        file = self.plane.directory / f"input-{next(self._numbers)}.json"
        file.write_text(to_json(bodies))
        return file

    def kubectl(self, *arguments: str | Path, stdin: IO[bytes] | None = None) -> None:
        command = [self.plane.bin / "kubectl", *arguments]
        subprocess.run(command, env=self._env, stdin=stdin, stdout=subprocess.DEVNULL, check=True)

    def kubectl_apply(self, namespace: str, file: Path) -> None:
        self.kubectl("apply", "--server-side", "-n", namespace, "-f", file)

    def create(self, namespace: str, bodies: Iterable[Json]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda body: self.api.request("POST", path(namespace, body["kind"]), body), bodies))

    def until(
        self,
        namespace: str,
        kind: str,
        work: Callable[[], object],
        count: int = 1,
        reason: str = "Succeeded",
        type_: str = "Ready",
    ) -> float:
        """Run `work`, and return the seconds until `count` resources have a condition with this reason."""
        collection = path(namespace, kind)
        version = self.api.request("GET", f"{collection}?limit=1")["metadata"]["resourceVersion"]
        with (
            self.api.watch(f"{collection}?resourceVersion={version}") as watch,
            ThreadPoolExecutor(1) as pool,
        ):
            limit = threading.Timer(_TIMEOUT_SECONDS, watch.close)
            limit.daemon = True
            limit.start()
            began = time.perf_counter()
            working = pool.submit(work)
            working.add_done_callback(lambda done: done.exception() and watch.close())
            reached = _count(watch, count, type_, reason)
            ended = time.perf_counter()
            limit.cancel()
            working.result()
        if not reached:
            raise SystemExit(
                f"{count} of {kind} did not reach {reason}:\n{self.operator.log.read_text()[-2000:]}"
            )
        return ended - began

    def metric(self, name: str, by: str) -> collections.Counter[str]:
        lines = (line for line in self.operator.get("/metrics")[1].splitlines() if line.startswith(name))
        totals = collections.Counter[str]()
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                totals[sample.labels[by]] += int(sample.value)
        return totals

    def requests(self) -> collections.Counter[str]:
        return self.metric("applygate_api_requests_total", "verb")

    def processes(self) -> list[psutil.Process]:
        main = psutil.Process(self.operator.process.pid)
        return [main, *main.children(recursive=True)]

    def memory(self) -> float:
        """Return the resident MiB of the operator and its workers."""
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / MIB

    def cpu(self) -> float:
        return cpu_seconds(self.processes())

    def settle(self) -> None:
        """Wait until the operator is idle, so that its work after Ready slows no other measurement."""
        _until_quiet(self.cpu, 0.015)
        time.sleep(_PAUSE_SECONDS)
        _until_quiet(self.cpu, 0.015)

    def settle_server(self) -> None:
        """Wait until a new API server has finished its start-up work."""
        server = _child("kube-apiserver")
        _until_quiet(lambda: sum(server.cpu_times()[:2]), 0.045)


def _until_quiet(cpu: Callable[[], float], less_than: float) -> None:
    while True:
        before = cpu()
        time.sleep(0.3)
        if cpu() - before < less_than:
            return


def _child(name: str) -> psutil.Process:
    return next(each for each in psutil.Process().children() if each.name().startswith(name))


def _count(watch: api.Watch, count: int, type_: str, reason: str) -> bool:
    reached = set()
    for event in watch:
        body = event["object"]
        found = conditions.find(body.get("status"), type_)
        if found.get("reason") == reason and found["observedGeneration"] == body["metadata"]["generation"]:
            reached.add(body["metadata"]["name"])
            if len(reached) == count:
                return True
    return False


@contextlib.contextmanager
def rig(*arguments: str, round_trip: float = 0) -> Iterator[Rig]:
    """Start a control plane whose etcd syncs to disk, and an operator with these arguments."""
    with ControlPlane(fsync=True) as plane, contextlib.ExitStack() as stack:
        operator.install(plane)
        server = stack.enter_context(distance.relayed(plane.port, round_trip)) if round_trip else plane.server
        kubeconfig = plane.kubeconfig_for(plane.token_for(operator.NAMESPACE, operator.ACCOUNT), server)
        with operator.Operator(plane, *arguments, kubeconfig=kubeconfig) as running:
            yield Rig(plane, running, server)


@contextlib.contextmanager
def without_controllers() -> Iterator[None]:
    """Pause the controller manager, which in a real cluster would not compete with the client for CPU."""
    manager = _child("kube-controller")
    manager.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        manager.send_signal(signal.SIGCONT)
