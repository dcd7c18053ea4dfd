"""The choices in a Pod's spec, for Pods and for every kind with a Pod template."""

from tests.histories.choices import ABSENT

ACCOUNT = "runner"  # exists wherever Pods are made, since the server refuses a Pod without its account


def template(pick, place, weight, **fixed):
    """A Pod template. `weight` is that of its choices, and `fixed` has fields that the kind dictates."""
    metadata = {
        "labels": {"app": place.name} | pick("template labels", {}, {"tier": "web"}, weight=weight),
        "annotations": pick.map("template annotations", {"a": "1"}, {"b": "2"}, weight),
        "creationTimestamp": pick("template timestamp", ABSENT, None, weight=weight),  # as in an export
    }
    return {"metadata": metadata, "spec": spec(pick, weight) | fixed}


def spec(pick, weight, image_weight=None):
    app = _container(pick, weight, image_weight or 3 * weight)
    side = {"name": "side", "image": pick("side image", "side:1", "side:latest", weight=weight / 2)}
    setup = {"name": "setup", "image": "setup:1"}
    tolerant = {"key": "spot", "operator": "Exists"}
    accounts = (
        {},
        {"serviceAccountName": ACCOUNT},
        {"serviceAccount": ACCOUNT},
        {"serviceAccountName": ACCOUNT, "serviceAccount": ACCOUNT},
        {"serviceAccountName": "default"},
        {"serviceAccountName": ""},
    )
    return {
        "containers": pick("containers", [app], [app, side], [side, app], weight=weight),
        "initContainers": pick.items(
            "initContainers",
            setup,
            {"name": "proxy", "image": "proxy", "restartPolicy": "Always"},
            {"name": "warm", "image": "warm:latest"},
            weight=weight,
        ),
        "volumes": _volumes(pick, weight),
        "tolerations": pick.items(
            "tolerations", tolerant, {"key": "gpu", "value": "yes"}, {"key": "arm"}, weight=weight
        ),
        "imagePullSecrets": pick.items(
            "imagePullSecrets", {"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "a"}, weight
        ),
        "nodeSelector": pick.map("nodeSelector", {"disk": "ssd"}, {"zone": "a"}, weight),
        **pick("account", *accounts, weight=3 * weight),
        **pick.fields(
            weight=weight,
            hostNetwork=(True, False),
            dnsPolicy=("ClusterFirst", "Default"),
            terminationGracePeriodSeconds=(30, 5, 0),
            schedulerName=("default-scheduler", "other"),
            enableServiceLinks=(True, False),
            automountServiceAccountToken=(True, False),
            securityContext=(
                {},
                {"runAsUser": 1000},
                {"seccompProfile": {"type": "RuntimeDefault"}},
                {"seccompProfile": {"type": "Localhost", "localhostProfile": "app.json"}},
            ),
        ),
    }


def _container(pick, weight, image_weight):
    http = {
        "containerPort": pick("containerPort", 8080, 8081, weight=weight),
        **pick.fields("port ", weight, name=("http",), protocol=("TCP", "UDP"), hostPort=(8080,)),
    }
    mode = {"name": "MODE"} | pick(
        "env source",
        {"value": "live"},
        {"value": ""},
        {},
        {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}},
        {"valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
        {"valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode"}}},
        {"valueFrom": {"secretKeyRef": {"name": "settings", "key": "mode", "optional": True}}},
        weight=2 * weight,
    )
    ports = http, {"containerPort": 9090}, {"containerPort": 8080, "protocol": "SCTP"}
    env = mode, {"name": "LEVEL", "value": "1"}, {"name": "PATHS", "value": "$(MODE)/x"}
    return {
        "name": "app",
        "image": pick("image", "app:1", "app:2", "app:latest", "app", weight=image_weight),
        "ports": pick.items("ports", *ports, http | {"name": "again"}, 3 * weight, required=True),
        "env": pick.items("env", *env, {"name": "MODE", "value": "again"}, 3 * weight, required=True),
        "readinessProbe": _probe(pick, weight),
        **pick(
            "bare container", {}, {"env": ABSENT, "ports": ABSENT}, {"env": [], "ports": []}, weight=weight
        ),
        **pick.fields(
            weight=weight,
            imagePullPolicy=("IfNotPresent", "Always", "Never"),
            args=(["a"], ["b", "a"], []),
            terminationMessagePolicy=("File", "FallbackToLogsOnError"),
            resources=(
                {},
                {"limits": {"cpu": "1"}},
                {"limits": {"cpu": "1000m", "memory": "1Gi"}},
                {"limits": {"cpu": 2}, "requests": {"cpu": "0.5"}},
                {"limits": {}, "requests": {"cpu": "500m"}},
            ),
            lifecycle=(
                {"preStop": {"exec": {"command": ["stop"]}}},
                {"preStop": {"httpGet": {"port": 8080}}},
                {"preStop": {"sleep": {"seconds": 1}}},
                {},
            ),
        ),
    }


def _probe(pick, weight):
    handler = pick.optional(
        "probe",
        {"httpGet": {"port": 8080}},
        {"httpGet": {"port": 8080, "path": "/", "scheme": "HTTP"}},
        {"httpGet": {"port": "http", "path": "/ready", "scheme": "HTTPS"}},
        {"tcpSocket": {"port": 8080}},
        {"exec": {"command": ["true"]}},
        {"grpc": {"port": 9090}},
        weight=3 * weight,
    )
    if not isinstance(handler, dict):
        return handler
    return handler | pick.fields("probe ", weight, periodSeconds=(10, 3, 0), failureThreshold=(3, 1))


def _volumes(pick, weight):
    source = pick(
        "volume source",
        {"emptyDir": {}},
        {},  # which the server makes an emptyDir
        {"emptyDir": {"medium": "Memory"}},
        {"configMap": {"name": "settings"}},
        {"configMap": {"name": "settings", "defaultMode": 0o644}},
        {"secret": {"secretName": "settings"}},
        {"secret": {"secretName": "settings", "defaultMode": 0o400}},
        {"hostPath": {"path": "/data"}},
        {"persistentVolumeClaim": {"claimName": "data"}},
        {"downwardAPI": {"items": [{"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}]}},
        {"projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
        weight=3 * weight,
    )
    data, cache = {"name": "data"} | source, {"name": "cache", "emptyDir": {}}
    return pick("volumes", [data], ABSENT, [], [data, cache], [cache, data], [cache], weight=weight)
