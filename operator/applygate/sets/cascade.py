"""Finds out afterwards how a set came to be deleted: with `--cascade=orphan`, or along with its CRD.

All that tells of the first is a finalizer, which the garbage collector removes at once.
"""

from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import names, objects
from applygate.model.objects import Json
from applygate.model.results import Request, is_restored

_MOST_VERSIONS = 50
_NO_HISTORY = (400, 410, 422)  # compacted, or not a thing that this server keeps


class Orphaning:
    """Remembers whether one set was deleted with `--cascade=orphan`, although the finalizer goes."""

    def __init__(self, body: Json) -> None:
        status = body.get("status") or {}
        self.found = bool(status.get("orphaning")) and not is_restored(body["metadata"].get("uid"), status)
        self._looked_back = False
        self.update(body)

    def update(self, body: Json) -> None:
        """Take in a newer version of the set."""
        self._version = objects.resource_version(body)
        self.found |= Request.of(body).orphaning

    async def look_back(self, account: Account, key: names.Key, uid: str) -> None:
        """Before anything is deleted, find a finalizer that no watch event has shown."""
        if not (self.found or self._looked_back) and await was_orphaned(account, key, uid, self._version):
            self.found = True
        self._looked_back = True


async def is_uninstall(account: Account) -> bool:
    """Whether sets are being deleted only because their CRD is. Their objects must then stay."""
    crd = await account.get(resources.CRDS, "", resources.SETS.full_name, brief=True)
    return crd is None or "deletionTimestamp" in crd["metadata"]


async def was_orphaned(account: Account, key: names.Key, uid: str, version: int) -> bool:
    """Whether any version of a set between its deletion and `version` had the finalizer `orphan`.

    False too if those versions are no longer stored. Raises ApiError if asking again may tell.
    """
    for _ in range(_MOST_VERSIONS):
        if version <= 1:
            break
        query = {
            "fieldSelector": f"metadata.name={key.name}",
            "resourceVersion": str(version - 1),
            "resourceVersionMatch": "Exact",
        }
        try:
            found = await account.list(resources.SETS, key.namespace, query, brief=True)
        except ApiError as error:
            if error.code in _NO_HISTORY:
                break
            raise
        if not found or (earlier := Request.of(found[0])).uid != uid or not earlier.deleting:
            break
        if earlier.orphaning:
            return True
        version = objects.resource_version(found[0])
    return False
