"""Decides which Helm hooks run at an install, an upgrade or a deletion, and in which phase."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from applygate.model import inventory, objects
from applygate.model.objects import Json, ObjectId
from applygate.plan import steps
from applygate.render import placing
from applygate.render.manifests import Manifest

HOOK = "helm.sh/hook"
# An event of None stands for a release that applygate 0.1.0 began, which ran install and upgrade hooks alike.
Event = Literal["Install", "Upgrade", "PreDelete", "PostDelete"]
DELETE_EVENTS: tuple[Event, ...] = ("PreDelete", "PostDelete")

_TESTS = {"test", "test-success"}
_OPTIONAL = {"test": _TESTS, "delete": {"pre-delete", "post-delete"}}  # by the value of `helmHooks`
_PHASES: dict[Event | None, dict[str, int]] = {
    "Install": {"pre-install": inventory.PRE, "post-install": inventory.POST},
    "Upgrade": {"pre-upgrade": inventory.PRE, "post-upgrade": inventory.POST},
    "PreDelete": {"pre-delete": inventory.PRE_DELETE},
    "PostDelete": {"post-delete": inventory.POST_DELETE},
}
_PHASES[None] = _PHASES["Install"] | _PHASES["Upgrade"]


class Due(NamedTuple):
    """A manifest that is applied at an event."""

    manifest: Manifest
    phase: int  # 0 if the manifest is not a hook


def named(body: Json) -> set[str]:
    """Return the hooks in a manifest's `helm.sh/hook` annotation, which is empty for an ordinary object."""
    value = objects.annotations(body).get(HOOK)
    return {hook.strip().lower() for hook in value.split(",")} if value else set()


def enabled_by(helm_hooks: Collection[str] | None) -> Collection[str]:
    """Return the optional hooks that `spec.helmHooks` turns on."""
    return ("delete",) if helm_hooks is None else helm_hooks


def without_unused(
    manifests: Sequence[Manifest], enabled: Collection[str]
) -> tuple[list[Manifest], list[str]]:
    """Remove the hooks that never run, and return a warning for each. `enabled` comes from `enabled_by`."""
    used = set(_PHASES[None]).union(*(_OPTIONAL[each] for each in enabled))
    kept = []
    warnings = []
    for manifest in manifests:
        hooks = named(manifest.body)
        if hooks <= used:
            kept.append(manifest)
            continue
        id_ = objects.identify(manifest.body)
        switches = " and ".join(each for each in _OPTIONAL if (hooks - used) & _OPTIONAL[each])
        advice = f"Add {switches} to spec.helmHooks to run it" if switches else "A set runs no such hook"
        which = "" if manifest.secret else f" ({','.join(sorted(hooks - used))})"
        if hooks.isdisjoint(used):
            warnings.append(f"{id_} is left out: it is a Helm hook{which}. {advice}")
            continue
        kept.append(manifest)
        if id_.group_kind in steps.RUN_KINDS:
            warnings.append(f"{id_} does not run as every Helm hook that it is{which}. {advice}")
    return kept, warnings


def phases(body: Json, event: Event | None, enabled: Collection[str]) -> list[int]:
    """Return the phases in which a manifest asks to be applied at an event, earliest first."""
    if not (hooks := named(body)):
        return [] if event in DELETE_EVENTS else [0]
    found = {phase for hook, phase in _PHASES[event].items() if hook in hooks}
    if hooks & _TESTS and "test" in enabled and event not in DELETE_EVENTS:
        found.add(inventory.TEST)
    return sorted(found)


def due(manifests: Sequence[Manifest], event: Event | None, enabled: Collection[str]) -> list[Due]:
    """Return the manifests that are applied at an event, each with its earliest phase.

    Charts repeat a ServiceAccount or a Role for each hook that uses it. Only the earliest copy is applied.
    """
    found: list[Due] = []
    shared: dict[bytes, int] = {}  # the index in `found` of each hook that may be repeated, by its content
    for manifest in manifests:
        if not (asked := phases(manifest.body, event, enabled)):
            continue
        at = len(found)
        if asked[0] and objects.identify(manifest.body).group_kind not in steps.RUN_KINDS:
            at = shared.setdefault(_content(manifest.body), at)
        if at == len(found):
            found.append(Due(manifest, asked[0]))
        elif asked[0] < found[at].phase:
            found[at] = Due(manifest, asked[0])
    return found


def _content(body: Json) -> bytes:
    notes = {key: value for key, value in objects.annotations(body).items() if not key.startswith(HOOK)}
    return objects.packed(body | {"metadata": body["metadata"] | {"annotations": notes}})


def place(
    manifests: Sequence[Manifest],
    namespace: str,
    namespaced: Callable[[str, str], bool],
    enabled: Collection[str],
) -> list[Manifest]:
    """Give each object its namespace.

    Two manifests may name one object only if they run at different events.
    """
    if not any(named(each.body) for each in manifests):
        return placing.place(manifests, namespace, namespaced)
    placed = placing.without_repeats([placing.place([each], namespace, namespaced)[0] for each in manifests])
    refuse_twins(placed, ("Install", "Upgrade"), enabled)
    return placed


def refuse_twins(placed: Sequence[Manifest], events: Sequence[Event], enabled: Collection[str]) -> None:
    """Raise RenderError if two manifests of the same object are applied at one of these events."""
    for event in events:
        placing.reject_duplicates([each.manifest for each in due(placed, event, enabled)])


def install_only(manifests: Sequence[Manifest]) -> list[Due]:
    """Return the install hooks that are neither Jobs nor Pods, and that an upgrade does not apply."""
    return [
        each
        for each in due(manifests, "Install", ())
        if not phases(each.manifest.body, "Upgrade", ())
        and objects.identify(each.manifest.body).group_kind not in steps.RUN_KINDS
    ]


def of_releases(manifests: Sequence[Manifest], enabled: Collection[str]) -> list[Manifest]:
    """Return all manifests except the hooks that run only when the set is deleted."""
    return [each for each in manifests if phases(each.body, None, enabled)]


def of_deletion(manifests: Sequence[Manifest], enabled: Collection[str]) -> list[Manifest]:
    """Return the hooks that run when the set is deleted."""
    return [each for each in manifests if "delete" in enabled and named(each.body) & _OPTIONAL["delete"]]


def repeat_warning(id_: ObjectId, body: Json, event: Event | None, enabled: Collection[str]) -> list[str]:
    """Return a warning if Helm would run this Job or Pod more than once at this event."""
    if event and id_.group_kind in steps.RUN_KINDS and len(phases(body, event, enabled)) > 1:
        return [f"{id_} is a hook of several phases, and runs only in the first. Give each its own name"]
    return []
