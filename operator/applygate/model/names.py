"""The names that are stored in clusters. Neither a name nor the way it is derived may ever change."""

import base64
import hashlib
from typing import Any, NamedTuple

GROUP = "applygate.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
SET_KIND = "ManifestSet"
GATE_KIND = "WaitGate"
PLURALS = {SET_KIND: "manifestsets", GATE_KIND: "waitgates"}

DEFAULT_USER = "applygate:default"
FINALIZER = f"{GROUP}/finalizer"
OWNER = f"{GROUP}/owner"  # label
SHARD = f"{GROUP}/shard"  # label
OWNER_NAME = f"{GROUP}/set"  # annotation: the NAMESPACE/NAME of the set whose hash is in the owner label
RELEASE = f"{GROUP}/release"  # annotation on a Job or Pod that reruns; the type of a stored release's Secrets
RELEASE_OF = f"{GROUP}/release-of"  # label on a stored release's Secrets: the set's owner label value
ARCHIVE = f"{GROUP}/archive"  # label on a stored release's Secrets: the start of the archive's hash
INVENTORY = f"{GROUP}/inventory"  # the type of, and a label on, the inventory Secret of `apply --set`
FORMER_KEY = f"{GROUP}/former-key"  # label on a `restart-on` key that was moved, and signs nothing new
LOCKED_BY = f"{GROUP}/locked-by"  # annotation on an inventory Secret: the command that may write
RENEWED = f"{GROUP}/renewed"  # annotation on an inventory Secret, which the lock's holder keeps changing

CONFIG = f"{GROUP}/config"  # annotation on a Pod template: the versions of its ConfigMaps and Secrets

# The prefix of an annotation on a shared ServiceAccount, which lists the imagePullSecrets that one set added.
PULL_SECRETS = f"{GROUP}/pull-secrets-"
ALLOW_DATA_LOSS = f"{GROUP}/allow-data-loss"
APPLY = f"{GROUP}/apply"
HEALTH = f"{GROUP}/health"
ON_IMMUTABLE = f"{GROUP}/on-immutable"
PRUNE = f"{GROUP}/prune"
REQUESTED_AT = f"{GROUP}/requested-at"
RERUN = f"{GROUP}/rerun"
RESTART_ON = f"{GROUP}/restart-on"
ROLLBACK_TO = f"{GROUP}/rollback-to"
SUSPEND = f"{GROUP}/suspend"
WAVE = f"{GROUP}/wave"

CHANGE_CAUSE = "kubernetes.io/change-cause"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

MANAGER_PREFIX = "applygate-"
CLIENT_SIDE_MANAGER = "kubectl-client-side-apply"  # `apply` without --set writes as kubectl does
OLD_PLAIN_MANAGER = "applygate-apply"  # the manager of `apply` without --set in release 0.2.0
INVENTORY_PREFIX = "applygate-set-"  # of the name of the inventory Secret of `apply --set`
LONGEST_COMMAND_SET = 253 - len(INVENTORY_PREFIX)

SHARE_OR_NUMBER = r"^((100|[0-9]{1,2})%|[0-9]{1,9})$"  # the values of `maxPrune`
DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{DNS_LABEL}(\.{DNS_LABEL})*"


class Key(NamedTuple):
    """The namespace and name of a ManifestSet or a WaitGate.

    A key has no UID, so a set that is restored from a backup is the same set.
    """

    namespace: str
    name: str

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Key":
        """Return the key of a resource."""
        return cls(body["metadata"]["namespace"], body["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def title(self) -> str:
        """The set as messages name it."""
        return f"{SET_KIND} {self}"

    @property
    def heading(self) -> str:
        """The set as the subject of a command's output."""
        return self.title


class CommandKey(Key):
    """The key of a set that `applygate apply` manages.

    Without `--set` the name is empty, and no label is set.
    """

    __slots__ = ()

    @property
    def title(self) -> str:
        return f"the set {self} of `applygate apply --set`"

    @property
    def heading(self) -> str:
        return f"Set {self}" if self.name else "The release"


def owner_value(key: Key) -> str:
    """Return the value of the owner label on a set's objects: a hash of the set's key, which fits in a label.

    The value is empty for a key with no name, as for an object with no owner label.
    """
    return hashlib.sha256(str(key).encode()).hexdigest()[:32] if key.name else ""


def field_manager(owner: str) -> str:
    """Return the field manager of a set, given its `owner_value`. Without a set, the manager is kubectl's."""
    return MANAGER_PREFIX + owner if owner else CLIENT_SIDE_MANAGER


def short_hash(content: bytes) -> str:
    """Hash content to eight characters.

    48 bits are enough, since a hash is only ever compared with the previous hash of the same object.
    """
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()[:6]).decode()
