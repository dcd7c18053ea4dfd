"""Leaves out of a manifest what is not its author's to write: an export's leftovers, and CA placeholders.

Sent as they are, they would be refused, or written back and forth between us and a controller. Pure.
"""

from collections.abc import Iterator
from typing import Any

from applygate.model import fields, names, objects
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps, tokens

_GroupKind = tuple[str, str]

_SERVICE = ("", "Service")
_VOLUME = ("", "PersistentVolume")
_ACCOUNT_UID = "kubernetes.io/service-account.uid"


def _annotations(prefix: str, *keys: str) -> list[Path]:
    return [("metadata", "annotations", prefix + key) for key in keys]


_REVISION = _annotations(
    "deployment.kubernetes.io/", "revision", "revision-history", "desired-replicas", "max-replicas"
)
_BINDING = _annotations("pv.kubernetes.io/", "bind-completed", "bound-by-controller", "migrated-to")
_TRIGGER_TIME = _annotations("endpoints.kubernetes.io/", "last-change-trigger-time", "over-capacity")
_ANY_KIND: list[Path] = [
    *_annotations("", names.LAST_APPLIED, "control-plane.alpha.kubernetes.io/leader"),
    *_annotations("", "field.cattle.io/publicEndpoints"),
    ("metadata", "deletionGracePeriodSeconds"),
]
# What a controller or the server writes, whatever else the manifest says.
_WRITTEN: dict[_GroupKind, list[Path]] = {
    ("apps", "Deployment"): _REVISION,
    ("apps", "ReplicaSet"): _REVISION,
    ("apps", "DaemonSet"): _annotations("", "deprecated.daemonset.template.generation"),
    ("argoproj.io", "Rollout"): _annotations("rollout.argoproj.io/", "revision", "workload-generation"),
    ("autoscaling", "HorizontalPodAutoscaler"): _annotations(
        "autoscaling.alpha.kubernetes.io/", "conditions", "current-metrics"
    ),
    ("", "PersistentVolumeClaim"): [
        *_BINDING,
        *_annotations("volume.kubernetes.io/", "selected-node", "storage-provisioner", "storage-resizer"),
        *_annotations("volume.beta.kubernetes.io/", "storage-provisioner"),
    ],
    # With the UID of a claim that is gone, a volume counts as released, and may be reclaimed.
    _VOLUME: [*_BINDING, ("spec", "claimRef", "uid"), ("spec", "claimRef", "resourceVersion")],
    objects.SECRET: [
        *_annotations("", _ACCOUNT_UID),
        ("metadata", "labels", "kubernetes.io/legacy-token-last-used"),
        ("metadata", "labels", "kubernetes.io/legacy-token-invalid-since"),
    ],
    objects.JOB: _annotations("", "batch.kubernetes.io/job-tracking"),
    objects.POD: [("spec", "ephemeralContainers")],
    _SERVICE: _annotations("", "cloud.google.com/neg-status"),
    ("", "Endpoints"): _TRIGGER_TIME,
    ("discovery.k8s.io", "EndpointSlice"): _TRIGGER_TIME,
    ("networking.k8s.io", "Ingress"): _annotations(
        "ingress.kubernetes.io/",
        *("backends", "url-map", "ssl-cert", "forwarding-rule", "https-forwarding-rule"),
        *("target-proxy", "https-target-proxy"),
    ),
}

_UID_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_POD_LABELS: Path = ("spec", "template", "metadata", "labels")
_SELECTOR: Path = ("spec", "selector")
_JOB_UIDS: list[Path] = [
    (*place, key)
    for place in (("metadata", "labels"), _POD_LABELS, (*_SELECTOR, "matchLabels"))
    for key in _UID_LABELS
]
_JOB_NAMES: list[Path] = [(*_POD_LABELS, key) for key in ("job-name", "batch.kubernetes.io/job-name")]
_TOKEN_DATA: list[Path] = [("data", key) for key in ("token", "ca.crt", "namespace")]
# The garbage collector deletes an object whose owner has another UID here, and a status that is stored as
# it was sent would pass for health.
_OF_THE_ORIGINAL: list[Path] = [("metadata", "ownerReferences"), ("status",)]
# What is left out only if the rest of the manifest shows it to be an export.
_EXPORTED = {objects.JOB: _JOB_UIDS + _JOB_NAMES, objects.SECRET: _TOKEN_DATA}

_PLACEHOLDERS = (None, "", "Cg==")  # the last is a newline, as kubebuilder used to write it
_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
_CA_BUNDLES: dict[_GroupKind, Path] = {
    objects.CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
    ("apiregistration.k8s.io", "APIService"): ("spec", "caBundle"),
}


def cleaned(body: Json, exported: bool) -> Json:
    """The manifest without those fields: a copy, or the same object if it has none.

    `exported` says that it came with a UID, and so was read from a cluster.
    """
    found = [path for path in _to_leave_out(body, exported) if _has(body, path)]
    if not found:
        return body
    result = fields.edited(body, [(path, fields.ABSENT) for path in found])
    # An empty selector would still replace the one that the server has generated.
    if any(path[:2] == _SELECTOR for path in found) and not any(result["spec"]["selector"].values()):
        del result["spec"]["selector"]
    return result


def is_left_out(group_kind: tuple[str, str], path: Path, value: Any) -> bool:
    """Whether a live field that a step lacks may be one that `cleaned` took out of its manifest.

    An earlier operator applied those, so our manager may hold them still. Ask only about what the step
    lacks: some fields, such as a Secret's `token`, are left out of an export and of no other manifest.
    """
    if _is_ca_bundle(group_kind, path):
        return value is fields.ABSENT or value in _PLACEHOLDERS
    places = (*_ANY_KIND, *_OF_THE_ORIGINAL, *_WRITTEN.get(group_kind, ()), *_EXPORTED.get(group_kind, ()))
    return any(path[: len(place)] == place for place in places)


def _to_leave_out(body: Json, exported: bool) -> Iterator[Path]:
    group_kind = objects.identify(body).group_kind
    notes = objects.annotations(body)
    yield from _ANY_KIND
    yield from _WRITTEN.get(group_kind, ())
    if exported:
        yield from _OF_THE_ORIGINAL
    if group_kind == objects.JOB and _has_generated_labels(body):
        yield from _EXPORTED[group_kind]
    # Such a token is signed for the account of that UID, and works for no other.
    if group_kind == objects.SECRET and body.get("type") == tokens.SECRET_TYPE and _ACCOUNT_UID in notes:
        yield from _EXPORTED[group_kind]
    injected = exported and any(key.startswith(_INJECTORS) for key in notes)
    yield from (
        path for path in _ca_bundles(body, group_kind) if injected or dig(body, *path) in _PLACEHOLDERS
    )


def _has_generated_labels(job: Json) -> bool:
    return not dig(job, "spec", "manualSelector") and any(_has(job, path) for path in _JOB_UIDS)


def _ca_bundles(body: Json, group_kind: _GroupKind) -> list[Path]:
    if group_kind in steps.WEBHOOK_KINDS and isinstance(hooks := body.get("webhooks"), list):
        return [("webhooks", index, "clientConfig", "caBundle") for index in range(len(hooks))]
    return [_CA_BUNDLES[group_kind]] if group_kind in _CA_BUNDLES else []


def _is_ca_bundle(group_kind: _GroupKind, path: Path) -> bool:
    if group_kind in steps.WEBHOOK_KINDS:
        return path[:1] == ("webhooks",) and path[2:] == ("clientConfig", "caBundle")
    return path == _CA_BUNDLES.get(group_kind)


def _has(body: Json, path: Path) -> bool:
    parent = dig(body, *path[:-1])
    return isinstance(parent, dict) and path[-1] in parent
