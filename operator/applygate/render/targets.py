"""Which objects a `target` selects, as in kustomize. Patterns are RE2, so matching takes linear time."""

from collections.abc import Callable
from typing import Any

import re2

from applygate.model import objects
from applygate.model.objects import Json
from applygate.render import selectors
from applygate.render.errors import RenderError

Matcher = Callable[[Json], bool]

# Patches come before discovery. Like kustomize, we know the scope of built-in kinds only.
_CLUSTER_SCOPED = {
    "": ("Namespace", "Node", "PersistentVolume"),
    "admissionregistration.k8s.io": (
        "MutatingAdmissionPolicy",
        "MutatingAdmissionPolicyBinding",
        "MutatingWebhookConfiguration",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io": ("CustomResourceDefinition",),
    "apiregistration.k8s.io": ("APIService",),
    "certificates.k8s.io": ("CertificateSigningRequest",),
    "flowcontrol.apiserver.k8s.io": ("FlowSchema", "PriorityLevelConfiguration"),
    "networking.k8s.io": ("IngressClass",),
    "node.k8s.io": ("RuntimeClass",),
    "rbac.authorization.k8s.io": ("ClusterRole", "ClusterRoleBinding"),
    "scheduling.k8s.io": ("PriorityClass",),
    "storage.k8s.io": ("CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"),
}


def presumed_namespaced(api_version: str, kind: str) -> bool:
    """Guess a kind's scope without a cluster: all but the built-in cluster-scoped kinds are namespaced."""
    return kind not in _CLUSTER_SCOPED.get(objects.split_api_version(api_version)[0], ())


def effective_namespace(body: Json) -> str:
    """Return the namespace that a target sees: as in kustomize, `default` if the object names none."""
    if not presumed_namespaced(body["apiVersion"], body["kind"]):
        return ""
    return body["metadata"].get("namespace") or "default"


_PATTERNS: dict[str, Callable[[Json], str]] = {
    "kind": lambda body: body["kind"],
    "name": lambda body: body["metadata"]["name"],
    "namespace": effective_namespace,
    "group": lambda body: objects.split_api_version(body["apiVersion"])[0],
    "version": lambda body: objects.split_api_version(body["apiVersion"])[1],
}
_SELECTORS = {"labelSelector": objects.labels, "annotationSelector": objects.annotations}


def matcher(target: Json) -> Matcher:
    """Turn a target into a test of objects, or raise RenderError.

    Every field that is given must match. An empty target matches every object.
    """
    return _Target(target)


class _Target:
    """A compiled target. It can be sent to a worker, which compiles it again."""

    def __init__(self, target: Json) -> None:
        self._target = target
        self._tests = [_field_matcher(key, value) for key, value in target.items() if value not in (None, "")]

    def __call__(self, body: Json) -> bool:
        for test in self._tests:  # noqa: SIM110 - it runs for each patch and object, and `all` takes twice as long
            if not test(body):
                return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _Target, (self._target,)


def _field_matcher(field: str, value: Any) -> Matcher:
    if field not in _PATTERNS and field not in _SELECTORS:
        raise RenderError(f"a target has no field {field!r}, only {', '.join([*_PATTERNS, *_SELECTORS])}")
    if not isinstance(value, str):
        raise RenderError(f"target.{field} must be text")
    if field in _SELECTORS:
        try:
            selector = selectors.parse(value)
        except ValueError as error:
            raise RenderError(f"target.{field} is not a selector: {error}") from None
        return lambda body: selector(_SELECTORS[field](body))
    if value.isalnum():
        return lambda body: _PATTERNS[field](body) == value
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**20
    try:
        pattern = re2.compile(value, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise RenderError(f"target.{field} is not a regular expression: {reason}") from None
    return lambda body: pattern.fullmatch(_PATTERNS[field](body)) is not None
