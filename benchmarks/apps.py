"""Generate objects of the shape and size that people deploy."""

from applygate.model.objects import Json


def apps(count: int, tag: str = "1.4.2") -> list[Json]:
    """Return a ServiceAccount, a ConfigMap, a Service and a 2 KiB Deployment for each app."""
    return [body for number in range(count) for body in _app(f"app-{number}", tag)]


def _app(name: str, tag: str) -> list[Json]:
    selector = {"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "shop"}
    labels = selector | {"app.kubernetes.io/version": "1.4.2", "app.kubernetes.io/part-of": "shop"}

    def named(api_version: str, kind: str, **rest: object) -> Json:
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels}, **rest}

    def probe(path: str) -> Json:
        return {"httpGet": {"path": path, "port": "http"}, "periodSeconds": 10, "failureThreshold": 3}

    container = {
        "name": "app",
        "image": f"registry.example.com/shop/{name}:{tag}",
        "args": ["--config=/etc/app/settings.yaml", "--log-format=json"],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(12)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe("/ready"),
        "livenessProbe": probe("/live"),
        "securityContext": {"readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/app"}],
    }
    pod = {
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000},
        "containers": [container],
        "volumes": [{"name": "settings", "configMap": {"name": name}}],
    }
    template = {"metadata": {"labels": labels}, "spec": pod}
    # Headless, because the sandbox's range of cluster IPs would not last for all the runs.
    service = {"clusterIP": "None", "selector": selector, "ports": [{"port": 80, "targetPort": "http"}]}
    return [
        named("v1", "ServiceAccount"),
        named(
            "v1", "ConfigMap", data={"settings.yaml": "".join(f"key{each}: value\n" for each in range(20))}
        ),
        named("v1", "Service", spec=service),
        named(
            "apps/v1",
            "Deployment",
            spec={"replicas": 1, "selector": {"matchLabels": selector}, "template": template},
        ),
    ]
