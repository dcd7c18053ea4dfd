"""Test the image as buildah really builds it. This takes root and over a minute: run `make image-test`."""

import json
import shutil
import tomllib
import uuid
from pathlib import Path

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox import processes
from tests.deploy import chart, tools
from tests.deploy.buildah import Buildah
from tests.support import manifests as m
from tests.support.space import Space

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """buildah, a container of the image, and the image's settings."""
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    container = buildah.build()
    yield buildah, container, json.loads(buildah("inspect", container))["OCIv1"]["config"]
    shutil.rmtree(buildah.folder)


def test_the_entry_point_is_this_version_without_the_sandbox_and_not_root(image):
    buildah, container, config = image
    run = "run", container, "--"
    version = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert buildah(*run, *config["Entrypoint"], "--version") == f"applygate {version}"
    assert buildah(*run, "python", "-c", "import os; print(os.getuid(), os.getgid())") == "65532 65532"
    [package] = Path(buildah("mount", container)).glob("opt/applygate/lib/*/site-packages/applygate")
    assert not (package / "sandbox").exists()


def test_it_serves_a_cluster_with_the_charts_arguments_and_a_pods_files(image, installed, tmp_path):
    buildah, container, config = image
    key = uuid.uuid4().hex[:8]
    space = Space(installed, {"applygate.dev/shard": key})
    deployment = chart.of_kind(chart.render(shards=[{"name": key}]), "Deployment")[-1]
    [wanted] = deployment["spec"]["template"]["spec"]["containers"]
    files = {
        "token": installed.token_for(operators.NAMESPACE, operators.ACCOUNT),
        "namespace": operators.NAMESPACE,
        "ca.crt": installed.ca_file.read_text(),
    }
    account = tmp_path / "account"
    account.mkdir()
    for name, text in files.items():
        (account / name).write_text(text)

    pod = operators.Operator(installed)
    flags = [
        f"--volume={account}:/var/run/secrets/kubernetes.io/serviceaccount:ro",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={installed.port}",
    ]
    command = [*buildah.command, "run", *flags, container, "--", *config["Entrypoint"]]
    pod.process = processes.spawn([*command, *chart.arguments(wanted, pod.port)], pod.log, buildah.env)
    try:
        chart.await_probes(pod, wanted)
        # The libraries of CEL and RE2 are compiled, and load only in a worker.
        patch = {"target": {"name": "c|d"}, "patch": "[{op: add, path: /data/built, value: really}]"}
        space.ready(space.set("app", m.config_map("c"), patches=[patch]))
        space.ready(space.gate("gate", m.check(m.config_map("c"), "cel=self.data.built == 'really'")))
    finally:
        pod.stop()
        space.clear()
    assert "Traceback" not in pod.log.read_text()
