"""Computes the versions of Secrets that `restart-on` writes into Pod templates.

A version is a keyed hash, so that a reader of the template cannot test a guess at the Secret. Only the
operator has the key. The commands reuse the live version instead, for as long as the Secret is unchanged.
"""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Mapping, Sequence

from applygate.actions import messages
from applygate.kube import resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import fields, names, objects, ownership
from applygate.model.inventory import Entry
from applygate.model.objects import Json, ObjectId
from applygate.plan import rendering, restarts, sources, steps
from applygate.sets.rollback import store

_NAME = "applygate-config-key"


def signer(cluster: Cluster, namespace: str, owner: names.Key) -> restarts.Sign:
    """Return the operator's `Sign` for one plan, which may raise sources.NotReady if the
    key cannot be read.
    """
    keys: list[bytes] = []

    async def sign(secret: steps.Step, users: Sequence[steps.Step]) -> str:
        nonlocal keys
        keys = keys or await _keys(cluster, namespace)
        # The names are hashed too, so that nobody can have a guess signed through a set of their own.
        signed = f"{owner}\n{secret.id}\n".encode() + restarts.content(secret.body)
        versions = [hmac.new(key, signed, "sha256").hexdigest()[:16] for key in keys]
        if len(versions) > 1:
            # A workload keeps the version from a former key. Otherwise its Pods would roll for no change.
            for user in users:
                live_version = restarts.version_in(await _read_live(cluster, user), secret.id)
                if live_version in versions:
                    return live_version
        return versions[0]

    return sign


def predictor(cluster: Cluster, listed: Mapping[ObjectId, Entry], new: str = "(new)") -> restarts.Sign:
    """Return a command's `Sign`: the version that a Secret's workloads have, or `new` if the data changes."""

    async def sign(secret: steps.Step, users: Sequence[steps.Step]) -> str:
        as_applied = secret.id in listed and listed[secret.id].content_hash == secret.content_hash
        if as_applied or _has_same_data(secret.body, await _read_live(cluster, secret)):
            for user in users:
                # A workload that is not applied yet may have the version from before the
                # Secret's last change.
                settled = user.id not in listed or listed[user.id].state == "Applied"
                if settled and (version := restarts.version_in(await _read_live(cluster, user), secret.id)):
                    return version
        return new

    return sign


def _has_same_data(planned: Json, live: Json) -> bool:
    """Return whether the keys that a set has written into a live Secret are as planned."""
    wanted = planned.get("data") or {}
    own_manager = names.field_manager(ownership.owner(live))

    def is_ours(key: str) -> bool:
        managers = fields.owners(live, ("data", key))
        return any(each.startswith(names.MANAGER_PREFIX) or each == own_manager for each in managers)

    ours = {key: value for key, value in (live.get("data") or {}).items() if key in wanted or is_ours(key)}
    return bool(live) and ours == wanted


async def find_key(cluster: Cluster, namespace: str) -> Json | None:
    """Return the Secret that holds a namespace's key, if there is one."""
    # A list, because an operator that is limited to some namespaces has no `get` in its own namespace.
    found = await cluster.own.list(resources.SECRETS, namespace, {"fieldSelector": f"metadata.name={_NAME}"})
    return found[0] if found else None


async def copy_key(cluster: Cluster, secret: Json, namespace: str) -> None:
    """Copy a key to a namespace. If that has a different key already, the copy becomes a former key."""
    key = _key_in(secret)
    if not key:
        return
    current = await find_key(cluster, namespace)
    if current is None:
        await _create(cluster, {"namespace": namespace, "name": _NAME}, key)
    elif key not in [_key_in(current), *await _former_keys(cluster, namespace)]:
        name = f"{_NAME}-{hashlib.sha256(key).hexdigest()[:16]}"
        await _create(
            cluster, {"namespace": namespace, "name": name, "labels": {names.FORMER_KEY: "true"}}, key
        )


async def _keys(cluster: Cluster, namespace: str) -> list[bytes]:
    """Return the key, which is created if there is none, and then any former keys."""
    where = f"{names.RESTART_ON} needs the key in the operator's Secret {namespace}/{_NAME}"
    try:
        if secret := await find_key(cluster, namespace):
            key = _key_in(secret)
        else:
            key = secrets.token_bytes(32)
            await _create(cluster, {"namespace": namespace, "name": _NAME}, key)
        former_keys = await _former_keys(cluster, namespace)
    except ApiError as error:
        if error.code not in (403, 404):  # after a 409, the next reconcile reads the key that now exists
            raise
        raise sources.NotReady(f"{where}: {messages.unquoted(error)}", watchable=False) from None
    if not key:
        raise sources.NotReady(f"{where}, which holds none. Delete that Secret", watchable=False)
    return [key, *former_keys]


async def _former_keys(cluster: Cluster, namespace: str) -> list[bytes]:
    found = await cluster.own.list(resources.SECRETS, namespace, {"labelSelector": names.FORMER_KEY})
    return [_key_in(secret) for secret in found]


async def _create(cluster: Cluster, metadata: Json, key: bytes) -> None:
    data = {"key": base64.b64encode(key).decode()}
    body = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": True, "data": data}
    await store.create_secret(cluster, body)


def _key_in(secret: Json) -> bytes:
    return base64.b64decode(objects.dig(secret, "data", "key") or "")


async def _read_live(cluster: Cluster, step: steps.Step) -> Json:
    """Return a step's live object, which is empty if it does not exist or the operator may not read it."""
    resource = await rendering.try_resolve(cluster.catalog, step.api_version, step.id.kind)
    if resource is None:
        return {}
    try:
        return await cluster.own.get(resource, step.id.namespace, step.id.name) or {}
    except ApiError as error:
        if error.code != 403:
            raise
        return {}
