"""The second source of claims: the Secret in which `applygate apply --set` keeps its inventory.

The Secret holds gzipped JSON with these keys. Clusters keep such Secrets, so the keys must not change.

- `format`: 1. Another format is left alone, and claims every object that has the set's label.
- `inventory`, `history`, `installed`: as in a ManifestSet's status.
- `objects`: the entries of `status.objects` whose apply has failed.
- `rules`: by inventory position, `skipHealth`, `mustSucceed`, `ifAbsent` and `check`.
- `unpruned`: by inventory position, why the last run did not prune the object. May be absent.
- `deleteHooks`, `plurals`: as in the archive of a release. May be absent.
- `deletion`: the stage that an unfinished `delete` had reached.
"""

import base64
import contextlib
import zlib
from typing import NamedTuple

import orjson

from applygate.claims.manifest_sets import Claimant
from applygate.engine.contract import Stored, read_stored
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import inventory, names, objects
from applygate.model.objects import Json, ObjectId

_KEY = "inventory.gz"
_FORMAT = 1
_MOST_BYTES = 4 << 20
_GZIP = 16 + zlib.MAX_WBITS
# A lock that has not been renewed for this long belongs to a command that was killed.
LOCK_SECONDS = 10.0
Claimants = dict[ObjectId, list[Claimant]]


class Record(NamedTuple):
    """The contents of an inventory Secret."""

    status: Json  # like a ManifestSet's status, with only the fields that a later command needs
    stored: Stored  # the inventory and the apply errors of `status`, parsed


class Lock(NamedTuple):
    """The command that may write for a set, and a token that the command keeps changing."""

    holder: str
    renewed: str


def name_for(key: names.Key) -> str:
    """Return the name of a set's inventory Secret."""
    return names.INVENTORY_PREFIX + key.name


def empty(key: names.Key) -> Json:
    """Return the Secret of a set that has not applied anything."""
    metadata = {"namespace": key.namespace, "name": name_for(key), "labels": {names.INVENTORY: "true"}}
    return {"apiVersion": "v1", "kind": "Secret", "type": names.INVENTORY, "metadata": metadata}


async def get(account: Account, key: names.Key) -> Json | None:
    """Read a set's inventory Secret. A Secret of the same name and another type counts as absent."""
    if len(key.name) > names.LONGEST_COMMAND_SET:
        return None
    secret = await account.get(resources.SECRETS, key.namespace, name_for(key))
    return secret if secret and secret.get("type") == names.INVENTORY else None


async def holds(reader: Account, key: names.Key, id_: ObjectId) -> bool:
    """Return whether a set claims an object. An inventory that cannot be read counts as a claim."""
    try:
        entries = decode(await get(reader, key)).stored.entries
    except inventory.Unreadable:
        return True
    except ApiError as error:
        if error.code != 403:
            raise
        return True
    return any(entry.id == id_ and inventory.is_claim(entry) for entry in entries)


async def claimants(reader: Account, namespace: str) -> Claimants:
    """Return the objects that the sets of a namespace have in their plans and do not own, with those sets."""
    try:
        secrets = await reader.list(resources.SECRETS, namespace, {"labelSelector": names.INVENTORY})
    except ApiError as error:
        if error.code != 403:
            raise
        return {}
    found: Claimants = {}
    for secret in secrets:
        if secret.get("type") == names.INVENTORY:
            key = names.CommandKey(namespace, secret["metadata"]["name"].removeprefix(names.INVENTORY_PREFIX))
            with contextlib.suppress(inventory.Unreadable):
                for entry in filter(inventory.is_wanted, decode(secret).stored.entries):
                    found.setdefault(entry.id, []).append(Claimant(key, None, takes=not entry.foreign))
    return found


def lock_on(secret: Json) -> Lock | None:
    """Return the lock on a Secret, if a command holds a lock or has left a lock behind."""
    notes = objects.annotations(secret)
    return Lock(notes[names.LOCKED_BY], notes.get(names.RENEWED, "")) if names.LOCKED_BY in notes else None


def encode(status: Json) -> Json:
    """Return the Secret's `data` for a status."""
    packed = zlib.compress(orjson.dumps(status | {"format": _FORMAT}), wbits=_GZIP)
    return {_KEY: base64.b64encode(packed).decode()}


def decode(secret: Json | None) -> Record:
    """Read a Secret's contents, which are empty if there is no Secret. Raises inventory.Unreadable."""
    if secret is None or not (packed := objects.dig(secret, "data", _KEY)):
        return Record({}, Stored())
    where = f"the inventory in the Secret {secret['metadata']['namespace']}/{secret['metadata']['name']}"
    try:
        status = orjson.loads(zlib.decompressobj(_GZIP).decompress(base64.b64decode(packed), _MOST_BYTES))
        if status.pop("format") == _FORMAT:
            return Record(status, read_stored({"status": status}))
    # Whoever may edit Secrets can have stored anything.
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        raise inventory.Unreadable(f"{where} is damaged, or was written by a newer applygate") from None
    raise inventory.Unreadable(f"{where} was written by a newer applygate")
