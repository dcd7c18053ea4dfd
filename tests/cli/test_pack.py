"""`applygate pack` on what Helm prints, and with `--base`."""

import pytest
import yaml

from applygate.model import names
from tests.cli.support import cli, mset
from tests.support import manifests as m

APP = m.text(m.config_map("a"), m.secret("login", {"k": "v"}))
PULLED = f"Pulled: registry.example.com/chart:1.0.0\nDigest: sha256:{'0' * 64}\n---\n"


@pytest.fixture
def pack(tmp_path):
    def run(base, *flags, text=APP):
        (tmp_path / "base.yaml").write_text(base if isinstance(base, str) else m.text(base))
        return cli("pack", "app", "-f", "-", "--base", tmp_path / "base.yaml", *flags, input=text)

    return run


def the_set(done):
    assert done.code == 0, done.err
    return list(yaml.safe_load_all(done.out))[-1]


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_what_helm_says_of_an_oci_chart_is_skipped(newline, encoding):
    text = (PULLED + APP + PULLED + m.text(m.config_map("b"))).replace("\n", newline).encode(encoding)
    plain = APP + "---\n" + m.text(m.config_map("b"))
    assert the_set(cli("pack", "app", "-f", "-", input=text)) == the_set(
        cli("pack", "app", "-f", "-", input=plain)
    )


def test_hooks_that_will_not_run_are_named(pack):
    hooks = [
        m.job(when, notes=m.hook(when)) for when in ("test", "pre-delete", "pre-rollback", "post-upgrade")
    ]
    for enabled, left_out in (([], "test pre-delete pre-rollback"), (["delete", "test"], "pre-rollback")):
        said = pack(mset(helmHooks=enabled), text=m.text(*hooks)).err
        assert [line.split()[2] for line in said.splitlines()] == left_out.split()


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ("", "pre-delete", 0),
        ("pre-install", "pre-upgrade", 0),
        ("pre-delete", "pre-delete", 2),
        ("", "post-upgrade", 2),
    ],
)
def test_objects_may_share_a_name_unless_they_are_due_together(pack, first, second, code):
    text = m.text(m.job("x", notes=m.hook(first)), m.job("x", "task:fail", notes=m.hook(second)))
    assert pack(mset(helmHooks=["delete"]), text=text).code == code


def test_the_base_gives_the_rest_and_flags_win(pack):
    rest = {"prune": False, "keepReleases": 0, "dependsOn": [{"kind": "WaitGate", "name": "db"}]}
    base = mset(name="template", revision="old", serviceAccountName="deployer", **rest)
    base["metadata"] |= {"namespace": "staging", "labels": {"team": "web"}}
    packed = the_set(pack(base, "-n", "shop", "--revision", "new"))
    assert packed["metadata"] == {"name": "app", "namespace": "shop", "labels": {"team": "web"}}
    assert packed["spec"].items() >= (rest | {"revision": "new", "serviceAccountName": "deployer"}).items()
    assert pack(base).out.count("namespace: staging") == 2


def test_an_export_of_the_last_release_is_a_base(pack):
    theirs = {"kind": "Secret", "name": "from-the-vault"}
    base = mset(manifestsFrom=[theirs])
    export = the_set(pack(base, text=m.text(m.config_map("old"), m.secret("old", {"a": "b"}))))
    notes = {names.LAST_APPLIED: "{}", names.ROLLBACK_TO: "3"}
    export["metadata"] |= {
        "uid": "1",
        "resourceVersion": "7",
        "finalizers": [names.FINALIZER],
        "annotations": notes,
    }
    done = pack(m.obj("v1", "List", "", items=[mset(name="other"), export | {"status": {"revision": "1"}}]))
    assert done.out == pack(base).out and "is replaced" in done.err
    assert the_set(done)["spec"]["manifestsFrom"][1:] == [theirs]


@pytest.mark.parametrize(
    ("base", "words"),
    [
        ("", "no ManifestSet"),
        (m.config_map("a"), "no ManifestSet"),
        (mset(dependsON=[]), "spec.dependsON: unknown field"),
        (mset(helmHooks=["tests"]), "spec.helmHooks[0]"),
        (mset() | {"drift": {}}, "drift: unknown field"),
        (mset() | {"metadata": "app"}, "not a map"),
        (m.text(mset(name="a"), mset(name="b")), "2 ManifestSets"),
    ],
)
def test_a_wrong_base_is_refused(pack, base, words):
    done = pack(base)
    assert (done.code, done.out) == (2, "") and words in done.err and "base.yaml" in done.err
