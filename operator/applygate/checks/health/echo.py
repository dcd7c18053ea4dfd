"""Compare an object's spec with the copy of it, the echo, that some controllers keep once they have acted."""

import json
import re
from typing import Any

from applygate.checks import status
from applygate.checks.health import built_in, projects
from applygate.checks.health.findings import Subject, text
from applygate.model.objects import Json, dig

_KOPF_KEY = "last-handled-configuration"
_KOPF_PROGRESS = re.compile(r'\{"started": ?"[^"]*",.*"purpose": ?"create"')
_NOT_SPEC = ("apiVersion", "kind", "metadata", "status")
_ZERO_DURATION = re.compile(r"(0+[a-zµ]*)+")


def matches_spec(body: Json) -> bool | None:
    """Return whether the controller's echo of the spec is current, or None if the object has no echo."""
    group, kind = status.group_kind(body)
    try:
        if (group, kind) == ("argoproj.io", "Application"):
            return _argo_cd(body)
        if group == "external-secrets.io":
            return _external_secrets(body)
        return _kopf(body)
    except RecursionError:
        return None


def precedes_status(body: Json) -> bool:
    """Return whether the echo is kopf's annotation, which kopf writes just before the status."""
    return bool(_annotated_copies(body)) and matches_spec(body) is not None


def _argo_cd(body: Json) -> bool | None:
    """Compare an Application's `status.sync.comparedTo` with the fields of the spec that it repeats."""
    spec = body.get("spec")
    compared = dig(body, "status", "sync", "comparedTo")
    # With a hydrator, the source that is compared is derived from the spec, and is not a copy.
    if not isinstance(compared, dict) or not isinstance(spec, dict) or spec.get("sourceHydrator"):
        return None
    paths = [("sources",) if spec.get("sources") else ("source",), ("destination", "namespace")]
    # A cluster is given by its name or by its server, and some releases fill in the other.
    paths += [("destination", key) for key in ("name", "server") if dig(spec, "destination", key)]
    # Argo CD 2.8 was the first to write both controllerNamespace and ignoreDifferences.
    if compared.get("ignoreDifferences") or dig(body, "status", "controllerNamespace"):
        paths.append(("ignoreDifferences",))
    return all(_without_zeroes(dig(spec, *path)) == _without_zeroes(dig(compared, *path)) for path in paths)


def _without_zeroes(value: Any) -> Any:
    """Drop the empty and false fields that Go omits when it writes a value. Return None if none is left."""
    if isinstance(value, list):
        return [_without_zeroes(each) for each in value] or None
    if not isinstance(value, dict):
        return value or None
    # Helm values are kept as they were written, and there `false` differs from an absent field.
    fields = {
        key: _without_nulls(each) if key == "valuesObject" else _without_zeroes(each)
        for key, each in value.items()
    }
    return {key: each for key, each in fields.items() if each} or None


def _without_nulls(value: Any) -> Any:
    """Drop the null fields of nested maps, which neither a merge patch nor kopf tells from absent ones."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(each) for key, each in value.items() if each is not None}


def _external_secrets(body: Json) -> bool | None:
    """Compare the generation at the start of `status.syncedResourceVersion`, which a sync writes."""
    synced = status.integer(text(dig(body, "status", "syncedResourceVersion")).partition("-")[0])
    generation = status.integer(dig(body, "metadata", "generation"))
    if synced is None or generation is None:
        return None
    policy = dig(body, "spec", "refreshPolicy")
    no_interval = _ZERO_DURATION.fullmatch(text(dig(body, "spec", "refreshInterval"))[:12])
    # Such an ExternalSecret is synced once, so its echo never follows a later spec.
    once = policy == "CreatedOnce" or (no_interval and policy != "OnChange")
    frozen = body.get("kind") == "ExternalSecret" and (once or dig(body, "spec", "target", "immutable"))
    return None if frozen and synced != generation else synced == generation


def _kopf(body: Json) -> bool | None:
    """Compare what kopf stores once every handler has succeeded or has failed for good.

    While a handler is retried, the earlier copy stays.
    """
    parts = body["status"].values() if isinstance(body.get("status"), dict) else ()
    in_status = [part[_KOPF_KEY] for part in parts if isinstance(part, dict) and _KOPF_KEY in part]
    copies = _annotated_copies(body) or in_status
    creating = dig(body, "status", "kopf", "progress") or any(
        _KOPF_PROGRESS.match(text(value)[:300]) for value in _annotations(body).values()
    )
    if not (copies or creating) or _has_another_controller(body):
        return None
    try:
        handled = [json.loads(each) for each in copies]
    except (TypeError, ValueError):
        return None
    if not all(isinstance(each, dict) for each in handled):
        return None
    return bool(handled) and all(_spec_fields(each) == _spec_fields(body) for each in handled)


def _annotations(body: Json) -> Json:
    annotations = dig(body, "metadata", "annotations")
    return annotations if isinstance(annotations, dict) else {}


def _annotated_copies(body: Json) -> list[Any]:
    return [value for key, value in _annotations(body).items() if text(key).rpartition("/")[2] == _KOPF_KEY]


def _has_another_controller(body: Json) -> bool:
    """Return whether kopf, which marks every object that it watches, is not what writes this status."""
    group = status.group_kind(body)[0]
    is_built_in = "." not in group or group in built_in.GROUPS
    return is_built_in or group == "applygate.dev" or projects.find(Subject.of(body)) is not None


def _spec_fields(body: Json) -> Any:
    return _without_nulls({key: value for key, value in body.items() if key not in _NOT_SPEC})
