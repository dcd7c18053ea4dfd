"""The CI workflows, which no test can run for real: their form, and the steps that need no registry."""

import os
import re
import subprocess
import tomllib

import pytest

from applygate.sandbox import programs
from tests.deploy import chart, tools

FOLDER = tools.ROOT / ".github/workflows"
VERSION = tomllib.loads((tools.ROOT / "pyproject.toml").read_text())["project"]["version"]


def jobs(name):
    return tools.documents((FOLDER / name).read_text())[0]["jobs"]


def package_chart(folder, tag, registry="registry.example.com"):
    """Run the release's steps that name the image and package the chart, with the variables of a runner."""
    (folder / "deploy").symlink_to(tools.ROOT / "deploy")
    env = {
        "PATH": f"{tools.program('helm').parent}:{os.defpath}",
        "HOME": str(folder),
        "REGISTRY": registry,
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_REF_NAME": tag,
        "GITHUB_REPOSITORY": "Example/applygate",
        "GITHUB_SERVER_URL": "https://forge.example.com",
    }
    names, package = (each["run"] for each in jobs("release.yaml")["package"]["steps"][1:3])
    script = f'{names}\nIMAGE=$(sed -n "s/^image=//p" output)\n{package}'
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.external
def test_actionlint_and_shellcheck_find_nothing():
    found = programs.fetch(["actionlint 1.7.*", "shellcheck >=0.10,<0.12"])
    workflows = sorted(FOLDER.iterdir())
    lint = [found / "actionlint", f"-shellcheck={found / 'shellcheck'}", *workflows]
    subprocess.run(lint, cwd=tools.ROOT, check=True)
    subprocess.run([found / "shellcheck", tools.ROOT / "deploy/package-chart"], check=True)


def test_the_tests_run_on_the_charts_oldest_kubernetes_and_the_sandboxs_newest():
    [about] = tools.documents((chart.PATH / "Chart.yaml").read_text())
    oldest = re.match(r">=(\d+\.\d+)", about["kubeVersion"])[1]
    matrix = jobs("test.yaml")["test"]["strategy"]["matrix"]
    assert matrix["kubernetes"] == [oldest, programs.DEFAULT_KUBERNETES]


@pytest.mark.external
def test_a_released_chart_names_the_released_image_and_runbook(tmp_path):
    done = package_chart(tmp_path, f"v{VERSION}")
    assert done.returncode == 0, done.stderr
    bodies = chart.render(tmp_path / f"dist/applygate-{VERSION}.tgz", prometheusRule={"enabled": True})
    [container] = chart.of_kind(bodies, "Deployment")[0]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"registry.example.com/example/applygate:{VERSION}"
    rule = chart.of_kind(bodies, "PrometheusRule")[0]["spec"]["groups"][0]["rules"][0]
    page = f"https://forge.example.com/Example/applygate/blob/v{VERSION}/docs/alerts.md"
    assert rule["annotations"]["runbook_url"] == f"{page}#{rule['alert'].lower()}"


@pytest.mark.external
@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["v0.1.0"], f"needs the tag v{VERSION}"), ([f"v{VERSION}", ""], "variable REGISTRY")],
)
def test_nothing_is_packaged_for_another_tag_or_without_a_registry(tmp_path, arguments, words):
    done = package_chart(tmp_path, *arguments)
    assert done.returncode and words in done.stderr
    assert not (tmp_path / "dist").exists()
