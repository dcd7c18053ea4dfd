"""Recipes for the kinds that hold data, limits and rights."""

from tests.histories.choices import ABSENT

RBAC = "rbac.authorization.k8s.io"


def selector(pick, name):
    """A label selector that matches no Pod, or all of them."""
    labels = {"matchLabels": {"app": "web"}}
    expressions = {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}
    return pick(name, labels, expressions, labels | expressions, {"matchLabels": {}}, {}, ABSENT)


def config_map(pick, place):
    return {
        "apiVersion": "v1",
        "data": pick.map("data", {"a": pick("value", "1", "2", "", None)}, {"b": "2"}, weight=3),
        "binaryData": pick.map("binaryData", {"c": "AA=="}, {"b": "AQ=="}),
        "immutable": pick.optional("immutable", False, True, weight=0.5),
    }


def secret(pick, place):
    return {
        "apiVersion": "v1",
        "data": pick.map("data", {"a": pick("value", "MQ==", "Mg==", "")}, {"b": "Mg=="}, weight=2),
        "stringData": pick.map("stringData", {"c": "3"}, {"a": "over"}, weight=2),
        **pick.fields(weight=0.5, type=("Opaque", "example.com/other"), immutable=(False, True)),
    }


def service_account(pick, place):
    references = [{"name": each} for each in "abc"]
    return {
        "apiVersion": "v1",
        "secrets": pick.items("secrets", *references, {"name": "a"}),
        "imagePullSecrets": pick.items("imagePullSecrets", *references, {"name": "a"}),
        **pick.fields(automountServiceAccountToken=(True, False)),
    }


def claim_spec(pick, weight):
    snapshot = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "old"}
    return {
        "accessModes": pick("accessModes", ["ReadWriteOnce"], ["ReadWriteMany"], weight=weight / 3),
        "resources": {"requests": {"storage": pick("storage", "1Gi", "1024Mi", "2Gi", weight=weight)}},
        **pick("source", {}, {"dataSource": snapshot}, {"dataSourceRef": snapshot}, weight=weight),
        **pick.fields(weight=weight, volumeMode=("Filesystem", "Block"), storageClassName=("fast", "")),
    }


def claim(pick, place):
    return {"apiVersion": "v1", "spec": claim_spec(pick, 1)}


def limit_range(pick, place):
    container = {"type": "Container"} | pick.fields(
        weight=2,
        max=({"cpu": "2"}, {"cpu": "4", "memory": "1Gi"}, {}),
        min=({"cpu": "100m"}, {"memory": "1Mi"}),
        default=({"cpu": "1"}, {"cpu": "2000m"}),
        defaultRequest=({"cpu": "0.5"},),
    )
    others = (
        {"type": "Pod", "max": {"cpu": "8"}},
        {"type": "PersistentVolumeClaim", "max": {"storage": "9Gi"}},
    )
    return {"apiVersion": "v1", "spec": {"limits": pick.items("limits", container, *others, required=True)}}


def quota(pick, place):
    scope = {"scopeName": "PriorityClass", "operator": "Exists"}
    spec = {
        "hard": pick.map("hard", {"pods": pick("pods", "5", 5, "9")}, {"requests.cpu": "1500m"}, weight=3),
        **pick.fields(
            scopes=(["NotTerminating"], ["Terminating"], []),
            scopeSelector=({"matchExpressions": [scope]}, {}),
        ),
    }
    return {"apiVersion": "v1", "spec": spec}


def role(pick, place):
    first = {
        "apiGroups": [""],
        "resources": ["configmaps"],
        "verbs": pick("verbs", ["get"], ["get", "list"], ["list", "get"]),
        **pick.fields(resourceNames=(["a"], [])),
    }
    others = ({"apiGroups": ["apps"], "resources": [each], "verbs": ["get"]} for each in ("a", "b"))
    return {"apiVersion": f"{RBAC}/v1", "rules": pick.items("rules", first, *others, first, weight=3)}


def role_binding(pick, place):
    first = {"name": "nobody"} | pick(
        "subject",
        {"kind": "User"},
        {"kind": "User", "apiGroup": RBAC},
        {"kind": "Group"},
        {"kind": "ServiceAccount"},
        {"kind": "ServiceAccount", "apiGroup": "", "namespace": "elsewhere"},
        weight=2,
    )
    others = {"kind": "Group", "name": "nobodies"}, {"kind": "ServiceAccount", "name": "missing"}
    return {
        "apiVersion": f"{RBAC}/v1",
        "subjects": pick.items("subjects", first, *others, first, weight=3),
        "roleRef": {
            "apiGroup": pick("roleRef apiGroup", RBAC, ABSENT, ""),
            "kind": pick("roleRef kind", "Role", "ClusterRole", weight=0.3),
            "name": pick("roleRef name", "missing", "other", weight=0.3),
        },
    }
