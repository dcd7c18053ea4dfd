"""The screen of a failing release: its cause, and the end of the container's log."""

import json

from applygate.sandbox import logs
from tests.cli.support import Running, at, cli
from tests.support import manifests as m
from tests.support.waiting import until

LOG = "too early\npassword is hunter2-hunter2\n::error::\x1b[2Jfatal: no queue"
LOGIN = m.secret("login", {"password": "hunter2-hunter2"})


def logging(body):
    template = body["spec"]["template"]
    template["metadata"]["annotations"] = {logs.ANNOTATION: LOG}
    template["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "login"}}]
    return body


def test_a_crash_loop_fails_early_and_shows_one_masked_log(space):
    space.apply(LOGIN)
    web = logging(m.deployment("web", "app:crashloop", replicas=3))
    done = cli(
        "apply", *at(space), "-f", "-", "--logs", 2, "-o", "json", "--timeout", "1m", input=m.text(web)
    )
    assert (done.code, json.loads(done.out)["reason"]) == (1, "Unhealthy")
    shown = [line for line in done.err.splitlines() if line.startswith("  | ")]
    assert shown == ["  | password is ***", r"  | ::error::\x1b[2Jfatal: no queue"]

    silent = cli("wait", *at(space), "deploy", "--all", "--logs", 0, "--timeout", "1m")
    assert silent.code == 1 and "CrashLoopBackOff" in silent.err
    assert "no queue" not in silent.err and "timed out" not in silent.err

    viewer = space.plane.kubeconfig_for(space.plane.token_for(space.name, space.account("viewer", "view")))
    done = cli("wait", "--kubeconfig", viewer, "-n", space.name, "deploy/web", "--timeout", "1m")
    assert "you may not read it: Secret login" in done.err and "no queue" in done.err


def test_the_log_of_a_sets_job_stays_out_of_its_status_and_events(space):
    space.apply(LOGIN)
    app = space.set("app", logging(m.job("migrate", "task:fail")))
    done = cli("wait", *at(space), "mset/app", "--timeout", "1m")
    assert done.code == 1 and done.err.count("no queue") == 1
    assert done.err.splitlines()[-1].startswith("error: ")
    assert "no queue" not in json.dumps([space.get(app)["status"], space.events(), done.out])


def test_a_rollback_to_a_release_that_now_crashes_shows_its_log(space):
    space.apply(LOGIN)
    first = logging(m.deployment("web", "app:running"))
    first["spec"]["template"]["metadata"]["labels"] = {"app": "web", "release": "first"}
    app = space.set("app", first)
    space.run_pods("release=first", "ready")
    space.ready(app)
    space.ready(space.set("app", m.deployment("web", "app:2")))
    until(lambda: not space.list("v1", "Pod", "labelSelector=release=first"))
    with Running("rollback", *at(space), "mset/app", "--timeout", "1m") as rolling:
        space.run_pods("release=first", "crashloop")
        assert rolling.end() == 1
    assert rolling.text.count("  | password is ***") == 1 and "hunter2" not in rolling.text
    assert "failed (Unhealthy)" in rolling.text.splitlines()[-1]


def test_a_passing_crash_shows_its_log_on_a_terminal_and_fails_nothing(space):
    space.apply(logging(m.deployment("web", "app:crash")))
    arguments = "wait", *at(space), "deploy/web", "--for=condition=Available"
    with Running(*arguments, terminal=True) as waiting:
        waiting.expect("no queue")
        waiting.expect("CrashLoopBackOff")
        space.run_pods("app=web", "ready")
        assert waiting.end() == 0


def test_a_stuck_crd_names_what_holds_it(space):
    crd = space.apply(m.crd(space.group))
    widget = m.obj(f"{space.group}/v1", "Widget", "blocker")
    widget["metadata"]["finalizers"] = ["example.com/keep"]
    space.apply(widget)
    space.delete(crd)
    with Running("wait", *at(space), f"crd/{crd['metadata']['name']}", "--for=delete") as waiting:
        waiting.expect("blocker (held by example.com/keep)")
        space.patch(widget, {"metadata": {"finalizers": None}})
    until(lambda: space.get(crd) is None)
