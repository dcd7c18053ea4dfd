"""Whether objects of a kind are to get a status, also for a caller who may not read its CRD."""

from applygate.kube.catalog import Catalog, StatusSigns
from applygate.kube.errors import ApiError
from applygate.kube.resources import Resource
from applygate.model.objects import dig


async def find(catalog: Catalog, resource: Resource) -> StatusSigns:
    """Read the signs from the CRD, or else from the published schema, which everybody may read.

    The schema has no printer columns. So a status is then expected unless the schema has no room for one:
    waiting too long is better than calling an object healthy before its controller has seen it.
    """
    try:
        return await catalog.status_signs(resource)
    except ApiError as error:
        if error.code != 403:
            raise
    try:
        schema = await catalog.schema(resource)
    except ApiError as error:
        if error.code != 403:
            raise
        schema = None
    node = schema.node if schema else {}
    is_closed = "properties" in node and not node.get("x-kubernetes-preserve-unknown-fields")
    return StatusSigns(printed=not is_closed or dig(node, "properties", "status") is not None)
