"""Warn about references that still use an object's old name after a patch has renamed the object."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from applygate.model import objects, text
from applygate.model.objects import Json
from applygate.render.manifests import Manifest

# Fields that hold a name, and the kind of object that each refers to.
_NAMES = {
    "claimName": "PersistentVolumeClaim",
    "gatewayClassName": "GatewayClass",
    "ingressClassName": "IngressClass",
    "kubernetes.io/service-account.name": "ServiceAccount",
    "namespace": "Namespace",
    "policyName": "ValidatingAdmissionPolicy",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
    "secretName": "Secret",
    "serviceAccount": "ServiceAccount",
    "serviceAccountName": "ServiceAccount",
    "serviceName": "Service",
    "storageClassName": "StorageClass",
    "volumeName": "PersistentVolume",
}
# Fields that hold a map with a `name`, and the kind that it refers to unless the map has a `kind`.
_HOLDERS = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secrets", "secretRef", "secretKeyRef"), "Secret"),
    **dict.fromkeys(("imagePullSecrets", "certificateRefs"), "Secret"),
    **dict.fromkeys(("service", "services", "backendRef", "backendRefs"), "Service"),
    "claimRef": "PersistentVolumeClaim",
    "issuerRef": "Issuer",
    "parentRefs": "Gateway",
    "scaleTargetRef": "Deployment",
}
_PAYLOAD = ("data", "stringData", "binaryData")


class _Reference(NamedTuple):
    field: str
    kind: str
    name: str
    namespace: str  # empty unless the reference names one


class _Index:
    """Find objects by kind and name.

    `targetNamespace` comes after patches, so an empty namespace matches any.
    """

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, int]] = {}

    def add(self, body: Json, position: int) -> None:
        id_ = objects.identify(body)
        self._places.setdefault((id_.kind, id_.name), {})[id_.namespace] = position

    def find(self, kind: str, name: str, namespace: str, exact: bool = False) -> int | None:
        places = self._places.get((kind, name), {})
        if exact or namespace in places:
            return places.get(namespace)
        return places.get("") if namespace else next(iter(places.values()), None)


def stale_reference_warnings(originals: Sequence[Json], patched: Sequence[Manifest]) -> list[str]:
    """Return a warning for each renamed object whose old name is still used.

    `originals` and `patched` hold the same objects in the same order.
    """
    renames = [
        (position, was)
        for position, (was, now) in enumerate(zip(originals, patched, strict=True))
        if was["metadata"]["name"] != now.body["metadata"]["name"]
    ]
    if not renames:
        return []
    renamed = _Index()
    present = _Index()
    for position, was in renames:
        renamed.add(was, position)
        namespace = patched[position].body["metadata"].get("namespace")
        renamed.add(was | {"metadata": was["metadata"] | {"namespace": namespace}}, position)
    for position, manifest in enumerate(patched):
        present.add(manifest.body, position)

    users: dict[int, dict[int, str]] = {}  # by renamed object: each referring object, and its field
    for position, manifest in enumerate(patched):
        home = objects.identify(manifest.body).namespace
        rest = {key: value for key, value in manifest.body.items() if key not in (*_PAYLOAD, "kind")}
        for field, kind, name, namespace in _references(rest, ""):
            target = renamed.find(kind, name, namespace or home)
            if target is None:
                continue
            # Another object may have taken over the name.
            there = objects.identify(patched[target].body).namespace
            if all(present.find(kind, name, each, exact=True) is None for each in (namespace or home, there)):
                users.setdefault(target, {}).setdefault(position, field)
    return [
        _warning(
            originals[target], patched[target], [(patched[user], field) for user, field in found.items()]
        )
        for target, found in users.items()
    ]


def _references(value: Any, field: str) -> Iterator[_Reference]:
    """Yield every reference in the value of a field."""
    if isinstance(value, str) and field in _NAMES:
        yield _Reference(field, _NAMES[field], value, "")
    elif isinstance(value, list):
        for item in value:
            yield from _references(item, field)
    elif isinstance(value, dict):
        kind = value.get("kind") or _HOLDERS.get(field) or (field.endswith("SecretRef") and "Secret")
        name = value.get("name")
        namespace = value.get("namespace") or ""
        if isinstance(kind, str) and isinstance(name, str) and isinstance(namespace, str):
            yield _Reference(field, kind, name, namespace)
        for key, child in value.items():
            yield from _references(child, key)


def _warning(original: Json, renamed: Manifest, users: Sequence[tuple[Manifest, str]]) -> str:
    # If either object is secret, naming the other would quote a secret value.
    if renamed.secret or any(user.secret for user, _ in users):
        what = f"the object at {renamed.origin}"
        where = [f"the object at {user.origin}" for user, _ in users]
    else:
        what = f"{objects.identify(original)} to {renamed.body['metadata']['name']}"
        where = [f"{objects.identify(user.body)} ({field[:64]})" for user, field in users]
    return (
        f"a patch renames {what}, but its old name stays in {text.some(where, 5)}. Patch those references too"
    )
