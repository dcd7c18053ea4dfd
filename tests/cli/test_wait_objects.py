"""`applygate wait` on any kind. Only the test of sets and gates has an operator."""

import json

import pytest

from tests.cli.support import Running, at, cli
from tests.support import manifests as m
from tests.support.space import RBAC, Space
from tests.support.waiting import until

STATUS = {"type": "object", "properties": {"phase": {"type": "string"}}}


@pytest.fixture
def here(plane):
    return Space(plane)


def wait(space, *arguments, **more):
    return cli("wait", "--timeout=0", *at(space), *arguments, **more)


def flags_of(space, account):
    config = space.plane.kubeconfig_for(space.plane.token_for(space.name, account))
    return "--kubeconfig", config, "-n", space.name


def test_it_waits_for_an_object_and_then_for_its_health(here):
    with Running("wait", "deploy/web", "--timeout=-1s", *at(here)) as waiting:
        waiting.expect("deployment.apps/web: Pending (ObjectNotFound)")
        here.apply(m.deployment("web", "app:running"))
        waiting.expect("0 of 1 replicas ready")
        here.run_pods("app=web", "ready")
        assert waiting.end() == 0
    assert waiting.text.endswith("\ndeployment.apps/web condition met\n") and "\x1b" not in waiting.text


def test_what_cannot_come_ends_it_at_once(here):
    here.apply(m.job("bad", "task:fail"))
    here.apply(m.config_map("a"))
    for arguments, code, words in (
        ("job/bad cm/absent", 1, f"job.batch/bad in {here.name}: "),
        ("job/bad --for=condition=Complete --fail-when=create --fail-when=delete", 1, "failWhen is met"),
        ("deploy/absent --for=jsonpath={.status.readyReplica}=1", 1, "did you mean readyReplicas"),
        ("cm/absent --for=cel=self.data.", 2, "does not compile"),
        ("cm -l a==b==c", 2, "the server refuses the selector"),
        ("deplyo/web", 2, "did you mean deploy?"),
        ("nothing.example.com/a --for=delete", 2, "the server has no kind 'nothing.example.com'"),
    ):
        done = wait(here, *arguments.split(), "--timeout=40s")
        assert (done.code, done.out) == (code, "") and words in done.err and "timed out" not in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "say what to wait for"),
        ("pods", "needs a name"),
        ("pods, --all", "has an empty kind"),
        ("pods --selector=", "it is empty"),
        ("pods svc -l a=b", "join several kinds with commas"),
        ("pod/a --for=Ready", "did you mean condition=Ready"),
        ("pod/a --fail-when=jsonpath={.a", "--fail-when: "),
        ("pod/a --for=delete --for=create", "cannot hold at one time"),
        ("pod/a mset/a --revision 2", "only for mset/NAME and gate/NAME"),
        ("-f - deploy/web", "'deploy/web' is no file"),
        ("-f - -l a=b", "cannot be used with a selector"),
    ],
)
def test_bad_arguments_are_explained_without_a_cluster(arguments, words):
    done = cli("wait", *arguments.split())
    assert done.code == 2 and words in done.err


def test_checks_that_hold_only_in_turn_are_not_met(here):
    here.apply(m.config_map("a", {"one": "on", "two": "off"}))
    both = "--for=jsonpath={.data.one}=on", "--for=jsonpath={.data.two}=on"
    with Running("wait", "cm/a", *both, *at(here), terminal=True) as waiting:
        waiting.expect(".data.two=on: it is")
        here.apply(m.config_map("a", {"one": "off", "two": "on"}))
        waiting.expect(".data.one=on: it is")
        here.apply(m.config_map("a", {"one": "on", "two": "on"}))
        assert waiting.end() == 0
    assert "OBJECT" in waiting.text
    assert waiting.text.rpartition("\x1b[2K")[2].strip() == "configmap/a condition met"


def test_an_empty_selection_meets_only_delete(here):
    here.apply(m.service("web", labels={"app": "web"}))
    assert wait(here, "pods", "--all", "--for=delete") == (0, "", "")
    assert wait(here, "all", "-l", "app=none", "--for=delete") == (0, "", "")
    assert wait(here, "all", "-l", "app=web").out == "service/web condition met\n"
    for arguments in ("pods --all --for=create", "pods,svc -l app=web", "all -l app=none"):
        done = wait(here, *arguments.split())
        assert (done.code, done.out) == (1, "") and "waiting for an object to match" in done.err


def test_namesakes_in_two_namespaces_are_judged_apart(here, plane):
    spaces = sorted([here, Space(plane)], key=lambda each: each.name)
    for modes in (("off", "on"), ("on", "off")):
        for space, mode in zip(spaces, modes, strict=True):
            space.apply(m.config_map("same", {"mode": mode}, labels={"test": here.name}))
        done = wait(
            here, "cm", "-A", "-l", f"test={here.name}", "--for=jsonpath={.data.mode}=on", "-o", "json"
        )
        said = json.loads(done.out)
        assert (done.code, said["outcome"]) == (1, "TimedOut")
        assert [(each["namespace"], each["state"] == "Met") for each in said["objects"]] == [
            (space.name, mode == "on") for space, mode in zip(spaces, modes, strict=True)
        ]


def test_deletion_names_what_it_saw_go(here):
    body = here.apply(m.config_map("a", labels={"app": "old"}))
    with Running(
        "wait", "cm", "-l=app=old", "--for=delete", "-o=json", f"-n={here.name}", *at(here)[:2]
    ) as waiting:
        waiting.expect("it still exists")
        here.delete(body)
        assert waiting.end() == 0
    said = json.loads(waiting.text[waiting.text.index("{") :])
    assert (said["outcome"], [each["name"] for each in said["objects"]]) == ("Met", ["a"])


def test_an_object_is_not_deleted_when_its_version_is_no_longer_served(here, tmp_path):
    definition = m.crd(here.group, versions=("v2", "v1"))
    widget = m.obj(f"{here.group}/v1", "Widget", "w")
    assert cli("apply", "-f", "-", *at(here), input=m.text(definition, widget)).code == 0
    (tmp_path / "widget.yaml").write_text(m.text(widget))
    with Running("wait", "-f", tmp_path, "--for=delete", *at(here)) as waiting:
        waiting.expect("it still exists")
        here.apply(m.crd(here.group, versions=("v2",)))
        waiting.expect("KindNotFound")
        here.delete(definition)
        assert waiting.end() == 0


def test_a_job_that_is_removed_as_it_ends_counts(here):
    job = here.apply(m.job("once", "task:running", spec={"ttlSecondsAfterFinished": 0}))
    with Running("wait", "job/once", "--for=create", "--for=condition=Complete", *at(here)) as waiting:
        waiting.expect("job.batch/once: Pending")
        here.run_pods("app=once", "succeed")
        assert waiting.end(45) == 0
    here.gone(job)


def test_files_name_objects_in_their_own_namespaces(here, plane, tmp_path):
    other = Space(plane)
    bodies = m.config_map("a"), m.config_map("b", namespace=other.name), m.obj("v1", "Namespace", other.name)
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/all.yaml").write_text(m.text(*bodies, bodies[0]))
    here.apply(bodies[0])
    here.apply(m.config_map("b"))
    done = wait(here, "-R", "-f", tmp_path)
    assert done.code == 1 and f"configmap/b in {other.name}: waiting for health: not found" in done.err
    other.apply(bodies[1])
    assert wait(here, "-R", "-f", tmp_path).out.split()[::3] == [
        "configmap/a",
        "configmap/b",
        f"namespace/{other.name}",
    ]

    gone = m.text(m.crd(here.group), m.obj(f"{here.group}/v1", "Widget", "w"))
    assert wait(here, "-f", "-", "--for=delete", input=gone).code == 0
    done = wait(here, "-f", "-", input=m.text(m.obj("apps/v1beta1", "Deployment", "web")))
    assert done.code == 2 and "did you mean apps/v1 Deployment" in done.err


def test_a_secret_is_checked_and_never_shown(here):
    here.apply(m.secret("login", {"password": "hunter2"}))
    right, wrong = "aHVudGVyMg==", "c3dvcmRmaXNo"
    for subject, value, code in (
        ("secret/login", right, 0),
        ("secret --all", right, 0),
        ("secret --all", wrong, 1),
    ):
        check = f"--for=jsonpath={{.data.password}}={value}"
        done = wait(here, *subject.split(), check, "-o", "json", "--timeout=100ms")
        assert done.code == code and "login" in done.out
        assert not any(each in done.out + done.err for each in ("hunter2", right, wrong))


def test_view_in_one_namespace_is_enough_and_a_refusal_comes_at_once(here):
    flags = flags_of(here, here.account("viewer", "view", everywhere=False))
    here.apply(m.deployment("web"))
    here.apply(m.obj("networking.k8s.io/v1", "NetworkPolicy", "web", spec={"podSelector": {}}))
    assert cli("wait", "deploy,netpol", "web", "--timeout=40s", *flags).code == 0
    for arguments in ("secret/a --for=delete", "deploy --all -A"):
        done = cli("wait", *arguments.split(), "--timeout=40s", *flags)
        assert done.code == 2 and "is forbidden" in done.err and "Grant it" in done.err
        assert done.err.count("\n") == 1


def test_get_alone_is_enough_even_for_a_kind_that_is_yet_to_come(here):
    account = here.account("getter", role=None)
    binding = here.binding(account, account)
    binding["roleRef"]["kind"] = "Role"
    here.apply(
        m.obj(
            f"{RBAC}/v1",
            "Role",
            account,
            rules=[{"apiGroups": [here.group], "resources": ["widgets"], "verbs": ["get"]}],
        )
    )
    here.apply(binding)
    until(lambda: here.may(f"system:serviceaccount:{here.name}:{account}", "get", here.group, "widgets"))
    crd = m.crd(here.group, schema={"type": "object", "properties": {"status": STATUS}})
    widget, command = (
        m.obj(f"{here.group}/v1", "Widget", "w"),
        ("wait", f"widgets.{here.group}/w", *flags_of(here, account)),
    )
    with Running(*command) as waiting, Running(*command, "--for=jsonpath={.status.phaze}=Up") as misspelt:
        waiting.expect("waiting for its CRD")
        misspelt.expect("waiting for its CRD")
        here.apply(crd)
        here.apply(widget)
        waiting.expect("its controller has not written a status yet")
        here.apply(widget | {"status": {"phase": "Running"}})
        assert waiting.end() == 0
        assert misspelt.end(45) == 1 and "did you mean phase" in misspelt.text
    here.apply(widget | {"status": {"phase": "Inscrutable"}})
    done = cli(*command, "--timeout=0")
    assert done.code == 0 and done.err.startswith("warning: ") and "not judged" in done.err
    here.delete(crd)


def test_sets_and_gates_go_with_other_kinds_selectors_and_checks(space):
    space.set("app", m.config_map("a"))
    space.gate("g", m.check(m.config_map("a"), "create"))
    done = wait(space, "mset/app", "gates/g", "cm/a", "--timeout=40s")
    assert done.out.split()[::3] == [
        "manifestset.applygate.dev/app",
        "waitgate.applygate.dev/g",
        "configmap/a",
    ]
    assert wait(space, "gate/g", "--for=jsonpath={.status.phase}=Open").code == 0
    space.stalled(space.set("bad", m.service("web", ports=())))
    for arguments in ("mset --all", "mset/app mset/bad"):
        done = wait(space, *arguments.split(), "-o", "json", "--timeout=40s")
        said = json.loads(done.out)
        assert (done.code, said["outcome"]) == (1, "Failed") and "spec.ports: Required value" in done.err
        assert [(each["name"], each["state"]) for each in said["objects"]] == [
            ("app", "Met"),
            ("bad", "Failed"),
        ]
