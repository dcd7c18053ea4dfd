"""Read `--health-rules`: an administrator's checks, which replace the built-in health of some objects."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import pydantic

from applygate.checks import expression
from applygate.checks.cel import execution
from applygate.checks.evaluate import Verdict
from applygate.checks.expression import Check
from applygate.checks.health import Health
from applygate.model import base, manifestset, objects, text
from applygate.model.objects import Json
from applygate.render import reading, targets
from applygate.render.errors import RenderError
from applygate.render.manifests import Source

_SHAPE = "a list of rules, each with `target`, `for` and optionally `failWhen`"
_CHECKS = pydantic.TypeAdapter(list[manifestset.HealthCheck])

# Discovery has these too, but `applygate health` has no cluster to ask.
_SHORT_NAMES = {
    ("", "ConfigMap"): "cm",
    ("", "Endpoints"): "ep",
    ("", "LimitRange"): "limits",
    ("", "Namespace"): "ns",
    ("", "Node"): "no",
    ("", "PersistentVolume"): "pv",
    ("", "PersistentVolumeClaim"): "pvc",
    ("", "Pod"): "po",
    ("", "ReplicationController"): "rc",
    ("", "ResourceQuota"): "quota",
    ("", "Service"): "svc",
    ("", "ServiceAccount"): "sa",
    ("apiextensions.k8s.io", "CustomResourceDefinition"): "crd",
    ("apps", "DaemonSet"): "ds",
    ("apps", "Deployment"): "deploy",
    ("apps", "ReplicaSet"): "rs",
    ("apps", "StatefulSet"): "sts",
    ("autoscaling", "HorizontalPodAutoscaler"): "hpa",
    ("batch", "CronJob"): "cj",
    ("certificates.k8s.io", "CertificateSigningRequest"): "csr",
    ("networking.k8s.io", "Ingress"): "ing",
    ("networking.k8s.io", "NetworkPolicy"): "netpol",
    ("policy", "PodDisruptionBudget"): "pdb",
}

# The plural, singular and short names of kinds, by group and kind, from discovery or from CRDs.
KindNames = Mapping[tuple[str, str], Collection[str]]


class TargetMatcher:
    """Tests objects against the target of a health check. Raises RenderError for an invalid target.

    The target is like a patch's, but its `kind` may also be any name that kubectl accepts for the kind.
    """

    def __init__(self, target: manifestset.Target) -> None:
        self._target = target
        self._kind = targets.field_matcher("kind", target.kind or ".*")
        self._words = _words(target)
        self._rest = targets.matcher(target.model_dump(by_alias=True, exclude={"kind"}))

    def __call__(self, body: Json) -> bool:
        is_named = not self._words.isdisjoint(_names_of(body["apiVersion"], body["kind"]))
        return (is_named or self._kind(body)) and self._rest(body)

    def __reduce__(self) -> tuple[Any, ...]:
        return TargetMatcher, (self._target,)


class HealthRule(NamedTuple):
    """One parsed rule of the file."""

    name: str  # its position in the file, for messages
    matches: targets.Matcher
    written: manifestset.HealthCheck
    check: Check
    fail_when: Check | None


def read(source: Source) -> tuple[HealthRule, ...]:
    """Read a file of rules. Raises RenderError for the first error, with its position."""
    listed = [item for document in reading.documents(source) for item in _items(*document)]
    try:
        checks = _CHECKS.validate_json(orjson.dumps(listed), strict=True, extra="forbid")
    except pydantic.ValidationError as error:
        raise RenderError(f"{source.name}: {text.some(base.problems(error, 'healthRules'))}") from None
    return tuple(_compile(each, f"healthRules[{index}]", source.name) for index, each in enumerate(checks))


def find(rules: Sequence[HealthRule], body: Json) -> HealthRule | None:
    """Return the first rule that matches an object, or None."""
    return next((rule for rule in rules if rule.matches(body)), None)


def may_need_discovery(check: manifestset.HealthCheck) -> bool:
    """Return whether the target's `kind` may have a short name or a plural, which begin in lower case."""
    return any(word[:1].islower() for word in (check.target.kind or "").strip("()").split("|"))


def with_kinds(check: manifestset.HealthCheck, known: KindNames) -> manifestset.HealthCheck:
    """Return the check with each kind added to its target that the target calls by a name in `known`."""
    words = _words(check.target)
    meant = [
        f"{kind}.{group}"
        for (group, kind), names in known.items()
        if group and any(name in words or f"{name}.{group}" in words for name in names)
    ]
    if not meant:
        return check
    target = check.target.model_copy(update={"kind": "|".join([check.target.kind or "", *meant])})
    return check.model_copy(update={"target": target})


def rules_with_kinds(rules: Sequence[HealthRule], known: KindNames) -> list[HealthRule]:
    """Apply `with_kinds` to each rule."""
    checks = [with_kinds(rule.written, known) for rule in rules]
    return [
        rule if check is rule.written else rule._replace(written=check, matches=TargetMatcher(check.target))
        for rule, check in zip(rules, checks, strict=True)
    ]


def _words(target: manifestset.Target) -> frozenset[str]:
    """Return the alternatives of a target's `kind`, in lower case."""
    return frozenset((target.kind or "").casefold().strip("()").split("|"))


@functools.lru_cache(maxsize=1024)
def _names_of(api_version: str, kind: str) -> frozenset[str]:
    """Return what kubectl calls a kind, as far as that can be told without discovery."""
    group, version = objects.split_api_version(api_version)
    singular = kind.casefold()
    names = [singular, f"{singular}s", _SHORT_NAMES.get((group, kind), singular)]
    if singular.endswith(("s", "x", "z", "ch", "sh")):
        names.append(f"{singular}es")
    elif singular.endswith("y"):
        names.append(f"{singular[:-1]}ies")
    endings = ("", f".{group}", f".{version}.{group}")
    return frozenset(name + ending for name in names for ending in endings)


def as_health(verdict: Verdict, rule: str = "") -> Health:
    """Convert the verdict of a user's health check into a Health."""
    if verdict.state == "Met":
        return Health("Current", "" if verdict.judged else verdict.message, judged=verdict.judged, rule=rule)
    return Health("Failed" if verdict.state == "Failed" else "InProgress", verdict.message, rule=rule)


def _items(document: Any, origin: str) -> list[Any]:
    """Return one document's rules: a list, either bare or under `healthRules` or `healthChecks`."""
    if isinstance(document, dict) and list(document) in (["healthRules"], ["healthChecks"]):
        document = next(iter(document.values())) or []
    if not isinstance(document, list):
        raise RenderError(f"{origin}: expected {_SHAPE}")
    return document


def _compile(written: manifestset.HealthCheck, name: str, file: str) -> HealthRule:
    try:
        matches = TargetMatcher(written.target)
        check = expression.parse(written.for_)
        fail_when = expression.parse(written.fail_when) if written.fail_when else None
        for each in (check, fail_when):
            if isinstance(each, expression.Cel):
                execution.validate(each.source, False)
    except (RenderError, expression.InvalidCheck) as error:
        raise RenderError(f"{file}: {name}: {error}") from None
    return HealthRule(name, matches, written, check, fail_when)
