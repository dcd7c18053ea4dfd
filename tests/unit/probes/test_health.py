"""What the check `healthy` means when the user has given health rules."""

import pytest

from applygate.checks import expression
from applygate.checks.evaluate import CheckContext
from applygate.checks.health import overrides
from applygate.probes import health
from applygate.render.manifests import Source
from tests.support import manifests as m

RULES = overrides.read(
    Source(
        "rules",
        "- {target: {kind: Widget}, for: 'jsonpath={.status.a}=up', failWhen: 'jsonpath={.status.a}=down'}",
    )
)


def judge(kind, value, fail_when=None, **metadata):
    status = {"a": value, "conditions": [{"type": "Ready", "status": "True"}]}
    body = m.obj("example.com/v1", kind, "w", status=status)
    body["metadata"] |= metadata
    return health.judge(
        health.HEALTHY, fail_when and expression.parse(fail_when), body, CheckContext(0), RULES
    )


@pytest.mark.parametrize(
    ("value", "verdict", "state"),
    [("up", "Met", "Current"), ("starting", "Pending", "InProgress"), ("down", "Failed", "Failed")],
)
def test_a_matching_rule_replaces_built_in_health(value, verdict, state):
    found = judge("Widget", value)
    assert (found.verdict.state, found.health.state, found.health.rule) == (verdict, state, "healthRules[0]")
    assert judge("Gadget", value).health.state == "Current"


def test_the_checks_own_fail_when_counts_beside_the_rules():
    assert judge("Widget", "starting", "jsonpath={.status.a}=starting").verdict.state == "Failed"


def test_no_rule_makes_a_terminating_object_healthy():
    found = judge("Widget", "up", deletionTimestamp="2030-01-01T00:00:00Z")
    assert (found.verdict.state, found.health.state) == ("Pending", "Terminating")
