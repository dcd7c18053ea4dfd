"""Which objects the target of a health check selects."""

import pytest

from applygate.checks.health import overrides
from applygate.model import manifestset
from tests.support import manifests as m

KINDS = ("apps/v1 Deployment", "v1 Service", "v1 ServiceAccount", "networking.k8s.io/v1 Ingress")
KINDS += ("example.com/v1 Policy", "example.com/v1 Index")
DISCOVERED = {("example.com", "Index"): ("index", "indices", "ix")}


@pytest.mark.parametrize(
    ("kind", "selected"),
    [
        ("DEPLOYMENT", "Deployment"),
        ("deployments.apps", "Deployment"),
        ("deploy.v1.apps", "Deployment"),
        ("deployments.example.com", ""),
        ("svc|ingresses|policies", "Service Ingress Policy"),
        ("ix", "Index"),
        ("indices.example.com|Service", "Service Index"),
        ("Service.+", "ServiceAccount"),
        (".*s", "Ingress"),
    ],
)
def test_a_kind_is_a_pattern_or_one_of_kubectl_s_names(kind, selected):
    check = manifestset.HealthCheck(target=manifestset.Target(kind=kind))
    matches = overrides.TargetMatcher(overrides.with_kinds(check, DISCOVERED).target)
    bodies = [m.obj(*each.split(), "any") for each in KINDS]
    assert [each["kind"] for each in bodies if matches(each)] == selected.split()
