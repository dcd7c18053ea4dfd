"""Describe an API resource, and build the URL paths of its objects."""

import functools
from typing import NamedTuple
from urllib.parse import quote

from applygate.kube.errors import ApiError
from applygate.model import names
from applygate.model.objects import Json


@functools.lru_cache(maxsize=256)
def segment(text: str) -> str:
    """Quote text as one segment of a URL path. Raises ApiError if it could name another path."""
    if text in ("", ".", "..") or "/" in text or "%" in text:
        raise ApiError(422, f"{text!r} is not a valid name", "Invalid")
    return quote(text, safe="")


def prefix(group: str, version: str) -> str:
    """Return the URL path under which a group and version is served."""
    return f"/apis/{segment(group)}/{segment(version)}" if group else f"/api/{segment(version)}"


class Resource(NamedTuple):
    """A kind in one version, as discovery describes it."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind

    @property
    def full_name(self) -> str:
        """The plural with its group, as RBAC and kubectl write it: `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str | None = None) -> str:
        """Return the URL path of one object, or without a name, of the collection."""
        scope = f"/namespaces/{segment(namespace)}" if namespace and self.namespaced else ""
        collection = f"{prefix(self.group, self.version)}{scope}/{segment(self.plural)}"
        return collection if name is None else f"{collection}/{segment(name)}"

    def typed(self, body: Json) -> Json:
        """Set a body's apiVersion and kind in place, and return it.

        List items and metadata-only responses do not carry their real apiVersion and kind.
        """
        body["apiVersion"] = self.api_version
        body["kind"] = self.kind
        return body


SETS = Resource(names.GROUP, names.VERSION, names.SET_KIND, names.PLURALS[names.SET_KIND], True)
GATES = Resource(names.GROUP, names.VERSION, names.GATE_KIND, names.PLURALS[names.GATE_KIND], True)
OURS = {names.SET_KIND: SETS, names.GATE_KIND: GATES}

API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", False)
AUTOSCALERS = Resource("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True)
CLAIMS = Resource("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)
EVENTS = Resource("", "v1", "Event", "events", True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
PODS = Resource("", "v1", "Pod", "pods", True)
REPLICA_SETS = Resource("apps", "v1", "ReplicaSet", "replicasets", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
SERVICES = Resource("", "v1", "Service", "services", True)
SERVICE_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", True)
STATEFUL_SETS = Resource("apps", "v1", "StatefulSet", "statefulsets", True)
