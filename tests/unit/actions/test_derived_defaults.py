"""Which live values count as defaults that Kubernetes derived from the old manifest."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from applygate.actions.update import defaults
from tests.support import manifests as m

PULL_POLICY = ("spec", "template", "spec", "containers", 0, "imagePullPolicy")
DERIVED = {
    "app": "Always",
    "app:latest": "Always",
    "app:1": "IfNotPresent",
    "localhost:5000/app": "Always",
    "app@sha256:0": "IfNotPresent",
    "app:latest@sha256:0": "Always",
}
IMAGES = st.sampled_from(sorted(DERIVED))
POLICIES = st.sampled_from(("Always", "IfNotPresent", "Never"))


def web(image, policy=None):
    body = m.deployment("web", image)
    if policy:
        body["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = policy
    return body


def stale(live, old, new):
    return defaults.stale(live, old, new, lambda entry: entry["manager"] == "ours")


@given(old=IMAGES, new=IMAGES, live=POLICIES)
def test_a_value_follows_only_if_the_old_manifest_derives_it(old, new, live):
    follows = live == DERIVED[old] != DERIVED[new]
    assert stale(web(old, live), web(old), web(new)) == ([(PULL_POLICY, DERIVED[new])] if follows else [], [])


@given(old=IMAGES, new=IMAGES, policy=POLICIES)
def test_a_value_that_the_new_manifest_sets_is_left_to_it(old, new, policy):
    assert stale(web(old, DERIVED[old]), web(old), web(new, policy)) == ([], [])


def test_a_value_that_someone_else_holds_stays():
    container = {'k:{"name":"app"}': {"f:imagePullPolicy": {}}}
    held = {"f:spec": {"f:template": {"f:spec": {"f:containers": container}}}}
    live = web("app", "Always")
    live["metadata"]["managedFields"] = [{"manager": "theirs", "fieldsV1": held}]
    assert stale(live, web("app"), web("app:1")) == ([], [])


@pytest.mark.parametrize(("surge", "is_removed"), [("25%", True), (1, False)])
def test_only_the_default_parameters_go_with_their_strategy(surge, is_removed):
    rolling = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": "25%"}}
    live, new = (m.deployment("web", spec={"strategy": each}) for each in (rolling, {"type": "Recreate"}))
    removals = stale(live, m.deployment("web"), new).removals
    assert removals == [("spec", "strategy", "rollingUpdate")] * is_removed


@pytest.mark.parametrize("spec", [None, 1, [], {"template": {"spec": {"containers": [1, {"image": 2}]}}}])
def test_a_malformed_manifest_is_left_for_the_server_to_refuse(spec):
    assert stale(web("app", "Always"), web("app"), web("app") | {"spec": spec}) == ([], [])
