"""Charts, beside the real Helm."""

from tests.cli.support import shell_in
from tests.support import manifests as m
from tests.support.recorder import Recorder
from tests.support.waiting import until

SET = m.obj(m.API, "ManifestSet", "shop")


def chart(folder, *templates):
    (folder / "chart/templates").mkdir(parents=True)
    for number, body in enumerate(templates):
        (folder / f"chart/templates/{number}.yaml").write_text(m.text(body))
    (folder / "chart/Chart.yaml").write_text("apiVersion: v2\nname: chart\nversion: 1.0.0\n")


def pod(name, notes):
    return m.obj(
        "v1", "Pod", name, notes=notes, spec=m.template(name, "task:succeed", restartPolicy="Never")["spec"]
    )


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
