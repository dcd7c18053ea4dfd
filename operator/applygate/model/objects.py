"""Kubernetes objects as plain JSON, and what makes two of them the same object."""

import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]
Path = tuple[str | int, ...]


class ObjectId(NamedTuple):
    """The identity of an object. It has no version, so a change of apiVersion is the same object."""

    group: str
    kind: str
    namespace: str  # empty for a cluster-scoped object
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind


NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
POD = ("", "Pod")
JOB = ("batch", "Job")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
CONFIG_MAP = ("", "ConfigMap")
SERVICE = ("", "Service")
SERVICE_ACCOUNT = ("", "ServiceAccount")

# The suffix alone does not tell, because CRDs live under k8s.io too.
_BUILT_IN_GROUP = re.compile(
    r"[^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events"
    r"|flowcontrol\.apiserver|internal\.apiserver|networking|node|rbac\.authorization|resource|scheduling"
    r"|storage|storagemigration)\.k8s\.io"
)


def is_custom(group: str) -> bool:
    """Whether an API group comes from a CRD or an aggregated API server, and not from Kubernetes itself."""
    return not _BUILT_IN_GROUP.fullmatch(group)


def split_api_version(api_version: str) -> tuple[str, str]:
    """Split an apiVersion into group and version: `apps/v1` is ("apps", "v1"), and `v1` is ("", "v1")."""
    group, _, version = api_version.rpartition("/")
    return group, version


def identify(body: Json) -> ObjectId:
    """Return the identity of a manifest or a live object."""
    metadata = body["metadata"]
    group, _ = split_api_version(body["apiVersion"])
    return ObjectId(group, body["kind"], metadata.get("namespace") or "", metadata["name"])


def interned(id_: ObjectId) -> ObjectId:
    """Return an equal identity that shares its repeated words with others, for one that is kept long."""
    return ObjectId(sys.intern(id_.group), sys.intern(id_.kind), sys.intern(id_.namespace), id_.name)


def identify_detail(detail: Json) -> ObjectId:
    """Return the identity of an entry in `status.objects`, which has its name and namespace at the top."""
    return identify(detail | {"metadata": detail})


def failed_details(details: Iterable[Json]) -> dict[ObjectId, Json]:
    """Return the entries of `status.objects` whose apply has failed, by their identity."""
    return {identify_detail(each): each for each in details if each["apply"]["state"] == "Failed"}


def defined_kind(crd: Json) -> tuple[str, str]:
    """Return the group and kind that a CRD's manifest declares, however malformed it is."""
    return str(dig(crd, "spec", "group")), str(dig(crd, "spec", "names", "kind"))


def dig(value: Any, *path: str | int) -> Any:
    """Return the value at a path, or None where anything on the way is absent or of another type."""
    for part in path:
        if isinstance(value, dict):
            value = value.get(part)
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            value = value[part]
        else:
            return None
    return value


def labels(body: Json) -> dict[str, str]:
    return dig(body, "metadata", "labels") or {}


def annotations(body: Json) -> dict[str, str]:
    return dig(body, "metadata", "annotations") or {}


def resource_version(body: Json) -> int:
    """Return the resourceVersion as a number, to order two reads of one kind.

    It is 0 where an aggregated API's version is not a number.
    """
    text = dig(body, "metadata", "resourceVersion") or ""
    return int(text) if text.isdecimal() else 0


def packed(body: Json) -> bytes:
    """Serialise an object for keeping, with sorted keys, in a fraction of the memory of its dicts.

    The bytes are copied, because orjson's own hold on to 4 KiB.
    """
    return bytes(memoryview(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)))


def preconditions(live: Json) -> dict[str, str]:
    """The metadata that make a write conditional on this very object, and on its version if it names one."""
    return {key: live["metadata"][key] for key in ("uid", "resourceVersion") if key in live["metadata"]}


def unversioned(live: Json) -> Json:
    """An object without its resourceVersion, so that a write holds for any version of it."""
    return live | {
        "metadata": {key: value for key, value in live["metadata"].items() if key != "resourceVersion"}
    }
