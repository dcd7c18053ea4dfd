"""What a gate with no account sees of a set. Such a gate reads with the operator's rights.

Its author may have no right to read sets, and a check can spell out any field that it is given. So all that
could hold a manifest, a patch or a hash of one is gone before a check runs. A new field is hidden until it is
listed here.
"""

import re
from typing import Any

from applygate.model import masking, names
from applygate.model.objects import Json


def _all(fields: str) -> Json:
    return dict.fromkeys(fields.split())


# The fields that are shown. None stands for all that is below one.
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
_NOTES = (names.REQUESTED_AT, names.SUSPEND, names.ROLLBACK_TO, names.CHANGE_CAUSE)
_LONGEST_NOTE = 31  # of the others, since deploy tools keep copies and hashes in annotations of their own
_HIDDEN = re.compile(
    r"manifests|patches|healthChecks|managedFields|annotations|inventory|packed|digest|sha256|specHash|fields"
)
_HINT = "Without serviceAccountName, a gate does not see a set's manifests, patches or hashes"


def of(body: Json) -> Json:
    """A copy of a set with only the fields that are shown."""
    view: Json = _keep(body, _SHOWN)
    if notes := view["metadata"].get("annotations"):
        view["metadata"]["annotations"] = {
            key: value for key, value in notes.items() if key in _NOTES or len(value) <= _LONGEST_NOTE
        }
    if conditions := (view.get("status") or {}).get("conditions"):
        view["status"]["conditions"] = [
            each | {"message": masking.without_part_hashes(each.get("message", ""))} for each in conditions
        ]
    return view


def hint(check: str) -> str:
    """What to add to the message of a check that finds no field, if it may be after a hidden one."""
    return f". {_HINT}" if _HIDDEN.search(check) else ""


def _keep(value: Any, shown: Json | None) -> Any:
    if shown is None:
        return value
    if isinstance(value, list):
        return [_keep(item, shown) for item in value]
    if not isinstance(value, dict):
        return None
    return {key: _keep(item, shown[key]) for key, item in value.items() if key in shown}
