"""Implements `applygate.dev/restart-on: Config`, which rolls Pods when their ConfigMaps or Secrets change.

The Pod template gets an annotation with a version of each ConfigMap and Secret ("config") that the Pods use.
"""

import hashlib
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from applygate.model import fields, names, objects
from applygate.model.objects import Json, ObjectId, Path, dig, dig_list
from applygate.plan import hooks, steps

_TEMPLATES: tuple[Path, ...] = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"))
_DRIVERS_WITH_SECRET_REF = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
# Returns a Secret's version, given its step and its workloads' steps. The version must not reveal the data.
Sign = Callable[[steps.Step, Sequence[steps.Step]], Awaitable[str]]


async def unsigned(secret: steps.Step, users: Sequence[steps.Step]) -> str:
    """Return a placeholder version, for a caller that applies nothing."""
    return "unknown"


def template_path(body: Json) -> Path | None:
    """Return the path of an object's Pod template, if it has a template that can be annotated."""
    for path in _TEMPLATES:
        notes = ("metadata",), ("metadata", "annotations")
        if isinstance(dig(body, *path, "spec", "containers"), list) and all(
            isinstance(dig(body, *path, *each), dict | None) for each in notes
        ):
            return path
    return None


def configs(id_: ObjectId, bodies: Mapping[ObjectId, Json]) -> tuple[ObjectId, ...]:
    """Return the ConfigMaps and Secrets among these objects that a workload's Pods use and that releases
    update.
    """
    pod = dig(bodies[id_], *(template_path(bodies[id_]) or ()), "spec")
    used = {each.id for each in _references(pod, id_.namespace)}
    return tuple(sorted(each for each in used if each in bodies and _follows_releases(bodies[each])))


def required(bodies: Mapping[ObjectId, Json]) -> dict[ObjectId, ObjectId]:
    """Map each ConfigMap and Secret that the Pods of these objects need in order to start
    to one such object.
    """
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


def secret_names(pod: Json) -> list[str]:
    """Return the names of the Secrets that a Pod spec mounts or reads variables from."""
    return sorted({each.id.name for each in _references(pod, "") if each.id.kind == "Secret"})


def _kubelet_secrets(pod: Json) -> list[str]:
    """Return the names of the Secrets with which the kubelet pulls a Pod's images and mounts its volumes."""
    found = [dig(secret, "name") for secret in dig_list(pod, "imagePullSecrets")]
    for volume in dig_list(pod, "volumes"):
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
    for volume in dig_list(pod, "volumes"):
        for source in (volume, *dig_list(volume, "projected", "sources")):
            yield "Secret", dig(source, "secret")
            yield "ConfigMap", dig(source, "configMap")
    for container in dig_list(pod, "containers") + dig_list(pod, "initContainers"):
        for source in dig_list(container, "envFrom"):
            yield "Secret", dig(source, "secretRef")
            yield "ConfigMap", dig(source, "configMapRef")
        for variable in dig_list(container, "env"):
            yield "Secret", dig(variable, "valueFrom", "secretKeyRef")
            yield "ConfigMap", dig(variable, "valueFrom", "configMapKeyRef")


def content(config: Json) -> bytes:
    """Return the data that Pods see of a ConfigMap or a Secret."""
    return objects.packed({field: config.get(field) or {} for field in ("data", "binaryData")})


class Versions(dict[ObjectId, str]):
    """The version of each config. A ConfigMap's version is computed when it is first looked up."""

    def __init__(self, bodies: Mapping[ObjectId, Json], signed: Mapping[ObjectId, str]) -> None:
        """`signed` has the versions of Secrets."""
        super().__init__(signed)
        self._bodies = bodies

    def __missing__(self, id_: ObjectId) -> str:
        if id_.group_kind == objects.SECRET:
            return ""
        return self.setdefault(id_, hashlib.sha256(content(self._bodies[id_])).hexdigest()[:16])


def marked(body: Json, used: Sequence[ObjectId], versions: Mapping[ObjectId, str]) -> Json:
    """Return a copy of a workload whose Pod template is annotated with the versions of its configs."""
    path = (*(template_path(body) or ()), "metadata")
    value = ",".join(f"{id_.kind}/{id_.name}={versions[id_]}" for id_ in used)
    metadata = dig(body, *path) or {}
    notes = (metadata.get("annotations") or {}) | {names.CONFIG: value}
    return fields.edited(body, [(path, metadata | {"annotations": notes})])


def version_in(workload: Json, config: ObjectId) -> str | None:
    """Return the version of a config in a workload's Pod template."""
    value = dig(workload, *(template_path(workload) or ()), "metadata", "annotations", names.CONFIG) or ""
    for item in value.split(","):
        name, _, version = item.partition("=")
        if name == f"{config.kind}/{config.name}":
            return version
    return None


async def sign_all(plan: steps.Plan, sign: Sign) -> dict[ObjectId, str]:
    """Return the version of each Secret that a workload of the plan restarts on."""
    users: dict[ObjectId, list[steps.Step]] = {}
    for step in plan.steps.values():
        for config in step.restarts_on:
            if config.group_kind == objects.SECRET:
                users.setdefault(config, []).append(step)
    return {id_: await sign(plan.steps[id_], each) for id_, each in users.items()}
