"""Which fields of an object a gate without a service account may check.

Such a gate reads with the operator's permissions, and everyone with the `view` role may read its status. A
check can reveal any field that it is given, so it is given only the `visible_part` of the object.

To such a check a hidden field would look absent, and `!has(self.spec.x)` would pass. So a check that
`reads_hidden_field` is rejected before it runs.
"""

from collections.abc import Sequence

import jsonpath_ng

from applygate.checks import expression
from applygate.checks.cel import references
from applygate.checks.jsonpath import dialect
from applygate.model.objects import Json

# The namespaced built-in kinds that the `view` role may read, by API group. All their fields are visible.
_VIEWABLE = {
    "": (
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod ReplicationController ResourceQuota "
        "Service ServiceAccount"
    ),
    "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "discovery.k8s.io": "EndpointSlice",
    "networking.k8s.io": "Ingress NetworkPolicy",
    "policy": "PodDisruptionBudget",
    "resource.k8s.io": "ResourceClaim ResourceClaimTemplate",
}
VIEWABLE_KINDS = frozenset((group, kind) for group, kinds in _VIEWABLE.items() for kind in kinds.split())

_VISIBLE_FIELDS = ("apiVersion", "kind", "status")
# managedFields names every field of the spec and every annotation, and quotes the keys of list entries.
_HIDDEN_METADATA = ("annotations", "managedFields")


def visible_part(body: Json) -> Json:
    """Return an object's type, its status, and its metadata without annotations and managedFields."""
    part = {field: body[field] for field in _VISIBLE_FIELDS if field in body}
    part["metadata"] = {key: value for key, value in body["metadata"].items() if key not in _HIDDEN_METADATA}
    return part


def reads_hidden_field(check: expression.Check) -> bool:
    """Return whether a JSONPath or CEL check may read a field outside `visible_part`. In doubt, it may."""
    if isinstance(check, expression.JsonPath):
        return not all(_is_visible(prefix) for prefix in _prefixes(check.steps))
    if isinstance(check, expression.Cel):
        return not all(_is_visible(chain) for chain in references.self_chains(check.source))
    return False


def _is_visible(path: Sequence[str]) -> bool:
    """Return whether the field at a path is visible, with all that lies below that field."""
    match path:
        case ["metadata", key, *_]:
            return key not in _HIDDEN_METADATA
        case [field, *_]:
            return field in _VISIBLE_FIELDS
    return False


def _prefixes(steps: dialect.PathSteps) -> set[tuple[str, ...]]:
    """Return the field names with which the matches of a JSONPath begin, as far as visibility needs them."""
    prefixes = _field_names(steps[0])
    if ("metadata",) in prefixes and len(steps) > 1:
        prefixes.remove(("metadata",))
        prefixes |= {("metadata", *names) for names in _field_names(steps[1])}
    return prefixes


def _field_names(step: dialect.PathStep) -> set[tuple[str, ...]]:
    """Return the path that each member of a step names. A wildcard, `..` or a filter has the empty path."""
    paths: set[tuple[str, ...]] = set()
    for node in step.nodes:
        if isinstance(node, dialect.DottedKey):
            paths.add(tuple(node.parts))
        elif type(node) is jsonpath_ng.Fields:
            paths.add(node.fields)
        else:
            paths.add(())
    return paths or {()}
