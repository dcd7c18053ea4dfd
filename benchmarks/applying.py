"""Measure how long ManifestSets take to become Ready, against kubectl, Helm and bare requests."""

import asyncio
import ssl
import statistics
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp
import orjson
import uvloop

from applygate.model import names
from applygate.model.names import SET_KIND
from applygate.model.objects import Json
from applygate.sandbox import api, operator, programs
from benchmarks.rig import Rig, Row, config_maps, manifest_set, path, ratio_row, rig, timed, to_yaml

_RUNS = 5
_AT_ONCE = 32  # concurrent requests, as many as the operator makes for one set


def new_objects() -> list[Row]:
    bodies = config_maps(1000)
    body, runs = manifest_set("app", bodies), []
    with rig() as bench:
        plain, packed = bench.file(bodies), bench.file([body])
        for _ in range(_RUNS + 1):
            spaces = [bench.namespace() for _ in range(5)]
            by_kubectl = bench.until(spaces[0], SET_KIND, partial(bench.kubectl_apply, spaces[0], packed))
            bench.settle()
            kubectl = timed(partial(bench.kubectl_apply, spaces[1], plain))
            helm = _helm_install(bench, spaces[2], bodies)
            by_request = bench.until(spaces[3], SET_KIND, partial(bench.create, spaces[3], [body]))
            bench.settle()
            runs.append((by_kubectl, kubectl, helm, by_request, _bare_loop(bench, spaces[4], bodies)))
    ours, kubectls, helms, direct, bare = zip(*runs[1:], strict=True)
    work = "1,000 new objects, from kubectl apply to Ready"
    return [
        ratio_row(work, ours, "kubectl apply", kubectls, 0.5),
        ratio_row(work, ours, "helm install", helms, 0.5),
        ratio_row("the same, from the set's creation", direct, "bare loop", bare, 1.25),
    ]


def one_change() -> list[Row]:
    bodies, runs, writes = config_maps(1000), [], []
    with rig() as bench:
        mine, theirs = bench.namespace(), bench.namespace()
        for number in range(_RUNS + 1):
            bodies[500] = bodies[500] | {"data": {"mode": f"run-{number}"}}
            # Keep every release, or deleting an old one would count as a write to a user's object.
            kept = manifest_set("app", bodies, keepReleases=_RUNS + 1)
            plain, packed = bench.file(bodies), bench.file([kept])
            before = bench.requests()
            ours = bench.until(mine, SET_KIND, partial(bench.kubectl_apply, mine, packed))
            bench.settle()
            made = bench.requests() - before
            writes.append(made["PATCH"] + made["DELETE"])
            runs.append((ours, timed(partial(bench.kubectl_apply, theirs, plain))))
    changes, kubectls = zip(*runs[1:], strict=True)
    most = max(writes[1:])
    return [
        ratio_row("one object changed among 1,000", changes, "kubectl apply", kubectls, 0.2),
        Row("the same, writes to users' objects", str(most), "", str(most), "1", most == 1),
    ]


def many_sets() -> list[Row]:
    groups, runs = [config_maps(4, f"set-{number}") for number in range(1000)], []
    with rig() as bench:
        plain = bench.file(body for group in groups for body in group)
        packed = bench.file(manifest_set(f"set-{number}", group) for number, group in enumerate(groups))
        for _ in range(3):
            mine, theirs = bench.namespace(), bench.namespace()
            ours = bench.until(mine, SET_KIND, partial(bench.kubectl_apply, mine, packed), len(groups))
            bench.settle()
            runs.append((ours, timed(partial(bench.kubectl_apply, theirs, plain))))
    sets, kubectls = zip(*runs, strict=True)
    return [ratio_row("1,000 new sets of 4 objects", sets, "kubectl apply", kubectls, 1.5)]


def small_beside_large() -> list[Row]:
    beside = []
    with rig() as bench, ThreadPoolExecutor(1) as pool:
        alone = statistics.median(_small(bench) for _ in range(_RUNS))
        large, space = manifest_set("large", config_maps(5000)), bench.namespace()
        applying = pool.submit(bench.until, space, SET_KIND, partial(bench.create, space, [large]))
        while not applying.done():
            beside.append(_small(bench))
            time.sleep(0.2)
        applying.result()
    worst = max(beside)
    ours = f"{statistics.median(beside):.2f} s"
    work = "a set of 4, while one of 5,000 applies"
    return [
        Row(work, ours, f"alone: {alone:.2f} s", f"worst of {len(beside)}: {worst:.2f} s", "2 s", worst <= 2)
    ]


def _small(bench: Rig) -> float:
    space, body = bench.namespace(), manifest_set("small", config_maps(4))
    return bench.until(space, SET_KIND, partial(bench.api.request, "POST", path(space, SET_KIND), body))


def _helm_install(bench: Rig, namespace: str, bodies: Sequence[Json]) -> float:
    chart = bench.plane.directory / f"chart-{namespace}"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
    (chart / "templates" / "all.yaml").write_text(to_yaml(bodies))
    helm = programs.fetch(["kubernetes-helm 4.*"]) / "helm"
    homes = {f"HELM_{each}_HOME": str(bench.plane.directory / "helm") for each in ("CACHE", "CONFIG", "DATA")}
    command = [str(helm), "install", "bench", str(chart), "-n", namespace]
    return timed(
        lambda: subprocess.run(command, env=bench.plane.env | homes, check=True, capture_output=True)
    )


def _bare_loop(bench: Rig, namespace: str, bodies: Sequence[Json]) -> float:
    """Time only the operator's apply requests, as the same user. With another label, nothing watches."""
    marks = {"labels": {"applygate.dev/other": "0" * 32}, "annotations": {names.OWNER_NAME: "bench/app"}}
    headers = {
        "Authorization": f"Bearer {bench.plane.token_for(operator.NAMESPACE, operator.ACCOUNT)}",
        "Impersonate-User": names.DEFAULT_USER,
        "Content-Type": api.APPLY_PATCH,
        "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
    }
    query = {"fieldManager": names.field_manager("0" * 32), "force": "true", "fieldValidation": "Ignore"}
    queue = iter(bodies)

    async def work(session: aiohttp.ClientSession) -> None:
        for body in queue:
            url = bench.plane.server + path(namespace, body["kind"], body["metadata"]["name"])
            data = orjson.dumps(body | {"metadata": body["metadata"] | marks})
            async with session.patch(url, params=query, data=data, raise_for_status=True) as response:
                await response.read()

    async def run() -> float:
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=bench.plane.ca_file))
        async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
            began = time.perf_counter()
            await asyncio.gather(*(work(session) for _ in range(_AT_ONCE)))
            return time.perf_counter() - began

    return uvloop.run(run())
