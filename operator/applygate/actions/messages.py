"""Turns the server's errors into messages for the user, with advice added and secret values masked."""

from collections.abc import Sequence
from typing import Any

import orjson

from applygate.actions import api_errors, diagnose, outcomes
from applygate.actions.update import undo_changes
from applygate.kube import access
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, masking, names, objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.plan import steps

_MESSAGE_BYTES = 1500
_QUOTE_BYTES = 700
_VALUE_BYTES = 200
_MOST_FIELDS = 20
_CLAIMS_STAY = (
    "Existing claims do not grow with their template: raise the request of each PersistentVolumeClaim too"
)


def secrets(step: steps.Step, live: Json | None = None) -> masking.Secrets:
    """Return the values that no message may show: the secrets in the manifest and in the live object."""
    return masking.Secrets.of(step.body, live, whole=step.secret)


def masked(words: str, step: steps.Step, live: Json | None = None) -> str:
    """Mask the secret values of the manifest and of the live object in a text."""
    return secrets(step, live).mask(words)


def all_masked(several: Sequence[str], step: steps.Step, live: Json | None = None) -> tuple[str, ...]:
    """Mask the secret values in each of several texts."""
    return tuple(map(secrets(step, live).mask, several)) if several else ()


def refused(
    account: access.Account,
    resource: Resource | None,
    step: steps.Step,
    error: ApiError,
    live: Json | None = None,
) -> outcomes.ApplyError:
    """Turn a rejected request into an apply error. An RBAC denial gets advice on what to grant."""
    lead = api_errors.rbac_denial(error)
    words = lead + masked(error.message[len(lead) :], step, live)
    if resource and lead:
        verbs = "get, create, patch and delete"
        words = access.explain_forbidden(account, ApiError(403, words), verbs, resource, step.id.namespace)
    words = text.shorten(words, _MESSAGE_BYTES)
    return outcomes.ApplyError(
        api_errors.reason(error),
        words,
        silent_webhook=api_errors.silent_webhook(error),
        in_doubt=api_errors.is_in_doubt(error),
    )


def refused_removal(account: access.Account, resource: Resource | None, entry: Entry, error: ApiError) -> str:
    """Say why an object could not be removed.

    The manifest is gone, so secret values cannot be masked. A message that may quote one is withheld.
    """
    words = error.message
    lead = api_errors.rbac_denial(error)
    if entry.secret or entry.id.group_kind in (objects.SECRET, (names.GROUP, names.SET_KIND)):
        words = lead or _withheld(error)
    if resource and lead:
        words = access.explain_forbidden(
            account, ApiError(403, words), "patch and delete", resource, entry.id.namespace
        )
    return text.shorten(words, 1000)


def unquoted(error: ApiError) -> str:
    """Return the message of a failed write, unless admission may have quoted secret values in it."""
    return _withheld(error) if api_errors.reason(error) == Reason.ADMISSION_DENIED else error.message


def _withheld(error: ApiError) -> str:
    judge = api_errors.denied_by(error)
    by = f" by {judge}" if judge else ""
    return f"{api_errors.reason(error)}{by} (the server's words are withheld, as they may quote a Secret)"


def diagnosed(
    diagnosis: diagnose.Diagnosis, step: steps.Step, live: Json, case: object
) -> outcomes.ApplyError:
    """Turn a diagnosis into an apply error that lists each immutable field, its values, and what to do."""
    hidden = secrets(step, live)
    words = hidden.mask(diagnosis.error.message)
    if not diagnosis.fields:
        words = text.shorten(words, _MESSAGE_BYTES)
        return outcomes.ApplyError(api_errors.reason(diagnosis.error), words, case=case)
    found = sorted(
        (_field(change, step, hidden) for change in diagnosis.fields), key=lambda each: each["path"]
    )
    spelled = [
        f"{f['path']} (live {f.get('live', 'absent')}, desired {f.get('desired', 'absent')})" for f in found
    ]
    lead = "Cannot be changed" if diagnosis.exact else "Some of these cannot be changed"
    quote = text.shorten(words, _QUOTE_BYTES)
    advice = _advice(diagnosis, step)
    if any(
        change.path[-1] == "storage" and "volumeClaimTemplates" in change.path for change in diagnosis.fields
    ):
        advice = f"{_CLAIMS_STAY}. {advice}"
    message = f"{quote}. {lead}: {text.some(spelled, 4, ', ')}. {advice}"
    return outcomes.ApplyError(
        Reason.IMMUTABLE, message, tuple(found[:_MOST_FIELDS]), diagnosis.recreatable, case
    )


def after_recreation(step: steps.Step, live: Json) -> outcomes.Notice | None:
    """Warn if a StatefulSet is recreated with new claim sizes, because existing claims keep their size."""
    if step.id.group_kind != ("apps", "StatefulSet"):
        return None
    before = _claim_sizes(live)
    after = _claim_sizes(step.body)
    first = objects.dig(live, "spec", "ordinals", "start") or 0
    ordinals = range(first, first + min(objects.dig(live, "spec", "replicas") or 1, 100))
    resized = [name for name, size in before.items() if after.get(name, size) != size]
    claims = [f"{name}-{step.id.name}-{ordinal}" for name in resized for ordinal in ordinals]
    message = masked(f"{step.id}: {_CLAIMS_STAY} ({text.some(claims, 5, ', ')})", step, live)
    return outcomes.Notice(Reason.MANIFEST_WARNING, message) if claims else None


def _claim_sizes(stateful_set: Json) -> dict[str, Any]:
    templates = objects.dig(stateful_set, "spec", "volumeClaimTemplates") or ()
    size = ("spec", "resources", "requests", "storage")
    return {objects.dig(each, "metadata", "name"): objects.dig(each, *size) for each in templates}


def _advice(diagnosis: diagnose.Diagnosis, step: steps.Step) -> str:
    recreate = f"{names.ON_IMMUTABLE}: Recreate"
    if step.id.group_kind == objects.JOB:
        return f"Undo that, or annotate it with {names.RERUN}: OnChange to have it run again"
    if not diagnosis.recreatable:
        return "Undo that, or delete the object: no dry run could show that a new one would be accepted"
    if step.keep:
        return f"Undo that, or lose all it holds: annotate it with {names.PRUNE}: Always and {recreate}"
    if step.id.group_kind == ("apps", "StatefulSet"):
        return f"Undo that, or annotate it with {recreate}Orphan to have it replaced while its Pods stay"
    return f"Undo that, or annotate it with {recreate} to have it deleted and created again"


def _field(change: fields.Change, step: steps.Step, hidden: masking.Secrets) -> Json:
    """Format a change as an entry of `status.objects[].apply.fields`."""
    path = change.path
    secret = step.secret or (step.id.group_kind == objects.SECRET and path[0] not in ("type", "immutable"))
    if path[0] == "data" and path[-1] in step.string_keys:
        path = ("stringData", *path[1:])

    def spell(value: Any) -> str | None:
        if value is fields.ABSENT:
            return None
        if isinstance(change, undo_changes.Reorder):
            value = [item.get("name") or objects.dig(item, "metadata", "name") or item for item in value]
        spelled = f'"{masking.MASK}"' if secret else hidden.mask(orjson.dumps(value).decode())
        return text.shorten(spelled, _VALUE_BYTES)

    return present(
        {
            "path": text.shorten(hidden.spell(path), 512),
            "live": spell(change.old),
            "desired": spell(change.new),
        }
    )
