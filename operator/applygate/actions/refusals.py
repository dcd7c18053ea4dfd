"""From the server's refusal to an `apply.reason`. Pure."""

from applygate.kube.errors import ApiError
from applygate.model.reasons import Reason

_DENIALS = ("denied the request", "denied request", "violates PodSecurity")
# An unknown field or a wrong type comes back as HTTP 500, though no retry will help.
_MALFORMED = (
    "failed to create typed patch object",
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
    return error.code == 403 and (error.reason == "Confined" or 'User "' in error.message)


def is_about_content(error: ApiError) -> bool:
    """Whether the same object might pass as a new one, or with some change undone."""
    if reason(error) == Reason.FORBIDDEN:
        return not is_about_rights(error) and "exceeded quota" not in error.message
    return reason(error) in (Reason.INVALID, Reason.ADMISSION_DENIED) and not any(
        w in error.message for w in _MALFORMED
    )
