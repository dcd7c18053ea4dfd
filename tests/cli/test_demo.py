"""`applygate demo`, installed as users get it: from Git or a wheel, away from the checkout."""

import os
import re
import signal
import socket
import subprocess

import pytest

from applygate.sandbox import programs
from tests.cli import installing
from tests.cli.support import APPLYGATE, Running, environment, kubeconfig

STORY = (
    "ManifestSet default/hello is Ready",
    "$ applygate status mset/cassandra",
    "spec.ports: Required value",
    "ManifestSet default/cassandra is Ready",
    "Pending (ObjectNotFound)",
    "Pending (FieldAbsent)",
    "WaitGate default/database is Ready",
    "ManifestSet default/shop is Ready",
    "is Stalled (Unhealthy): Job default/migrate",
    "shop   example.com/shop:1.4.0",
    "rerun Job default/migrate",
    "ManifestSet default/shop is Ready",
    "is rolled back to revision 1.4.0",
    "shop   example.com/shop:1.4.0",
    "Stalled (RolledBack)",
    "The sandbox is stopped and removed",
)


@pytest.fixture
def demo(tmp_path):
    """Yield a function that starts the demo for a user with a cluster of their own.

    Then check that it left no trace.
    """
    programs.kubernetes()
    home, scratch, started = tmp_path / "home", tmp_path / "scratch", []
    (home / ".kube").mkdir(parents=True)
    scratch.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as own_cluster:
        config = home / ".kube" / "config"
        config.write_text(written := kubeconfig(own_cluster.getsockname()[1]))
        env = environment(
            HOME=home, KUBECONFIG=config, TMPDIR=scratch, XDG_CACHE_HOME=programs.cache().parent
        )

        def start(program, *flags):
            started.append(Running("demo", *flags, program=program, env=env, cwd=home))
            return started[-1]

        yield start
        own_cluster.setblocking(False)
        with pytest.raises(BlockingIOError):
            own_cluster.accept()
    assert started[0].session() == [] and "Traceback" not in started[0].text
    assert list(scratch.iterdir()) == [] and sorted(home.rglob("*")) == [config.parent, config]
    assert config.read_text() == written


def with_demo_extra(program):
    """Add the packages of the `demo` extra to the environment that holds `program`."""
    [site] = program.parent.parent.glob("lib/*/site-packages")
    installing.link(installing.PROJECT["project"]["optional-dependencies"]["demo"], site)
    return program


def test_without_the_extra_it_says_what_to_install_and_other_commands_work(tmp_path):
    program = installing.from_wheel(tmp_path)
    done = subprocess.run([program, "demo"], env=environment(), capture_output=True, text=True)
    assert done.returncode == 2 and "pip install 'applygate[demo]'" in " ".join(done.stderr.split())
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    packed = subprocess.check_output(
        [program, "pack", "app", "-f", "-"], input=manifest, env=environment(), text=True
    )
    assert "kind: ManifestSet" in packed


def test_from_git_it_tells_the_whole_story_and_ends(demo, tmp_path):
    with demo(with_demo_extra(installing.from_git(tmp_path))) as running:
        assert running.end() == 0, running.text
    rest = running.text
    for words in STORY:
        assert words in rest, running.text
        rest = rest.partition(words)[2]


def test_from_a_wheel_it_stays_up_when_asked(demo, tmp_path):
    with demo(with_demo_extra(installing.from_wheel(tmp_path)), "--keep") as running:
        running.expect("Press Ctrl-C to stop", 180)
        advice = re.findall(r"^  (.*)", running.text.rpartition("In another terminal")[2], re.MULTILINE)
        script = " && ".join([*advice, "kubectl applygate status mset/shop"])
        out = subprocess.check_output(script, shell=True, env=environment(), text=True)
        assert "waitgate.applygate.dev/database" in out and "Rollback to revision 1.4.0" in out
        os.killpg(running.process.pid, signal.SIGINT)
        assert running.end() == 0


@pytest.mark.parametrize(
    ("number", "moment"),
    [(signal.SIGINT, "$ applygate wait mset/hello"), (signal.SIGTERM, "$ kubectl apply -f examples/service")],
)
def test_a_signal_in_mid_tour_leaves_nothing_behind(demo, number, moment):
    with demo(APPLYGATE) as running:
        running.expect(moment)
        assert {"etcd", "kube-apiserver"} <= set(running.session())
        running.process.send_signal(number)
        assert running.end() == 128 + number
