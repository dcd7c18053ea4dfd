"""The versions of Secrets in Pod templates. They are keyed hashes, and only the operator has the key."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Sequence

from applygate.actions import messages
from applygate.kube import resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.plan import rendering, restarts, sources, steps
from applygate.sets.rollback import store

_NAME = "applygate-config-key"


def signer(cluster: Cluster, namespace: str, owner: names.Key) -> restarts.Sign:
    """Signs the Secrets of one plan, with the key in the operator's namespace. Raises sources.NotReady."""
    keys: list[bytes] = []

    async def sign(secret: steps.Step, users: Sequence[steps.Step]) -> str:
        nonlocal keys
        keys = keys or await _keys(cluster, namespace)
        # With the names in it, nobody can have a guess signed by a set of their own.
        signed = f"{owner}\n{secret.id}\n".encode() + restarts.content(secret.body)
        versions = [hmac.new(key, signed, "sha256").hexdigest()[:16] for key in keys]
        if len(versions) > 1:
            # A workload keeps the version that a former key gave it, or its Pods would roll for no change.
            for user in users:
                live_version = restarts.version_in(await read_live(cluster, user), secret.id)
                if live_version in versions:
                    return live_version
        return versions[0]

    return sign


async def find_key(cluster: Cluster, namespace: str) -> Json | None:
    """Return the Secret that holds a namespace's key, if there is one."""
    # A list, as an operator that is limited to some namespaces may not `get` in its own.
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
        if error.code not in (403, 404):  # after a 409, the next pass reads what another set has created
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


async def read_live(cluster: Cluster, step: steps.Step) -> Json:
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
