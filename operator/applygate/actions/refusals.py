"""From the server's refusal to an `apply.reason`. Pure."""

import re

from applygate.kube.errors import NOT_SENT, ApiError
from applygate.model.reasons import Reason

ALREADY_ALLOCATED = "already allocated"
EXCEEDED_QUOTA = "exceeded quota"
_UNTYPED = "failed to create typed patch object"
_DENIALS = ("denied the request", "denied request", "violates PodSecurity")
# The authorizer's own sentence. A webhook's or a policy's words never come first, so they cannot pass for it.
_NO_RIGHT = re.compile(
    r'(?:\S+ (?:"(?:[^"\\]|\\.)*" )?is )?forbidden: User "(?:[^"\\]|\\.)*" cannot \w+'
    r'(?: resource "[^"]*"(?: in API group "[^"]*")?(?: in the namespace "[^"]*"| at the cluster scope)?)?'
)
# An unknown field or a wrong type comes back as HTTP 500, though no retry will help.
_MALFORMED = (
    _UNTYPED,
    "failed to convert new object",
    "request is too large",
    "larger than max",
)


def reason(error: ApiError) -> Reason:
    """The reason to report for a refusal. Unavailable means that the server gave no verdict."""
    message = error.message
    if any(words in message for words in _DENIALS):
        return Reason.ADMISSION_DENIED
    if "failed calling webhook" in message:
        return Reason.UNAVAILABLE
    if error.code in (400, 405, 413, 415, 422) or any(words in message for words in _MALFORMED):
        return Reason.INVALID
    if any(cause.get("reason") == "NamespaceTerminating" for cause in error.causes):
        return Reason.NAMESPACE_NOT_FOUND
    if error.code == 404:
        return (
            Reason.NAMESPACE_NOT_FOUND if error.details.get("kind") == "namespaces" else Reason.UNKNOWN_KIND
        )
    return Reason.FORBIDDEN if error.code == 403 else Reason.UNAVAILABLE


def is_about_rights(error: ApiError) -> bool:
    """Whether the account may not do this at all, whatever the object holds."""
    return bool(about_rights(error))


def about_rights(error: ApiError) -> str:
    """The start of a refusal that only says who may not do what, and so quotes no value. Else empty."""
    if error.code != 403:
        return ""
    found = _NO_RIGHT.match(error.message)
    return error.message if error.reason == "Confined" else found[0] if found else ""


def is_about_content(error: ApiError) -> bool:
    """Whether the same object might pass as a new one, or with some change undone."""
    if reason(error) == Reason.FORBIDDEN:
        return not is_about_rights(error) and EXCEEDED_QUOTA not in error.message
    return reason(error) in (Reason.INVALID, Reason.ADMISSION_DENIED) and not any(
        w in error.message for w in _MALFORMED
    )


def is_conflict(error: ApiError) -> bool:
    """Whether the object has changed, come or gone since it was judged."""
    return error.code == 409 and not is_about_content(error)


def is_in_doubt(error: ApiError) -> bool:
    """Whether the server may have carried out a request, although no reply says so."""
    has_no_verdict = reason(error) == Reason.UNAVAILABLE and not silent_webhook(error)
    return has_no_verdict and error.reason != NOT_SENT and (error.code == 0 or error.code >= 500)


def is_unappliable(error: ApiError) -> bool:
    """Whether an apply cannot read a manifest that a create may take, as when a list repeats a key."""
    return _UNTYPED in error.message and "field not declared in schema" not in error.message


def describe_unappliable(error: ApiError) -> str:
    """The warning for a manifest that was written although `is_unappliable`."""
    return "server-side apply cannot merge it, so it is written whole: " + error.message.partition("): ")[2]


def may_be_failed_merge(error: ApiError) -> bool:
    """Whether server-side apply may have broken down by itself, as on a retired version in managedFields."""
    if _UNTYPED in error.message:
        return is_unappliable(error)
    return (
        error.code == 500
        and not error.reason
        and not silent_webhook(error)
        and "too large" not in error.message
    )


def is_about_our_condition(error: ApiError) -> bool:
    """Whether a create was refused for the resourceVersion that we send with it."""
    return error.code in (400, 422, 500) and bool(re.search(r"(?i)resource ?version", error.message))


def may_pass_otherwise(error: ApiError) -> bool:
    """Whether the same manifest might be accepted in another kind of request."""
    return is_about_content(error) or is_unappliable(error) or is_about_our_condition(error)


def silent_webhook(error: ApiError) -> str | None:
    """The name of the webhook that gave no answer, if that is why the request failed."""
    found = re.search(r'failed calling webhook "([^"]+)"', error.message)
    return found[1] if found else None


def denier(error: ApiError) -> str | None:
    """The name of the webhook or admission policy that refused the request, if one did."""
    found = re.search(r"""(?:admission webhook|AdmissionPolicy) ["']([-.\w]+)["']""", error.message)
    return found[1] if found else None


def causes(error: ApiError) -> set[tuple[str, str]]:
    """The fields that a refusal blames and why, or else its message."""
    found = {(each.get("field") or each.get("message", ""), each.get("reason", "")) for each in error.causes}
    return found or {(error.message, "")}
