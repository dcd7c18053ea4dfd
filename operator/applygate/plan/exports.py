"""Removes the fields that a manifest's author does not control: leftovers of `kubectl get -o yaml`, and CA
placeholders.

The server would reject such fields, or a controller and applygate would keep overwriting each other.
"""

from collections.abc import Iterator
from typing import Any

from applygate.model import fields, names, objects
from applygate.model.objects import Json, Path, dig
from applygate.plan import steps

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
# The fields that a controller or the server writes, whatever the manifest says.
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
    # A volume with the UID of a claim that is gone counts as Released, and may be reclaimed.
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
# The garbage collector deletes an object whose owner has another UID in this cluster, and a copied status
# would pass for health.
_OF_THE_ORIGINAL: list[Path] = [("metadata", "ownerReferences"), ("status",)]
# The fields that are removed only if the rest of the manifest shows that it was exported.
_EXPORTED = {objects.JOB: _JOB_UIDS + _JOB_NAMES, objects.SECRET: _TOKEN_DATA}

_PLACEHOLDERS = (None, "", "Cg==")  # the last is a newline, which kubebuilder used to write
_INJECTORS = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")
_CA_BUNDLES: dict[_GroupKind, Path] = {
    objects.CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
    ("apiregistration.k8s.io", "APIService"): ("spec", "caBundle"),
}


def cleaned(body: Json, exported: bool) -> Json:
    """Return a copy of the manifest without those fields, or the same object if it has none.

    `exported` says that the manifest has a UID, and so was read from a cluster.
    """
    found = [path for path in _to_leave_out(body, exported) if _has(body, path)]
    if not found:
        return body
    result = fields.edited(body, [(path, fields.ABSENT) for path in found])
    # An empty selector would still replace the selector that the server generates.
    if any(path[:2] == _SELECTOR for path in found) and not any(result["spec"]["selector"].values()):
        del result["spec"]["selector"]
    return result


def is_left_out(group_kind: tuple[str, str], path: Path, value: Any) -> bool:
    """Return whether a live field that the manifest lacks may be a field that `cleaned` removed.

    applygate 0.1.0 applied such fields, so our field manager may still own them. Ask only about fields that
    the manifest lacks: some, such as a Secret's `token`, are removed only from exported manifests.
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
    # The token is signed for the ServiceAccount with that UID, and works for no other.
    if (
        group_kind == objects.SECRET
        and body.get("type") == objects.TOKEN_SECRET_TYPE
        and _ACCOUNT_UID in notes
    ):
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
