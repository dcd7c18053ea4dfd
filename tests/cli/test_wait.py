"""`applygate wait`."""

import signal

from tests.cli.support import Running, at, cli
from tests.support import manifests as m
from tests.support.space import RBAC
from tests.support.waiting import until


def test_a_log_gets_a_plain_line_for_each_change(space):
    space.set("app", m.deployment("web", "app:running"), m.config_map("later", notes=m.wave(1)))
    with Running("wait", "mset/app", *at(space)) as waiting:
        waiting.expect("Deployment/web: Applied, InProgress")
        space.run_pods("app=web", "ready")
        assert waiting.end() == 0
    assert waiting.text.count("Deployment/web: Applied, Current") == 1 and "\x1b" not in waiting.text
    assert waiting.text.endswith(f"ManifestSet {space.name}/app is Ready: 2 objects applied and healthy\n")


def test_a_terminal_gets_a_table_that_is_redrawn(space):
    space.gate("g", m.check(m.config_map("a"), "create"))
    with Running("wait", "gate/g", *at(space), terminal=True) as waiting:
        waiting.expect("Pending (ObjectNotFound)")
        space.apply(m.config_map("a"))
        assert waiting.end() == 0
    left_on_screen = waiting.text.rpartition("\x1b[2K")[2]
    assert "OBJECT" in left_on_screen and "Met" in left_on_screen and "Pending" not in left_on_screen


def test_stalled_ends_it_with_the_cause(space):
    space.set("app", m.service("web", ports=()), m.deployment("never", "app:running"))
    done = cli("wait", "mset/app", "--timeout=1h", *at(space))
    assert done.code == 1 and "Stalled (ApplyFailed)" in done.err and "spec.ports: Required value" in done.err
    space.gate("g", m.check(m.deployment("never"), "jsonpath={.status.readyReplica}=1"))
    done = cli("wait", "gate/g", *at(space))
    assert done.code == 1 and "Stalled (UnknownField)" in done.err


def test_a_timeout_says_what_it_was_waiting_for(space):
    space.reason(space.gate("g", m.check(m.config_map("absent"), "create")), "ObjectNotFound")
    done = cli("wait", "gate/g", "--timeout=200ms", *at(space))
    assert done.code == 1 and "timed out after 0.2s" in done.err and f"{space.name}/absent" in done.err


def test_an_older_generation_or_request_decides_nothing(alone):
    good = alone.ready(alone.set("good", m.config_map("a")))
    alone.stalled(alone.set("bad", m.service("web", ports=())))
    alone.ready(alone.set("newer", m.config_map("b")))
    assert cli("wait", "mset/good", "--timeout=0", *at(alone)).code == 0
    alone.operator.stop()
    alone.request_again(good)
    alone.set("bad", m.service("web"))
    alone.set("newer", m.config_map("c"))
    for name, unseen in (("good", "the last request"), ("bad", "generation 2"), ("newer", "generation 2")):
        done = cli("wait", f"mset/{name}", "--timeout=0", *at(alone))
        assert done.code == 1 and "timed out" in done.err and f"has not seen {unseen}" in done.err
    alone.operator.start(wait=False)
    assert cli("wait", "mset/bad", "--timeout=1m", *at(alone)).code == 0


def test_an_edit_of_a_source_decides_only_once_the_operator_has_read_it(alone):
    def source(body):
        return alone.apply(m.secret("source", {"all.yaml": m.text(body)}))

    version = source(m.config_map("a"))["metadata"]["resourceVersion"]
    app = alone.ready(alone.set("app", manifestsFrom=[{"kind": "Secret", "name": "source"}]))
    assert app["status"]["observedSources"] == [
        {"kind": "Secret", "name": "source", "resourceVersion": version}
    ]
    alone.annotate(m.secret("source", {}), "note", "starts no release")
    assert cli("wait", "mset/app", "--timeout=1m", *at(alone)).code == 0
    alone.operator.stop()
    source(m.service("web", ports=()))

    rule = {"apiGroups": ["applygate.dev"], "resources": ["manifestsets"], "verbs": ["get"]}
    alone.apply(m.obj(f"{RBAC}/v1", "ClusterRole", alone.name, rules=[rule]))
    viewer = alone.plane.kubeconfig_for(alone.plane.token_for(alone.name, alone.account("v", alone.name)))
    done = cli("wait", "mset/app", "--timeout=0", "--kubeconfig", viewer, "-n", alone.name)
    assert done.code == 0 and "you may not get Secret source" in done.err
    with Running("wait", "mset/app", *at(alone)) as waiting:
        waiting.expect("has not read the last change to Secret source")
        alone.operator.start(wait=False)
        assert waiting.end() == 1 and "spec.ports: Required value" in waiting.text


def test_deletion_and_ctrl_c_end_it(space):
    gate = space.gate("g", m.check(m.config_map("absent"), "create"))
    with Running("wait", "gate/g", *at(space)) as one, Running("wait", "gate/g", *at(space)) as other:
        one.expect("ObjectNotFound")
        other.expect("ObjectNotFound")
        one.process.send_signal(signal.SIGINT)
        assert one.end() == 130 and "Traceback" not in one.text
        space.delete(gate)
        assert other.end() == 1 and "was deleted before it was Ready" in other.text


def test_a_role_for_the_one_name_is_enough_and_a_missing_verb_is_an_error(space):
    space.gate("g", m.check(m.config_map("a"), "create"))

    def flags_for(account, *verbs):
        rule = {"apiGroups": ["applygate.dev"], "resources": ["waitgates"], "resourceNames": ["g"]}
        role = m.obj(f"{RBAC}/v1", "Role", account, rules=[rule | {"verbs": verbs}])
        binding = space.binding(space.account(account, role=None), account)
        binding["roleRef"]["kind"] = "Role"
        space.apply(role)
        space.apply(binding)
        config = space.plane.kubeconfig_for(space.plane.token_for(space.name, account))
        flags = "--kubeconfig", config, "-n", space.name
        until(lambda: cli("status", "gate/g", *flags).code == 0)
        return flags

    done = cli("wait", "gate/g", *flags_for("lister", "get", "list"))
    assert done.code == 2 and "cannot watch" in done.err and "trying again" not in done.err
    with Running("wait", "gate/g", *flags_for("watcher", "get", "list", "watch")) as waiting:
        waiting.expect("ObjectNotFound")
        space.apply(m.config_map("a"))
        assert waiting.end() == 0


def test_it_outlives_a_restart_of_the_api_server(space):
    space.gate("g", m.check(m.config_map("a"), "create"))
    with Running("wait", "gate/g", *at(space)) as waiting:
        waiting.expect("ObjectNotFound")
        space.plane.restart_apiserver()
        space.apply(m.config_map("a"))
        assert waiting.end() == 0
    assert "trying again" in waiting.text


def test_it_ends_when_the_sets_account_may_not_read_a_dependency(space):
    space.ready(space.set("base", m.config_map("base")))
    space.apply(m.obj("v1", "ServiceAccount", "plain"))
    after = [{"kind": "ManifestSet", "name": "base"}]
    space.set("app", m.config_map("c"), serviceAccountName="plain", dependsOn=after)
    done = cli("wait", "mset/app", "--timeout=60s", *at(space))
    assert done.code == 1 and "is Stalled (DependencyNotReady)" in done.err and "Forbidden" in done.err
