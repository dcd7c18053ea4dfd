"""Reads the annotations on a manifest. An unknown value is an error, and never falls back to a default."""

import difflib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from applygate.model import names, objects
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId
from applygate.plan import hooks, other_tools, restarts, steps
from applygate.render import parts
from applygate.render.errors import RenderError
from applygate.render.manifests import Manifest

DEPENDS_ON = "config.kubernetes.io/depends-on"
_CHOICES = {
    names.RERUN: ("OnChange",),
    names.ON_IMMUTABLE: ("Fail", "Recreate", "RecreateOrphan"),
    names.PRUNE: ("Never", "Always"),
    names.APPLY: ("IfNotPresent",),
    names.HEALTH: ("Skip",),
    names.RESTART_ON: ("Config",),
    names.ALLOW_DATA_LOSS: ("true", "false"),
}
_ANNOTATIONS = (
    *_CHOICES,
    names.WAVE,
    names.SUSPEND,
    names.REQUESTED_AT,
    names.ROLLBACK_TO,
    names.OWNER_NAME,
    names.RELEASE,
    parts.PACKED_FOR,
)
_LABELS = (names.OWNER, names.SHARD, parts.LABEL)
_OUR_PREFIX = re.compile(r"(?i)applygate(\.\w+)?/")  # also matches a misspelt domain


@dataclass(frozen=True, slots=True)
class Rules:
    """What one manifest's annotations ask for. `steps.Step` explains the fields."""

    wave: Wave | None = None  # None unless the manifest names a wave
    depends_on: tuple[ObjectId, ...] = ()
    keep: bool = False
    rerun: bool = False
    on_immutable: steps.OnImmutable = "Fail"
    if_absent: bool = False
    skip_health: bool = False
    hook: bool = False  # the object is ordered as Helm orders hooks
    restart_on_config: bool = False


def is_kept(id_: ObjectId, annotated: dict[str, str]) -> bool:
    """Return whether an object must never be deleted.

    Our annotation overrules the annotations of other tools.
    """
    if names.PRUNE in annotated:
        return annotated[names.PRUNE] != "Always"
    marked = annotated.get("helm.sh/resource-policy") == "keep" or other_tools.keeps(annotated)
    return marked or id_.group_kind in steps.DATA_KINDS


def refuse_unknown_keys(manifests: Sequence[Manifest]) -> None:
    """Raise RenderError for a label or an annotation under applygate.dev/ that would have no effect."""
    for manifest in manifests:
        for problem in _unknown_keys(manifest.body):
            raise RenderError(f"{manifest.origin}: {objects.identify(manifest.body)}: {problem}")


def _unknown_keys(body: Json) -> Iterator[str]:
    for key in objects.labels(body):
        if key in _ANNOTATIONS:
            yield f"{key} is a label here, and must be an annotation"
        elif _OUR_PREFIX.match(key) and key not in _LABELS:
            yield f"the label {key} is unknown; did you mean {_described(_nearest(key))}?"
    for key in objects.annotations(body):
        if _OUR_PREFIX.match(key) and key not in _ANNOTATIONS and not key.startswith(names.PULL_SECRETS):
            yield f"the annotation {key} is unknown; did you mean {_described(_nearest(key))}?"


@functools.lru_cache(maxsize=256)
def _nearest(key: str) -> str:
    return difflib.get_close_matches(key.lower(), (*_ANNOTATIONS, *_LABELS), n=1, cutoff=0)[0]


def _described(key: str) -> str:
    return f"the label {key}" if key in _LABELS else f"the annotation {key}"


def has_misplaced_keep_mark(live: Json) -> bool:
    """Return whether a live object has a misspelt `prune` annotation, or has `prune` as a label."""
    marks = objects.labels(live) | {
        key: value for key, value in objects.annotations(live).items() if key != names.PRUNE
    }
    return any(
        _OUR_PREFIX.match(key) and value != "Always" and _nearest(key) == names.PRUNE
        for key, value in marks.items()
    )


def read(
    manifest: Manifest, id_: ObjectId, phase: int | None = None, event: hooks.Event | None = None
) -> Rules:
    """Read a manifest's annotations, or raise RenderError for a value that is not allowed.

    `phase` is a hook's phase at this event. A release that applygate 0.1.0 began has no event, and ignores
    the annotations that 0.1.0 did not know.
    """
    annotated = {key: value for key, value in objects.annotations(manifest.body).items() if value is not None}
    if phase is None:
        phase = min(hooks.phases(manifest.body, event, ()), default=0)
    if event is None:
        annotated.pop(names.RESTART_ON, None)
    label = objects.labels(manifest.body).get(other_tools.FLUX_PRUNE)
    keep = is_kept(id_, annotated) or bool(
        label and is_kept(id_, annotated | {other_tools.FLUX_PRUNE: label})
    )
    if not annotated:
        return Rules(keep=keep)

    def refuse(key: str, rule: str) -> RenderError:
        value = "" if manifest.secret else f", not {annotated[key]!r}"
        return RenderError(f"{manifest.origin}: {id_}: the annotation {key} {rule}{value}")

    def integer(key: str) -> int:
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", annotated.get(key, "0").strip()):
            raise refuse(key, "must be an integer")
        return int(annotated.get(key, "0"))

    for key, choices in _CHOICES.items():
        if annotated.get(key, choices[0]) not in choices:
            raise refuse(key, f"must be {' or '.join(choices)}")
    runs = id_.group_kind in steps.RUN_KINDS
    if names.RERUN in annotated and not runs:
        raise RenderError(f"{manifest.origin}: {id_}: {names.RERUN} is for Jobs and Pods only")
    rerun = runs and (names.RERUN in annotated or bool(phase))
    hook = bool(phase and event)
    replaced = hook and not runs and _is_replaceable(annotated)
    on_immutable = annotated.get(names.ON_IMMUTABLE, "Recreate" if replaced else "Fail")
    if names.RESTART_ON in annotated and not restarts.template_path(manifest.body):
        raise RenderError(f"{manifest.origin}: {id_}: {names.RESTART_ON} is for kinds with a Pod template")
    if names.RESTART_ON in annotated and runs and not rerun and on_immutable == "Fail":
        raise RenderError(f"{manifest.origin}: {id_}: a Job's Pods cannot roll. Use {names.RERUN}: OnChange")

    wave = (0, integer(names.WAVE)) if names.WAVE in annotated else None
    if phase:
        wave = phase, integer("helm.sh/hook-weight")

    references = [
        _parse_reference(each.strip()) for each in annotated.get(DEPENDS_ON, "").split(",") if each.strip()
    ]
    if None in references:
        raise refuse(DEPENDS_ON, "must list GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME")
    return Rules(
        wave=wave,
        depends_on=tuple(filter(None, references)),
        keep=keep,
        rerun=rerun,
        on_immutable=cast(steps.OnImmutable, on_immutable),
        if_absent=names.APPLY in annotated,
        skip_health=names.HEALTH in annotated,
        hook=hook,
        restart_on_config=names.RESTART_ON in annotated,
    )


def _is_replaceable(annotated: dict[str, str]) -> bool:
    """Return whether Helm deletes this hook's object before or after each run, and so never updates it."""
    policy = annotated.get("helm.sh/hook-delete-policy", "before-hook-creation").lower()
    return "before-hook-creation" in policy or "hook-succeeded" in policy


def _parse_reference(text: str) -> ObjectId | None:
    match text.split("/"):
        case [group, "namespaces", namespace, kind, name]:
            return ObjectId(group, kind, namespace, name)
        case [group, kind, name]:
            return ObjectId(group, kind, "", name)
    return None
