"""Locks a set's inventory Secret, so that only one command at a time writes for the set."""

import asyncio
import contextlib
import getpass
import math
import os
import platform
import secrets
import time
from collections.abc import Iterator

from applygate.claims import inventory_secret
from applygate.cli import terminal
from applygate.cli.exits import Trouble
from applygate.kube import resources
from applygate.kube.client import MERGE_PATCH
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json

_RENEW_SECONDS = 1.5
_RENEWAL_TIMEOUT_SECONDS = 5.0  # short, so that a silent connection is soon replaced
_STORE_TIMEOUT_SECONDS = 30.0
_POLL_SECONDS = 0.2
# Writes stop well before another command may consider the lock expired.
_VALID_SECONDS = inventory_secret.LOCK_SECONDS - 3


class LockLost(Trouble):
    """The inventory Secret is gone, or another command has taken the lock."""


class InventoryLock:
    """The lock on a set's inventory Secret. Every write is conditional on the last version that was seen."""

    def __init__(self, cluster: Cluster, key: names.Key) -> None:
        self._cluster = cluster
        self._key = key
        self._name = f"{_user()}@{platform.node()}, process {os.getpid()}, run {secrets.token_hex(4)}"
        self.secret: Json = {}
        self.is_spent = False  # all objects in the inventory have been removed
        self.lost: LockLost | None = None
        self._renewed_at = -math.inf  # when the last successful write was sent
        self._one_at_a_time = asyncio.Lock()

    def is_valid(self) -> bool:
        """Return whether no other command can have taken the lock yet."""
        return self.lost is None and time.monotonic() < self._renewed_at + _VALID_SECONDS

    async def acquire(self) -> None:
        """Take the lock, waiting for it to expire if a killed command left it.

        Raises Trouble if it is in use.
        """
        seen = None
        seen_at = 0.0
        gives_up_at = time.monotonic() + _STORE_TIMEOUT_SECONDS
        while True:
            secret = await self._get()
            lock = inventory_secret.lock_on(secret) if secret else None
            if lock and lock.holder == self._name:  # the reply to an earlier try was lost
                lock = None
            if lock and seen and lock.holder == seen.holder and lock != seen:
                raise Trouble(f"another run is at work on the set {self._key}: {lock.holder}")
            if lock and lock != seen:
                seen = lock
                seen_at = time.monotonic()
                wait = (
                    f"waiting up to {inventory_secret.LOCK_SECONDS:.0f} s to see whether it is still at work"
                )
                terminal.complain("warning", f"the set {self._key} is locked by {lock.holder}; {wait}")
            if lock is None or time.monotonic() > seen_at + inventory_secret.LOCK_SECONDS:
                try:
                    return await self._take(secret)
                except ApiError as error:
                    if error.code != 409 and not (error.is_lost and time.monotonic() < gives_up_at):
                        raise
            await asyncio.sleep(_POLL_SECONDS)

    @contextlib.contextmanager
    def renewed(self) -> Iterator[None]:
        """Keep renewing the lock during the block, and block all other writes while the lock may have
        expired.
        """
        lapsed = f"the lock of the set {self._key} could not be renewed"
        self._cluster.client.why_not_write = lambda: None if self.is_valid() else lapsed
        renewing = asyncio.create_task(self._renew())
        try:
            yield
        finally:
            renewing.cancel()

    async def _renew(self) -> None:
        while self.lost is None:
            await asyncio.sleep(_RENEW_SECONDS)
            with contextlib.suppress(ApiError, LockLost):
                await self._write({}, self._notes())

    async def store(self, status: Json) -> None:
        """Write the inventory."""
        await self._write({"data": inventory_secret.encode(status)}, self._notes())

    def abandon(self) -> None:
        """Let the lock expire instead of releasing it, because a write of this command may still arrive."""
        self.lost = LockLost("the lock was abandoned")

    async def release(self) -> None:
        """Unlock the Secret, or delete the Secret if its inventory is empty."""
        if self.is_spent or not self.secret.get("data"):
            await self._write({}, self._notes())
            await self._cluster.own.delete(resources.SECRETS, self.secret, "Background")
        else:
            await self._write({}, dict.fromkeys(self._notes()))

    async def _get(self) -> Json | None:
        name = inventory_secret.name_for(self._key)
        secret = await self._cluster.own.get(resources.SECRETS, self._key.namespace, name)
        if secret and secret.get("type") != names.INVENTORY:
            raise Trouble(f"the Secret {self._key.namespace}/{name} is in the way: it is not an inventory")
        return secret

    def _notes(self) -> Json:
        return {names.LOCKED_BY: self._name, names.RENEWED: secrets.token_hex(4)}

    async def _take(self, secret: Json | None) -> None:
        began = time.monotonic()
        if secret:
            self.secret = await self._patch(secret, {}, self._notes())
        else:
            body = inventory_secret.empty(self._key)
            body["metadata"]["annotations"] = self._notes()
            self.secret = (await self._cluster.own.create(resources.SECRETS, body, "applygate")).body
        self._renewed_at = began

    async def _write(self, fields: Json, notes: Json) -> None:
        """Patch the Secret if the lock is still ours. Raises LockLost otherwise."""
        async with self._one_at_a_time:
            while self.lost is None:
                began = time.monotonic()
                try:
                    self.secret = await self._patch(self.secret, fields, notes)
                except ApiError as error:
                    if error.code not in (404, 409):
                        raise
                    await self._read_again()
                else:
                    self._renewed_at = began
                    return
            raise self.lost

    async def _read_again(self) -> None:
        secret = await self._get()
        lock = inventory_secret.lock_on(secret) if secret else None
        if secret and lock and lock.holder == self._name:
            self.secret = secret
        else:
            why = "another run has taken it over" if secret else "its Secret was deleted"
            self.lost = LockLost(f"this run has lost the lock of the set {self._key}: {why}")

    async def _patch(self, secret: Json, fields: Json, notes: Json) -> Json:
        patch = fields | {"metadata": objects.preconditions(secret) | {"annotations": notes}}
        path = resources.SECRETS.path(*names.Key.of(secret))
        reply = await self._cluster.client.request(
            "PATCH",
            path,
            {"fieldManager": "applygate"},
            body=patch,
            content_type=MERGE_PATCH,
            fenced=False,
            urgent=True,
            seconds=_STORE_TIMEOUT_SECONDS if fields else _RENEWAL_TIMEOUT_SECONDS,
        )
        return reply.body


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return "someone"
