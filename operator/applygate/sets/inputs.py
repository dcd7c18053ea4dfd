"""Translates a ManifestSet's spec into the engine's inputs. The operator and the commands share this."""

import contextlib

from applygate.actions.actor import Adopt
from applygate.engine.contract import NewAttempt, Policy
from applygate.model import base, manifestset, names, ownership, times
from applygate.model.objects import Json
from applygate.model.results import Request
from applygate.plan.releases import History

# Within a sync wave, Argo CD prunes first and then applies kind by kind. One Stalled set fails the sync.
_ARGO_SECONDS = 10.0
_DEFAULT_MAX_PRUNE = "50%"


def read(body: Json) -> tuple[Request, manifestset.Spec]:
    """Parse a ManifestSet. Raises ValidationError."""
    spec = manifestset.Spec.model_validate(body["spec"])
    meaning = None
    # Only these fields have defaults that the server leaves out, and hashing every large spec would be slow.
    if spec.depends_on or spec.health_checks:
        with contextlib.suppress(TypeError, ValueError):  # nested too deeply, which the render reports
            meaning = base.meaning(spec)
    return Request.of(body, meaning)._replace(by_argo=ownership.is_synced_by_argo(body)), spec


def policy(
    spec: manifestset.Spec, request: Request, history: History, orphaning: bool | None = None
) -> Policy:
    """Return the engine's settings for the latest release of the history, or for the set's deletion.

    `orphaning` says that a deletion orphans the objects, whatever `deletionPolicy` says.
    """
    adopt: Adopt = "Nothing" if history.has_current_rules else "Untracked"
    if spec.adopt:
        adopt = "Anything"
    if request.deleting:
        return Policy(
            deleting=True,
            prune=spec.deletion_policy == "Delete" and not orphaning,
            adopt=adopt,
            drift="Ignore",  # a delete hook is never put back
            pod_seconds=times.seconds(spec.timeout),
            succeeded=True,
            handover_seconds=handover_seconds(spec, request),
        )
    max_prune = _DEFAULT_MAX_PRUNE if spec.max_prune is None else spec.max_prune
    return Policy(
        prune=spec.prune,
        max_prune=max_prune if history.has_current_rules else None,
        allow_empty=spec.allow_empty,
        adopt=adopt,
        preflight=spec.preflight,
        drift=spec.drift.mode,
        additions=spec.drift.additions or "Report",
        suspended=suspension(spec, request),
        succeeded=history.has_succeeded,
        replaces_pods=history.has_current_rules,  # upgrading the operator deletes nothing
        follows_success=history.last_good is not None,
        handover_seconds=handover_seconds(spec, request),
    )


def new_attempt(request: Request, status: Json, history: History, has_plan: bool = True) -> NewAttempt | None:
    """Return the attempt that a change since `status` begins, or None if nothing has changed."""
    before = History.of(status).latest
    is_new_release = (history.latest.number, history.latest.digest) != (before.number, before.digest)
    if not is_new_release and not request.is_new(status):
        return None
    asks_again = request.asks_again(status)
    starts_release = asks_again or (is_new_release and has_plan)
    return NewAttempt(
        repair_drift=starts_release and not request.deleting,
        rerun_failed=asks_again,
        rerun_removed=starts_release,
    )


def handover_seconds(spec: manifestset.Spec, request: Request) -> float:
    """Return the grace period for an object that moves between two sets which Argo CD applies."""
    return min(_ARGO_SECONDS, times.seconds(spec.timeout) / 2) if request.by_argo else 0.0


def suspension(spec: manifestset.Spec, request: Request) -> str | None:
    """Return why the set is suspended, or None."""
    if request.suspension is not None:
        return f"suspended by the annotation {names.SUSPEND}: {request.suspension[:500]}"
    return "suspended by spec.suspend" if spec.suspend else None
