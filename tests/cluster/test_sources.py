"""`manifestsFrom`, `patches` and the limits."""

import base64
import gzip
import hashlib

import pytest

from tests.support import manifests as m
from tests.support.promises import entries, is_true
from tests.support.space import message
from tests.support.waiting import until


def bundle(*bodies):
    return m.config_map("bundle", {"all.yaml": m.text(*bodies)})


def zipped(text):
    return m.obj(
        "v1",
        "ConfigMap",
        "bundle",
        binaryData={"all.gz": base64.b64encode(gzip.compress(text.encode())).decode()},
    )


FROM = [{"kind": "ConfigMap", "name": "bundle"}]


def test_a_source_is_waited_for_followed_and_its_loss_changes_nothing(space):
    resource = space.set("app", manifestsFrom=FROM)
    assert not is_true(space.reason(resource, "SourceNotReady", "ConfigMap bundle"), "Stalled")
    space.apply(bundle(m.config_map("c")))
    space.ready(resource)
    space.apply(bundle(m.config_map("c", {"mode": "new"})))
    until(lambda: space.get(m.config_map("c"))["data"] == {"mode": "new"})
    space.delete(bundle())
    assert len(entries(space.reason(resource, "SourceNotReady"))) == 1
    space.apply(bundle(m.config_map("c", {"mode": "new"})))
    assert len(space.ready(resource)["status"]["history"]) == 2
    assert len(space.writes()) == 2


def test_other_content_than_the_digest_is_not_applied(space):
    wanted = bundle(m.config_map("c", {"mode": "two"}))
    digest = "sha256:" + hashlib.sha256(wanted["data"]["all.yaml"].encode()).hexdigest()
    space.apply(bundle(m.config_map("c", {"mode": "one"})))
    resource = space.set("app", m.config_map("inline"), manifestsFrom=[FROM[0] | {"digest": digest}])
    space.reason(resource, "SourceNotReady", "digest")
    assert not space.get(m.config_map("c")) and not space.get(m.config_map("inline"))
    space.apply(wanted)
    space.ready(resource)


def test_the_three_sources_combine_and_a_duplicate_names_both(space):
    space.apply(zipped(m.text(m.config_map("c"))))
    space.apply(m.secret("more", {"a": m.text(m.config_map("d")), "b": "not: [read"}))
    sources = [*FROM, {"kind": "Secret", "name": "more", "key": "a"}]
    body = space.ready(
        space.set("app", m.config_map("a"), manifestsYaml=m.text(m.config_map("b")), manifestsFrom=sources)
    )
    assert [id_.name for id_ in entries(body)] == ["a", "b", "c", "d"]
    other = m.config_map("c", {"mode": "other"})
    body = space.reason(space.set("app", other, manifestsFrom=sources), "RenderFailed")
    assert "manifests[0]" in message(body) and "ConfigMap bundle, key all.gz" in message(body)


def test_patches_merge_by_the_clusters_keys_and_a_miss_earns_a_warning(space):
    sidecar = m.obj(
        "apps/v1",
        "Deployment",
        "web",
        spec={"template": {"spec": {"containers": [{"name": "log", "image": "log:1"}]}}},
    )
    patches = [
        {"patch": m.text(sidecar)},
        {"target": {"kind": "Deployment"}, "patch": "- {op: replace, path: /spec/replicas, value: 2}"},
        {"target": {"kind": "Ingress"}, "patch": "- {op: remove, path: /spec}"},
    ]
    space.ready(space.set("app", m.deployment("web"), patches=patches))
    spec = space.get(m.deployment("web"))["spec"]
    assert spec["replicas"] == 2 and {each["name"] for each in spec["template"]["spec"]["containers"]} == {
        "app",
        "log",
    }
    assert "patches[2]" in until(lambda: space.events("ManifestWarning"))[0]["message"]


ALIASES = "a0: &a0 [x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 6}]\n" for n in range(20)
)
TOO_LARGE = {
    "objects": lambda: "".join(
        f"---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{n}}}}}\n" for n in range(5001)
    ),
    "gzip": lambda: "#" * (80 << 20),
    "aliases": lambda: ALIASES,
    "nesting": lambda: "a: " + "[" * 5000 + "]" * 5000,
}


@pytest.mark.parametrize("what", TOO_LARGE)
def test_past_a_limit_is_too_large_and_other_sets_go_on(space, what):
    space.apply(zipped(TOO_LARGE[what]()))
    resource = space.set("big", manifestsFrom=FROM)
    space.ready(space.set("small", m.config_map("small")))
    body = space.reason(resource, "TooLarge")
    assert is_true(body, "Stalled") and not entries(body)


def test_a_spec_must_leave_room_for_its_own_status(space):
    space.reason(
        space.set("inline", m.config_map("c", {"k": "x" * (800 << 10)})), "TooLarge", "applygate pack"
    )
    space.apply(zipped(m.text(*(m.config_map(f"{'c' * 245}{n}") for n in range(5000)))))
    space.reason(space.set("names", manifestsFrom=FROM), "TooLarge", "inventory")
