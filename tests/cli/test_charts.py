"""Charts, beside the real Helm, and the docs' own commands for them."""

import re

import pytest
import yaml

from tests.cli.support import ROOT, shell_in
from tests.support import manifests as m
from tests.support.recorder import Recorder
from tests.support.space import watched_space
from tests.support.waiting import until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PASSWORD = """
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: {{ .Release.Namespace }}}
data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}}
"""
LOGIN, SET = m.secret("login", {}), m.obj(m.API, "ManifestSet", "shop")


def chart(folder, *templates, crds=()):
    for part, texts in (("templates", templates), ("crds", crds)):
        (folder / "chart" / part).mkdir(parents=True)
        for number, text in enumerate(texts):
            (folder / f"chart/{part}/{number}.yaml").write_text(
                text if isinstance(text, str) else m.text(text)
            )
    (folder / "chart/Chart.yaml").write_text("apiVersion: v2\nname: chart\nversion: 1.0.0\n")


def pod(name, notes):
    return m.obj(
        "v1", "Pod", name, notes=notes, spec=m.template(name, "task:succeed", restartPolicy="Never")["spec"]
    )


@pytest.fixture
def shop(installed, operator):
    """The namespace and the account that the docs name."""
    with watched_space(installed, operator, name="shop") as space:
        space.account()
        yield space
    space.kubectl("delete", "configmap,secret,pod", "--all")


def test_hooks_come_in_the_order_that_helm_gives_them(space, tmp_path):
    hooks = [
        pod("b-migrate", m.hook("pre-install,pre-upgrade")),
        m.config_map("c-settings", {"for": "{{ .Values.n }}"}, notes=m.hook("pre-install,pre-upgrade")),
        m.config_map("z-first", notes=m.hook("pre-install", -1)),
        pod("a-schema", m.hook("post-install,pre-upgrade")),
        pod("smoke", m.hook("test")),
        pod("b-migrate", m.hook("pre-delete")),
        m.config_map("farewell", notes=m.hook("post-delete")),
    ]
    chart(tmp_path, m.config_map("app", {"n": "{{ .Values.n }}"}), *hooks)
    (tmp_path / "base.yaml").write_text(m.text(SET | {"spec": {"helmHooks": ["delete", "test"]}}))
    shell, ns = shell_in(space, tmp_path), f"-n {space.name}"

    def order(script):
        """Each content that an object had, in the order of etcd's revisions, which holds across kinds."""
        paths = [f"/api/v1/namespaces/{space.name}/{each}" for each in ("pods", "configmaps")]
        with Recorder(space.plane, paths[0]) as pods, Recorder(space.plane, paths[1]) as maps:
            shell(script)
            until(lambda: maps.versions(name="farewell"))
        seen = sorted(
            pods.versions() + maps.versions(), key=lambda each: int(each["metadata"]["resourceVersion"])
        )
        contents = {
            (each["metadata"]["name"], each["metadata"]["uid"], str(each.get("data"))): 0 for each in seen
        }
        return [name for name, *_ in contents if name != "kube-root-ca.crt"]

    release = (
        f"applygate pack shop -f - {ns} --base base.yaml | kubectl apply -f -; applygate wait mset/shop {ns}"
    )
    ours = order(
        f"for n in 1 2; do helm template shop ./chart --set-string n=v$n | {release}; done\n"
        f"kubectl delete mset shop {ns} --timeout=40s"
    )
    assert not space.list("v1", "Pod") and space.get(m.config_map("farewell")) is None
    helms = order(
        f"for n in 1 2; do helm upgrade -i shop ./chart {ns} --set-string n=v$n; helm test shop {ns}; done\n"
        f"helm uninstall shop {ns}"
    )
    assert ours == helms and len(ours) == 13


def test_each_helm_line_of_the_docs_keeps_crds_namespace_and_password(shop, tmp_path):
    lines = [line for page in PAGES for line in page.read_text().splitlines() if "helm template " in line]
    assert lines and all(line.startswith("helm template shop ./chart ") for line in lines)
    crd = m.crd(shop.group)
    chart(tmp_path, PASSWORD, crds=[crd])
    shell, passwords = shell_in(shop, tmp_path), set()
    different = list(dict.fromkeys(lines))
    for build, line in enumerate([different[0], *different]):  # so that each follows a release
        shell(f"BUILD={build}; {line}" + ("; kubectl apply -f set.yaml" if line.endswith("set.yaml") else ""))
        assert shop.ready(SET)["status"]["summary"]["total"] == 2 and shop.get(crd)
        passwords.add(shop.get(LOGIN)["data"]["password"])
    assert len(passwords) == 1


def test_moving_in_and_out_replaces_nothing_and_seeds_once(shop, tmp_path):
    scripts = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/moving.md").read_text(), re.DOTALL)
    settings, seed = (
        m.config_map("settings", {"mode": "{{ .Values.mode }}"}),
        pod("seed", m.hook("pre-install")),
    )
    chart(tmp_path, PASSWORD, settings, seed)
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/plain.yaml").write_text(m.text(plain := m.config_map("plain")))
    shell = shell_in(shop, tmp_path)
    shell("helm install shop ./chart -n shop --set mode=mine; kubectl apply -n shop -f manifests/")

    def live():
        return [
            (each["metadata"]["uid"], each.get("data"))
            for each in map(shop.get, (LOGIN, settings, seed, plain))
        ]

    before, owned = live(), []
    for script in scripts:
        shell(script)
        assert live() == before
        owned.append(
            [
                each["metadata"]["name"]
                for each in shop.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner")
            ]
        )
    assert owned == [["settings"], [], ["plain"], []]


def test_the_documented_role_applies_what_pack_writes(shop, tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/security.md").read_text(), re.DOTALL)
    role = shop.apply(next(each for each in map(yaml.safe_load, blocks) if each["kind"] == "Role"))
    binding = shop.binding(shop.account("pipeline", role=None), role["metadata"]["name"])
    shop.apply(binding | {"roleRef": binding["roleRef"] | {"kind": "Role"}})
    until(lambda: shop.may("system:serviceaccount:shop:pipeline", "create", "", "secrets"))
    config = shop.plane.kubeconfig_for(shop.plane.token_for("shop", "pipeline"))
    shell = shell_in(shop, tmp_path)
    for revision, flag in enumerate(("", "", "--server-side", "--server-side")):
        bodies = m.config_map("large", {"text": "x" * 200_000}), m.secret("login", {"n": str(revision // 2)})
        (tmp_path / "app.yaml").write_text(m.text(*bodies))
        pack = f"applygate pack shop -f app.yaml -n shop --service-account deployer --revision {revision}"
        said = shell(f"{pack} | kubectl --kubeconfig {config} apply {flag} -f -")
        assert "configmap/shop-pack-" in said and "secret/shop-pack-secrets-" in said
    assert shop.ready(SET)["status"]["revision"] == "3"
