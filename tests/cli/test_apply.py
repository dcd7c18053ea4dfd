"""`applygate apply` and `diff` of plain manifests, with no --set."""

import pytest

from applygate.sandbox.plane import ControlPlane
from tests.cli.applying import OWNER, applied, apply, as_account, as_json, started, uid
from tests.cli.support import at, cli, row
from tests.support import manifests as m
from tests.support.space import RBAC, Space
from tests.support.waiting import until

CANARY = "c4nary-s3cret-value"
JSON = ("-o", "json")


def test_it_applies_in_waves_waits_for_health_and_marks_nothing(space):
    bodies = m.config_map("late", notes=m.wave(1)), m.deployment("web"), m.secret("login", {"word": CANARY})
    done = applied(space, *bodies)
    lines = done.out.splitlines()
    assert lines[-1] == "The release is Ready: 3 objects applied and healthy"
    order = [
        next(at for at, line in enumerate(lines) if words in line)
        for words in ("web: Created, Current", "late:")
    ]
    assert order == sorted(order)
    assert done.err == ""
    assert space.get(bodies[1])["status"]["readyReplicas"] == 1
    for body in bodies:
        live = space.get(body)["metadata"]
        assert OWNER not in live.get("labels", {}) and "applygate.dev/set" not in live.get("annotations", {})
    assert [each["metadata"]["name"] for each in space.list("v1", "Secret")] == ["login"]

    versions = [space.get(body)["metadata"]["resourceVersion"] for body in (bodies[0], bodies[2])]
    applied(space, bodies[0], bodies[2])
    assert versions == [space.get(body)["metadata"]["resourceVersion"] for body in (bodies[0], bodies[2])]
    assert space.get(bodies[1])


def test_every_refusal_stays_to_the_end_and_names_its_field(space):
    web, sealed = m.deployment("web"), m.secret("sealed", {"word": CANARY}, immutable=True)
    applied(space, web, sealed, flags=["--no-wait"])
    web["spec"]["selector"]["matchLabels"] = web["spec"]["template"]["metadata"]["labels"] = {"app": "new"}
    sealed["stringData"]["word"] += "2"
    bodies = (
        m.service("db", ports=()),
        web,
        sealed,
        m.config_map("fine"),
        m.config_map("late", notes=m.wave(1)),
    )
    done = apply(space, *bodies)
    table = done.out.partition("\n\n")[2]
    assert done.code == 1
    assert row(table, "Service/db")[1:3] == ["0", "Failed"] and "spec.ports: Required value" in table
    assert 'spec.selector.matchLabels.app (live "web", desired "new")' in table
    assert "stringData.word" in table and CANARY not in done.out + done.err
    assert row(table, "ConfigMap/fine")[2] == "Created" and row(table, "ConfigMap/late")[2] == "Skipped"
    assert "not found" not in done.out and space.get(bodies[-1]) is None

    summary = as_json(apply(space, *bodies, flags=JSON))
    assert (summary["ready"], summary["succeeded"], summary["reason"]) == (False, False, "ApplyFailed")
    assert summary["objects"]["web"]["apply"]["fields"][0]["path"] == "spec.selector.matchLabels.app"


def test_it_ends_on_a_failed_job_a_misspelt_kind_and_a_timeout(space):
    failed = as_json(apply(space, m.job("migrate", "task:fail"), flags=JSON))
    assert (failed["reason"], failed["objects"]["migrate"]["health"]["state"]) == ("Unhealthy", "Failed")
    misspelt = apply(space, m.obj("apps/v1", "Deploymnet", "web"))
    assert misspelt.code == 1 and "Failed (UnknownKind)" in misspelt.out
    slow = apply(space, m.deployment("slow", "app:running"), flags=["--timeout", "5s"])
    assert slow.code == 1 and "(TimedOut): after 5s: Deployment" in slow.err


def test_a_timeout_of_zero_still_applies_and_a_negative_one_is_no_limit(space):
    web = m.deployment("web", "app:running")
    assert apply(space, web, flags=["--timeout=0"]).code == 1 and space.get(web)
    applied(space, m.deployment("web"), flags=["--timeout=-1s"])


def test_it_says_what_it_did_to_each_object_and_why_it_failed(space):
    same, flags = m.config_map("same"), ("--set", "app")
    applied(space, same, m.config_map("edited"), m.config_map("old"), flags=flags)
    later = same, m.config_map("edited", {"mode": "other"}), m.config_map("new")
    found = as_json(applied(space, *later, flags=[*flags, *JSON]))["objects"]
    actions = {name: each["action"] for name, each in found.items()}
    assert actions == {"same": "unchanged", "edited": "changed", "new": "created", "old": "pruned"}
    for output in ((), JSON):
        done = apply(space, same, m.service("web", ports=()), flags=[*flags, *output])
        assert done.code == 1 and done.err.startswith("error: ") and "spec.ports" in done.err
        assert output or row(done.out, "ConfigMap/same")[1] == "Unchanged"


def test_no_wait_does_not_say_ready(space):
    web = m.deployment("web", "app:running")
    done = applied(space, web, flags=["--no-wait"])
    assert done.out.endswith("The release: 1 object applied; health was not waited for\n")
    summary = as_json(applied(space, web, flags=["--no-wait", *JSON]))
    assert (summary["succeeded"], summary["ready"]) == (True, False)
    assert "health" not in summary["objects"]["web"]
    applied(space, web, flags=["--no-wait", "--set", "app", "--adopt"])
    assert "is not Ready" in cli("status", "--set", "app", *at(space)).out


def test_no_wait_runs_a_post_hook_before_the_app_is_ready_and_waits_for_the_hook(space):
    web, old = m.deployment("web", "app:running"), m.config_map("old")
    flags = "--no-wait", "--set", "app"
    after = m.hook("post-install,post-upgrade")
    schema = m.job("schema", notes=after)
    applied(space, web, old, schema, flags=flags)
    assert space.get(schema)["status"]["succeeded"] == 1
    done = apply(space, web, m.job("schema", "task:fail", notes=after), flags=flags)
    assert done.code == 1 and "Job/schema" in done.out and space.get(old)


def test_a_hook_gets_its_missing_config_and_an_existing_one_is_not_updated_early(space):
    def release(image, mode):
        migrate = m.job("migrate", image, notes=m.hook("pre-install,pre-upgrade"))
        migrate["spec"]["template"]["spec"] |= {
            "serviceAccountName": "app",
            "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
        }
        bodies = m.obj("v1", "ServiceAccount", "app"), m.config_map("settings", {"mode": mode})
        done = apply(space, migrate, *bodies, m.service("web"), flags=["--set", "app"])
        return done.code, space.get(bodies[1])["data"]["mode"]

    assert release("task:fail", "wrong") == (1, "wrong")
    assert release("task:succeed", "right") == (0, "right")
    assert release("task:fail", "next") == (1, "right")


def test_hooks_run_each_time_and_install_hooks_only_at_first(space):
    seed, migrate = m.job("seed", notes=m.hook("post-install")), m.job("migrate", notes=m.hook("pre-upgrade"))
    runs = []
    for _ in range(3):
        applied(space, seed, migrate, m.config_map("app"))
        runs.append((uid(space, seed), space.get(migrate) and uid(space, migrate)))
    seeds, migrations = zip(*runs, strict=True)
    assert len(set(seeds)) == 1
    assert migrations[0] is None and len(set(migrations)) == 3


def test_it_refuses_what_a_set_has_marked_and_recreates_only_what_it_has_applied(space):
    space.ready(space.set("app", m.config_map("held")))
    space.apply(m.config_map("stray", labels={OWNER: "0" * 32}))
    recreate = {"applygate.dev/on-immutable": "Recreate"}
    space.apply(m.config_map("theirs", immutable=True))
    applied(space, m.config_map("mine", immutable=True))
    before = uid(space, m.config_map("theirs")), uid(space, m.config_map("mine"))
    bodies = [
        m.config_map(name, {"mode": "new"}, notes=recreate) for name in ("held", "stray", "theirs", "mine")
    ]
    said = {
        name: each["apply"] for name, each in as_json(apply(space, *bodies, flags=JSON))["objects"].items()
    }
    assert f"belongs to ManifestSet {space.name}/app" in said["held"]["message"]
    assert (said["stray"]["reason"], said["theirs"]["reason"]) == ("OwnedByOther", "Immutable")
    assert [space.get(body)["data"]["mode"] for body in bodies] == ["live", "live", "live", "new"]
    assert (uid(space, bodies[2]) == before[0]) and uid(space, bodies[3]) != before[1]


def test_it_needs_no_list_and_no_watch(space):
    rules = [
        {
            "apiGroups": ["", "apps", "batch"],
            "resources": ["*"],
            "verbs": ["get", "create", "patch", "delete"],
        }
    ]
    space.apply(m.obj(f"{RBAC}/v1", "ClusterRole", space.name, rules=rules))
    where = as_account(space, role=space.name)
    bodies = m.job("check", notes=m.hook("post-install")), m.deployment("web"), m.config_map("old")
    applied(space, *bodies, flags=["--set", "app"], where=where)
    assert space.get(bodies[0])["status"]["succeeded"] == 1
    space.patch(bodies[1], {"spec": {"replicas": 0}})
    applied(space, *bodies[:2], flags=["--set", "app"], where=where)
    assert space.get(bodies[1])["status"]["readyReplicas"] == 1 and space.get(bodies[2]) is None

    # Nor may this account read ManifestSets, so it goes by their marks.
    space.ready(space.set("theirs", bodies[2]))
    refused = apply(space, bodies[2], flags=["--set", "theirs"], where=where)
    assert refused.code == 2 and "A ManifestSet of that name may hold it" in refused.err


def test_a_terminal_gets_a_table_that_keeps_the_refusal(space, tmp_path):
    with started(space, tmp_path, m.service("db", ports=()), m.config_map("fine"), terminal=True) as running:
        assert running.end() == 1
    last = running.text[running.text.rindex("OBJECT") :]
    assert "Failed (Invalid)" in last and "ConfigMap/fine" in last and "Stalled" in last


def test_diff_shows_what_apply_does(space):
    def diff(*bodies, flags=()):
        return cli("diff", "-f", "-", *flags, *at(space), input=m.text(*bodies))

    first = m.config_map("settings"), m.secret("login", {"word": CANARY}), m.config_map("old")
    new = diff(*first)
    assert new.code == 1 and "+   mode: live" in new.out and CANARY not in new.out
    assert new.out.endswith("The release: 3 to create\n") and "applygate" not in new.out
    applied(space, *first)
    assert diff(*first)[:2] == (0, "The release: 3 unchanged\n")

    applied(space, *first, flags=["--set", "app", "--adopt"])
    second = m.config_map("settings", {"mode": "test"}), first[1], m.service("db", ports=())
    lines = diff(*second, flags=["--set", "app", "--summary"]).out.splitlines()
    assert [line.split()[0] for line in lines] == ["change", "prune", "refused", "Invalid:", "Set"]
    assert lines[-1] == f"Set {space.name}/app: 1 to change, 1 to prune, 1 refused, 1 unchanged"
    assert "belongs to the set" in diff(first[0]).out


@pytest.mark.external
def test_a_person_with_edit_needs_none_of_our_crds():
    with ControlPlane() as plane:
        space = Space(plane)
        until(lambda: space.get(m.obj(f"{RBAC}/v1", "ClusterRole", "edit")).get("rules"))
        gadgets = m.crd(space.group, "Gadget")
        gadget = m.obj(f"{space.group}/v1", "Gadget", "one", status={"phase": "Ready"})
        rule = {"apiGroups": [space.group], "resources": ["gadgets"], "verbs": ["*"]}
        aggregated = {f"{RBAC}/aggregate-to-edit": "true"}
        applied(
            space,
            gadget,
            gadgets,
            m.obj(f"{RBAC}/v1", "ClusterRole", "gadgets", labels=aggregated, rules=[rule]),
        )
        where, flags = as_account(space), ["--set", "app"]
        until(lambda: space.may(f"system:serviceaccount:{space.name}:person", "get", space.group, "gadgets"))

        bodies = m.deployment("web"), gadget, m.config_map("old")
        applied(space, *bodies, flags=[*flags, "--adopt"], where=where)
        assert "1 to prune" in cli("diff", "-f", "-", *flags, *where, input=m.text(*bodies[:2])).out
        assert "ConfigMap/old: Pruned" in applied(space, *bodies[:2], flags=flags, where=where).out
        assert cli("status", *flags, *where).out.startswith(f"Set {space.name}/app is Ready")
        refused = apply(space, m.obj("v1", "Namespace", "other"), where=where)
        assert refused.code == 1 and "Failed (Forbidden)" in refused.out
        assert cli("delete", *flags, *where).code == 0
        assert not any(map(space.get, bodies)) and space.list("v1", "Secret") == []
