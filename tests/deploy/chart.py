"""Render or install the Helm chart, and run processes in place of the Pods that the sandbox only fakes."""

import json
import sys

from applygate.sandbox import operator as operators
from applygate.sandbox import processes
from tests.deploy import tools
from tests.support.waiting import until

PATH = tools.ROOT / "deploy/helm"
NAMESPACE = operators.NAMESPACE


def _flags(values):
    return ["-n", NAMESPACE, *(f"--set-json={key}={json.dumps(value)}" for key, value in values.items())]


def template(path=PATH, check=True, **values):
    return tools.run("helm", "template", "applygate", path, *_flags(values), check=check)


def render(path=PATH, **values):
    return tools.documents(template(path, **values).stdout)


def of_kind(bodies, kind):
    return [each for each in bodies if each["kind"] == kind]


def install(plane, path=PATH, **values):
    """Install or upgrade the chart at the `restricted` Pod Security level, and wait until it is ready."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
    plane.kubectl("apply", "-f", "-", input=json.dumps(namespace))
    flags = "--install", "--wait", "--timeout=60s", "--reset-values"
    tools.run("helm", "upgrade", "applygate", path, *flags, *_flags(values), plane=plane)
    edit = "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit"
    until(lambda: "manifestsets" in str(plane.api.request("GET", edit)["rules"]))


def uninstall(plane):
    tools.run("helm", "uninstall", "applygate", "-n", NAMESPACE, plane=plane)


def arguments(container, port):
    """Return a container's arguments, with the metrics address changed to a port on loopback."""
    args = list(container["args"])
    address = args.index(f"--metrics-address=:{container['ports'][0]['containerPort']}")
    args[address] = f"--metrics-address=127.0.0.1:{port}"
    return args


class Replica(operators.Operator):
    """A process that stands for one Pod of an installed Deployment, with its arguments, token and probes."""

    def __init__(self, plane, deployment="applygate"):
        body = plane.api.request("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{deployment}")
        pod = body["spec"]["template"]["spec"]
        [self.container] = pod["containers"]
        self.plane, token = plane, plane.token_for(NAMESPACE, pod["serviceAccountName"])
        super().__init__(plane, kubeconfig=plane.kubeconfig_for(token))

    def start(self):
        command = [sys.executable, "-m", "applygate", *arguments(self.container, self.port)]
        env = self.plane.env | {"KUBECONFIG": str(self.kubeconfig)}
        self.process = processes.spawn(command, self.log, env)
        await_probes(self, self.container)


def await_probes(operator, container):
    def passes(probe):
        assert operator.is_running, processes.tail(operator.log)
        try:
            return operator.get(container[probe]["httpGet"]["path"])[0] == 200
        except OSError:
            return False

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        until(lambda probe=probe: passes(probe), 90, lambda: processes.tail(operator.log))
