"""A new ManifestSet takes over the objects that `applygate apply --set` has applied under its name."""

import logging

from applygate.actions import messages
from applygate.claims import inventory_secret
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import inventory, names
from applygate.model.inventory import Entry
from applygate.model.objects import Json

log = logging.getLogger(__name__)
POLL_SECONDS = 1.0


class Takeover:
    """Reads that command's inventory before a set's first step, and removes it once the set's is stored."""

    def __init__(self, cluster: Cluster, key: names.Key, status: Json) -> None:
        self._cluster = cluster
        self._key = key
        self.is_due = "inventory" not in status
        self._secret: Json | None = None  # that has been read, and is still to be deleted
        self._is_stored = False
        self._lock: inventory_secret.Lock | None = None  # as it was last seen
        self._lock_seen_at = 0.0

    @property
    def waits_for(self) -> str:
        """What keeps the takeover from happening."""
        return f"waiting for `applygate apply --set` to end: {self._lock.holder[:200] if self._lock else ''}"

    async def entries(self, now: float) -> list[Entry] | None:
        """The entries to begin with, or None while a run of the command is at work.

        Whoever may edit Secrets can write that inventory. So it tells only where to look: every object is
        applied again, and none is pruned unless it has the set's label.
        """
        secret = await inventory_secret.get(self._cluster.own, self._key)
        if lock := secret and inventory_secret.lock_on(secret):
            if lock != self._lock:
                self._lock = lock
                self._lock_seen_at = now
            if now < self._lock_seen_at + inventory_secret.LOCK_SECONDS:
                return None
        self.is_due = False
        try:
            listed = inventory_secret.decode(secret).stored.entries
        except inventory.Unreadable as error:
            log.warning("%s: %s", self._key.title, error)
            return []
        self._secret = secret
        return [
            Entry(
                each.id,
                each.version,
                fields_hash=each.fields_hash,
                order=each.order,
                keep=each.keep,
                new=each.new,
                zero_replicas=each.zero_replicas,
            )
            for each in listed
            if not each.foreign
        ]

    def note_stored(self) -> None:
        """The set's own inventory is stored, so the Secret is no longer needed."""
        self._is_stored = True

    async def tidy(self, account: Account) -> None:
        """Delete the Secret if it is time to, and the account may. Left behind, it does no harm."""
        if self._is_stored and (secret := self._secret):
            self._secret = None
            try:
                await account.delete(resources.SECRETS, secret, "Background")
            except ApiError as error:
                log.info(
                    "%s: the inventory of `apply --set` stays: %s", self._key.title, messages.unquoted(error)
                )
