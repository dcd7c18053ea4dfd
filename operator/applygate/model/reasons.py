"""Every reason that applygate reports. Scripts match on them, and docs/reasons.md explains each."""

from enum import StrEnum


class Reason(StrEnum):
    """The reason of a condition, an apply error, a check or an Event."""

    # Conditions of a set
    SUCCEEDED = "Succeeded"
    PROGRESSING = "Progressing"
    APPLY_FAILED = "ApplyFailed"
    DEPENDENCY_NOT_READY = "DependencyNotReady"
    SOURCE_NOT_READY = "SourceNotReady"
    RENDER_FAILED = "RenderFailed"
    TOO_LARGE = "TooLarge"
    TOO_MANY_DELETIONS = "TooManyDeletions"
    HOOK_FAILED = "HookFailed"
    UNHEALTHY = "Unhealthy"
    TIMED_OUT = "TimedOut"
    PRUNE_FAILED = "PruneFailed"
    SUSPENDED = "Suspended"
    ROLLED_BACK = "RolledBack"
    DELETING = "Deleting"
    INVENTORY_UNREADABLE = "InventoryUnreadable"
    DRIFTED = "Drifted"

    # Apply errors
    INVALID = "Invalid"
    IMMUTABLE = "Immutable"
    ADMISSION_DENIED = "AdmissionDenied"
    OWNED_BY_OTHER = "OwnedByOther"
    WOULD_LOSE_DATA = "WouldLoseData"
    FORBIDDEN = "Forbidden"
    UNKNOWN_KIND = "UnknownKind"
    NAMESPACE_NOT_FOUND = "NamespaceNotFound"
    UNAVAILABLE = "Unavailable"
    DEPENDENCY_FAILED = "DependencyFailed"

    # Gates and their checks, which also use Forbidden, Unavailable and TimedOut
    INVALID_CHECK = "InvalidCheck"
    UNKNOWN_FIELD = "UnknownField"
    CHECK_FAILED = "CheckFailed"
    KIND_NOT_FOUND = "KindNotFound"
    OBJECT_NOT_FOUND = "ObjectNotFound"
    FIELD_ABSENT = "FieldAbsent"
    STALE_STATUS = "StaleStatus"
    VALUE_DIFFERS = "ValueDiffers"
    MET = "Met"
    STABILIZING = "Stabilizing"
    OPEN = "Open"

    # Only in Events
    MANIFEST_WARNING = "ManifestWarning"
    SERVER_WARNING = "ServerWarning"
    DRIFT_REPAIRED = "DriftRepaired"
    POD_REPLACED = "PodReplaced"
    PRUNED = "Pruned"
    RELEASED = "Released"
    ORPHANED = "Orphaned"
    DEPENDENCY_DELETED = "DependencyDeleted"
    ROLLBACK_REFUSED = "RollbackRefused"
    STORE_FAILED = "StoreFailed"
    HOOKS_SUCCEEDED = "HooksSucceeded"
    HOOKS_SKIPPED = "HooksSkipped"

    # Only in commands: the status describes an older generation or request
    NOT_OBSERVED = "NotObserved"
