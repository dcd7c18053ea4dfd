"""`rollback`, `history`, the overview and root causes, with the real operator."""

import json

from applygate.sandbox import commands
from tests.cli.support import at, cli, mset, row
from tests.support import manifests as m
from tests.support.space import message
from tests.support.waiting import until


def after(name, **more):
    return {"dependsOn": [{"kind": "ManifestSet", "name": name, **more}]}


def run(space, *words, **options):
    done = cli(*words, *at(space), **options)
    print("$", *words, f"\n{done.out}{done.err}")
    return done


def test_back_to_the_last_good_release_and_forward_again(space):
    app = space.ready(space.set("app", m.config_map("c", {"v": "1"}), revision="one"))
    assert "nothing to go back to" in run(space, "rollback", "mset/app").err
    space.ready(space.set("app", m.config_map("c", {"v": "2"}), revision="two"))
    assert run(space, "rollback", "mset/app", "--timeout=1m").code == 0
    assert space.get(m.config_map("c"))["data"] == {"v": "1"} and space.get(app)["spec"]["revision"] == "two"
    assert not any(
        each["manager"].startswith("kubectl") for each in space.get(app)["metadata"]["managedFields"]
    )
    assert run(space, "wait", "mset/app").code == 1
    assert "Rollback to revision one" in run(space, "status", "mset/app").out
    assert "is rolled back" in run(space, "diff", "-f", "-", input=m.text(mset(m.config_map("c")))).err
    assert row(run(space, "history", "mset/app").out, "one")[-3:] == ["Succeeded", "yes", "yes"]
    assert run(space, "rollback", "mset/app", "--to=two", "--timeout=1m").code == 0
    assert space.get(m.config_map("c"))["data"] == {"v": "2"}
    until(lambda: any(each["message"].startswith("revision two") for each in space.events("Succeeded")))

    space.stalled(space.set("app", m.service("web", ports=()), revision="bad"))
    assert "never succeeded" in run(space, "rollback", "mset/app", "--to=bad").err
    assert "rolled back to revision one" in run(space, "rollback", "mset/app", "--timeout=1m").out
    assert "Required value" in run(space, "history", "mset/app").out
    space.annotate(app, "applygate.dev/suspend", "why")
    assert "is suspended" in run(space, "rollback", "mset/app").err


def test_a_chain_has_one_root_cause_which_stays_current(space):
    base = space.set("s0", m.service("web", ports=()))
    *_, top = [space.set(f"s{n}", m.config_map(f"c{n}"), **after(f"s{n - 1}")) for n in (1, 2, 3)]
    space.reason(top, "DependencyNotReady", "Required value")
    done = run(space, "wait", "mset/s3", "mset/s2", "--timeout=1m")
    assert done.code == 1 and "/s0: it is Stalled" in done.err
    [root] = json.loads(cli("status", "-o", "json", *at(space)).out)["rootCauses"]
    assert (root["name"], [each["name"] for each in root["waiting"]]) == ("s0", ["s1", "s2", "s3"])
    assert run(space, "status").out.startswith("1 root cause, 3 waiting")
    assert "\nRoot cause: " in run(space, "status", "mset/s3").out
    space.stalled(space.set("s0", manifestsYaml="{"))
    space.reason(top, "DependencyNotReady", "RenderFailed")
    space.set("s0", m.service("web"))
    assert run(space, "wait", "mset", "s1", "s3", "--timeout=1m").code == 0
    space.delete(base)
    until(
        lambda: {each["involvedObject"]["name"] for each in space.events("DependencyDeleted")} == {"s0", "s1"}
    )
    space.gone(base)
    assert "does not exist: mset/s0" in run(space, "status").out


def test_a_tenant_learns_the_root_cause_only_once_it_may_read_it(space):
    space.set("hidden", m.service("web", ports=()))
    space.set("middle", m.config_map("a"), **after("hidden"))

    def grant(*names):
        rule = {"apiGroups": ["applygate.dev"], "resources": ["manifestsets"], "verbs": ["get"]}
        space.apply(
            m.obj("rbac.authorization.k8s.io/v1", "Role", "r", rules=[rule | {"resourceNames": names}])
        )

    grant("middle")
    binding = space.binding(space.account("tenant", role=None), "r")
    binding["roleRef"]["kind"] = "Role"
    space.apply(binding)
    top = space.set("top", m.config_map("b"), serviceAccountName="tenant", **after("middle"))
    assert "Required value" not in message(space.reason(top, "DependencyNotReady", "it may not be read"))
    grant("middle", "hidden")  # nothing polls for this: only the change of rights can tell
    space.reason(top, "DependencyNotReady", "Required value")


def test_what_changed_who_went_back_and_holding_the_set(space):
    def ship(tag, *more):
        return space.ready(space.set("app", m.deployment("web", f"app:{tag}"), *more, revision=tag))

    ship("one", m.secret("login", {"key": "first-value"}))
    app = ship("two", m.secret("login", {"key": "second-value"}), m.config_map("new"))
    changed = run(space, "history", "mset/app", "--release=2").out
    assert "app:one -> app:two" in changed and "ConfigMap" in changed and "-value" not in changed
    preview = run(space, "rollback", "mset/app", "--dry-run")
    assert "app:two -> app:one" in preview.out and "login" in preview.out
    assert "annotations" not in space.get(app)["metadata"]

    assert run(space, "rollback", "mset/app", "--change-cause=It crashes", "--timeout=1m").code == 0
    entry = space.get(app)["status"]["history"][0]
    assert (entry["rolledBackBy"], entry["rollbackCause"]) == (commands.ADMIN, "It crashes")
    assert run(space, "suspend", "mset/app").code == 0
    assert "is suspended" in run(space, "rollback", "mset/app", "--to=2").err
    assert run(space, "resume", "mset/app").code == run(space, "retry", "mset/app").code == 0
    space.ready(app)
    assert space.get(m.config_map("new"))
