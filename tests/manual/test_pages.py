"""The commands of the tutorial, the guides and the on-call page, with the rights that each page grants."""

import subprocess
import uuid

import pytest

from applygate.sandbox import operator as operators
from applygate.sandbox import programs
from applygate.sandbox.plane import ControlPlane
from tests.cli.support import ROOT
from tests.deploy import chart, tools
from tests.support import manifests as m
from tests.support.pages import Reader
from tests.support.space import Space, watched_space
from tests.support.waiting import until

TUTORIAL = "tutorial.md"
CI = "guides/ci.md"
MOVING_IN = "guides/moving-in.md"
MOVING_OUT = "guides/moving-out.md"
WEB = m.deployment("web")
LOGIN = m.secret("login", {})
SETTINGS = m.config_map("settings")
# The password survives only if Helm knows that this is an upgrade, and can also look the Secret up.
TEMPLATES = """
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: {{ .Release.Namespace }}}
data:
{{- if .Release.IsInstall }}
  password: {{ randAlphaNum 16 | b64enc }}
{{- else }}
  password: {{ $old.data.password }}
{{- end }}
---
""" + m.text(
    m.config_map("settings", {"mode": "{{ .Values.mode }}"}), m.job("seed", notes=m.hook("pre-install"))
)


@pytest.fixture(scope="module")
def own():
    """A control plane with the chart installed, and its operator. The last test uninstalls the chart."""
    with ControlPlane(audit=True) as plane:
        chart.install(plane)
        with operators.Operator(plane) as operator:
            yield plane, operator


@pytest.fixture
def reader(own, tmp_path):
    """A Reader who has the tutorial's account and files. `space` and `set` are what the pages call `shop`."""
    plane, operator = own
    reader = Reader(plane, tmp_path, f"shop{uuid.uuid4().hex[:6]}")
    reader.follow(TUTORIAL, "Create the account", "Write the application")
    reader.set = m.obj(m.API, "ManifestSet", reader.name)
    with watched_space(plane, operator, name=reader.name) as reader.space:
        yield reader


def image(space, name="web"):
    return space.get(m.deployment(name))["spec"]["template"]["spec"]["containers"][0]["image"]


def identities(space, *bodies):
    return [(each["metadata"]["uid"], each.get("data")) for each in map(space.get, bodies)]


def write_chart(reader):
    reader.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
    reader.write("chart/templates/all.yaml", TEMPLATES)
    reader.write("values.yaml", "mode: first")


def become_administrator(reader):
    reader.log_in(reader.space.account("administrator", "admin", everywhere=False))


def test_tutorial(reader):
    reader.follow(TUTORIAL, "Ship it", "Break it", "Read the cause", "Roll back")
    assert image(reader.space) == "example.com/web:1.1.1"
    reader.follow(TUTORIAL, "Remove it")
    assert reader.space.get(WEB) is None


def test_on_call(reader):
    space = reader.space
    for tag, ends in (("1.0.0", space.ready), ("crashloop", space.stalled)):
        web = m.deployment("web", f"example.com/web:{tag}")
        web["spec"]["template"]["spec"]["containers"][0]["name"] = "web"
        ends(space.set(reader.name, web, revision=tag, serviceAccountName="deployer"))
    reader.log_in(space.account("on-call", "edit", everywhere=False))
    page = "on-call.md"
    assert "CrashLoopBackOff" in reader.follow(page, "Find the cause")
    assert "| fatal: the sandbox" in reader.follow(page, "Read the logs")
    assert "example.com/web:1.0.0" in reader.follow(page, "See what changed")
    reader.follow(page, "Roll back", "Hold the set")
    space.wait(
        reader.set, lambda body: any(each["type"] == "Drifted" for each in body["status"]["conditions"])
    )
    assert image(space).endswith(":hotfix")
    reader.follow(page, "Resume")
    until(lambda: image(space).endswith(":1.0.0"))
    reader.follow(page, "Try again")
    until(lambda: image(space).endswith(":crashloop"))


def test_ci(reader):
    reader.follow(CI, "Grant the rights", "Write the script", "Try it", "Add the job")
    lint = programs.fetch(["actionlint 1.7.*", "shellcheck >=0.10,<0.12"]) / "actionlint"
    subprocess.run([lint, reader.folder / ".github/workflows/release.yaml"], check=True)
    [old] = reader.space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner")
    reader.config = reader.folder / "ci.kubeconfig"
    reader.run("kubectl get secrets -n shop  # exits with 1")
    # The generated ConfigMap gets another name, so this release prunes.
    reader.run("sed -i.old s/EUR/USD/ app/base/kustomization.yaml; bash release.sh diff", COMMIT="second")
    assert "### Deleted (1)" in (reader.folder / "diff.md").read_text()
    reader.run("bash release.sh ship", COMMIT="second")
    assert reader.space.get(m.config_map(old["metadata"]["name"])) is None

    reader.follow(CI, "Show failing containers' logs", KUBECONFIG=reader.plane.kubeconfig)
    reader.run("sed -i.old s/1.0.0/crashloop/ app/production/kustomization.yaml")
    assert "| fatal: the sandbox" in reader.run("bash release.sh ship  # exits with 1", COMMIT="third")
    reader.run("sed -i.old 's/{port: 80}//' app/base/web.yaml")
    assert "spec.ports: Required" in reader.run("bash release.sh ship  # exits with 2", COMMIT="fourth")


def test_environments(reader):
    page = "guides/environments.md"
    reader.follow(CI, "Grant the rights")
    reader.follow(page, "Set up")
    reader.log_in("ci")
    reader.follow(page, "Ship")
    reader.space.reason(reader.set, "DependencyNotReady", "approval")
    assert reader.space.get(WEB) is None
    reader.log_in("a-person", group="approvers")
    reader.follow(page, "Approve")
    reader.log_in("ci")
    reader.follow(page, "Follow production")
    reader.run("applygate pack shop -k app/staging -n shop-staging --revision 2.1.0 | kubectl apply -f -")
    reader.space.delete(WEB)
    until(lambda: reader.space.get(WEB))
    assert reader.space.ready(reader.set)["status"]["revision"] == "2.0.0"


def test_helm(reader):
    write_chart(reader)
    reader.write("chart/crds/widgets.yaml", m.text(crd := m.crd(reader.space.group)))
    reader.run(
        "kubectl create clusterrole shop --verb get,create,patch --resource customresourcedefinitions\n"
        "kubectl create clusterrolebinding shop --clusterrole shop --serviceaccount shop:deployer"
    )
    reader.follow(CI, "Grant the rights")
    reader.log_in("ci")
    reader.follow("guides/helm.md", "Release")
    before = identities(reader.space, LOGIN, m.job("seed"), crd)
    reader.write("values.yaml", "mode: second")
    reader.run("bash release-chart.sh 1.1.0")
    assert reader.space.get(SETTINGS)["data"] == {"mode": "second"}
    assert identities(reader.space, LOGIN, m.job("seed"), crd) == before


def test_secrets(reader):
    page = "guides/secrets.md"
    reader.programs = [programs.fetch(["go-sops 3.*", "age 1.*"])]
    reader.write("manifests/large.yaml", m.text(m.config_map("large", {"text": "x" * 200_000})))
    reader.follow(CI, "Grant the rights")
    reader.log_in("ci")
    reader.follow(page, "Encrypt a Secret", PASSWORD="sesame")
    said = reader.follow(page, "Release")
    assert (
        reader.renamed("configmap/shop-pack-1") in said
        and reader.renamed("secret/shop-pack-secrets-1") in said
    )
    encoded = reader.space.get(LOGIN)["data"]["password"]
    assert encoded == "c2VzYW1l"
    assert (
        encoded
        not in said + str(reader.space.get(reader.set)) + (reader.folder / "login.enc.yaml").read_text()
    )

    (reader.folder / "age.key").unlink()
    reader.follow(page, "Encrypt a Secret", "Release", PASSWORD="other")
    assert reader.space.get(LOGIN)["data"] == {"password": "b3RoZXI="}
    reader.write("age.key", "")
    with pytest.raises(AssertionError, match=r"error: .*standard input"):
        reader.follow(page, "Release")
    assert reader.space.get(reader.set)["metadata"]["generation"] == 2


def test_add_ons(reader):
    page = "guides/add-ons.md"
    home = f"{reader.name}-system"
    widget = m.obj(f"{reader.space.group}/v1", "Widget", "default", namespace=home)
    kept = m.crd(reader.space.group), m.obj("v1", "Namespace", home)
    controller = m.deployment("controller", namespace=home)
    reader.write("cert-manager/all.yaml", m.text(widget, controller, *kept))
    reader.follow(page, "Install or upgrade")
    assert reader.space.get(widget) and reader.space.get(controller)
    reader.follow(page, "Remove")
    assert not reader.space.get(widget) and not reader.space.get(controller)
    assert not any("deletionTimestamp" in reader.space.get(each)["metadata"] for each in kept)


def test_previews(reader):
    page = "guides/previews.md"
    reader.follow(page, "Set up")
    reader.log_in("ci", "shop-previews")
    for number in (41, 42):
        reader.follow(page, "On each push", PR=number, COMMIT=f"0{number}")
    reader.follow(page, "When the pull request closes", PR=41)
    previews = Space(reader.plane, name=f"{reader.name}-previews")
    assert image(previews, "web-pr-42") == "example.com/web:042"
    [service] = previews.list("v1", "Service")
    assert service["spec"]["selector"] == {"app": "web", "preview": "pr-42"}


def test_argo_cd(reader, tmp_path):
    """tests/deploy/test_argocd.py runs the rest of the page behind Argo CD itself."""
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    argo = Space(reader.plane, name="argocd")
    settings = argo.apply(m.config_map("argocd-cm", {"url": "kept"}))
    reader.follow("guides/argo-cd.md", "Add the health checks")
    checks = {f"resource.customizations.health.applygate.dev_{kind}" for kind in ("ManifestSet", "WaitGate")}
    assert set(argo.get(settings)["data"]) == {"url", *checks}


def test_flux(reader, tmp_path):
    space = reader.space
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    reader.follow("guides/flux.md", "Add the health checks")
    export = tools.run("flux", "install", "--export", "--components=kustomize-controller", plane=space.plane)
    [crd] = chart.of_kind(tools.documents(export.stdout), "CustomResourceDefinition")
    space.apply(crd)
    bodies = tools.documents((tmp_path / "kustomizations.yaml").read_text())
    applied = [space.apply(each | {"metadata": {"name": each["metadata"]["name"]}}) for each in bodies]
    assert [len(each["spec"]["healthCheckExprs"]) for each in applied] == [2, 2]


def test_moving_in_from_helm_and_out_again(reader):
    write_chart(reader)
    become_administrator(reader)
    reader.run("helm install shop ./chart -n shop --set mode=mine")
    before = identities(reader.space, LOGIN, m.job("seed"), SETTINGS)
    reader.follow(MOVING_IN, "From Helm")
    assert "applygate.dev/owner" in reader.space.get(SETTINGS)["metadata"]["labels"]
    assert identities(reader.space, LOGIN, m.job("seed"), SETTINGS) == before
    reader.follow(MOVING_OUT, "Orphan the objects", "Hand over to Helm")
    assert identities(reader.space, LOGIN, m.job("seed"), SETTINGS) == before
    reader.run("helm upgrade shop ./chart -n shop --set mode=later")
    assert reader.space.get(SETTINGS)["data"] == {"mode": "later"}


def test_moving_in_from_kubectl_and_out_again(reader):
    reader.write("manifests/all.yaml", m.text(m.config_map("settings", {"mode": "first"})))
    become_administrator(reader)
    reader.run("kubectl apply -n shop -f manifests/")
    [(uid, _)] = identities(reader.space, SETTINGS)
    reader.follow(MOVING_IN, "From kubectl")
    reader.write("manifests/all.yaml", m.text(m.config_map("settings", {"mode": "later"})))
    reader.follow(MOVING_OUT, "Orphan the objects", "Hand over to kubectl")
    assert identities(reader.space, SETTINGS) == [(uid, {"mode": "later"})]


def test_helm_can_force_what_applygate_did_not_let_go(reader):
    write_chart(reader)
    reader.follow("guides/helm.md", "Release")
    reader.follow(MOVING_OUT, "If applygate did not let go", "Orphan the objects", "Hand over to Helm")
    reader.run("helm upgrade shop ./chart -n shop --set mode=later --force-conflicts")
    assert reader.space.get(SETTINGS)["data"] == {"mode": "later"}


def test_helm_takes_the_objects_after_an_uninstall(own, tmp_path):
    plane, _ = own
    reader = Reader(plane, tmp_path, "shop")
    reader.follow(TUTORIAL, "Create the account")
    space = Space(plane, name="shop")
    write_chart(reader)
    reader.follow("guides/helm.md", "Release")
    before = identities(space, LOGIN)
    reader.write("values.yaml", "mode: later")
    reader.follow(MOVING_OUT, "Uninstall", "Hand over to Helm")
    assert identities(space, LOGIN) == before
    assert space.get(SETTINGS)["data"] == {"mode": "later"}
    assert "applygate.dev/owner" not in space.get(SETTINGS)["metadata"]["labels"]
