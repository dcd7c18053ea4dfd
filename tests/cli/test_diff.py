"""`applygate diff` says what the operator then does, and writes nothing."""

import base64

from applygate.sandbox.plane import ControlPlane
from tests.cli.support import Running, at, cli, from_secret, mset
from tests.support import manifests as m
from tests.support.waiting import until

RERUN = {"applygate.dev/rerun": "OnChange"}
RECREATE = {"applygate.dev/on-immutable": "Recreate"}


def diff(space, *bodies, flags=()):
    return cli("diff", "-f", "-", *at(space), *flags, input=m.text(*bodies))


def headings(done):
    """Each object's name, and what would happen to it."""
    lines = (line.split() for line in done.out.splitlines() if line[:1].islower())
    return {words[2].rpartition("/")[2]: words[0] for words in lines}


def changed(done):
    return [f"{line[0]}{line[1:].strip()}" for line in done.out.splitlines() if line[:1] in ("+", "-")]


def test_what_is_applied_is_the_same(space):
    gate = m.obj(m.API, "WaitGate", "up", spec={"checks": [m.check(m.deployment("web"))]})
    gone = m.job("brief", spec={"ttlSecondsAfterFinished": 0}, notes=RERUN)
    kept = [
        m.deployment("web"),
        m.service("web"),
        m.secret("login", {"a": "b"}),
        m.job("migrate", notes=RERUN),
    ]
    space.ready(space.apply(written := mset(*kept, gate, gone, revision="1")))
    space.gone(gone)
    assert diff(space, written)[:2] == (0, f"ManifestSet {space.name}/app: 6 unchanged\n")

    done = diff(space, mset(*kept, gate, gone, revision="2"))
    assert headings(done) == {"migrate": "rerun", "brief": "create", "up": "change"}
    assert done.code == 1 and "re-armed" in done.out


def test_it_foretells_each_action_and_writes_nothing(space):
    def frozen(value):
        return m.config_map("frozen", {"v": value}, immutable=True, notes=RECREATE)

    never = m.config_map("never", notes={"applygate.dev/prune": "Never"})
    old = [m.config_map("edited", {"mode": "a", "dropped": "x"}), frozen("1"), m.config_map("old"), never]
    space.ready(space.apply(mset(*old)))
    before = {
        each["metadata"]["name"]: each
        for each in space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner")
    }

    new = mset(m.config_map("edited", {"mode": "b"}), frozen("2"), m.config_map("new"))
    done = diff(space, new)
    actions = {"edited": "change", "frozen": "recreate", "new": "create", "old": "prune", "never": "release"}
    assert (done.code, headings(done)) == (1, actions)
    assert changed(done)[:5] == ["-dropped: x", "-mode: a", "+mode: b", '-v: "1"', '+v: "2"']
    assert "applygate.dev/owner" not in done.out and "\x1b" not in done.out
    assert space.list("v1", "ConfigMap", "labelSelector=applygate.dev/owner") == list(before.values())

    space.ready(space.apply(new))
    assert space.get(frozen("2"))["metadata"]["uid"] != before["frozen"]["metadata"]["uid"]
    assert space.get(m.config_map("old")) is None and space.get(never)
    assert diff(space, new).code == 0


def test_a_refusal_names_the_immutable_field(space):
    space.ready(space.apply(mset(m.stateful_set("db"))))
    new = mset(m.stateful_set("db", "app:2", {"app": "myapp"}), m.service("portless", ports=()))
    done = diff(space, new)
    assert (done.code, headings(done)) == (1, {"db": "refused", "portless": "refused"})
    assert 'spec.volumeClaimTemplates[0].metadata.labels.app (live absent, desired "myapp")' in done.out
    assert "spec.ports: Required value" in done.out
    of_db = ["-- image: app:1", "+- image: app:2", "+labels:", "+app: myapp"]
    assert [line for line in changed(done) if line in of_db or line[0] == "-"][:4] == of_db
    assert "terminationMessagePath" not in done.out and "volumeMode" not in done.out
    assert diff(space, new, flags=["--fail-on-refusal"]).code == 2


def test_it_respects_other_owners_and_brakes(space):
    space.ready(space.set("other", m.config_map("theirs")))
    space.ready(space.set("app", m.config_map("braked")))
    space.annotate(m.config_map("braked"), "applygate.dev/suspend", "incident")
    space.apply(m.config_map("by-hand"))
    written = mset(m.config_map("theirs"), m.config_map("braked", {"a": "b"}), m.config_map("by-hand"))
    assert headings(diff(space, written))["by-hand"] == "refused"
    done = diff(space, written, flags=["--adopt"])
    assert headings(done) == {"theirs": "refused", "braked": "held", "by-hand": "change"}
    assert f"ManifestSet {space.name}/other" in done.out and "take it over" in done.out


def test_secrets_are_masked_and_the_changed_key_shows(space):
    def inner(value):
        login = m.secret("inner", {"token": value})
        return m.config_map("holder", {"secret.yaml": m.text(login)})

    space.ready(
        space.apply(
            mset(m.secret("login", {"user": "same-user", "password": "old-pass"}), inner("old-token"))
        )
    )
    login = m.secret("login", {"user": "same-user", "password": "new-pass"})
    done = diff(space, mset(login, inner("new-token"), m.secret("wrong", {"pin": 73915})))
    assert headings(done) == {"login": "change", "holder": "change", "wrong": "refused"}
    assert (
        changed(done)[:2] == ["-password: *** (before)", "+password: *** (after)"]
        and "user: ***\n" in done.out
    )
    for value in ("same-user", "old-pass", "new-pass", "old-token", "new-token", "73915"):
        assert value not in done.out + done.err
        assert base64.b64encode(value.encode()).decode() not in done.out + done.err


def test_text_from_a_secret_source_is_masked_even_as_it_leaves(space):
    source, spec = from_secret(
        "bundle", m.config_map("db", {"url": "old-url"}), m.config_map("x", {"k": "old-k"})
    )
    space.apply(source)
    space.ready(space.apply(mset(**spec)))
    edited = diff(space, mset(**spec), from_secret("bundle", m.config_map("db", {"url": "new-url"}))[0])
    moved = diff(space, mset(m.config_map("db", {"url": "public"})))
    for done in (edited, moved):
        assert headings(done) == {"db": "change", "x": "prune"}
        assert changed(done) == ["-url: *** (before)", "+url: *** (after)"] and "old-" not in done.out


def test_it_checks_with_the_rights_of_the_set_s_account(space):
    role = m.obj("rbac.authorization.k8s.io/v1", "Role", "reader")
    done = diff(space, mset(role))
    assert headings(done) == {"reader": "refused"} and "Forbidden" in done.out
    assert headings(diff(space, mset(role, serviceAccountName=space.account()))) == {"reader": "create"}


def test_a_user_who_may_not_impersonate_gets_a_diff_and_is_told(space):
    config = space.plane.kubeconfig_for(space.plane.token_for(space.name, space.account("ci", "edit", False)))
    done = diff(space, mset(m.config_map("a")), flags=["--kubeconfig", config])
    assert (done.code, headings(done)) == (1, {"a": "create"}) and "you may not impersonate" in done.err


def test_a_namespace_or_kind_that_nothing_provides_is_refused(space):
    bodies = m.config_map("lost", namespace=f"{space.name}-absent"), m.obj(f"{space.group}/v1", "Widget", "w")
    done = diff(space, mset(*bodies, serviceAccountName=space.account()))
    assert headings(done) == {"lost": "refused", "w": "refused"}
    assert "NamespaceNotFound" in done.out and "UnknownKind" in done.out


def test_a_first_install_on_a_cluster_without_applygate():
    gate = m.obj(
        m.API, "WaitGate", "up", namespace="default", spec={"checks": [m.check(m.deployment("web"))]}
    )
    bodies = [m.obj("v1", "Namespace", "apps"), m.crd("example.com"), m.obj("example.com/v1", "Widget", "w")]
    bodies += [m.deployment("web", namespace="apps"), m.config_map("here"), gate]
    with ControlPlane() as bare:
        flags = "--kubeconfig", bare.kubeconfig, "-n", "new"
        done = cli("diff", "-f", "-", *flags, input=m.text(mset(*bodies, serviceAccountName="deployer")))
        assert done.code == 1 and done.out.endswith("6 to create (4 not checked)\n"), done
        assert (
            "cannot be checked until Namespace apps is applied" in done.out and "+ kind: Widget" in done.out
        )
        plain = cli("diff", "-f", "-", *flags[:2], input=m.text(mset(m.config_map("a"))))
        assert plain.out.endswith("1 to create\n") and "applygate is not installed yet" in plain.err
        assert "Is applygate installed?" in cli("status", "mset/app", *flags).err


def test_a_server_that_cannot_answer_is_trouble(space):
    hook = {
        "name": space.group,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": space.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]}
        ],
    }
    webhook = m.obj(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", space.name, webhooks=[hook]
    )
    space.apply(webhook)
    done = until(lambda: (done := diff(space, mset(m.service("web")))).code != 1 and done)
    space.delete(webhook)
    assert done.code == 2 and "failed calling webhook" in done.out and "not whole" in done.err


def test_a_terminal_gets_colours_and_no_other_escape(space, tmp_path):
    space.ready(space.set("app", m.config_map("a", {"v": "\x1b]0;title\x07 \u202e"})))
    (tmp_path / "set.yaml").write_text(m.text(mset(m.config_map("a", {"v": "plain"}))))
    with Running("diff", "-f", tmp_path / "set.yaml", *at(space), terminal=True) as shown:
        assert shown.end() == 1
    assert "\x1b[32m+   v: plain\x1b[0m" in shown.text and "\x1b[31m-" in shown.text
    assert "title" in shown.text and not any(each in shown.text for each in ("\x1b]", "\x07", "\u202e"))


def test_preflight_stops_at_what_diff_shows_as_refused(space):
    written = mset(m.config_map("harmless"), m.service("portless", ports=()), preflight=True)
    assert headings(diff(space, written)) == {"harmless": "create", "portless": "refused"}
    space.reason(space.apply(written), "ApplyFailed", "spec.ports: Required value")
    assert space.get(m.config_map("harmless")) is None


def test_a_prune_is_refused_or_spared_as_the_operator_would(space):
    crd = m.crd(space.group, notes={"applygate.dev/prune": "Always"})
    widget, role = (
        m.obj(f"{space.group}/v1", "Widget", "w"),
        m.obj("rbac.authorization.k8s.io/v1", "Role", "r"),
    )
    account = space.account()
    space.ready(space.apply(mset(crd, widget, role, serviceAccountName=account)))
    in_use = diff(space, mset(widget, role, serviceAccountName=account))
    assert headings(in_use) == {crd["metadata"]["name"]: "release"}
    powerless = diff(space, mset(allowEmpty=True))
    assert headings(powerless)["r"] == "refused" and "cannot be pruned" in powerless.out
