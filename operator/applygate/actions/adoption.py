"""Taking over an object's fields from the tool that applied it before. Pure."""

from applygate.model import ownership
from applygate.model.objects import Json

_GITOPS_MANAGERS = ("kustomize-controller", "helm-controller", *ownership.ARGO_MANAGERS)
_BY_HAND = (
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-last-applied",
    "before-first-apply",
    "helm",
)


def takeover(live: Json, manager: str) -> Json:
    """A metadata patch that makes ours what earlier deploy tools wrote, and removes their marks.

    Without it, a field that the manifest later drops would keep an owner, and stay for ever.
    """
    patch: Json = {}
    for rival in ownership.rivals(live):
        patch.setdefault(rival.section, {})[rival.key] = None
    entries = live["metadata"].get("managedFields") or []
    folded = [
        entry
        for entry in entries
        if not entry.get("subresource")
        and (
            ownership.is_set_manager(name := entry.get("manager", ""))
            or name in _BY_HAND
            or (patch and name in _GITOPS_MANAGERS)
        )
    ]
    if any(entry["manager"] != manager for entry in folded):
        merged: Json = {}
        for entry in folded:
            _merge(merged, entry.get("fieldsV1") or {})
        ours = folded[0] | {"manager": manager, "operation": "Apply", "fieldsV1": merged}
        patch["managedFields"] = [ours, *(entry for entry in entries if entry not in folded)]
    return patch


def _merge(into: Json, other: Json) -> None:
    for key, child in other.items():
        _merge(into.setdefault(key, {}), child)
