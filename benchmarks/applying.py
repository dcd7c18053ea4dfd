"""How long sets take to become Ready."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from applygate.model.names import SET_KIND
from benchmarks import peers
from benchmarks.rig import Rig, Row, config_maps, manifest_set, path, ratio_row, rig, timed

_RUNS = 5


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
            helm = peers.helm_install(bench, spaces[2], bodies)
            by_request = bench.until(spaces[3], SET_KIND, partial(bench.create, spaces[3], [body]))
            bench.settle()
            runs.append((by_kubectl, kubectl, helm, by_request, peers.bare_loop(bench, spaces[4], bodies)))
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
            # Every release is kept, or trimming one would be counted as the deletion of a user's object.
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
    return [ratio_row("1,000 new sets of 4 objects", sets, "kubectl apply", kubectls, 1)]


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
