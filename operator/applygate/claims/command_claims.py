"""What the inventories of `applygate apply --set` claim."""

import asyncio
import contextlib
import time

from applygate.claims import inventory_secret
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import inventory, names
from applygate.model.objects import ObjectId

_FRESH_SECONDS = 0.5
_Wanting = list[tuple[names.Key, inventory.Entry]]
_Claims = dict[ObjectId, _Wanting]


async def holds(reader: Account, key: names.Key, id_: ObjectId) -> bool:
    """Whether that set lists an object. An inventory that cannot be read counts as listing it."""
    try:
        entries = inventory_secret.decode(await inventory_secret.get(reader, key)).stored.entries
    except inventory.Unreadable:
        return True
    except ApiError as error:
        if error.code != 403:
            raise
        return True
    return any(entry.id == id_ and inventory.is_claim(entry) for entry in entries)


class Waiting:
    """Finds the sets that list an object and do not hold it."""

    def __init__(self, reader: Account) -> None:
        self._reader = reader
        self._lists: dict[str, tuple[float, asyncio.Task[_Claims]]] = {}  # by namespace, with their times

    async def wanting(self, id_: ObjectId, home: str) -> _Wanting:
        """Those in the object's namespace, or in `home`, where its holder is.

        Nothing tells the rights of whoever ran the command, so a set elsewhere must not hold up a prune.
        """
        now = time.monotonic()
        # One list serves all the objects of a prune.
        self._lists = {key: each for key, each in self._lists.items() if now - each[0] < _FRESH_SECONDS}
        namespaces = sorted({home, id_.namespace or home})
        for namespace in namespaces:
            if namespace not in self._lists:
                self._lists[namespace] = now, asyncio.create_task(self._list(namespace))
        found = await asyncio.gather(*(asyncio.shield(self._lists[each][1]) for each in namespaces))
        return [each for claims in found for each in claims.get(id_, ())]

    async def _list(self, namespace: str) -> _Claims:
        try:
            secrets = await inventory_secret.all_in(self._reader, namespace)
        except ApiError as error:
            if error.code != 403:
                raise
            return {}
        claims: _Claims = {}
        for secret in secrets:
            with contextlib.suppress(inventory.Unreadable):
                for entry in inventory_secret.decode(secret).stored.entries:
                    if inventory.is_wanted(entry):
                        claims.setdefault(entry.id, []).append((inventory_secret.key_of(secret), entry))
        return claims
