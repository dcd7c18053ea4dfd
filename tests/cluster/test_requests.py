"""How many requests an update takes, by the server's audit log, and when it leaves the replicas alone.

Each test runs for the operator, for `apply --set` and for `apply` without --set.
"""

import collections

import orjson
import pytest
import yaml

from tests.cli.applying import applied, as_account
from tests.support import manifests as m
from tests.support.space import RBAC

SKIP = {"applygate.dev/health": "Skip"}
# With the blanks and the spellings that charts and generators leave in their output.
POD = """
metadata: {creationTimestamp: null, labels: {app: web}, annotations: {}}
spec:
  serviceAccountName: web
  hostNetwork: false
  securityContext: {}
  nodeSelector: {no-node: has-this}
  affinity:
  tolerations: []
  containers:
  - name: app
    image: app:VERSION
    env: [{name: RELEASE, value: "VERSION"}, {name: BLANK, value: ""}]
    ports: [{name: http, containerPort: 8080}]
    resources: {limits: {cpu: 1000m, memory: 1024Mi}}
    readinessProbe: {httpGet: {port: http}, initialDelaySeconds: 0}
    volumeMounts: [{name: cache, mountPath: /cache, readOnly: false}]
  - {name: side, image: side, resources: null}
  volumes: [{name: cache, emptyDir: {}}]
"""


def application(space, version):
    """Objects of many kinds, each of which differs between two versions in an image, a variable or a key."""
    template = yaml.safe_load(POD.replace("VERSION", str(version)))
    workload = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    job = {"spec": {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}}}
    keys = {"same": "1", f"key-{version}": "1"}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNames": [f"v{version}"]}]
    schema = {"type": "object", "properties": {"spec": {"type": "object", "description": f"v{version}"}}}
    bodies = [
        m.obj("apps/v1", "Deployment", "web", spec=workload | {"paused": True, "strategy": {}}, status={}),
        m.obj("apps/v1", "Deployment", "api", spec=workload | {"paused": True, "replicas": 2}),
        m.obj("apps/v1", "StatefulSet", "web", spec=workload | {"replicas": 0, "serviceName": "web"}),
        m.obj("apps/v1", "DaemonSet", "web", spec=workload),
        m.obj("batch/v1", "CronJob", "web", spec={"schedule": "0 0 29 2 *", "jobTemplate": job}),
        m.obj("v1", "Service", "web", spec={"selector": keys, "ports": [{"port": 80}], "clusterIP": ""}),
        m.config_map("web", keys),
        m.secret("web", keys),
        m.obj("v1", "ServiceAccount", "web", labels=keys, imagePullSecrets=[]),
        m.obj(f"{RBAC}/v1", "Role", "web", rules=rules),
        m.obj(f"{space.group}/v1", "Widget", "web", spec={"settings": keys, "selector": {}, "extra": []}),
        m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules),
        m.obj("v1", "Namespace", f"{space.name}-more", labels=keys),
        m.obj("scheduling.k8s.io/v1", "PriorityClass", space.name, labels=keys, value=1),
        m.crd(space.group, "Gear", schema),
    ]
    for body in bodies:
        body["metadata"]["annotations"] = dict(SKIP)
    # A later wave that is slow to become healthy, so that anything that polls shows in the log.
    return [*bodies, m.deployment("last", f"app:{version}", spec={"minReadySeconds": 1}, notes=m.wave(1))]


class Tool:
    """Applies manifests in one of the three ways, as an account whose requests the audit log has."""

    def __init__(self, name, space):
        self.name, self._space = name, space
        self._where = as_account(space, "deployer", "cluster-admin", everywhere=True)

    def apply(self, *bodies):
        """Apply until Ready. Returns the requests that this took."""
        space, log = self._space, self._space.plane.audit_log
        start = log.stat().st_size
        if self.name == "operator":
            space.ready(space.set("app", manifestsYaml=m.text(*bodies), serviceAccountName="deployer"))
        else:
            applied(space, *bodies, flags=["--set", "app"] if self.name == "set" else [], where=self._where)
        with log.open("rb") as file:
            file.seek(start)
            events = [
                orjson.loads(line) for line in file if space.name.encode() in line and line.endswith(b"\n")
            ]
        return [each for each in events if each["stage"] == "ResponseComplete" and "objectRef" in each]


@pytest.fixture(params=["operator", "set", "plain"])
def tool(request, space):
    return Tool(request.param, space)


def above(limit, space, bodies, requests):
    """The verbs of the requests for each object that got more than `limit` of them."""
    verbs = collections.defaultdict(list)
    for each in requests:
        path = each["requestURI"].partition("?")[0]
        verbs[path].append(f"{each['verb']} {each['responseStatus']['code']}")
    return {path: verbs[path] for path in map(space.path, bodies) if len(verbs[path]) > limit}


def autoscaler_lists(requests):
    lists = [each["objectRef"]["resource"] for each in requests if each["verb"] == "list"]
    return lists.count("horizontalpodautoscalers")


def test_an_ordinary_change_takes_at_most_two_requests(space, tool):
    space.apply(m.crd(space.group))
    space.list(f"{space.group}/v1", "Widget")
    tool.apply(*application(space, 1))
    *bodies, last = application(space, 2)

    requests = tool.apply(*bodies, last)
    assert above(2, space, bodies, requests) == {}
    assert len(above(0, space, bodies, requests)) == len(bodies)
    assert not [each for each in requests if "dryRun" in each["requestURI"]]
    assert autoscaler_lists(requests) <= 1

    if tool.name == "plain":
        requests = tool.apply(*bodies, application(space, 3)[-1])
        assert above(1, space, bodies, requests) == {}


def test_an_autoscalers_target_gets_the_manifests_replicas_only_at_creation_and_around_zero(space, tool):
    names = ("web", "api")
    for name in names:
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        spec = {"scaleTargetRef": target, "maxReplicas": 9}
        space.apply(m.obj("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec))

    requests = []  # of the last release

    def release(replicas, image):
        bodies = [m.deployment(name, image, replicas, spec={"paused": True}, notes=SKIP) for name in names]
        if replicas is None:
            for body in bodies:
                del body["spec"]["replicas"]
        requests[:] = tool.apply(*bodies)
        return {space.get(body)["spec"]["replicas"] for body in bodies}

    def scale(replicas):
        for name in names:
            space.patch(
                m.deployment(name), {"spec": {"replicas": replicas}}, "/scale", "kube-controller-manager"
            )

    assert release(2, "app:1") == {2}
    assert release(3, "app:2") == {2}
    assert autoscaler_lists(requests) == 1
    scale(5)
    assert release(3, "app:3") == {5}
    assert release(None, "app:3") == {5}
    assert release(0, "app:3") == {0}
    assert release(3, "app:3") == {3}
    assert release(0, "app:3") == {0}
    scale(4)
    assert release(0, "app:4") == {4}
    assert release(2, "app:4") == {2}
