"""Lets a new ManifestSet take over the objects that `applygate apply --set` has applied
under the same name.
"""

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
    """Reads the command's inventory before the set's first step, and deletes it once the
    set's own is stored.
    """

    def __init__(self, cluster: Cluster, key: names.Key, status: Json) -> None:
        self._cluster = cluster
        self._key = key
        self.is_due = "inventory" not in status
        self._secret: Json | None = None  # the inventory Secret, from its read until its deletion
        self._is_stored = False
        self._lock: inventory_secret.Lock | None = None  # as it was last seen
        self._lock_seen_at = 0.0

    @property
    def waits_for(self) -> str:
        """A message that names the running command."""
        return f"waiting for `applygate apply --set` to end: {self._lock.holder[:200] if self._lock else ''}"

    async def entries(self, now: float) -> list[Entry] | None:
        """Return the entries to start with, or None while the command is running.

        Whoever may edit Secrets can write the command's inventory, so the inventory only says where to look:
        every object is applied again, and no object is pruned unless it has the set's owner label.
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
        """Record that the set's own inventory is stored, so that the Secret is no longer needed."""
        self._is_stored = True

    async def delete_secret(self, account: Account) -> None:
        """Delete the Secret once it is no longer needed, if the account may.

        A leftover Secret does no harm.
        """
        if self._is_stored and (secret := self._secret):
            self._secret = None
            try:
                await account.delete(resources.SECRETS, secret, "Background")
            except ApiError as error:
                log.info(
                    "%s: the inventory of `apply --set` stays: %s", self._key.title, messages.unquoted(error)
                )
