"""A chart or a kustomization that is given to `-f` is named for what it is."""

import pytest

from tests.cli.support import cli
from tests.support import manifests as m

CHART = (
    "apps/my chart is a Helm chart, not plain manifests. Render it with `helm template NAME 'apps/my chart'"
)
OVERLAY = (
    "base/prod is a kustomization, not plain manifests. "
    "Use -k, or render it with `kubectl kustomize base/prod`"
)


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    flux = m.obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", spec={"path": "apps"})
    for name, text in {
        "apps/my chart/Chart.yaml": "apiVersion: v2\nname: shop\n",
        "apps/my chart/templates/map.yaml": "name: {{ .Release.Name }}\n",
        "base/map.yaml": m.text(m.config_map("a")),
        "base/prod/kustomization.yml": "resources: [../map.yaml]\n",
        "flux/kustomization.yaml": m.text(flux),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["apps/my chart"], CHART),
        (["apps/my chart/Chart.yaml"], CHART),
        (["apps/my chart/templates"], CHART),
        (["apps", "-R"], CHART),
        (["base/prod"], OVERLAY),
        (["base/prod/kustomization.yml"], OVERLAY),
        (["base", "-R"], OVERLAY),
    ],
)
def test_it_is_refused_with_the_command_that_renders_it(arguments, words):
    done = cli("pack", "app", "-f", *arguments)
    assert (done.code, done.out) == (2, "") and done.err.startswith(f"error: {words}")


def test_a_skipped_folder_is_named_too():
    with open("base/prod/extra.yaml", "w") as file:
        file.write(m.text(m.config_map("b")))
    done = cli("pack", "app", "-f", "base")
    assert done.code == 2 and OVERLAY in done.err


def test_flux_s_kustomization_is_an_object_like_any_other():
    done = cli("pack", "app", "-f", "flux")
    assert done.code == 0 and "kind: Kustomization" in done.out
