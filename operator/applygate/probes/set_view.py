"""The part of a ManifestSet that a gate without serviceAccountName may see.

Such a gate reads with the operator's permissions. Its author may not be allowed to read sets, and a check can
reveal any field that it is given. So every field that could hold a manifest, a patch or a hash of one is
removed before the check runs. A new field stays hidden until it is listed here.
"""

import re
from typing import Any

from applygate.model import masking, names
from applygate.model.objects import Json


def _all(fields: str) -> Json:
    return dict.fromkeys(fields.split())


# The visible fields. None means that everything below the field is visible.
_SHOWN = _all("apiVersion kind") | {
    "metadata": _all(
        "name namespace uid resourceVersion generation creationTimestamp deletionTimestamp "
        "deletionGracePeriodSeconds labels annotations finalizers ownerReferences"
    ),
    "spec": _all(
        "revision suspend timeout serviceAccountName targetNamespace dependsOn prune deletionPolicy "
        "allowEmpty adopt preflight keepReleases onFailure helmHooks"
    )
    | {"drift": _all("mode additions")},
    "status": _all(
        "observedGeneration observedUID conditions revision summary wave installed waitingSince deletion "
        "orphaning lastHandledRequest lastHandledRollback rolledBackTo"
    )
    | {
        "objects": _all("apiVersion kind namespace name")
        | {"apply": _all("state reason since"), "health": _all("state")},
        "history": _all("number revision time outcome event changeCause wrote rolledBackTo"),
        "rollback": _all("automatic state reason succeededAt"),
    },
}
_SHOWN_ANNOTATIONS = (names.REQUESTED_AT, names.SUSPEND, names.ROLLBACK_TO, names.CHANGE_CAUSE)
_LONGEST_OTHER_ANNOTATION = (
    31  # longer values are hidden, since deploy tools keep copies and hashes in annotations
)
_HIDDEN = re.compile(
    r"manifests|patches|healthChecks|managedFields|annotations|inventory|packed|digest|sha256|specHash|fields"
)
_HINT = "Without serviceAccountName, a gate does not see a set's manifests, patches or hashes"


def of(body: Json) -> Json:
    """Return a copy of a set with only the visible fields."""
    view: Json = _keep(body, _SHOWN)
    if annotations := view["metadata"].get("annotations"):
        view["metadata"]["annotations"] = {
            key: value
            for key, value in annotations.items()
            if key in _SHOWN_ANNOTATIONS or len(value) <= _LONGEST_OTHER_ANNOTATION
        }
    if conditions := (view.get("status") or {}).get("conditions"):
        view["status"]["conditions"] = [
            each | {"message": masking.without_part_hashes(each.get("message", ""))} for each in conditions
        ]
    return view


def hint(check: str) -> str:
    """Return a suffix for the message of a check that found no field, if it may ask for a hidden one."""
    return f". {_HINT}" if _HIDDEN.search(check) else ""


def _keep(value: Any, shown: Json | None) -> Any:
    if shown is None:
        return value
    if isinstance(value, list):
        return [_keep(item, shown) for item in value]
    if not isinstance(value, dict):
        return None
    return {key: _keep(item, shown[key]) for key, item in value.items() if key in shown}
