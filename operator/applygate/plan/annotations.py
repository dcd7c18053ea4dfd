"""What a manifest's annotations ask of us. A value that we do not know is an error, never a default."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from applygate.model import names, objects
from applygate.model.inventory import Wave
from applygate.model.objects import ObjectId
from applygate.plan import other_tools, steps
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest

DEPENDS_ON = "config.kubernetes.io/depends-on"
HOOK = "helm.sh/hook"
_CHOICES = {
    names.RERUN: ("OnChange",),
    names.ON_IMMUTABLE: ("Fail", "Recreate", "RecreateOrphan"),
    names.PRUNE: ("Never", "Always"),
    names.APPLY: ("IfNotPresent",),
    names.HEALTH: ("Skip",),
}
_KNOWN = (
    *_CHOICES,
    names.WAVE,
    names.SUSPEND,
    names.REQUESTED_AT,
    names.ROLLBACK_TO,
    names.OWNER_NAME,
    names.RELEASE,
)


@dataclass(frozen=True, slots=True)
class Rules:
    """What one manifest's annotations ask for. `steps.Step` explains each."""

    wave: Wave | None = None  # None unless the manifest names one
    depends_on: tuple[ObjectId, ...] = ()
    keep: bool = False
    rerun: bool = False
    on_immutable: steps.OnImmutable = "Fail"
    if_absent: bool = False
    skip_health: bool = False
    warnings: tuple[str, ...] = ()


def is_kept(id_: ObjectId, notes: dict[str, str]) -> bool:
    """Whether an object with these marks must never be deleted. Ours overrules those of other tools."""
    if names.PRUNE in notes:
        return notes[names.PRUNE] != "Always"
    marked = notes.get("helm.sh/resource-policy") == "keep" or other_tools.keeps(notes)
    return marked or id_.group_kind in steps.DATA_KINDS


def without_other_hooks(manifests: Sequence[Manifest]) -> tuple[list[Manifest], list[str]]:
    """Leave out Helm's test, delete and rollback hooks, which have no moment to run in. Each is a warning."""
    kept, warnings = [], []
    for manifest in manifests:
        notes = objects.annotations(manifest.body)
        if not notes.get(HOOK) or _phase(notes):
            kept.append(manifest)
            continue
        which = "" if manifest.secret else f" ({notes[HOOK]})"
        id_ = objects.identify(manifest.body)
        warnings.append(
            f"{id_} is left out: it is a Helm hook{which}, and only install and upgrade hooks run"
        )
    return kept, warnings


def _phase(notes: dict[str, str]) -> int:
    """-1 for a hook that runs before all waves, 1 for one that runs after them, and else 0."""
    hooks = {hook.strip().lower() for hook in notes.get(HOOK, "").split(",")}
    return (
        -1 if hooks & {"pre-install", "pre-upgrade"} else int(bool(hooks & {"post-install", "post-upgrade"}))
    )


def read(manifest: Manifest, id_: ObjectId) -> Rules:
    """Read a manifest's annotations, or raise RenderError for a value that is not allowed."""
    notes = {key: value for key, value in objects.annotations(manifest.body).items() if value is not None}
    label = objects.labels(manifest.body).get(other_tools.FLUX_PRUNE)
    keep = is_kept(id_, notes) or bool(label and is_kept(id_, notes | {other_tools.FLUX_PRUNE: label}))
    if not notes:
        return Rules(keep=keep)

    def refuse(key: str, rule: str) -> RenderError:
        value = "" if manifest.secret else f", not {notes[key]!r}"
        return RenderError(f"{manifest.origin}: {id_}: the annotation {key} {rule}{value}")

    def integer(key: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", notes.get(key, "0").strip()):
            raise refuse(key, "must be an integer")
        return int(notes.get(key, "0"))

    for key, choices in _CHOICES.items():
        if notes.get(key, choices[0]) not in choices:
            raise refuse(key, f"must be {' or '.join(choices)}")
    runs = id_.group_kind in steps.RUN_KINDS
    if names.RERUN in notes and not runs:
        raise RenderError(f"{manifest.origin}: {id_}: {names.RERUN} is for Jobs and Pods only")

    warnings = [
        f"{id_}: the annotation {key} means nothing to applygate"
        + "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(key, _KNOWN, 1, 0.85))
        for key in notes
        if key.startswith(f"{names.GROUP}/") and key not in _KNOWN
    ]
    wave = (0, integer(names.WAVE)) if names.WAVE in notes else None
    if phase := _phase(notes):
        wave = phase, integer("helm.sh/hook-weight")

    references = [_reference(each.strip()) for each in notes.get(DEPENDS_ON, "").split(",") if each.strip()]
    if None in references:
        raise refuse(DEPENDS_ON, "must list GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME")
    return Rules(
        wave=wave,
        depends_on=tuple(filter(None, references)),
        keep=keep,
        rerun=runs and (names.RERUN in notes or bool(phase)),
        on_immutable=cast(steps.OnImmutable, notes.get(names.ON_IMMUTABLE, "Fail")),
        if_absent=names.APPLY in notes,
        skip_health=names.HEALTH in notes,
        warnings=tuple(warnings),
    )


def _reference(text: str) -> ObjectId | None:
    match text.split("/"):
        case [group, "namespaces", namespace, kind, name]:
            return ObjectId(group, kind, namespace, name)
        case [group, kind, name]:
            return ObjectId(group, kind, "", name)
    return None
