"""Helpers for Kubernetes objects as plain JSON, and the identity of an object."""

import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]
Path = tuple[str | int, ...]


class ObjectId(NamedTuple):
    """The identity of an object.

    There is no version, so an object stays the same when its apiVersion changes.
    """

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
TOKEN_SECRET_TYPE = "kubernetes.io/service-account-token"

# The suffix alone does not identify a built-in group, because CRDs use groups under k8s.io too.
_BUILT_IN_GROUP = re.compile(
    r"[^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events"
    r"|flowcontrol\.apiserver|internal\.apiserver|networking|node|rbac\.authorization|resource|scheduling"
    r"|storage|storagemigration)\.k8s\.io"
)


def is_custom(group: str) -> bool:
    """Return whether an API group comes from a CRD or an aggregated API server, and not from Kubernetes."""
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
    """Return an equal identity with interned strings, which saves memory when many are kept."""
    return ObjectId(sys.intern(id_.group), sys.intern(id_.kind), sys.intern(id_.namespace), id_.name)


def identify_detail(detail: Json) -> ObjectId:
    """Return the identity of an entry in `status.objects`, which has its name and namespace at the top."""
    return identify(detail | {"metadata": detail})


def failed_details(details: Iterable[Json]) -> dict[ObjectId, Json]:
    """Return the entries of `status.objects` whose apply has failed, by the object's identity."""
    return {identify_detail(each): each for each in details if each["apply"]["state"] == "Failed"}


def defined_kind(crd: Json) -> tuple[str, str]:
    """Return the group and kind that a CRD's manifest declares, even if the manifest is malformed."""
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


def dig_list(value: Any, *path: str | int) -> list[Any]:
    """Return the list at a path, or an empty list if the path holds anything else."""
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def labels(body: Json) -> dict[str, str]:
    return dig(body, "metadata", "labels") or {}


def annotations(body: Json) -> dict[str, str]:
    return dig(body, "metadata", "annotations") or {}


def resource_version(body: Json) -> int:
    """Return the resourceVersion as a number, to compare the age of two reads of one kind.

    Returns 0 if the version is not a number, as with some aggregated APIs.
    """
    text = dig(body, "metadata", "resourceVersion") or ""
    return int(text) if text.isdecimal() else 0


def packed(body: Json) -> bytes:
    """Serialise an object with sorted keys, which takes a fraction of the memory of the dicts.

    The bytes are copied, because each result of orjson keeps a buffer of 4 KiB alive.
    """
    return bytes(memoryview(orjson.dumps(body, option=orjson.OPT_SORT_KEYS)))


def preconditions(live: Json) -> dict[str, str]:
    """Return the UID and resourceVersion that make a write conditional on this version of this object."""
    return {key: live["metadata"][key] for key in ("uid", "resourceVersion") if key in live["metadata"]}


def unversioned(live: Json) -> Json:
    """Return a copy of an object without its resourceVersion, so that a write is conditional on the UID
    alone.
    """
    return live | {
        "metadata": {key: value for key, value in live["metadata"].items() if key != "resourceVersion"}
    }
