"""Select objects by a `target`, as kustomize does. Patterns are RE2, so matching takes linear time."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import re2

from applygate.model import objects
from applygate.model.objects import Json
from applygate.render.errors import RenderError

Matcher = Callable[[Json], bool]

# Patches are applied before discovery. So, like kustomize, we know the scope of built-in kinds only.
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
_SELECTORS = {"labelSelector": objects.labels, "annotationSelector": objects.annotations}

Selector = Callable[[Mapping[str, str | None]], bool]

_KEY = r"(?:[a-z0-9][-a-z0-9.]*+/)?[A-Za-z0-9][-\w.]*+"
_VALUE = r"[^\s,()=!<>]*+"
# Possessive throughout, so that matching is linear.
_REQUIREMENT = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \s*+(?P<sign>==|=|!=|<|>)\s*+(?P<value>{_VALUE})
          | \s++(?P<word>in|notin)\s*+\((?P<set>\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*+)\)
        )?
    )\s*+(?:,(?!\s*+\Z)|\Z)""",
    re.VERBOSE | re.ASCII,
)
_INTEGER = re.compile(r"-?[0-9]{1,18}")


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


def matcher(target: Json) -> Matcher:
    """Turn a target into a test of objects, or raise RenderError.

    Every field that is given must match. An empty target matches every object.
    """
    return _CompiledTarget(target)


class _CompiledTarget:
    """A compiled target. It can be pickled for a worker, which compiles it again."""

    def __init__(self, target: Json) -> None:
        self._target = target
        self._tests = [field_matcher(key, value) for key, value in target.items() if value not in (None, "")]

    def __call__(self, body: Json) -> bool:
        for test in self._tests:  # noqa: SIM110 - this is a hot loop, and `all` takes twice as long
            if not test(body):
                return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _CompiledTarget, (self._target,)


def field_matcher(field: str, value: Any) -> Matcher:
    """Turn one field of a target into a test of objects, or raise RenderError."""
    if field not in _PATTERNS and field not in _SELECTORS:
        raise RenderError(f"a target has no field {field!r}, only {', '.join([*_PATTERNS, *_SELECTORS])}")
    if not isinstance(value, str):
        raise RenderError(f"target.{field} must be text")
    if field in _SELECTORS:
        try:
            selector = parse_selector(value)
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


def parse_selector(text: str) -> Selector:
    """Parse a selector such as `tier in (front,back),env!=test,!canary` into a test of labels.

    An empty selector matches everything. Raises ValueError.
    """
    offset = 0
    text = text.strip()
    by_key: dict[str, dict[str, Selector]] = {}  # each distinct requirement
    while offset < len(text):
        match = _REQUIREMENT.match(text, offset)
        if not match:
            raise ValueError(f"cannot read {text[offset : offset + 60]!r}")
        by_key.setdefault(match["absent"] or match["key"], {})[match[0]] = _requirement(match)
        offset = match.end()
    needed = {key for key, tests in by_key.items() if not all(met({}) for met in tests.values())}

    @functools.lru_cache(maxsize=1024)
    def allows(key: str, value: str | None) -> bool:
        return all(met({key: value}) for met in by_key[key].values())

    # Loop over the object's labels, so that a long selector is not evaluated in full for each object.
    return lambda labels: (
        needed <= labels.keys() and all(allows(key, value) for key, value in labels.items() if key in by_key)
    )


def _requirement(match: re.Match[str]) -> Selector:
    key = match["absent"] or match["key"]
    operator = match["sign"] or match["word"]
    if not operator:
        return lambda labels: (key in labels) != bool(match["absent"])
    if operator in ("<", ">"):
        if not _INTEGER.fullmatch(match["value"]):
            raise ValueError(f"{operator} takes an integer")
        bound = int(match["value"])
        direction = 1 if operator == ">" else -1

        def beyond(labels: Mapping[str, str | None]) -> bool:
            number = _INTEGER.fullmatch(labels.get(key) or "")
            return number is not None and (int(number[0]) - bound) * direction > 0

        return beyond
    listed = {value.strip() for value in match["set"].split(",")} if match["word"] else {match["value"]}
    negated = operator in ("!=", "notin")
    return lambda labels: (key in labels and (labels[key] or "") in listed) != negated
