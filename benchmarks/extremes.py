"""Measure the CPU cost of unusual sets at ten times their usual size, and of sets just past each limit."""

import base64
import gzip
import hashlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import orjson

from applygate.model.names import SET_KIND, WAVE
from applygate.model.objects import Json
from applygate.render import limits
from benchmarks.rig import Rig, Row, config_maps, resource, rig

_GROWTH, _QUICK_SECONDS = 12, 5


class _Set(NamedTuple):
    """The content of one ManifestSet."""

    text: bytes  # the text of its one source
    spec: Json
    then: bytes | None = None  # a second release, so that its objects are updated too


def _json(bodies: list[Json]) -> bytes:
    return orjson.dumps({"apiVersion": "v1", "kind": "List", "items": bodies})


def _crd(number: int, kib: int) -> Json:
    field = {"type": "string", "description": "What this field is for. " * 9}
    properties = {f"field{each}": field for each in range(4 * kib)}
    version = {"name": "v1", "served": True, "storage": True}
    spec = {
        "group": f"g{number % 10}.example.com",
        "scope": "Namespaced",
        "names": {"kind": f"Kind{number}", "plural": f"kind{number}s"},
        "versions": [version | {"schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"kind{number}s.{spec['group']}"}, "spec": spec}


def _many_crds(count: int) -> _Set:
    return _Set(_json([_crd(number, 2) for number in range(count)]), {})


def _large_crds(kib: int) -> _Set:
    return _Set(_json([_crd(number, kib) for number in range(10)]), {})


def _patched(count: int) -> _Set:
    texts = (f'[{{"op": "add", "path": "/data/k", "value": "{number}"}}]' for number in range(512))
    patches = [{"target": {"kind": "ConfigMap"}, "patch": text} for text in texts]
    return _Set(_json(config_maps(count)), {"patches": patches})


def _waves(count: int) -> _Set:
    bodies = config_maps(count)
    for number, body in enumerate(bodies):
        body["metadata"]["annotations"] = {WAVE: str(number)}
    return _Set(_json(bodies), {})


def _ignoring(paths: int) -> _Set:
    rules = [{"paths": [f".data.k{rule}-{each}" for each in range(paths // 64)]} for rule in range(64)]
    bodies = config_maps(100)
    changed = [body | {"data": {"mode": "changed"}} for body in bodies]
    return _Set(_json(bodies), {"drift": {"ignore": rules}}, _json(changed))


def _behind_webhooks(count: int) -> _Set:
    """Make webhooks that match every object, with a selector that keeps the server from calling them."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    hook = {
        "name": "check.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "rules": [rule],
        "objectSelector": {"matchLabels": {"checked": "never"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    hooks = [head | {"metadata": {"name": f"hook-{n}"}, "webhooks": [hook]} for n in range(count // 50)]
    return _Set(_json(hooks + config_maps(count - len(hooks))), {})


_SHAPES: tuple[tuple[str, Callable[[int], _Set], int], ...] = (
    ("{:,} CRDs", _many_crds, 30),
    ("10 CRDs of {:,} KiB", _large_crds, 50),
    ("512 patches on {:,} objects", _patched, 400),
    ("{:,} waves", _waves, 100),
    ("{:,} ignored paths, on 100 objects that are updated", _ignoring, 409),
    ("{:,} objects, one in 50 a webhook configuration", _behind_webhooks, 500),
)


def _release(bench: Rig, space: str, text: bytes, spec: Json, reason: str) -> None:
    """Create or update the namespace's set, and wait until its Ready condition has this reason."""
    name = f"source-{hashlib.sha256(text).hexdigest()[:8]}"
    data = {"all.gz": base64.b64encode(gzip.compress(text)).decode()}
    bench.create(space, [{"kind": "ConfigMap", "metadata": {"name": name}, "binaryData": data}])
    sources = [{"kind": "ConfigMap", "name": name}]
    body = resource(SET_KIND, "app", serviceAccountName="default", manifestsFrom=sources, **spec)
    bench.until(space, SET_KIND, partial(bench.kubectl_apply, space, bench.file([body])), reason=reason)


def _cost(bench: Rig, made: _Set, reason: str = "Succeeded") -> tuple[float, float]:
    """Return the CPU seconds and peak MiB of the operator and its workers, until the set has a reason."""
    space, over, peaks = bench.privileged_namespace(), threading.Event(), [bench.memory()]

    def sample() -> None:
        while not over.wait(0.1):
            peaks.append(bench.memory())

    bench.settle()
    before = bench.cpu()
    threading.Thread(target=sample, daemon=True).start()
    for text in filter(None, (made.text, made.then)):
        _release(bench, space, text, made.spec, reason)
    bench.settle()
    over.set()
    return bench.cpu() - before, max(peaks)


def _cost_in_new_cluster(made: _Set) -> tuple[float, float]:
    with rig() as bench:
        return _cost(bench, made)


def tenfold() -> Iterator[Row]:
    for work, shape, usual in _SHAPES:
        tenfold = 4096 if shape is _ignoring else 10 * usual  # the most that a set may have
        costs = (
            _cost_in_new_cluster(shape(tenfold)),
            _cost_in_new_cluster(shape(usual)),
            ("CPU", "peak"),
            ("s", "MiB"),
        )
        for large, small, what, unit in zip(*costs, strict=True):
            ours, beside = f"{large:.1f} {unit}", f"a tenth: {small:.1f} {unit}"
            growth, title = large / small, f"{work.format(tenfold)}: {what}"
            yield Row(title, ours, beside, f"{growth:.1f}x", f"{_GROWTH}x", growth <= _GROWTH)


def _one(value: object) -> bytes:
    return orjson.dumps(config_maps(1)[0] | {"value": value})


def _padding(size: int) -> str:
    """Return text that gzip shrinks about 200 times, which is within the limit on the compression ratio."""
    lines = (hashlib.sha256(str(number).encode()).hexdigest()[:8] for number in range(size // 4096 + 1))
    return "".join(line.ljust(4096, "x") for line in lines)[:size]


def _past_limits() -> Iterator[tuple[str, _Set]]:
    def patch(*operations: Json) -> Json:
        return {"patches": [{"target": {"kind": "ConfigMap"}, "patch": orjson.dumps(operations).decode()}]}

    yield "objects", _Set(_json(config_maps(limits.MAX_OBJECTS + 1)), {})
    yield "bytes of the sources", _Set(_one(_padding(limits.MAX_BYTES)), {})
    grow = patch({"op": "add", "path": "/value", "value": "x" * (limits.MAX_BYTES // 4000)})
    yield "bytes after a patch", _Set(_json(config_maps(4000)), grow)
    numbers = [0 if number % 500 else number for number in range(limits.MAX_VALUES)]
    yield "values", _Set(_one(numbers), {})
    yield "nesting", _Set(_one(orjson.loads("[" * limits.MAX_DEPTH + "]" * limits.MAX_DEPTH)), {})
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
    yield "aliases", _Set(f"{head}a: &a {[0] * 200}\nb: [{'*a, ' * 300}]".encode(), {})
    yield "the ratio of gzip", _Set(_one("x" * limits.GZIP_FLOOR), {})
    copies = patch(*[{"op": "copy", "from": "/value", "path": "/copy"}] * 8)
    yield "a patch's copies", _Set(_one(_padding(limits.MIB)), copies)


def refusals() -> Iterator[Row]:
    with rig() as bench:
        for limit, made in _past_limits():
            seconds, peak = _cost(bench, made, "TooLarge")
            work, ours = f"just past the limit on {limit}: CPU until TooLarge", f"{seconds:.1f} s"
            yield Row(
                work, ours, f"peak: {peak:.0f} MiB", ours, f"{_QUICK_SECONDS} s", seconds <= _QUICK_SECONDS
            )
