"""The versions of Secrets in Pod templates. They are keyed hashes, and only the operator has the key."""

import base64
import hmac
import secrets
from collections.abc import Sequence

from applygate.actions import messages
from applygate.kube import resources
from applygate.kube.cluster import Cluster
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.plan import restarts, sources, steps

_NAME = "applygate-config-key"


def signer(cluster: Cluster, namespace: str, owner: names.Key) -> restarts.Sign:
    """Signs the Secrets of one plan, with the key in the operator's namespace. Raises sources.NotReady."""
    key = b""

    async def sign(secret: steps.Step, users: Sequence[steps.Step]) -> str:
        nonlocal key
        key = key or await _key(cluster, namespace)
        # With the names in it, nobody can have a guess signed by a set of their own.
        signed = f"{owner}\n{secret.id}\n".encode() + restarts.content(secret.body)
        return hmac.new(key, signed, "sha256").hexdigest()[:16]

    return sign


async def _key(cluster: Cluster, namespace: str) -> bytes:
    """Read the key, and create it if there is none."""
    where = f"{names.RESTART_ON} needs the key in the operator's Secret {namespace}/{_NAME}"
    try:
        # A list, as an operator that is limited to some namespaces may not `get` in its own.
        found = await cluster.own.list(
            resources.SECRETS, namespace, {"fieldSelector": f"metadata.name={_NAME}"}
        )
        if not found:
            data = {"key": base64.b64encode(secrets.token_bytes(32)).decode()}
            body = {"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": _NAME}}
            found = [body | {"immutable": True, "data": data}]
            await cluster.own.create(resources.SECRETS, found[0], "applygate", brief=True)
    except ApiError as error:
        if error.code not in (403, 404):  # after a 409, the next pass reads what another set has created
            raise
        raise sources.NotReady(f"{where}: {messages.unquoted(error)}", watchable=False) from None
    if not (key := base64.b64decode(objects.dig(found[0], "data", "key") or "")):
        raise sources.NotReady(f"{where}, which holds none. Delete that Secret", watchable=False)
    return key
