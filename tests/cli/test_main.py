"""What every command has in common."""

import json
import socket
import subprocess
import sys
import tomllib

import pytest

from tests.cli.support import APPLYGATE, ROOT, cli, environment, kubeconfig, mset
from tests.support import manifests as m

COMMANDS = ("run", "demo", "pack", "render", "diff", "status", "wait", "history", "rollback")
HEAVY = {"aiohttp", "asyncio", "cryptography", "kopf", "pydantic", "rattler", "rich", "yaml"}


def run(*command, **options):
    return subprocess.run(command, env=environment(), capture_output=True, text=True, **options)


@pytest.fixture
def unreachable(tmp_path):
    """A kubeconfig for a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        (tmp_path / "config").write_text(kubeconfig(held.getsockname()[1]))
        yield tmp_path / "config"


@pytest.mark.parametrize("command", [(), *((each,) for each in COMMANDS)])
def test_help_imports_nothing_heavy(command):
    done = run(sys.executable, "-X", "importtime", "-m", "applygate", *command, "--help")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0 and done.stdout.startswith("Usage: applygate")
    assert "typer" in imported and not imported & HEAVY


def test_the_operator_does_not_load_the_demo_s_client():
    done = run(sys.executable, "-X", "importtime", "-m", "applygate", "run")
    assert " kopf\n" in done.stderr and " kubernetes.config\n" not in done.stderr


def test_the_version_is_the_package_s():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version").out == f"applygate {version}\n"


def test_kubectl_finds_the_plugin(plane):
    env = plane.env | {"PATH": f"{APPLYGATE.parent}:{plane.env['PATH']}"}
    out = subprocess.check_output([plane.bin / "kubectl", "applygate", "--help"], env=env, text=True)
    assert out.startswith("Usage: kubectl applygate") and all(f"\n  {each} " in out for each in COMMANDS)


def test_kubectl_s_flags_may_come_before_the_command():
    done = run(
        APPLYGATE, "-n", "shop", "render", "--offline", "-f", "-", input=m.text(mset(m.config_map("a")))
    )
    assert "namespace: shop" in done.stdout


def test_the_context_gives_the_namespace(space, tmp_path):
    config = json.loads(space.plane.kubeconfig.read_text())
    there = config["contexts"][0]["context"] | {"namespace": space.name}
    config["contexts"].append({"name": "there", "context": there})
    (tmp_path / "config").write_text(json.dumps(config))
    space.set("only-there", m.config_map("a"))
    status = "status", "mset", "only-there", "--kubeconfig", tmp_path / "config"
    assert cli(*status, "--context", "there").code == 0
    assert cli(*status) == (2, "", "error: there is no ManifestSet only-there in the namespace default\n")


@pytest.mark.parametrize("command", ["status mset/a", "wait gate/a", "diff -f -", "render -f -"])
def test_trouble_with_the_cluster_is_one_line(command, unreachable, tmp_path):
    (tmp_path / "garbage").write_text("{ not: [yaml")
    (tmp_path / "text").write_text("just text")
    for flags, words in (
        (["--kubeconfig", unreachable], "cannot connect to 127.0.0.1:"),
        (["--kubeconfig", unreachable, "--context", "nope"], "nope"),
        (["--kubeconfig", tmp_path / "absent"], "there is no kubeconfig at"),
        (["--kubeconfig", tmp_path / "garbage"], "cannot load cluster credentials"),
        (["--kubeconfig", tmp_path / "text"], "cannot load cluster credentials"),
    ):
        done = cli(*command.split(), *flags, input=m.text(mset(m.config_map("a"))))
        assert (done.code, done.out) == (2, "")
        assert done.err.startswith("error: ") and words in done.err and done.err.count("\n") == 1


def test_refused_credentials_are_named_as_such(installed):
    done = cli("status", "mset/a", "--kubeconfig", installed.kubeconfig_for("not-a-token"))
    assert done.code == 2 and "does not accept these credentials" in done.err


@pytest.mark.parametrize("command", ["pack app", "render", "diff"])
def test_a_missing_file_is_one_line(command, tmp_path):
    done = cli(*command.split(), "-f", tmp_path / "absent.yaml")
    assert done == (2, "", f"error: {tmp_path}/absent.yaml: No such file or directory\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("status pod/a", "is not mset/NAME or gate/NAME"),
        ("status mset", "is not mset/NAME or gate/NAME"),
        ("wait mset/a b", "is not mset/NAME or gate/NAME"),
        ("rollback gate/a", "only a set has releases"),
        ("wait mset/a --timeout soon", "is not a duration"),
        ("demo --kubernetes latest", "is not a Kubernetes version"),
    ],
)
def test_a_bad_argument_is_explained(arguments, words):
    done = run(APPLYGATE, *arguments.split())
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    (tmp_path / "set.yaml").write_text(m.text(mset(m.config_map("big", {"text": "line\n" * 50_000}))))
    command = [APPLYGATE, "render", "--offline", "-f", tmp_path / "set.yaml"]
    with subprocess.Popen(
        command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
