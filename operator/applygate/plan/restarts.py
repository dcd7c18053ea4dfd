"""`applygate.dev/restart-on: Config`: a Pod template names the version of each config that it uses. Pure."""

import hashlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from applygate.model import fields, names, objects
from applygate.model.objects import Json, ObjectId, Path, dig
from applygate.plan import hooks, steps

_TEMPLATES: tuple[Path, ...] = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"))
_DRIVERS_WITH_SECRET_REF = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
# Gives the version of a Secret, from its step and those of its users. No reader may be able to work it out.
Sign = Callable[[steps.Step, Sequence[steps.Step]], Awaitable[str]]


async def unsigned(secret: steps.Step, users: Sequence[steps.Step]) -> str:
    """The `Sign` of a caller that applies nothing."""
    return "unknown"


def template_path(body: Json) -> Path | None:
    """Where an object has its Pod template, if it has one that can be annotated."""
    for path in _TEMPLATES:
        notes = ("metadata",), ("metadata", "annotations")
        if isinstance(dig(body, *path, "spec", "containers"), list) and all(
            isinstance(dig(body, *path, *each), dict | None) for each in notes
        ):
            return path
    return None


def configs(id_: ObjectId, bodies: Mapping[ObjectId, Json]) -> tuple[ObjectId, ...]:
    """The ConfigMaps and Secrets among these objects that a workload's Pods use, and that releases update."""
    pod = dig(bodies[id_], *(template_path(bodies[id_]) or ()), "spec")
    used = {each.id for each in _references(pod, id_.namespace)}
    return tuple(sorted(each for each in used if each in bodies and _follows_releases(bodies[each])))


def required(bodies: Mapping[ObjectId, Json]) -> dict[ObjectId, ObjectId]:
    """Map each ConfigMap and Secret without which a Pod of these objects cannot start to one such object."""
    found: dict[ObjectId, ObjectId] = {}
    for id_, body in bodies.items():
        path = () if id_.group_kind == objects.POD else template_path(body)
        if path is not None:
            pod = dig(body, *path, "spec")
            needed = [each.id for each in _references(pod, id_.namespace) if not each.optional]
            needed += (ObjectId(*objects.SECRET, id_.namespace, name) for name in _kubelet_secrets(pod))
            for config in needed:
                found.setdefault(config, id_)
    return found


def _kubelet_secrets(pod: Json) -> list[str]:
    """The names of the Secrets with which the kubelet pulls a Pod's images and mounts its volumes."""
    found = [dig(secret, "name") for secret in _items(pod, "imagePullSecrets")]
    for volume in _items(pod, "volumes"):
        found += dig(volume, "csi", "nodePublishSecretRef", "name"), dig(volume, "azureFile", "secretName")
        found += (dig(volume, driver, "secretRef", "name") for driver in _DRIVERS_WITH_SECRET_REF)
    return [name for name in found if isinstance(name, str)]


def _follows_releases(config: Json) -> bool:
    named = hooks.named(config)
    always_first = not named or named >= {"pre-install", "pre-upgrade"}
    return always_first and objects.annotations(config).get(names.APPLY) is None


class _Reference(NamedTuple):
    id: ObjectId
    optional: bool


def _references(pod: Json, namespace: str) -> Iterator[_Reference]:
    """Yield the ConfigMaps and Secrets that a Pod spec mounts or reads variables from."""
    for kind, reference in _reference_fields(pod):
        name = dig(reference, "name") or dig(reference, "secretName")
        if isinstance(name, str):
            yield _Reference(ObjectId("", kind, namespace, name), dig(reference, "optional") is True)


def _reference_fields(pod: Json) -> Iterator[tuple[str, object]]:
    for volume in _items(pod, "volumes"):
        for source in (volume, *_items(volume, "projected", "sources")):
            yield "Secret", dig(source, "secret")
            yield "ConfigMap", dig(source, "configMap")
    for container in _items(pod, "containers") + _items(pod, "initContainers"):
        for source in _items(container, "envFrom"):
            yield "Secret", dig(source, "secretRef")
            yield "ConfigMap", dig(source, "configMapRef")
        for variable in _items(container, "env"):
            yield "Secret", dig(variable, "valueFrom", "secretKeyRef")
            yield "ConfigMap", dig(variable, "valueFrom", "configMapKeyRef")


def _items(value: Any, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def content(config: Json) -> bytes:
    """What Pods see of a ConfigMap, or of a Secret in its step's form."""
    return objects.packed({field: config.get(field) or {} for field in ("data", "binaryData")})


class Versions(dict[ObjectId, str]):
    """The version of each config. That of a ConfigMap is worked out once, when it is first asked for."""

    def __init__(self, bodies: Mapping[ObjectId, Json], signed: Mapping[ObjectId, str]) -> None:
        """`signed` has the versions of Secrets."""
        super().__init__(signed)
        self._bodies = bodies

    def __missing__(self, id_: ObjectId) -> str:
        if id_.group_kind == objects.SECRET:
            return ""
        return self.setdefault(id_, hashlib.sha256(content(self._bodies[id_])).hexdigest()[:16])


def marked(body: Json, used: Sequence[ObjectId], versions: Mapping[ObjectId, str]) -> Json:
    """A copy of a workload whose template names its configs' versions."""
    path = (*(template_path(body) or ()), "metadata")
    value = ",".join(f"{id_.kind}/{id_.name}={versions[id_]}" for id_ in used)
    metadata = dig(body, *path) or {}
    notes = (metadata.get("annotations") or {}) | {names.CONFIG: value}
    return fields.edited(body, [(path, metadata | {"annotations": notes})])


def version_in(workload: Json, config: ObjectId) -> str | None:
    """The version of a config that a workload's template names."""
    value = dig(workload, *(template_path(workload) or ()), "metadata", "annotations", names.CONFIG) or ""
    return dict(each.partition("=")[::2] for each in value.split(",")).get(f"{config.kind}/{config.name}")


async def sign_all(plan: steps.Plan, sign: Sign) -> dict[ObjectId, str]:
    """The version of each Secret that a workload of the plan restarts on."""
    users: dict[ObjectId, list[steps.Step]] = {}
    for step in plan.steps.values():
        for config in step.restarts_on:
            if config.group_kind == objects.SECRET:
                users.setdefault(config, []).append(step)
    return {id_: await sign(plan.steps[id_], each) for id_, each in users.items()}
