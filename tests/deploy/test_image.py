"""What the Dockerfile builds, run as the chart's Pod would run it."""

import shutil
import subprocess
import tomllib
import uuid
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from applygate.sandbox import operator as operators
from applygate.sandbox import processes
from tests.deploy import chart, dockerfile, tools
from tests.support import manifests as m
from tests.support.proxy import Proxy
from tests.support.space import Space

# Run in a new mount namespace, with the service account's files where a kubelet puts them, and a read-only
# root.
POD = """
mount -t tmpfs none /var/run
mkdir -p /var/run/secrets/kubernetes.io
ln -s "$1" /var/run/secrets/kubernetes.io/serviceaccount
for path in / /tmp /var/tmp /var/run "$2"; do
  mount -o remount,bind,ro "$(findmnt -no TARGET -T "$path" | tail -n 1)"
  [ ! -w "$path" ]
done
user=$3
shift 3
cd /
exec unshare --map-user="${user%:*}" --map-group="${user#*:}" "$@"
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    yield dockerfile.build(folder)
    shutil.rmtree(folder)


def test_the_image_holds_what_the_operator_needs_and_no_more(image):
    [site] = image.root.glob("opt/applygate/lib/*/site-packages")
    present = {canonicalize_name(each.name): each for each in metadata.distributions(path=[str(site)])}
    project = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]
    wanted = [Requirement(each) for each in project["dependencies"]]
    wanted = [each for each in wanted if not each.marker or each.marker.evaluate()]
    needed = set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        assert name in present and present[name].version in requirement.specifier, f"pin {requirement}"
        if name not in needed:
            needed.add(name)
            extras = [{"extra": extra} for extra in ("", *requirement.extras)]
            theirs = map(Requirement, present[name].requires or ())
            wanted += [each for each in theirs if not each.marker or any(map(each.marker.evaluate, extras))]
    assert present.keys() == needed | {"applygate"}
    assert not (site / "applygate/sandbox").exists()
    lines = (tools.ROOT / "deploy/requirements.txt").read_text().splitlines()
    assert {line for line in lines if line[0] != "#"} == {f"{n}=={present[n].version}" for n in needed}


def test_it_works_in_a_pod_with_a_read_only_root_and_a_token_that_rotates(image, installed, tmp_path):
    unshare = [shutil.which("unshare") or "false", "--map-root-user", "--mount"]
    tools.require(subprocess.run([*unshare, "true"], check=False).returncode == 0, "Linux user namespaces")
    assert int(image.settings["USER"].partition(":")[0]) > 0
    key = uuid.uuid4().hex[:8]
    space = Space(installed, {"applygate.dev/shard": key})
    deployment = chart.of_kind(chart.render(shards=[{"name": key}]), "Deployment")[-1]
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    first = installed.token_for(operators.NAMESPACE, operators.ACCOUNT)
    (tmp_path / "token").write_text(first)
    (tmp_path / "namespace").write_text(operators.NAMESPACE)
    shutil.copy(installed.ca_file, tmp_path / "ca.crt")

    pod = operators.Operator(installed)
    command = [*unshare, "sh", "-ec", POD, "pod", tmp_path, image.root, image.settings["USER"]]
    command += [*image.settings["ENTRYPOINT"], *chart.arguments(container, pod.port)]
    with Proxy(installed) as proxy:
        host, port = proxy.server.removeprefix("https://").split(":")
        env = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port, "HOME": "/nonexistent"}
        pod.process = processes.spawn(command, pod.log, image.env | env)
        try:
            chart.await_probes(pod, container)
            # A patch and CEL, so that both kinds of worker process start.
            patch = {"target": {"kind": "ConfigMap"}, "patch": "[{op: add, path: /data/a, value: b}]"}
            space.ready(space.set("app", manifestsYaml=m.text(m.config_map("c")), patches=[patch]))
            space.ready(space.gate("gate", m.check(m.config_map("c"), "cel=self.data.a.matches('b')")))

            (tmp_path / "token").write_text(installed.token_for(operators.NAMESPACE, operators.ACCOUNT))
            proxy.fault = lambda request: 401 if request.headers["Authorization"].endswith(first) else None
            space.ready(space.set("app", m.config_map("c", {"mode": "later"})))
            assert 'code="401"' in pod.get("/metrics")[1]
        finally:
            pod.stop()
            space.clear()
    assert pod.process.returncode == 0 and "Traceback" not in pod.log.read_text()
