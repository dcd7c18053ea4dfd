"""What a probe finds out about a kind: whether it may be misspelt, and whether its objects get a status."""

import difflib
from collections.abc import Sequence

from applygate.checks import status, words
from applygate.checks.health import StatusSigns
from applygate.kube.catalog import Catalog
from applygate.kube.errors import ApiError
from applygate.kube.kind_index import ServedKind
from applygate.kube.resources import Resource
from applygate.model import objects
from applygate.model.objects import dig

_MOST_NAMED = 3


def explain(api_version: str, kind: str, served: Sequence[ServedKind]) -> str:
    """Return the message for a kind that is not served, with the served kinds that may have been meant."""
    return words.line(f"waiting for {api_version} to serve this kind{hint(api_version, kind, served)}")


def hint(api_version: str, kind: str, served: Sequence[ServedKind]) -> str:
    """Return a "did you mean" suffix for a message, or "" if no served kind is similar."""
    group, _ = objects.split_api_version(api_version)
    name = kind.casefold()
    # The index may be a moment behind, and still list the very kind that has just been removed.
    others = [
        each for each in served if (each.resource.api_version, each.resource.kind) != (api_version, kind)
    ]
    found = [each.resource for each in others if name in each.names]
    if not found:
        in_group = {each.resource.kind.casefold() for each in others if each.resource.group == group}
        close = difflib.get_close_matches(name, sorted(in_group), n=1, cutoff=0.85)
        found = [each.resource for each in others if each.resource.kind.casefold() in close]
    found = (
        [each for each in found if each.api_version == api_version]
        or [each for each in found if each.group == group]
        or found
    )
    # discovery lists the preferred version first
    preferred = {each.group_kind: each for each in reversed(found)}
    meant = [f"{each.api_version} {each.kind}" for each in reversed(preferred.values())]
    return f"; did you mean {' or '.join(meant[:_MOST_NAMED])}" if meant else ""


async def status_signs(catalog: Catalog, resource: Resource) -> StatusSigns:
    """Find out whether objects of a kind get a status: from its CRD, or else from the OpenAPI schema.

    Everybody may read the schema, but it has no printer columns. A status is then expected unless the schema
    rules one out: waiting too long is better than calling an object healthy before its controller has seen
    it.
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
    declared = dig(node, "properties", "status")
    verdict = any(dig(declared, "properties", name) is not None for name in status.VERDICT_FIELDS)
    return StatusSigns(verdict, printed=not is_closed or declared is not None)
