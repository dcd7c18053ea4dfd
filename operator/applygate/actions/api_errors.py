"""Classifies the API server's errors, and maps each to the `apply.reason` of a set's status.

An error message often quotes the manifest, which can hold any text. So errors are told apart by their status
code, reason and causes, and by how the message starts: the server writes the start before any quotation.
"""

import re

from applygate.kube.errors import NOT_SENT, ApiError
from applygate.model.reasons import Reason

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FORBIDDEN = rf"(?:\S+ (?:{_QUOTED} )?is )?forbidden: "  # as in `pods "web" is forbidden: `
_INTERNAL = r"(?:Internal error occurred: )?"

# Each of these is matched against the start of a message.
_WEBHOOK_DENIAL = re.compile(r'admission webhook "([^"]+)" denied the request')
_POLICY_DENIAL = re.compile(
    _FORBIDDEN + r"""(?:\w*AdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding \S+)? denied request"""
)
FIELD_CONFLICT = "FieldManagerConflict"
_POD_SECURITY_DENIAL = re.compile(_FORBIDDEN + "violates PodSecurity")
_WEBHOOK_FAILURE = re.compile(_INTERNAL + r'failed calling webhook "([^"]+)"')
_OVER_QUOTA = re.compile(_FORBIDDEN + "exceeded quota")
_RBAC_DENIAL = re.compile(
    _FORBIDDEN + rf"User {_QUOTED} cannot \w+"
    r'(?: resource "[^"]*"(?: in API group "[^"]*")?(?: in the namespace "[^"]*"| at the cluster scope)?)?'
)
_SCHEMA_MISMATCH = re.compile(_INTERNAL + "failed to create typed patch object")
_CONVERSION_FAILURE = re.compile(_INTERNAL + "failed to convert new object")
_TOO_LARGE = re.compile(
    _INTERNAL + r"(?:rpc error: code = \w+ desc = )?"
    r"(?:etcdserver: request is too large|(?:grpc: )?(?:trying to send|received) message larger than max)"
)


def reason(error: ApiError) -> Reason:
    """Return the reason to report for an error. Unavailable means that the server did not decide."""
    if denied_by(error) or _POD_SECURITY_DENIAL.match(error.message):
        return Reason.ADMISSION_DENIED
    if silent_webhook(error):
        return Reason.UNAVAILABLE
    if error.code in (400, 405, 413, 415, 422) or _is_malformed(error):
        return Reason.INVALID
    if any(cause.get("reason") == "NamespaceTerminating" for cause in error.causes):
        return Reason.NAMESPACE_NOT_FOUND
    if error.code == 404 and error.details.get("kind") == "namespaces":
        return Reason.NAMESPACE_NOT_FOUND
    if error.code == 404:
        return Reason.UNKNOWN_KIND
    return Reason.FORBIDDEN if error.code == 403 else Reason.UNAVAILABLE


def _is_malformed(error: ApiError) -> bool:
    """Return whether the manifest has a wrong field, type or size: HTTP 500, though no retry will help."""
    return any(each.match(error.message) for each in (_SCHEMA_MISMATCH, _CONVERSION_FAILURE, _TOO_LARGE))


def rbac_denial(error: ApiError) -> str:
    """Return the start of an RBAC denial, which says who may not do what and quotes no value. Else ""."""
    if error.code != 403:
        return ""
    if error.reason == "Confined":  # our own check that a tenant stays in its namespace
        return error.message
    found = _RBAC_DENIAL.match(error.message)
    return found[0] if found else ""


def is_over_quota(error: ApiError) -> bool:
    """Return whether a ResourceQuota has no room for the object."""
    return error.code == 403 and bool(_OVER_QUOTA.match(error.message))


def is_about_content(error: ApiError) -> bool:
    """Return whether the object's values are at fault, so that it may pass as a new or a changed object."""
    if error.reason == FIELD_CONFLICT:  # another manager's field is no reason to recreate an object
        return False
    if reason(error) == Reason.FORBIDDEN:
        return not rbac_denial(error) and not is_over_quota(error)
    return reason(error) in (Reason.INVALID, Reason.ADMISSION_DENIED) and not _is_malformed(error)


def is_conflict(error: ApiError) -> bool:
    """Return whether the object was changed, created or deleted since we read it."""
    return error.code == 409 and not is_about_content(error)


def is_in_doubt(error: ApiError) -> bool:
    """Return whether the server may have carried out the request, although no reply says so."""
    is_undecided = reason(error) == Reason.UNAVAILABLE and not silent_webhook(error)
    return is_undecided and error.reason != NOT_SENT and (error.code == 0 or error.code >= 500)


def is_unappliable(error: ApiError) -> bool:
    """Return whether server-side apply cannot parse a manifest that a create may accept (duplicate keys)."""
    has_unknown_field = re.search(r": field not declared in schema$", error.message, re.MULTILINE)
    return bool(_SCHEMA_MISMATCH.match(error.message)) and not has_unknown_field


def describe_unappliable(error: ApiError) -> str:
    """Return the warning for a manifest that was written without server-side apply."""
    return "server-side apply cannot merge it, so it is written whole: " + error.message.partition("): ")[2]


def may_be_failed_merge(error: ApiError) -> bool:
    """Return whether server-side apply itself may be at fault, as with a removed version in managedFields."""
    if _SCHEMA_MISMATCH.match(error.message):
        return is_unappliable(error)
    has_other_cause = silent_webhook(error) or denied_by(error) or _TOO_LARGE.match(error.message)
    return error.code == 500 and not error.reason and not has_other_cause


def rejects_resource_version(error: ApiError) -> bool:
    """Return whether a create was rejected for the resourceVersion that we send as its precondition."""
    if error.code not in (400, 422, 500) or silent_webhook(error) or _is_malformed(error):
        return False
    if blamed := [cause["field"].lower() for cause in error.causes if cause.get("field")]:
        return "metadata.resourceversion" in blamed or "resourceversion" in blamed
    # Aggregated APIs and admission word this in many ways, so search all of the message but its quotations.
    return bool(re.search(r"(?i)resource ?version", re.sub(_QUOTED, "", error.message)))


def may_pass_otherwise(error: ApiError) -> bool:
    """Return whether the server might accept the same manifest in another kind of request."""
    return is_about_content(error) or is_unappliable(error) or rejects_resource_version(error)


def silent_webhook(error: ApiError) -> str | None:
    """Return the name of the admission webhook that did not answer, if that is why the request failed."""
    found = _WEBHOOK_FAILURE.match(error.message)
    return found[1] if found else None


def denied_by(error: ApiError) -> str | None:
    """Return the name of the admission webhook or policy that denied the request, if any did."""
    found = _WEBHOOK_DENIAL.match(error.message) or _POLICY_DENIAL.match(error.message)
    return found[1] if found else None


def causes(error: ApiError) -> set[tuple[str, str]]:
    """Return each field that an error blames, with the reason. Without causes, return the message."""
    found = {(each.get("field") or each.get("message", ""), each.get("reason", "")) for each in error.causes}
    return found or {(error.message, "")}
