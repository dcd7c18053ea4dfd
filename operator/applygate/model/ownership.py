"""Whose an object is, and whether it is suspended, by the labels and annotations on it."""

import re
from typing import NamedTuple

from applygate.model import fields, names, objects
from applygate.model.objects import Json

ARGO_MANAGERS = ("argocd-controller", "argocd-application-controller")
_FLUX = ("kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io")
_ARGO_ANNOTATION = "argocd.argoproj.io/tracking-id"
_TRACKING_ID = re.compile(r"[^:]*:([^:/]*)/([^:/]+):([^:/]*)/(.+)")  # APPLICATION:GROUP/KIND:NAMESPACE/NAME
_ARGO_LABEL = "argocd.argoproj.io/instance"
# Argo CD 2 tracks by this label, but so does every chart: it counts only where Argo CD wrote it.
_INSTANCE = "app.kubernetes.io/instance"


class Rival(NamedTuple):
    """A label or an annotation by which Flux or Argo CD claims an object."""

    section: str  # `labels` or `annotations`
    key: str
    tool: str  # who claims it, for people


def owner(live: Json) -> str:
    """The value of our owner label, or an empty string."""
    return objects.labels(live).get(names.OWNER, "")


def is_owned_by(live: Json, value: str) -> bool:
    """Whether an object has this owner label. An owner that marks nothing must have applied it instead."""
    return owner(live) == value and bool(value or fields.applied_entry(live, names.field_manager(value)))


def suspension(live: Json) -> str | None:
    """Why someone has suspended the object, or None if nobody has."""
    return objects.annotations(live).get(names.SUSPEND)


def rivals(live: Json) -> list[Rival]:
    """Flux's and Argo CD's claims on an object. One that our own manifest carries is only text."""
    labels, notes = objects.labels(live), objects.annotations(live)
    found: list[Rival] = []
    for prefix in _FLUX:
        if (name := labels.get(f"{prefix}/name")) is not None:
            tool = f"Flux ({labels.get(f'{prefix}/namespace')}/{name})"
            found += (Rival("labels", f"{prefix}/{key}", tool) for key in ("name", "namespace"))
    # A controller that copies one object's marks to another does not make that one Argo CD's.
    copied = _tracks_another(live, notes.get(_ARGO_ANNOTATION) or "")
    if _ARGO_ANNOTATION in notes and (not copied or _is_by_argo(live, "annotations", _ARGO_ANNOTATION)):
        application = notes[_ARGO_ANNOTATION].partition(":")[0]
        found.append(Rival("annotations", _ARGO_ANNOTATION, f"Argo CD ({application})"))
    if _ARGO_LABEL in labels and (not copied or _is_by_argo(live, "labels", _ARGO_LABEL)):
        found.append(Rival("labels", _ARGO_LABEL, f"Argo CD ({labels[_ARGO_LABEL]})"))
    if _INSTANCE in labels and _is_by_argo(live, "labels", _INSTANCE):
        found.append(Rival("labels", _INSTANCE, f"Argo CD ({labels[_INSTANCE]})"))
    return [each for each in found if not any(map(is_set_manager, _writers(live, each.section, each.key)))]


def is_synced_by_argo(live: Json) -> bool:
    """Whether an Application of Argo CD tracks the object."""
    return any(each.key in (_ARGO_ANNOTATION, _ARGO_LABEL, _INSTANCE) for each in rivals(live))


def is_set_manager(manager: str) -> bool:
    """Whether a field manager is that of a set, this one or another."""
    return manager.startswith(names.MANAGER_PREFIX)


def _tracks_another(live: Json, tracking_id: str) -> bool:
    """Whether a tracking-id is well formed, and names an object other than this one."""
    if not (match := _TRACKING_ID.fullmatch(tracking_id)):
        return False
    named, id_ = objects.ObjectId(*match.groups()), objects.identify(live)
    # For a cluster-scoped object, Argo CD writes the application's namespace.
    return id_ != (named if id_.namespace else named._replace(namespace=""))


def _is_by_argo(live: Json, section: str, key: str) -> bool:
    return any(manager in ARGO_MANAGERS for manager in _writers(live, section, key))


def _writers(live: Json, section: str, key: str) -> list[str]:
    return fields.owners(live, ("metadata", section, key))
