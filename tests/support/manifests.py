"""Build small manifests. An image's tag tells the sandbox's fake kubelet what the Pod does."""

import yaml

API = "applygate.dev/v1alpha1"


def obj(api_version, kind, name, *, namespace=None, labels=None, notes=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": notes}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {k: v for k, v in metadata.items() if v},
        **rest,
    }


def config_map(name, data=None, **rest):
    return obj("v1", "ConfigMap", name, data=data or {"mode": "live"}, **rest)


def secret(name, data, **rest):
    return obj("v1", "Secret", name, stringData=data, **rest)


def service(name, ports=(80,), **rest):
    spec = {"selector": {"app": name}} | ({"ports": [{"port": port} for port in ports]} if ports else {})
    return obj("v1", "Service", name, spec=spec, **rest)


def template(name, image, **spec):
    return {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": image}], **spec},
    }


def deployment(name, image="app:1", replicas=1, kind="Deployment", spec=None, **rest):
    body = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, image),
    }
    return obj("apps/v1", kind, name, spec=body | (spec or {}), **rest)


def stateful_set(name, image="app:1", claim_labels=None, **rest):
    claim = {
        "metadata": {"name": "data"} | ({"labels": claim_labels} if claim_labels else {}),
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    return deployment(
        name, image, kind="StatefulSet", spec={"serviceName": name, "volumeClaimTemplates": [claim]}, **rest
    )


def job(name, image="task:succeed", spec=None, **rest):
    body = {"backoffLimit": 0, "template": template(name, image, restartPolicy="Never")}
    return obj("batch/v1", "Job", name, spec=body | (spec or {}), **rest)


def crd(group, kind="Widget", schema=None, scope="Namespaced", versions=("v1",), **rest):
    """Build a CRD without a status subresource, so that a test can write spec and status in one request."""
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = [
        {"name": name, "served": True, "storage": name == versions[0], "schema": {"openAPIV3Schema": schema}}
        for name in versions
    ]
    plural = kind.lower() + "s"
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
    return obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec, **rest)


def check(body, for_="healthy", **rest):
    """Build a WaitGate's check on the object of this manifest."""
    target = {"apiVersion": body["apiVersion"], "kind": body["kind"], "name": body["metadata"]["name"]}
    if "namespace" in body["metadata"]:
        target["namespace"] = body["metadata"]["namespace"]
    return {"target": target, "for": for_, **rest}


def wave(number):
    return {"applygate.dev/wave": str(number)}


def hook(when, weight=None):
    return {"helm.sh/hook": when} | ({} if weight is None else {"helm.sh/hook-weight": str(weight)})


def text(*bodies):
    return yaml.dump_all(bodies, Dumper=yaml.CSafeDumper)
