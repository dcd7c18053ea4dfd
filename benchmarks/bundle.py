"""Generate a bundle shaped like kube-prometheus: ten CRDs, most of them huge, and objects that use them."""

import json
import random
from pathlib import Path

from applygate.model.objects import Json
from applygate.render import writing
from benchmarks import apps

NAMESPACE = "monitoring"
_GROUP = "monitoring.example.com"
_CRD_KIB = (9, 42, 42, 43, 347, 352, 364, 381, 414, 485)  # as JSON
_DASHBOARDS, _DASHBOARD_KIB = 36, 27
_RULES = (3, 6, 9, 13, 16, 34, 41, 166)  # in each file of alerts
_MONITORS, _APPS = 15, 8
_RBAC = "rbac.authorization.k8s.io"


def write(folder: Path) -> None:
    """Write one YAML file for each object. The Namespace and the CRDs go into `setup`."""
    prose = _Prose()
    home = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    setup = [home, *(_crd(number, kib, prose) for number, kib in enumerate(_CRD_KIB))]
    namespaced = [
        *apps.apps(_APPS),
        *(_dashboard(number, prose) for number in range(_DASHBOARDS)),
        *(_custom(1, number, count, prose) for number, count in enumerate(_RULES)),
        *(_custom(2, number, 2, prose) for number in range(_MONITORS)),
        *(_network_policy(number) for number in range(_APPS)),
    ]
    rest = [each | {"metadata": each["metadata"] | {"namespace": NAMESPACE}} for each in namespaced]
    rest += (body for number in range(_APPS + 4) for body in _rbac(number))
    for place, bodies in ((folder / "setup", setup), (folder, rest)):
        place.mkdir(parents=True, exist_ok=True)
        for body in bodies:
            file = place / f"{body['kind']}-{body['metadata']['name']}.yaml".lower()
            file.write_text(writing.to_yaml([body]))


class _Prose:
    """Seeded text that repeats itself as real descriptions do, so that it gzips to about a tenth."""

    def __init__(self) -> None:
        self._random = random.Random(1)
        letters = "etaoinshrdlucm"
        words = ["".join(self._random.choices(letters, k=self._random.randint(2, 9))) for _ in range(300)]
        self._lines = [" ".join(self._random.choices(words, k=12)) for _ in range(150)]

    def lines(self, count: int) -> str:
        return "\n".join(self._random.choices(self._lines, k=count))


def _crd(number: int, kib: int, prose: _Prose) -> Json:
    def described(lines: int, **schema: object) -> Json:
        return {"description": prose.lines(lines), **schema}

    def section() -> Json:
        leaves = {f"field{each}": described(1 + each % 2, type="string") for each in range(5)}
        return described(2, type="object", required=["field0"], properties=leaves)

    def chapter() -> Json:
        sections = {f"section{each}": section() for each in range(4)}
        return described(2, type="array", items={"type": "object", "properties": sections})

    chapters = {f"chapter{each}": chapter() for each in range((kib << 10) // len(json.dumps(chapter())))}
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": chapters}}}
    spec = {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": f"Kind{number}", "plural": f"kind{number}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"kind{number}s.{_GROUP}"}, "spec": spec}


def _custom(kind: int, number: int, items: int, prose: _Prose) -> Json:
    entries = [{"section0": {f"field{each}": prose.lines(1) for each in range(5)}} for _ in range(items)]
    head = {"apiVersion": f"{_GROUP}/v1", "kind": f"Kind{kind}"}
    return head | {"metadata": {"name": f"custom-{number}"}, "spec": {"chapter0": entries}}


def _dashboard(number: int, prose: _Prose) -> Json:
    panels = [{"id": each, "type": "graph", "expr": prose.lines(2)} for each in range(4 * _DASHBOARD_KIB)]
    data = {"dashboard.json": json.dumps({"panels": panels}, indent=4)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"board-{number}"}, "data": data}


def _network_policy(number: int) -> Json:
    spec = {
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": f"app-{number}"}},
        "ingress": [{"ports": [{"port": 9090, "protocol": "TCP"}]}],
    }
    head = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"}
    return head | {"metadata": {"name": f"app-{number}"}, "spec": spec}


def _rbac(number: int) -> list[Json]:
    name = f"app-{number}"
    head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": name}}
    rules = [{"apiGroups": [""], "resources": [each], "verbs": ["list"]} for each in ("pods", "services")]
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
    }
    return [head | {"kind": "ClusterRole", "rules": rules}, head | {"kind": "ClusterRoleBinding"} | binding]
