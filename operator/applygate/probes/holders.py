"""Says what keeps a Namespace or a CRD from being deleted, which its own finalizers do not tell."""

import contextlib

from applygate.checks import status, words
from applygate.kube import resources
from applygate.kube.access import Account
from applygate.kube.errors import ApiError
from applygate.model import objects, text
from applygate.model.objects import Json, dig

_NAMED = 3


def is_held_by_contents(body: Json) -> bool:
    """Return whether an object is being deleted, and stays until the objects in it have gone."""
    is_container = status.group_kind(body) in (objects.NAMESPACE, objects.CRD)
    return is_container and "deletionTimestamp" in body["metadata"]


async def describe(account: Account, body: Json) -> str:
    """Say what is left in a terminating Namespace or CRD, or return "" if that cannot be read."""
    name = body["metadata"]["name"]
    with contextlib.suppress(ApiError):
        if status.group_kind(body) == objects.NAMESPACE:
            conditions = status.conditions(await account.get(resources.NAMESPACES, "", name) or {})
            said = (each.get("message") for each in conditions if status.has_status(each, "True"))
            return words.line(words.join(*said, between="; "))
        if crd := await account.get(resources.CRDS, "", name):
            return await _remaining_objects(account, crd["spec"])
    return ""


async def _remaining_objects(account: Account, spec: Json) -> str:
    version = next((each["name"] for each in spec["versions"] if each["served"]), "")
    kind = spec["names"]["kind"]
    resource = resources.Resource(
        spec["group"], version, kind, spec["names"]["plural"], spec["scope"] != "Cluster"
    )
    page = await anext(account.pages(resource, "", {"limit": "100"}, metadata_only=True))
    left = []
    for each in page["items"]:
        finalizers = words.listing(dig(each, "metadata", "finalizers") or ())
        left.append(str(objects.identify(each)) + (finalizers and f" (held by {finalizers})"))
    return words.line(f"it waits for {text.some(left, _NAMED, ', ')}") if left else ""
