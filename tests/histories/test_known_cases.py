"""Changes that seeded histories once found wrong, each cut down to two manifests."""

import pytest

from tests.histories import appliers, running
from tests.histories.drawing import LABEL, Step
from tests.histories.site import Site
from tests.support import manifests as m

REPEATED = {
    "name": "app",
    "image": "app:1",
    "env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}],
}
SNAPSHOT = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "old"}


def stateful_set(repeats_a_variable=False, **spec):
    whole = m.deployment("web", replicas=0, spec=spec)["spec"]
    if repeats_a_variable:  # which server-side apply cannot merge
        whole["template"]["spec"]["containers"] = [REPEATED]
    return "apps/v1", "StatefulSet", whole


def rolling(**settings):
    return {"type": "RollingUpdate", "rollingUpdate": settings}


def autoscaler(version, **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "missing"}
    spec |= {"scaleTargetRef": target, "maxReplicas": 5}
    return f"autoscaling/{version}", "HorizontalPodAutoscaler", spec


def claim(**spec):
    spec |= {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return "v1", "PersistentVolumeClaim", spec


def pod(**spec):
    return "v1", "Pod", m.template("web", "app:pending", **spec)["spec"]


def service(**spec):
    return "v1", "Service", spec | {"ports": [{"port": 80}]}


def gadget(**spec):
    return "GROUP/v1", "Gadget", spec


CASES = {
    "empty-strategy": (
        stateful_set(updateStrategy=rolling(partition=0)),
        stateful_set(updateStrategy=rolling()),
    ),
    "empty-map-stays": (stateful_set(True, ordinals={}), stateful_set(ordinals={})),
    "empty-map-to-null": (stateful_set(ordinals={}), stateful_set(ordinals=None)),
    "empty-behavior-to-null": (autoscaler("v2", behavior={}), autoscaler("v2", behavior=None)),
    "old-cpu-target": (autoscaler("v1", targetCPUUtilizationPercentage=50), autoscaler("v2")),
    "data-source-dropped": (claim(dataSource=SNAPSHOT), claim()),
    "data-source-ref-dropped": (claim(dataSourceRef=SNAPSHOT), claim()),
    "data-source-renamed": (claim(dataSourceRef=SNAPSHOT), claim(dataSource=SNAPSHOT)),
    "account-dropped": (pod(serviceAccount="runner"), pod()),
    "account-changed": (pod(serviceAccount="runner"), pod(serviceAccount="default")),
    "default-account-dropped": (pod(serviceAccountName="default"), pod()),
    "headless-dual-stack": (
        service(ipFamilyPolicy="PreferDualStack"),
        service(ipFamilyPolicy="PreferDualStack", clusterIP="None"),
    ),
    "only-an-empty-list": (gadget(), gadget(hosts=[])),
    "only-an-empty-list-is-left": (gadget(hosts=[], size=2), gadget(hosts=[])),
    "null-beside-an-emptied-map": (gadget(limit=6, tags={"a": "1"}), gadget(limit=None, tags={})),
    "null-beside-a-refused-null": (
        gadget(limit=6, source={"bucket": {}, "git": None}),
        gadget(limit=None, source={"bucket": {}, "git": None}),
    ),
}


def step(site, name, api_version, kind, spec):
    metadata = {
        "namespace": site.name,
        "labels": {LABEL: site.name},
        "notes": {"applygate.dev/health": "Skip"},
    }
    body = m.obj(api_version.replace("GROUP", site.group), kind, name, spec=spec, **metadata)
    return Step(body, site.create_dry(body), {})


def test_each_case_ends_where_a_create_would_or_is_reported(space):
    with Site(space) as site:
        histories = [[step(site, name, *each) for each in pair] for name, pair in CASES.items()]
        results = running.run(site, histories, appliers.Applygate(space))
    if faults := list(filter(None, map(running.describe, histories, results))):
        pytest.fail("\n".join(faults), pytrace=False)
