"""A fresh control plane with the real operator on it, and the means to measure both."""

import collections
import contextlib
import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from applygate.model import conditions, names
from applygate.model.objects import Json
from applygate.sandbox import api, operator
from applygate.sandbox.plane import ControlPlane

MIB = 1 << 20
_PATIENCE = 900


class Row(NamedTuple):
    work: str
    ours: str
    beside: str
    result: str
    goal: str
    holds: bool | None


def ratio_row(work: str, ours: Sequence[float], peer: str, theirs: Sequence[float], goal: float) -> Row:
    """The ratio is taken pair by pair, so that it holds when the machine's speed drifts."""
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


class Rig:
    def __init__(self, plane: ControlPlane, running: operator.Operator) -> None:
        self.plane, self.api, self.operator = plane, plane.api, running
        self._numbers = itertools.count()

    def namespace(self) -> str:
        name = f"bench-{next(self._numbers)}"
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def file(self, bodies: Iterable[Json]) -> Path:
        file = self.plane.directory / f"input-{next(self._numbers)}.yaml"
        file.write_text(to_yaml(bodies))
        return file

    def kubectl_apply(self, namespace: str, file: Path) -> None:
        self.plane.kubectl("apply", "--server-side", "-n", namespace, "-f", file)

    def create(self, namespace: str, bodies: Iterable[Json]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda body: self.api.request("POST", path(namespace, body["kind"]), body), bodies))

    def until(
        self, namespace: str, kind: str, work: Callable[[], object], count: int = 1, reason: str = "Succeeded"
    ) -> float:
        """Seconds from the start of the work until a watch shows that many with this Ready reason."""
        collection = path(namespace, kind)
        version = self.api.request("GET", f"{collection}?limit=1")["metadata"]["resourceVersion"]
        with (
            self.api.watch(f"{collection}?resourceVersion={version}") as watch,
            ThreadPoolExecutor(1) as pool,
        ):
            limit = threading.Timer(_PATIENCE, watch.close)
            limit.daemon = True
            limit.start()
            began = time.perf_counter()
            working = pool.submit(work)
            working.add_done_callback(lambda done: done.exception() and watch.close())
            reached = _count(watch, count, reason)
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
        """Resident MiB, workers included."""
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / MIB

    def cpu(self) -> float:
        return float(sum(sum(process.cpu_times()[:4]) for process in self.processes()))

    def settle(self) -> None:
        """Until the operator has finished what it does after Ready, so that no peer pays for that."""
        while True:
            before = self.cpu()
            time.sleep(0.3)
            if self.cpu() - before < 0.015:
                return


def _count(watch: api.Watch, count: int, reason: str) -> bool:
    reached = set()
    for event in watch:
        body = event["object"]
        ready = conditions.find(body.get("status"), "Ready")
        if ready.get("reason") == reason and ready["observedGeneration"] == body["metadata"]["generation"]:
            reached.add(body["metadata"]["name"])
            if len(reached) == count:
                return True
    return False


@contextlib.contextmanager
def rig(*arguments: str) -> Iterator[Rig]:
    with ControlPlane() as plane:
        operator.install(plane)
        with operator.Operator(plane, *arguments) as running:
            yield Rig(plane, running)
