"""Under mutating webhooks and policies, histories end as they do without, and the mutators' values stay."""

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox.plane import ControlPlane
from tests.histories import appliers, drawing, mutators, running
from tests.histories.mutators import MutatedSite
from tests.histories.test_histories import SEEDS
from tests.support.space import watched_space

BETA = "admissionregistration.k8s.io/v1beta1"


@pytest.fixture(scope="module")
def with_policies(plane):
    """An operator on a control plane that serves MutatingAdmissionPolicy, which is off by default in 1.34."""
    if int(plane.api.request("GET", "/version")["minor"]) < 34:
        pytest.skip("MutatingAdmissionPolicy is beta from Kubernetes 1.34 on")
    flags = ["--feature-gates=MutatingAdmissionPolicy=true", f"--runtime-config={BETA}=true"]
    with ControlPlane(audit=True, apiserver_flags=flags) as own:
        operators.install(own)
        with operators.Operator(own) as operator:
            yield own, operator


def check(space, seed, install_mutators):
    with MutatedSite(space) as site:
        # Drawn first, so that the fresh objects have none of the mutators' values.
        drawn = drawing.histories(site, seed, length=3, share=0.25)
        histories = [each for each in drawn if mutators.place_of(each[0].manifest)]
        with install_mutators(site):
            results = running.run(site, histories, site.keeping_values(appliers.Applygate(space)))

    if faults := [*site.lost, *filter(None, map(running.describe, histories, results))]:
        pytest.fail("\n".join(faults), pytrace=False)
    assert site.kept == {each.field for each in mutators.MUTATORS}
    # A dry run of a create can tell nothing about defaults. One of an existing name diagnoses a refusal.
    creates = [
        each for each in space.requests() if each["verb"] == "create" and "dryRun" in each["requestURI"]
    ]
    assert {each["objectRef"]["name"] for each in creates} <= {
        history[0].manifest["metadata"]["name"]
        for history, steps in zip(histories, results, strict=True)
        if any(step.refusal for step in steps)
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_under_a_webhook(space, seed):
    check(space, seed, mutators.webhook)


@pytest.mark.parametrize("seed", SEEDS)
def test_under_policies(with_policies, seed):
    with watched_space(*with_policies) as space:
        check(space, seed, lambda site: mutators.policies(site, BETA))
