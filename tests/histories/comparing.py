"""Compares a live object with a freshly created one. All that is not compared is listed here."""

import copy
import re
from typing import NamedTuple

import orjson

MISSING = "<absent>"

_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_LABELS = ("applygate.dev/owner",)
_ANNOTATIONS = (
    "applygate.dev/set",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",  # the Deployment controller counts templates in it
    "deprecated.daemonset.template.generation",  # and the server counts a DaemonSet's
)
_TOKEN_VOLUME = re.compile(r"kube-api-access-\w{5}")


class Difference(NamedTuple):
    path: tuple
    live: object
    fresh: object

    def __str__(self):
        path = "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in self.path)
        return f"{path} is {orjson.dumps(self.live).decode()}, not {orjson.dumps(self.fresh).decode()}"


def content(body, manifest):
    """A copy of an object without status, server metadata, marks, and what was allocated to a Service."""
    body = copy.deepcopy({key: value for key, value in body.items() if key != "status"})
    metadata = body["metadata"]
    _drop(metadata, *_SERVER_METADATA)
    _drop(metadata.setdefault("labels", {}), *_LABELS)
    _drop(metadata.setdefault("annotations", {}), *_ANNOTATIONS)
    if body["kind"] == "Service":
        spec = body["spec"]
        _drop(spec, "healthCheckNodePort")
        if spec.get("clusterIP") != "None":
            _drop(spec, "clusterIP", "clusterIPs")
        for index, port in enumerate(spec.get("ports", ())):
            if not is_set(manifest, ("spec", "ports", index, "nodePort")):
                _drop(port, "nodePort")
    if body["kind"] == "Gadget":
        # The server records no manager for an empty list with merge keys. So nothing shows that we wrote
        # it, and it stays when it leaves the manifest.
        for key in ("hosts", "ports"):
            if body.get("spec", {}).get(key) == [] and not is_set(manifest, ("spec", key)):
                del body["spec"][key]
    return body


def with_random_names_of(live, fresh):
    """The fresh object with the live one's UID, which a Job's selector holds, and its Pod's token volume."""
    text = orjson.dumps(fresh).decode().replace(fresh["metadata"]["uid"], live["metadata"]["uid"])
    if volume := _TOKEN_VOLUME.search(orjson.dumps(live.get("spec")).decode()):
        text = _TOKEN_VOLUME.sub(volume[0], text)
    return orjson.loads(text)


def differences(live, fresh, path=()):
    """Each field that differs. The order of a list counts, and null, {} and absence are three things."""
    if isinstance(live, dict) and isinstance(fresh, dict):
        pairs = [(key, live.get(key, MISSING), fresh.get(key, MISSING)) for key in sorted(live | fresh)]
    elif isinstance(live, list) and isinstance(fresh, list) and len(live) == len(fresh):
        pairs = list(zip(range(len(live)), live, fresh, strict=True))
    else:
        return [] if live == fresh else [Difference(path, live, fresh)]
    return [each for key, one, other in pairs for each in differences(one, other, (*path, key))]


def corrected(live, found):
    """A copy of the live object that has the fresh value for each of these differences."""
    body = copy.deepcopy(live)
    for (*parents, last), _, fresh in found:
        holder = body
        for key in parents:
            holder = holder[key]
        if fresh == MISSING:
            del holder[last]
        else:
            holder[last] = fresh
    return body


def is_set(manifest, path):
    """Whether the manifest gives that field a value. Null and "" ask for the default."""
    value = manifest
    for key in path:
        try:
            value = value[key]
        except (KeyError, IndexError, TypeError):
            return False
    return value not in (None, "")


def _drop(holder, *keys):
    for key in keys:
        holder.pop(key, None)
