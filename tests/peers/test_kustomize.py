"""Known and generated patches, applied by us and by the real `kustomize build`."""

import json
import random
import subprocess

import pytest

from applygate.sandbox import programs
from tests.unit.render.support import cases, openapi, patched, read, typed

AGREED = [case for case in cases("patches") if "objects" in case and "kustomize_differs" not in case]


@pytest.fixture(scope="module")
def compare(plane, tmp_path_factory):
    kustomize, documents = programs.fetch(["kustomize 5.*"]) / "kustomize", openapi(plane)

    def compare(text, patches):
        folder = tmp_path_factory.mktemp("kustomization")
        (folder / "input.yaml").write_text(text)
        (folder / "kustomization.yaml").write_text(
            json.dumps({"resources": ["input.yaml"], "patches": patches})
        )
        theirs = read(subprocess.check_output([kustomize, "build", folder]))
        ours = patched(text, patches, documents)
        assert sorted(map(typed, ours)) == sorted(map(typed, theirs))

    return compare


@pytest.mark.parametrize("case", AGREED, ids=lambda case: case["id"])
def test_known_cases(compare, case):
    compare(case["text"], case["patches"])


def deployment(generator, name, is_patch):
    def some(choices):
        return generator.sample(choices, generator.randint(1, len(choices)))

    def word():
        return generator.choice(["one", "two", "three"])

    def container(name):
        if is_patch and generator.random() < 0.2:
            return {"name": name, "$patch": "delete"}
        fields = {
            "image": word(),
            "args": some(["-a", "-b", "-c"]),
            "env": [{"name": variable, "value": word()} for variable in some([*"ABCD"])],
            "ports": [{"containerPort": port, "protocol": "TCP", "name": word()} for port in some([1, 2, 3])],
            "volumeMounts": [{"mountPath": path, "name": word()} for path in some(["/a", "/b"])],
            "resources": {"limits": {key: word() for key in some(["cpu", "memory"])}},
        }
        chosen = {key: fields[key] for key in some(list(fields))}
        return {"name": name, **chosen, **({"image": None} if is_patch and generator.random() < 0.2 else {})}

    metadata = {"name": name, "labels": {key: word() for key in some([*"abc"])}, "finalizers": some([*"pqr"])}
    spec = {"template": {"spec": {"containers": [container(name) for name in some([*"abcd"])]}}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def test_generated_merges(compare):
    generator, names = random.Random(0), [f"d{number}" for number in range(60)]
    text = "\n---\n".join(json.dumps(deployment(generator, name, False)) for name in names)
    compare(text, [{"patch": json.dumps(deployment(generator, name, True))} for name in names])


def test_targets(compare):
    text = """
{apiVersion: v1, kind: Namespace, metadata: {name: web}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {a: one, rank: "3"}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web-2, namespace: shop, annotations: {a: two}}}
---
{apiVersion: example.com/v1beta1, kind: Widget, metadata: {name: webs, labels: {a: two}}}
"""
    choices = {
        "namespace": ["default", "shop|default", "sh"],
        "name": ["web", "web.", "web|webs", "(?i)WEB.*"],
        "version": ["v1", "v1.*"],
        "group": ["example", "example.com"],
        "labelSelector": ["a", "!a", "a!=one", "a notin (two), rank>2", "a=="],
        "annotationSelector": ["a=two", "a in (one,two)"],
    }
    targets = [{field: value} for field, values in choices.items() for value in values]
    marks = [
        [{"op": "add", "path": f"/mark{number}", "value": target}] for number, target in enumerate(targets)
    ]
    compare(text, [{"target": mark[0]["value"], "patch": json.dumps(mark)} for mark in marks])
