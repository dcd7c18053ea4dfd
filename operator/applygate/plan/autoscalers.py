"""Which objects an autoscaler scales, and the warning for a manifest that sets their replicas too. Pure."""

from collections.abc import Iterable

from applygate.checks import paths
from applygate.checks.errors import InvalidCheck
from applygate.model import objects
from applygate.model.objects import Json, ObjectId, dig
from applygate.plan import steps

_APPS = ("Deployment", "ReplicaSet", "StatefulSet")
_REPLICAS = ("spec", "replicas")


def targets(autoscaler: Json) -> ObjectId | None:
    """The object that a manifest or a live object names in `spec.scaleTargetRef`, or None.

    As in KEDA's ScaledObject, the kind is Deployment unless another is given.
    """
    name, kind, version = (
        dig(autoscaler, "spec", "scaleTargetRef", key) or "" for key in ("name", "kind", "apiVersion")
    )
    if not name or not all(isinstance(each, str) for each in (name, kind, version)):
        return None
    kind, group = kind or "Deployment", objects.split_api_version(version)[0]
    if kind in _APPS and group in ("", "extensions"):
        group = "apps"
    return ObjectId(group, kind, dig(autoscaler, "metadata", "namespace") or "", name)


def scaled(bodies: Iterable[Json]) -> dict[ObjectId, ObjectId]:
    """Map each object that an autoscaler among these targets to that autoscaler."""
    return {target: objects.identify(body) for body in bodies if (target := targets(body))}


def warnings(step: steps.Step, autoscaler: ObjectId) -> list[str]:
    """A warning if applying the step would undo what its autoscaler has done."""
    body = step.body
    if step.if_absent or dig(body, *_REPLICAS) is None or _covers(step.ignore, body):
        return []
    return [
        f"{step.id} sets spec.replicas, and {autoscaler} scales it: each will undo the other. "
        "Remove replicas from the manifest, or add .spec.replicas to drift.ignore"
    ]


def _covers(ignored: tuple[str, ...], body: Json) -> bool:
    try:
        return any(path == _REPLICAS[: len(path)] for path in paths.locate_all(ignored, body))
    except InvalidCheck:  # too costly on this object, which its apply reports
        return False
