"""Pairs of objects in two namespaces that get the same manifests, and the same writes from other tools.

The manifests avoid the cases in which `applygate apply` departs from kubectl on purpose. So a map or a list
to which others add is never dropped whole, no stringData key leaves, and no derived default has to change.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.histories.choices import ABSENT, Picker, without_absent
from tests.support import manifests as m

TOO_LARGE = "x" * 300_000  # all the annotations of an object have 256 KiB together


def _entries(pick, name, first="1", second="2"):
    """A map that keeps one key, and in which other keys come, change and go."""
    return {"always": first} | {key: pick(f"{name} {key}", ABSENT, first, second) for key in ("a", "b")}


def _config_map(pick):
    binary = pick("binaryData", ABSENT, {"c": "AA=="}, {"c": "AQ=="})
    return {"data": _entries(pick, "data"), "binaryData": binary}


def _large_config_map(pick):
    return {"data": _entries(pick, "data") | {"large": TOO_LARGE}}


def _secret(pick):
    return {"data": _entries(pick, "data", "MQ==", "Mg=="), "type": pick("type", ABSENT, "Opaque")}


def _string_secret(pick):
    return {"stringData": {"password": pick("password", "first", "second", "third")}}


def _mixed_secret(pick):
    return _secret(pick) | _string_secret(pick)


def _deployment(pick):
    mode = {"name": "MODE"} | pick("mode", {"value": "live"}, {"value": "test"}, {"value": ""}, {})
    port = {"containerPort": 80, "name": pick("port name", ABSENT, "http")}
    port["protocol"] = pick("protocol", ABSENT, "TCP", "UDP")
    app = {
        "name": "app",
        "image": pick("image", "app:1", "app:2"),
        "env": pick.items("env", mode, {"name": "B", "value": "1"}, {"name": "C"}, weight=3, required=True),
        "ports": pick.items("ports", port, {"containerPort": 81}, {"containerPort": 82}, required=True),
        **pick.fields(
            args=(["a"], ["b", "a"], []),
            resources=({}, {"limits": {"cpu": "1000m"}}, {"requests": {"cpu": 0.5}}),
            readinessProbe=({"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}, "periodSeconds": 3}),
        ),
    }
    side = {"name": "side", "image": "side:1"}
    volume = {"name": "data"} | pick("volume", {"emptyDir": {}}, {"configMap": {"name": "settings"}})
    pod = {
        "containers": pick("containers", [app], [app, side], [side, app]),
        "volumes": pick("volumes", [volume], [{"name": "cache", "emptyDir": {}}, volume]),
        "initContainers": pick("initContainers", ABSENT, [{"name": "setup", "image": "setup:1"}]),
        **pick.fields(
            hostNetwork=(False,),
            nodeSelector=({"disk": "ssd"}, {"zone": "a"}),
            tolerations=([{"key": "spot", "operator": "Exists"}], []),
        ),
    }
    rolling = {"type": "RollingUpdate"}
    spec = {
        "paused": True,  # so that no Pods are made
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"} | _entries(pick, "pod label")}, "spec": pod},
        "replicas": pick("replicas", ABSENT, 2, 3),
        "minReadySeconds": pick.optional("minReadySeconds", 0, 5),
        "strategy": pick("strategy", ABSENT, {}, rolling, rolling | {"rollingUpdate": {"maxSurge": 2}}),
    }
    return {"spec": spec}


def _service(pick):
    web = {"name": "web", "port": 80} | pick.fields(targetPort=(8080, "http"))
    web["protocol"] = pick("protocol", ABSENT, "TCP", "UDP")
    others = {"name": "metrics", "port": 81}, {"name": "admin", "port": 82}
    spec = {
        "ports": pick.items("ports", web, *others, weight=3, required=True),
        "selector": _entries(pick, "selector"),
        **pick.fields(type=("ClusterIP", "NodePort"), publishNotReadyAddresses=(False, True)),
    }
    return {"spec": spec}


def _service_account(pick):
    references = [{"name": name} for name in "abc"]
    return {
        "secrets": pick.items("secrets", *references, required=True),
        "imagePullSecrets": pick.items("imagePullSecrets", *references),
        **pick.fields(automountServiceAccountToken=(True, False)),
    }


def _disruption_budget(pick):
    return {"spec": {"selector": {"matchLabels": _entries(pick, "selector")}, "minAvailable": 1}}


def _widget(pick):
    spec = {
        "env": pick.items("env", {"name": "A"}, {"name": "B", "value": "1"}, {"name": "C"}),
        "data": pick("data", ABSENT, {"a": "1"}, {"b": {"c": 2}}, {}),
        "settings": _entries(pick, "settings"),
        "size": pick("size", ABSENT, 1, "large", {}),
    }
    return {"spec": spec}


def _large_widget(pick):
    return {"spec": {"settings": _entries(pick, "settings"), "large": TOO_LARGE}}


def _patch(body, type_="strategic"):
    return "patch", f"--type={type_}", f"--patch={json.dumps(body)}"


def _pod_patch(**pod):
    return _patch({"spec": {"template": {"spec": pod}}})


class Shape(NamedTuple):
    """One sort of object: how its manifests are drawn, and the kubectl commands that others run on it."""

    api_version: str  # GROUP stands for the test's own API group
    kind: str
    recipe: Callable
    edits: tuple = ()
    count: int = 2
    is_large: bool = False  # kubectl can apply it only with --server-side


_ANY_KIND = (
    ("label", "--overwrite", "theirs=1"),
    ("label", "--overwrite", "a=edited", "always-"),
    ("annotate", "--overwrite", "theirs=1", "b=edited"),
)
_THEIR_KEY = _patch({"data": {"theirs": "Mw=="}})
_DATA = (_THEIR_KEY, _patch({"data": {"a": "NA==", "always": None}}))
_THEIR_SETTING = _patch({"spec": {"settings": {"theirs": "1"}}}, "merge")
_WORKLOAD = (
    ("scale", "--replicas=5"),
    ("set", "env", "--containers=app", "THEIRS=1", "B=edited"),
    ("set", "env", "--containers=app", "MODE-", "MORE=1"),
    _pod_patch(containers=[{"name": "mesh", "image": "mesh:1"}]),
    _pod_patch(containers=[{"name": "app", "image": "app:3", "workingDir": "/theirs"}]),
    _pod_patch(nodeSelector={"theirs": "1"}, tolerations=[{"key": "theirs"}]),
    _patch({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 3}}}}),
)
_SERVICE = (
    _patch({"spec": {"ports": [{"name": "theirs", "port": 99}], "selector": {"theirs": "1"}}}),
    _patch({"spec": {"ports": [{"name": "web", "port": 80, "appProtocol": "http"}]}}),
)
_ACCOUNT = (_patch({"secrets": [{"name": "theirs"}], "imagePullSecrets": [{"name": "theirs"}]}),)
_BUDGET = (_patch({"spec": {"selector": {"matchLabels": {"theirs": "1"}}}}, "merge"),)
_WIDGET = (_THEIR_SETTING, _patch({"spec": {"env": [{"name": "THEIRS"}], "data": {"theirs": 1}}}, "merge"))

SHAPES = {
    "config": Shape("v1", "ConfigMap", _config_map, _ANY_KIND + _DATA),
    "secret": Shape("v1", "Secret", _secret, _ANY_KIND + _DATA),
    "strings": Shape("v1", "Secret", _string_secret, _ANY_KIND + _DATA),
    "mixed": Shape("v1", "Secret", _mixed_secret, _ANY_KIND + _DATA),
    "workload": Shape("apps/v1", "Deployment", _deployment, _ANY_KIND + _WORKLOAD, count=10),
    "service": Shape("v1", "Service", _service, _ANY_KIND + _SERVICE, count=5),
    "namespace": Shape("v1", "Namespace", lambda pick: {}, _ANY_KIND, count=1),
    "account": Shape("v1", "ServiceAccount", _service_account, _ANY_KIND + _ACCOUNT),
    "budget": Shape("policy/v1", "PodDisruptionBudget", _disruption_budget, _BUDGET, count=1),
    "widget": Shape("GROUP/v1", "Widget", _widget, _ANY_KIND + _WIDGET, count=4),
    "large-config": Shape("v1", "ConfigMap", _large_config_map, (_THEIR_KEY,), count=1, is_large=True),
    "large-widget": Shape("GROUP/v1", "Widget", _large_widget, (_THEIR_SETTING,), count=1, is_large=True),
}


class Twins:
    """One pair of objects. `log` tells what has been done to them, for the message of a failure."""

    def __init__(self, name, shape, group, dice):
        self.name, self.shape, self.log = name, shape, []
        self._api_version = shape.api_version.replace("GROUP", group)
        self._dice = dice
        self._draw({})

    def vary(self):
        """Change a few choices of the manifest, or none."""
        self._draw(self._pick.vary(self._dice.choice((0, 1, 2, 4, 8))))

    def manifest(self, space):
        """The present manifest of the twin in this namespace."""
        is_namespace = self.shape.kind == "Namespace"
        place = (
            {"name": f"{space.name}-more"} if is_namespace else {"name": self.name, "namespace": space.name}
        )
        head = {"apiVersion": self._api_version, "kind": self.shape.kind, "metadata": self._metadata | place}
        return without_absent(head | self._content)

    def _draw(self, choices):
        self._pick = Picker(choices, self._dice, boldness=0.5)
        self._content = self.shape.recipe(self._pick)
        self._metadata = {
            "labels": _entries(self._pick, "label"),
            "annotations": _entries(self._pick, "annotation") | {"applygate.dev/health": "Skip"},
        }

    def note(self, action, body=None):
        self.log.append(f"{action} {json.dumps(body).replace(TOO_LARGE, '...')}" if body else action)


def draw(space, dice):
    """Install the custom kind, and return the twins of every shape."""
    space.apply(m.crd(space.group))
    space.list(f"{space.group}/v1", "Widget")  # which waits until the kind is served
    return [
        Twins(f"{name}-{number}", shape, space.group, dice)
        for name, shape in SHAPES.items()
        for number in range(shape.count)
    ]
