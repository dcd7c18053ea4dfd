"""Keeps the defaults that Kubernetes derives from other fields up to date, such as `imagePullPolicy`.

The server fills in a default once, and keeps it when the field that it came from changes. A value counts as
such a default only if the rules here derive it from the old manifest. Any other value that the manifest
leaves out may come from a webhook or a controller, and stays. tests/histories checks that the rules are
complete.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from applygate.model import fields, managers, objects
from applygate.model.fields import ABSENT, Change
from applygate.model.objects import Json, Path, dig

Derived = Iterator[tuple[Path, Any]]  # paths in a manifest, each with the default that it gets, or ABSENT

_UNSET: tuple[Any, ...] = (None, "", [])  # the server defaults these values, but not an empty map
_CERTIFICATE_REQUEST = ("certificates.k8s.io", "CertificateSigningRequest")


class Stale(NamedTuple):
    """The derived defaults of a live object that do not fit the new manifest."""

    values: list[tuple[Path, Any]]  # to send along with the manifest, by their paths in it
    removals: list[Path]  # paths in the live object to remove, which takes a patch


class _Aliases(NamedTuple):
    """Two fields that the server fills in from each other, and their value if a manifest has neither."""

    field: Path
    alias: Path
    default: str | None = None


def stale(live: Json, old: Json, new: Json, is_ours: Callable[[Json], bool]) -> Stale:
    """Find the defaults that must change when the manifest `new` replaces `old`.

    `is_ours` says whether a managedFields entry belongs to the manager that applied `old`.
    """
    found = Stale([], [])
    group_kind = objects.identify(live).group_kind
    if group_kind == objects.SERVICE:
        if _is_headless(new) != _is_headless(live):
            # The server must reject this update, but panics instead if the update also adds an IP family.
            if _is_headless(new) and len(dig(live, "spec", "clusterIPs") or ()) == 1:
                found.values.append((("spec", "ipFamilyPolicy"), "SingleStack"))
            return found
        found.values.extend(_second_ip_family(live, new))
    old_defaults = dict(_derive(group_kind, old))
    for path, wanted in _derive(group_kind, new):
        in_live = fields.translate(path, new, live)
        if dig(new, *path) not in _UNSET or in_live is None or not (value := dig(live, *in_live)):
            continue
        in_old = fields.translate(path, new, old)
        was_written = in_old is not None and bool(dig(old, *in_old))
        was_derived = in_old is not None and old_defaults.get(in_old) == value
        if not all(map(is_ours, managers.holders(live, in_live))):
            continue
        if not was_written and (not was_derived or value == wanted):
            continue
        if wanted is ABSENT:
            found.removals.append(in_live)
        elif path[-1] != "rollingUpdate":  # which the server fills in again by itself
            found.values.append((path, wanted))
    return found


def ignored_changes(live: Json, old: Json, new: Json) -> list[Change]:
    """Return the changes to a manifest that the server would accept, and then silently ignore."""
    group_kind = objects.identify(live).group_kind
    if group_kind == objects.SERVICE:
        path: Path = ("spec", "clusterIP")
        wants_address = dig(new, "spec", "type") != "ExternalName" and not _is_headless(new)
        if _is_headless(old) and wants_address and not dig(new, *path):
            return [Change(path, path, "None", ABSENT)]
    if group_kind == _CERTIFICATE_REQUEST:
        paths = [("spec", key) for key in ("request", "signerName", "usages", "expirationSeconds")]
        changed = [path for path in paths if dig(new, *path) not in (None, dig(live, *path))]
        return [Change(path, path, dig(live, *path), dig(new, *path)) for path in changed]
    return []


def restored_from_alias(live: Json, old: Json, new: Json) -> list[Change]:
    """Return the immutable fields that the manifest drops and the server would restore from an alias."""
    pair = _IMMUTABLE_ALIASES.get(objects.identify(live).group_kind)
    if pair is None or dig(new, *pair.field):
        return []
    wanted = dig(new, *pair.alias) or pair.default
    kept = [path for path in (pair.field, pair.alias) if dig(old, *path) and dig(live, *path) != wanted]
    return [Change(path, path, dig(live, *path), dig(new, *path) or ABSENT) for path in kept]


def is_empty_map(path: Path, value: Any) -> bool:
    """Return whether a live value of a built-in kind is what the server stores for `{}` at this path."""
    return value in ({}, _FILLED_MAPS.get(path, {}))


def _derive(group_kind: tuple[str, str], manifest: Json) -> Derived:
    """Yield each derived default that the server would give this manifest."""
    if template := _POD_TEMPLATES.get(group_kind):
        pod = dig(manifest, *template, "spec")
        yield from (((*template, "spec", *path), value) for path, value in _of_pod(pod))
    if rule := _RULES.get(group_kind):
        yield from ((("spec", *path), value) for path, value in rule(manifest))


def _of_pod(pod: Any) -> Derived:
    if not isinstance(pod, dict):
        return
    # The server fills in each of these two from the other.
    yield ("serviceAccount",), pod.get("serviceAccountName") or ""
    yield ("serviceAccountName",), pod.get("serviceAccount") or ""
    for key in ("containers", "initContainers"):
        for index, container in enumerate(pod[key] if isinstance(pod.get(key), list) else ()):
            if isinstance(image := dig(container, "image"), str):
                yield (key, index, "imagePullPolicy"), _pull_policy(image)
    for index, volume in enumerate(pod["volumes"] if isinstance(pod.get("volumes"), list) else ()):
        if isinstance(image := dig(volume, "image", "reference"), str):
            yield ("volumes", index, "image", "pullPolicy"), _pull_policy(image)


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _of_deployment(manifest: Json) -> Derived:
    rolls = dig(manifest, "spec", "strategy", "type") != "Recreate"
    yield ("strategy", "rollingUpdate"), {"maxSurge": "25%", "maxUnavailable": "25%"} if rolls else ABSENT


def _of_daemon_set(manifest: Json) -> Derived:
    rolls = dig(manifest, "spec", "updateStrategy", "type") != "OnDelete"
    yield ("updateStrategy", "rollingUpdate"), {"maxSurge": 0, "maxUnavailable": 1} if rolls else ABSENT


def _of_stateful_set(manifest: Json) -> Derived:
    # Unlike other workloads, a StatefulSet gets no default parameters once the type is set, even to
    # RollingUpdate.
    if dig(manifest, "spec", "updateStrategy", "type"):
        yield ("updateStrategy", "rollingUpdate"), ABSENT
    else:
        yield ("updateStrategy", "rollingUpdate"), {"partition": 0}


def _of_job(manifest: Json) -> Derived:
    if dig(manifest, "spec", "parallelism") is None:
        yield ("completions",), 1


def _of_replication_controller(manifest: Json) -> Derived:
    yield ("selector",), dig(manifest, "spec", "template", "metadata", "labels")


def _of_network_policy(manifest: Json) -> Derived:
    yield ("policyTypes",), ["Ingress", "Egress"] if dig(manifest, "spec", "egress") else ["Ingress"]


def _of_service(manifest: Json) -> Derived:
    if dig(manifest, "spec", "type") != "ExternalName":
        has_no_endpoints = _is_headless(manifest) and not dig(manifest, "spec", "selector")
        yield ("ipFamilyPolicy",), "RequireDualStack" if has_no_endpoints else "SingleStack"


def _second_ip_family(live: Json, new: Json) -> Derived:
    """Yield both IP families of a dual-stack Service that names one: only a create adds the other."""
    named = dig(new, "spec", "ipFamilies")
    there = dig(live, "spec", "ipFamilies") or []
    policy = dig(new, "spec", "ipFamilyPolicy") or dict(_of_service(new)).get(("ipFamilyPolicy",))
    if named == there[:1] and len(there) == 2 and policy != "SingleStack":
        yield ("spec", "ipFamilies"), there


def _is_headless(service: Json) -> bool:
    return "None" in (dig(service, "spec", "clusterIP"), dig(service, "spec", "clusterIPs", 0))


_IMMUTABLE_ALIASES = {
    objects.POD: _Aliases(("spec", "serviceAccountName"), ("spec", "serviceAccount"), "default"),
    ("", "PersistentVolumeClaim"): _Aliases(
        ("spec", "dataSource", "name"), ("spec", "dataSourceRef", "name")
    ),
}
_DOUBLING = {"type": "Percent", "value": 100, "periodSeconds": 15}
# Maps that are absent by default, and that get these values once a manifest names them.
_FILLED_MAPS: dict[Path, Json] = {
    ("spec", "ordinals"): {"start": 0},
    ("spec", "behavior"): {
        "scaleUp": {
            "stabilizationWindowSeconds": 0,
            "selectPolicy": "Max",
            "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _DOUBLING],
        },
        "scaleDown": {"selectPolicy": "Max", "policies": [_DOUBLING]},
    },
}
# A bare Pod is not here, as the server lets none of these fields of a Pod change.
_POD_TEMPLATES: dict[tuple[str, str], Path] = {
    ("apps", "Deployment"): ("spec", "template"),
    ("apps", "StatefulSet"): ("spec", "template"),
    ("apps", "DaemonSet"): ("spec", "template"),
    ("apps", "ReplicaSet"): ("spec", "template"),
    ("batch", "Job"): ("spec", "template"),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template"),
    ("", "ReplicationController"): ("spec", "template"),
    ("", "PodTemplate"): ("template",),
}
_RULES: dict[tuple[str, str], Callable[[Json], Derived]] = {
    ("apps", "Deployment"): _of_deployment,
    ("apps", "DaemonSet"): _of_daemon_set,
    ("apps", "StatefulSet"): _of_stateful_set,
    ("batch", "Job"): _of_job,
    ("", "ReplicationController"): _of_replication_controller,
    ("networking.k8s.io", "NetworkPolicy"): _of_network_policy,
    objects.SERVICE: _of_service,
}
