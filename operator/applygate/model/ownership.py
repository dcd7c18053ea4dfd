"""Tells who owns a live object, from its labels, annotations and managedFields."""

import re
from typing import NamedTuple

from applygate.model import fields, managers, names, objects
from applygate.model.objects import Json

ARGO_MANAGERS = ("argocd-controller", "argocd-application-controller")
_FLUX = ("kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io")
_ARGO_ANNOTATION = "argocd.argoproj.io/tracking-id"
_TRACKING_ID = re.compile(r"[^:]*:([^:/]*)/([^:/]+):([^:/]*)/(.+)")  # APPLICATION:GROUP/KIND:NAMESPACE/NAME
_ARGO_LABEL = "argocd.argoproj.io/instance"
# Argo CD 2 tracks objects by this label, but most charts set it too. It counts only if Argo CD wrote it.
_INSTANCE = "app.kubernetes.io/instance"


_HELM_RELEASE = "meta.helm.sh/release-name"
DEPLOY_TOOLS = ("kubectl", "kubectl-client-side-apply", "kubectl-create", "helm", names.OLD_PLAIN_MANAGER)


class Rival(NamedTuple):
    """A label or an annotation by which Flux or Argo CD claims an object."""

    section: str  # `labels` or `annotations`
    key: str
    tool: str  # the tool and its application, for messages


def owner(live: Json) -> str:
    """Return the value of our owner label, or an empty string."""
    return objects.labels(live).get(names.OWNER, "")


def is_owned_by(live: Json, value: str) -> bool:
    """Return whether an object has this owner label.

    For an empty value, whether it was applied without a set.
    """
    if value or owner(live):
        return owner(live) == value
    appliers = ("kubectl", names.OLD_PLAIN_MANAGER)
    applied = any(fields.applied_entry(live, manager) for manager in appliers)
    return applied or names.LAST_APPLIED in objects.annotations(live)


def is_shareable(id_: objects.ObjectId) -> bool:
    """Return whether a set may add its fields to this object without owning it, if someone
    else created it.
    """
    is_default_account = id_.group_kind == objects.SERVICE_ACCOUNT and id_.name == "default"
    return is_default_account or id_.group_kind == objects.NAMESPACE


def was_left_by_a_set(live: Json) -> bool:
    """Return whether a set applied the object and no other tool has since.

    Ask only if no set claims the object.
    """
    if rivals(live):
        return False
    if label := owner(live):
        # as on the Endpoints of a Service
        is_copy = not fields.applied_entry(live, names.field_manager(label))
        return not is_copy and not other_owner(live)
    entries = managers.entries(live)
    orphaning = next((each for each in entries if each.get("manager") == managers.RELEASED), None)
    if orphaning is None or _HELM_RELEASE in objects.annotations(live):
        return False
    # Timestamps sort as text. An entry without a timestamp counts as later.
    since = orphaning.get("time") or ""
    return not any(is_by_a_deploy_tool(each) and (each.get("time") or since) >= since for each in entries)


def is_remnant(live: Json) -> bool:
    """Return whether Kubernetes recreated this aggregated ClusterRole by accident, just after its deletion.

    The aggregation controller applies the role's rules, which creates the role if the controller's cache is
    behind.
    """
    if objects.identify(live).group_kind != ("rbac.authorization.k8s.io", "ClusterRole"):
        return False
    if live.get("aggregationRule") or objects.labels(live) or objects.annotations(live):
        return False
    writers = {each.get("manager") for each in managers.entries(live)}
    return writers == {"clusterrole-aggregation-controller"} or not (writers or live.get("rules"))


def is_by_a_deploy_tool(entry: Json) -> bool:
    """Return whether a managedFields entry comes from a server-side apply, or from an install by kubectl or
    Helm.
    """
    is_apply = entry.get("operation") == "Apply" or entry.get("manager") in DEPLOY_TOOLS
    return is_apply and not entry.get("subresource")


def other_owner(live: Json) -> str | None:
    """Name the Helm release or the controller that owns an object, unless only our own manifest says so."""
    claims: list[tuple[objects.Path, str]] = []
    if release := objects.annotations(live).get(_HELM_RELEASE):
        claims.append((("metadata", "annotations", _HELM_RELEASE), f"the Helm release {release}"))
    for index, reference in enumerate(live["metadata"].get("ownerReferences") or ()):
        if reference.get("controller"):
            claims.append(
                (("metadata", "ownerReferences", index), f"{reference['kind']} {reference['name']}")
            )
    ours = [names.field_manager(owner(live))]
    return next((name for path, name in claims if fields.owners(live, path) != ours), None)


def maker(live: Json) -> str:
    """Name whoever created or manages an object that no set owns, for a message."""
    if tools := rivals(live):
        return tools[0].tool
    writers = [each for each in managers.entries(live) if not each.get("subresource")]
    writers.sort(key=lambda each: (not is_by_a_deploy_tool(each), each.get("time") or ""))
    known = [each["manager"] for each in writers if each.get("manager") not in (None, managers.RELEASED)]
    return other_owner(live) or (f"the field manager {known[0]}" if known else "someone else")


def suspension(live: Json) -> str | None:
    """Return the value of the object's suspend annotation, or None."""
    return objects.annotations(live).get(names.SUSPEND)


def rivals(live: Json) -> list[Rival]:
    """Return Flux's and Argo CD's claims on an object.

    A claim that our own manifest carries does not count.
    """
    labels = objects.labels(live)
    notes = objects.annotations(live)
    found: list[Rival] = []
    for prefix in _FLUX:
        if (name := labels.get(f"{prefix}/name")) is not None:
            tool = f"Flux ({labels.get(f'{prefix}/namespace')}/{name})"
            found += (Rival("labels", f"{prefix}/{key}", tool) for key in ("name", "namespace"))
    # A controller may copy labels and annotations to another object, which Argo CD does not then manage.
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
    """Return whether an Argo CD Application tracks the object."""
    return any(each.key in (_ARGO_ANNOTATION, _ARGO_LABEL, _INSTANCE) for each in rivals(live))


def is_set_manager(manager: str) -> bool:
    """Return whether a field manager belongs to any set."""
    return manager.startswith(names.MANAGER_PREFIX) and manager != names.OLD_PLAIN_MANAGER


def _tracks_another(live: Json, tracking_id: str) -> bool:
    """Return whether a tracking-id is well formed, and names another object."""
    if not (match := _TRACKING_ID.fullmatch(tracking_id)):
        return False
    named = objects.ObjectId(*match.groups())
    id_ = objects.identify(live)
    # For a cluster-scoped object, Argo CD writes the application's namespace.
    return id_ != (named if id_.namespace else named._replace(namespace=""))


def _is_by_argo(live: Json, section: str, key: str) -> bool:
    has_written = any(each.get("manager") in ARGO_MANAGERS for each in managers.entries(live))
    return has_written and any(manager in ARGO_MANAGERS for manager in _writers(live, section, key))


def _writers(live: Json, section: str, key: str) -> list[str]:
    return fields.owners(live, ("metadata", section, key))
