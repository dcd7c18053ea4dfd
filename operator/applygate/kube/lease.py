"""Leader election on a Lease.

A leader stops writing `_DEADLINE` seconds after its last renewal began. A standby waits `_DURATION` seconds
from when it last saw the Lease change. Each uses its own clock, so the two need not agree on the time.
"""

import asyncio
import logging
import time

from applygate.kube import resources
from applygate.kube.client import Client
from applygate.kube.errors import ApiError
from applygate.model import times
from applygate.model.objects import Json

log = logging.getLogger(__name__)
_DURATION = 12
_DEADLINE = 9.0
_RENEW_EVERY = 2.0
_POLL_EVERY = 0.5
_REQUEST_SECONDS = 3.0


class Lease:
    """One replica's part in leader election: acquire the Lease, renew it, and release it."""

    def __init__(self, client: Client, namespace: str, name: str, identity: str) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._body: Json = {}  # the Lease as it was last read or written; empty if there is none
        self._seen_at = 0.0  # when a read last found it changed. All these times are monotonic
        # The last spec that was read. It is kept if the Lease is deleted, which the holder may not have
        # noticed.
        self._last_spec: Json | None = None
        self._valid_until = 0.0  # when we must stop writing, unless a renewal succeeds
        self.last_contact = time.monotonic()  # when a request for the Lease last succeeded

    def held(self) -> bool:
        """Return whether this replica is the leader now, and so may write."""
        return time.monotonic() < self._valid_until

    @property
    def was_read(self) -> bool:
        """Whether the server has ever answered a read of the Lease, if only to say that there is none."""
        return self._last_spec is not None

    async def acquire(self) -> None:
        """Wait until the Lease is free or has expired, and take it."""
        last_error = ""
        while not self.held():
            try:
                await self._read()
                spec = self._last_spec or {}
                expired = time.monotonic() - self._seen_at > spec.get("leaseDurationSeconds", _DURATION)
                if spec.get("holderIdentity") in (None, "", self._identity) or expired:
                    await self._take()
                    continue
            except ApiError as error:
                if error.code != 409 and error.message != last_error:
                    log.warning("cannot get the Lease %s/%s: %s", self._namespace, self._name, error)
                last_error = error.message
            await asyncio.sleep(_POLL_EVERY)

    async def keep(self) -> None:
        """Renew the Lease for as long as that works, and return when it is lost."""
        pause = _RENEW_EVERY
        while True:
            await asyncio.sleep(pause)
            if not self.held():
                return
            try:
                # the last attempt failed, or it succeeded and its response was lost
                if pause != _RENEW_EVERY:
                    await self._read()
                if self._body.get("spec", {}).get("holderIdentity", self._identity) != self._identity:
                    self._valid_until = 0.0
                    return
                await self._take()
                pause = _RENEW_EVERY
            except ApiError as error:
                log.warning("cannot renew the Lease: %s", error)
                pause = 0 if error.code == 409 else _POLL_EVERY

    async def release(self) -> None:
        """Give up the Lease, so that a standby need not wait for it to expire.

        Read the holder from the server first, because a write that was cancelled here may still have
        succeeded.
        """
        self._valid_until = 0.0
        for _ in range(2):
            try:
                await self._read()
                spec = self._body.get("spec") or {}
                if spec.get("holderIdentity") == self._identity:
                    await self._send("PUT", self._body | {"spec": spec | {"holderIdentity": ""}})
                return
            except ApiError as error:
                if error.code != 409:
                    return

    async def _read(self) -> None:
        try:
            body = await self._send("GET")
        except ApiError as error:
            if error.code != 404:
                raise
            body = {}
        if body != self._body:
            self._body = body
            self._seen_at = time.monotonic()
        self._last_spec = (body.get("spec") if body else self._last_spec) or {}

    async def _take(self) -> None:
        """Write this replica as the holder, on condition that the Lease has not changed since it was read."""
        began = time.monotonic()
        now = times.micro_stamp(time.time())
        spec = dict(self._body.get("spec") or {})
        if spec.get("holderIdentity") != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {"holderIdentity": self._identity, "renewTime": now, "leaseDurationSeconds": _DURATION}
        body = {"metadata": {"name": self._name}} | self._body | {"spec": spec}
        self._body = await self._send("PUT" if self._body else "POST", body)
        self._valid_until = began + _DEADLINE

    async def _send(self, method: str, body: Json | None = None) -> Json:
        path = resources.LEASES.path(self._namespace, None if method == "POST" else self._name)
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                reply = await self._client.request(method, path, body=body, fenced=False, urgent=True)
        except TimeoutError:
            raise ApiError(0, "no reply from the API server: timed out") from None
        self.last_contact = time.monotonic()
        return reply.body
