"""A ManifestSet's spec and stored status, in the engine's terms. The controller and `diff` share it. Pure."""

import contextlib
from collections.abc import Sequence

from applygate.engine.contract import Policy
from applygate.model import base, manifestset, names, ownership, times
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan import releases

# Within a sync wave, Argo CD prunes first and then applies kind by kind, and one Stalled fails the sync.
_ARGO_SECONDS = 10.0
DEFAULT_MAX_PRUNE = "50%"


def read(body: Json) -> tuple[Request, manifestset.Spec]:
    """What a set asks for. Raises ValidationError."""
    spec = manifestset.Spec.model_validate(body["spec"])
    meaning = None
    # Only these have defaults that the server leaves out, and hashing every large spec would be slow.
    if spec.depends_on or spec.health_checks:
        with contextlib.suppress(TypeError, ValueError):  # nested too deeply, which the render reports
            meaning = base.meaning(spec)
    return Request.of(body, meaning)._replace(by_argo=ownership.is_synced_by_argo(body)), spec


def policy(
    spec: manifestset.Spec,
    request: Request,
    status: Json,
    history: Sequence[Json],
    has_plan: bool = True,
    orphaning: bool = False,
) -> Policy:
    """How the engine is to treat the plan. `history` is the status's own, with the plan's release on top.

    `orphaning` says that the set's deletion is to orphan its objects, whatever `deletionPolicy` says.
    """
    new_release = _head(history) != _head(status.get("history"))
    asks_again = request.asks_again(status)
    has_current_rules = releases.has_current_rules(history)
    max_prune = DEFAULT_MAX_PRUNE if spec.max_prune is None else spec.max_prune
    return Policy(
        prune=spec.deletion_policy == "Delete" and not orphaning if request.deleting else spec.prune,
        max_prune=max_prune if has_current_rules and not request.deleting else None,
        allow_empty=spec.allow_empty,
        adopt="Anything" if spec.adopt else "Nothing" if has_current_rules else "Untracked",
        preflight=spec.preflight and not request.deleting,
        drift="Ignore" if request.deleting else spec.drift.mode,  # a delete hook is never put back
        additions=spec.drift.additions or "Report",
        suspended=suspension(spec, request),
        deleting=request.deleting,
        fresh=new_release or request.is_new(status),
        restore=(asks_again or (new_release and has_plan)) and not request.deleting,
        rerun_failed=asks_again,
        rerun_removed=asks_again or (new_release and has_plan),
        pod_seconds=times.seconds(spec.timeout),
        succeeded=releases.has_succeeded(history) or request.deleting,
        follows_success=releases.last_good(history) is not None and not request.deleting,
        handover_seconds=handover_seconds(spec, request),
    )


def handover_seconds(spec: manifestset.Spec, request: Request) -> float:
    """How far apart a set that loses an object and the set that gets it may arrive, under Argo CD."""
    return min(_ARGO_SECONDS, times.seconds(spec.timeout) / 2) if request.by_argo else 0.0


def suspension(spec: manifestset.Spec, request: Request) -> str | None:
    """Why the set is suspended, or None if it is not."""
    if request.suspension is not None:
        return f"suspended by the annotation {names.SUSPEND}: {request.suspension[:500]}"
    return "suspended by spec.suspend" if spec.suspend else None


def _head(history: Sequence[Json] | None) -> tuple[object, ...]:
    return (history[0]["number"], history[0].get("digest")) if history else ()
