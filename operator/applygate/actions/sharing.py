"""Objects that a set uses without owning them: a Namespace, the ServiceAccount `default`, or a CRD. Pure."""

from applygate.model import fields, names, objects
from applygate.model.fields import ABSENT
from applygate.model.objects import Json, dig
from applygate.plan import steps


def holds_manifest(live: Json, step: steps.Step) -> bool:
    """Whether a live object already has every value of a manifest, apart from our own marks."""
    for change in fields.changes(fields.authored(live), fields.authored(step.body)):
        is_our_mark = change.path[0] == "metadata" and str(change.path[-1]).startswith(f"{names.GROUP}/")
        is_blank = change.new is None or (change.old is ABSENT and not change.new)  # the server drops blanks
        if change.new is not ABSENT and not is_our_mark and not is_blank:
            return False
    return True


def body_for(step: steps.Step, live: Json, owner: str) -> Json:
    """The manifest to apply to a shared object: without the marks of ownership, and removing nothing."""
    body = step.body
    del body["metadata"]["labels"][names.OWNER]
    del body["metadata"]["annotations"][names.OWNER_NAME]
    # An apply replaces the whole of this list, so an annotation tells our entries from the others'.
    key = names.PULL_SECRETS + owner
    if body.get("imagePullSecrets") or key in objects.annotations(live):
        ours_before = objects.annotations(live).get(key, "").split(",")
        theirs = [each for each in live.get("imagePullSecrets") or () if each.get("name") not in ours_before]
        ours = [each for each in body.get("imagePullSecrets") or () if each not in theirs]
        body["imagePullSecrets"] = theirs + ours
        body["metadata"]["annotations"][key] = ",".join(str(dig(each, "name")) for each in ours)
    body["metadata"] = {key: value for key, value in body["metadata"].items() if value != {}}
    return body
