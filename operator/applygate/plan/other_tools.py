"""What the marks of Flux, Argo CD, kpt and kapp on a manifest mean here. Pure."""

from collections.abc import Iterable, Mapping, Sequence

from applygate.model import names, objects, text
from applygate.model.objects import Json
from applygate.render.manifests import Manifest

FLUX_PRUNE = "kustomize.toolkit.fluxcd.io/prune"  # a label or an annotation
_LOCAL_CONFIG = "config.kubernetes.io/local-config"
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


def keeps(marks: Mapping[str, str]) -> bool:
    """Whether any of these labels and annotations tells another tool never to delete the object."""
    return any(_words(marks[key]) & values for key, values in _KEEP.items() if key in marks)


def why_left_out(body: Json) -> str | None:
    """Why a manifest is not meant to be applied with the rest, or None if it is."""
    notes = objects.annotations(body)
    if notes.get(_LOCAL_CONFIG) not in (None, "false"):
        return f"{_LOCAL_CONFIG} marks what is not meant for a cluster"
    hooks = _words(notes.get(_ARGO_HOOK))
    if hooks & _OTHER_HOOKS and not hooks & _SYNC_HOOKS:
        return f"Argo CD's hooks Skip, SyncFail, PreDelete and PostDelete ({_ARGO_HOOK}) do not run"
    return None


def warnings(manifests: Iterable[Manifest]) -> list[str]:
    """One warning for each kind of mark that leaves objects out, or that is not read."""
    marked: dict[str, list[Json]] = {}
    for manifest in manifests:
        why = why_left_out(manifest.body)
        for warning in [f"left out, as {why}"] if why else _unread(objects.annotations(manifest.body)):
            marked.setdefault(warning, []).append(manifest.body)
    return [f"{_listed(bodies)}: {warning}" for warning, bodies in marked.items()]


def _unread(notes: Mapping[str, str]) -> list[str]:
    """What to say of Argo CD's marks of order, unless the manifest has ours beside them."""
    if notes.get(names.WAVE) is not None:
        return []
    found = []
    if notes.get(_ARGO_WAVE) is not None:
        found.append(f"{_ARGO_WAVE} is not read. Use {names.WAVE}")
    if notes.get(_ARGO_HOOK) is not None:
        found.append(
            f"{_ARGO_HOOK} is not read. Use {names.WAVE} for the order, "
            f"and {names.RERUN}: OnChange to run a Job for each release"
        )
    return found


def _listed(bodies: Sequence[Json]) -> str:
    return text.some([str(objects.identify(body)) for body in bodies], 5, ", ")


def _words(value: str | None) -> set[str]:
    """The items of a list with commas, in lower case and without spaces."""
    return set("".join((value or "").lower().split()).split(","))
