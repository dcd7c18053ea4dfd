"""Interprets the annotations of Flux, Argo CD, kpt and kapp on a manifest."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from applygate.model import names, objects, text
from applygate.model.objects import Json
from applygate.plan import hooks, steps
from applygate.render.manifests import Manifest

FLUX_PRUNE = "kustomize.toolkit.fluxcd.io/prune"  # a label or an annotation
_LOCAL_CONFIG = "config.kubernetes.io/local-config"
_KPT_INVENTORY = "cli-utils.sigs.k8s.io/inventory-id"
_ARGO_HOOK = "argocd.argoproj.io/hook"
_ARGO_WAVE = "argocd.argoproj.io/sync-wave"
_KEEP = {
    FLUX_PRUNE: {"disabled"},
    "argocd.argoproj.io/sync-options": {"prune=false", "prune=confirm", "delete=false", "delete=confirm"},
    "kapp.k14s.io/delete-strategy": {"orphan"},
    "cli-utils.sigs.k8s.io/on-remove": {"keep"},
    "client.lifecycle.config.k8s.io/deletion": {"detach"},
}
_SYNC_HOOKS = {"presync", "sync", "postsync"}
_OTHER_HOOKS = {"skip", "syncfail", "predelete", "postdelete"}
_AS_HELM_HOOKS = {
    "presync": "pre-install,pre-upgrade",
    "postsync": "post-install,post-upgrade",
    "predelete": "pre-delete",
    "postdelete": "post-delete",
}


def translate(manifest: Manifest) -> Manifest:
    """Translate Argo CD's sync wave and hooks into our annotations and Helm's, unless the
    manifest has those.
    """
    notes = {key: value for key, value in objects.annotations(manifest.body).items() if value is not None}
    wave = notes.get(_ARGO_WAVE)
    argo_hooks = _words(notes.get(_ARGO_HOOK))
    if names.WAVE in notes or hooks.HOOK in notes or (wave is None and _ARGO_HOOK not in notes):
        return manifest
    if "sync" in argo_hooks and objects.identify(manifest.body).group_kind in steps.RUN_KINDS:
        notes[names.RERUN] = "OnChange"
    helm_hooks = [helm for argo, helm in _AS_HELM_HOOKS.items() if argo in argo_hooks]
    if helm_hooks and "sync" not in argo_hooks:
        del notes[_ARGO_HOOK]
        notes |= {hooks.HOOK: ",".join(helm_hooks), "helm.sh/hook-weight": wave or "0"}
    elif wave is not None:
        notes[names.WAVE] = wave
    metadata = manifest.body["metadata"] | {"annotations": notes}
    return dataclasses.replace(manifest, body=manifest.body | {"metadata": metadata})


def keeps(marks: Mapping[str, str]) -> bool:
    """Return whether any of these labels and annotations tells another tool never to delete the object."""
    return any(_words(marks[key]) & values for key, values in _KEEP.items() if key in marks)


def why_left_out(body: Json) -> str | None:
    """Return why a manifest is not meant to be applied, or None."""
    notes = objects.annotations(body)
    if notes.get(_LOCAL_CONFIG) not in (None, "false"):
        return f"{_LOCAL_CONFIG} marks what is not meant for a cluster"
    if body["apiVersion"].startswith("kpt.dev/") and (
        body["kind"] == "Kptfile" or _KPT_INVENTORY in objects.labels(body)
    ):
        return "kpt keeps its own records there"
    hooks = _words(notes.get(_ARGO_HOOK))
    if hooks & _OTHER_HOOKS and not hooks & _SYNC_HOOKS:
        return f"its Argo CD hook ({_ARGO_HOOK}) does not run"
    return None


def warnings(manifests: Iterable[Manifest]) -> list[str]:
    """Return one warning for each reason that leaves objects out."""
    marked: dict[str, list[Json]] = {}
    for manifest in manifests:
        if why := why_left_out(manifest.body):
            marked.setdefault(why, []).append(manifest.body)
    return [f"{_listed(bodies)}: left out, as {why}" for why, bodies in marked.items()]


def _listed(bodies: Sequence[Json]) -> str:
    return text.some([str(objects.identify(body)) for body in bodies], 5, ", ")


def _words(value: str | None) -> set[str]:
    """Split a comma-separated list into items, in lower case and without spaces."""
    return set("".join((value or "").lower().split()).split(","))
