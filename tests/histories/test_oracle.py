"""The oracle sees each outcome, in changes whose ending under kubectl's server-side apply is known."""

from tests.histories import appliers, running
from tests.histories.drawing import LABEL, Step
from tests.histories.oracle import Outcome
from tests.histories.site import Site
from tests.support import manifests
from tests.support.space import Space


def history(site, api_version, kind, name, *specs):
    where = {"namespace": site.name, "labels": {LABEL: site.name}}
    bodies = [manifests.obj(api_version, kind, name, spec=spec, **where) for spec in specs]
    return [Step(body, site.create_dry(body), {}) for body in bodies]


def deployment(image="app:1", **spec):
    return manifests.deployment("web", image, replicas=0, spec=spec)["spec"]


def test_each_outcome_is_told_apart(plane):
    ports, policy = {"ports": [{"port": 80}]}, {"podSelector": {}}
    pods = [manifests.template("web", image)["spec"] for image in ("app:1", "app:latest")]
    selector = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    job = manifests.job("task", spec={"suspend": True})["spec"]
    cases = [
        (Outcome.EQUAL, "v1", "Service", ports, ports | {"type": "NodePort"}),
        (Outcome.EQUAL, "batch/v1", "Job", job, job | {"backoffLimit": 1}),
        (Outcome.SILENT, "networking.k8s.io/v1", "NetworkPolicy", policy, policy | {"egress": [{}]}),
        # No PUT can change it, but it is no default.
        (Outcome.SILENT, "v1", "Service", ports | {"clusterIP": "None"}, ports),
        # imagePullPolicy follows from the tag. A template's can change, and a Pod's cannot.
        (Outcome.SILENT, "apps/v1", "Deployment", deployment(), deployment("app:latest")),
        (Outcome.FIXED_DEFAULT, "v1", "Pod", *pods),
        (Outcome.RIGHTLY_REFUSED, "apps/v1", "Deployment", deployment(), deployment(selector=selector)),
        (
            Outcome.WRONGLY_REFUSED,
            "apps/v1",
            "Deployment",
            deployment(),
            deployment(strategy={"type": "Recreate"}),
        ),
    ]
    with Site(Space(plane)) as site:
        histories = [history(site, *case[1:3], f"case-{n}", *case[3:]) for n, case in enumerate(cases)]
        results = running.run(site, histories, appliers.Kubectl(site.space, "--server-side"))

    assert [(first.outcome, second.outcome) for first, second in results] == [
        (Outcome.EQUAL, case[0]) for case in cases
    ]
    assert results[6][1].fault == "refused, but not as Immutable with a field"


def test_a_second_rollout_is_a_fault(plane):
    with Site(Space(plane)) as site:
        steps = history(site, "apps/v1", "Deployment", "web", deployment(), deployment("app:2"))

        def apply_by_a_detour(bodies):
            site.space.apply(bodies[0] | {"spec": deployment("app:detour")})
            site.space.apply(bodies[0])
            return [None]

        [(_, update)] = running.run(site, [steps], apply_by_a_detour)

    assert (update.outcome, update.fault) == (Outcome.EQUAL, "its Pod template changed 2 times")
