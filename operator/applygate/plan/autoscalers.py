"""Finds the objects that autoscalers scale."""

from collections.abc import Iterable

from applygate.model import objects
from applygate.model.objects import Json, ObjectId, dig

_APPS = ("Deployment", "ReplicaSet", "StatefulSet")


def targets(autoscaler: Json) -> ObjectId | None:
    """Return the object in an autoscaler's `spec.scaleTargetRef`, or None.

    As in KEDA's ScaledObject, the kind defaults to Deployment.
    """
    name, kind, version = (
        dig(autoscaler, "spec", "scaleTargetRef", key) or "" for key in ("name", "kind", "apiVersion")
    )
    if not name or not all(isinstance(each, str) for each in (name, kind, version)):
        return None
    kind = kind or "Deployment"
    group = objects.split_api_version(version)[0]
    if kind in _APPS and group in ("", "extensions"):
        group = "apps"
    return ObjectId(group, kind, dig(autoscaler, "metadata", "namespace") or "", name)


def scaled(bodies: Iterable[Json]) -> set[ObjectId]:
    """Return the objects that the autoscalers among these objects scale."""
    return {target for body in bodies if (target := targets(body))}
