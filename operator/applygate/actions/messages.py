"""A refusal in words: the server's own, the fields in the way, and the way out. Secrets are masked here."""

from typing import Any

import orjson

from applygate.actions import diagnose, outcomes, refusals, undo_changes
from applygate.kube import access
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model import fields, names, objects, text
from applygate.model.inventory import Entry
from applygate.model.objects import Json
from applygate.model.reasons import Reason
from applygate.model.results import present
from applygate.plan import steps

_WORDS_BYTES = 1500
_QUOTE_BYTES = 700
_VALUE_BYTES = 200
_MOST_FIELDS = 20
_CLAIMS_STAY = (
    "Existing claims do not grow with their template: raise the request of each PersistentVolumeClaim too"
)


def masked(words: str, step: steps.Step, live: Json | None = None) -> str:
    """The words without the secret values of a step's object, or of the live one."""
    if not step.secret and step.id.group_kind != objects.SECRET:
        return words
    values = text.secret_values(step.body, step.secret)
    if live:
        values |= text.secret_values(fields.authored(live), step.secret)
    return text.mask(words, values - {step.id.name, step.id.namespace})


def refused(
    account: access.Account,
    resource: Resource | None,
    step: steps.Step,
    error: ApiError,
    live: Json | None = None,
) -> outcomes.Refused:
    """A refusal in the server's words, with what to grant if a right is missing."""
    words = error.message
    if resource and refusals.is_about_rights(error):
        words = access.advice(account, error, "get, create, patch and delete", resource, step.id.namespace)
    else:
        words = masked(words, step, live)
    words = text.shorten(words, _WORDS_BYTES)
    return outcomes.Refused(refusals.reason(error), words, silent_webhook=refusals.silent_webhook(error))


def refused_removal(account: access.Account, resource: Resource | None, entry: Entry, error: ApiError) -> str:
    """Why an object could not be removed. Its manifest is gone, so a Secret's values cannot be masked."""
    words = error.message
    if (entry.secret or entry.id.group_kind == objects.SECRET) and not refusals.is_about_rights(error):
        words = f"{refusals.reason(error)} (the server's words are withheld, as they may quote the Secret)"
    elif resource and error.code == 403:
        words = access.advice(account, error, "patch and delete", resource, entry.id.namespace)
    return text.shorten(words, 1000)


def diagnosed(finding: diagnose.Finding, step: steps.Step, live: Json, case: object) -> outcomes.Refused:
    """A diagnosed refusal: with each immutable field, its two values and the way out, if there are any."""
    words = masked(finding.error.message, step, live)
    if not finding.fields:
        words = text.shorten(words, _WORDS_BYTES)
        return outcomes.Refused(refusals.reason(finding.error), words, case=case)
    found = sorted((_field(change, step) for change in finding.fields), key=lambda each: each["path"])
    spelled = [
        f"{f['path']} (live {f.get('live', 'absent')}, desired {f.get('desired', 'absent')})" for f in found
    ]
    lead = "Cannot be changed" if finding.exact else "Some of these cannot be changed"
    quote, way_out = text.shorten(words, _QUOTE_BYTES), _way_out(finding, step)
    if any(
        change.path[-1] == "storage" and "volumeClaimTemplates" in change.path for change in finding.fields
    ):
        way_out = f"{_CLAIMS_STAY}. {way_out}"
    message = f"{quote}. {lead}: {text.some(spelled, 4, ', ')}. {way_out}"
    return outcomes.Refused(Reason.IMMUTABLE, message, tuple(found[:_MOST_FIELDS]), finding.recreatable, case)


def after_recreation(step: steps.Step, live: Json) -> outcomes.Notice | None:
    """A warning for a StatefulSet that is replaced with other claim sizes, which its claims do not follow."""
    if step.id.group_kind != ("apps", "StatefulSet"):
        return None
    before, after = _claim_sizes(live), _claim_sizes(step.body)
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


def _way_out(finding: diagnose.Finding, step: steps.Step) -> str:
    recreate = f"{names.ON_IMMUTABLE}: Recreate"
    if step.id.group_kind == objects.JOB:
        return f"Undo that, or annotate it with {names.RERUN}: OnChange to have it run again"
    if not finding.recreatable:
        return "Undo that, or delete the object: no dry run could show that a new one would be accepted"
    if step.keep:
        return f"Undo that, or lose all it holds: annotate it with {names.PRUNE}: Always and {recreate}"
    if step.id.group_kind == ("apps", "StatefulSet"):
        return f"Undo that, or annotate it with {recreate}Orphan to have it replaced while its Pods stay"
    return f"Undo that, or annotate it with {recreate} to have it deleted and created again"


def _field(change: fields.Change, step: steps.Step) -> Json:
    """A change as an entry of `status.objects[].apply.fields`."""
    path = change.path
    secret = step.secret or (step.id.group_kind == objects.SECRET and path[0] not in ("type", "immutable"))
    if path[0] == "data" and path[-1] in step.string_keys:
        path = ("stringData", *path[1:])

    def spell(value: Any) -> str | None:
        if value is fields.ABSENT:
            return None
        if isinstance(change, undo_changes.Reorder):
            value = [item.get("name") or objects.dig(item, "metadata", "name") or item for item in value]
        return text.shorten(orjson.dumps(text.MASK if secret else value).decode(), _VALUE_BYTES)

    return present(
        {
            "path": text.shorten(fields.spell(path), 512),
            "live": spell(change.old),
            "desired": spell(change.new),
        }
    )
