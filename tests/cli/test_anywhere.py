"""The command line where POSIX is missing, what it imports to start, and completion in a real shell."""

import subprocess
import sys

import pytest

from tests.cli.support import APPLYGATE, cli, environment, mset
from tests.support import manifests as m

# Python runs this first, in workers too. The standard library has chosen its own ways by then.
WITHOUT_POSIX = """
import asyncio, os, signal, subprocess, sys
for name in "fcntl grp pty pwd readline resource syslog termios tty uvloop".split():
    sys.modules[name] = None
for name in "SIGALRM SIGHUP SIGPIPE SIGQUIT SIGUSR1 SIGWINCH ITIMER_REAL alarm pause pthread_sigmask".split():
    delattr(signal, name)
del signal.setitimer, os.chown, os.fork, os.getuid, os.killpg, os.setsid
"""
IMPORT_ALL = """
import importlib, pkgutil, applygate.cli
for each in pkgutil.walk_packages(applygate.cli.__path__, "applygate.cli."):
    print(importlib.import_module(each.name).__name__)
"""
OVERRUN = """
import asyncio, re
from applygate.workers import pool
async def main():
    workers = pool.Pool(1, 1 << 30)
    print(await workers.run(pow, 2, 5, timeout=0.2))
    try:
        await workers.run(re.fullmatch, "(a+)+b", "a" * 99, timeout=0.2)
    except pool.Exceeded as error:
        print(error)
    await workers.close()
asyncio.run(main())
"""


@pytest.fixture
def without_posix(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_POSIX)

    def python(*arguments, input=None):
        env = environment(PYTHONPATH=tmp_path)
        done = subprocess.run(
            [sys.executable, *arguments], input=input, env=env, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return python


def test_every_command_imports_without_posix(without_posix):
    assert {"applygate.cli.run", "applygate.cli.demo.tour"} < set(without_posix("-c", IMPORT_ALL).split())


def test_a_worker_renders_without_posix(without_posix):
    patch = {"target": {"kind": "ConfigMap"}, "patch": "[{op: add, path: /data/added, value: here}]"}
    written = m.text(mset(manifestsYaml=m.text(m.config_map("c")), patches=[patch]))
    assert "added: here" in without_posix("-m", "applygate", "render", "--offline", "-f-", input=written)


def test_a_worker_keeps_its_time_limit_without_posix(without_posix):
    assert without_posix("-c", OVERRUN) == "32\nexceeded the time limit of 0.2 s\n"


@pytest.mark.parametrize("command", ["run", "demo"])
def test_what_windows_cannot_do_is_said(command, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    done = cli(command)
    assert done.code == 2 and "Linux" in done.err


def test_status_imports_nothing_slow(space):
    space.set("app", m.config_map("c"))
    command = [sys.executable, "-X", "importtime", "-m", "applygate", "status", "mset/app", "-n", space.name]
    env = environment(KUBECONFIG=space.plane.kubeconfig)
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "h11" in imported and not imported & {"aiohttp", "cryptography", "kopf", "pydantic", "rich"}


def test_bash_completes_commands_flags_and_their_values():
    script = """
    source <(applygate completion bash)
    function=$(complete -p applygate | grep -o '_[a-z_]*')
    tab() { COMP_WORDS=(applygate "$@") COMP_CWORD=$#; $function applygate; echo "${COMPREPLY[@]}"; }
    tab sta; tab status --wa; tab status -o j
    """
    env = environment(PATH=f"{APPLYGATE.parent}:/usr/bin:/bin")
    assert subprocess.check_output(["bash", "-ec", script], env=env, text=True) == "status\n--watch\njson\n"


def test_kubectl_completes_the_plugin(plane):
    env = plane.env | {"PATH": f"{APPLYGATE.parent}:{plane.env['PATH']}"}
    command = [plane.bin / "kubectl", "__complete", "applygate", "status", "--wa"]
    assert subprocess.check_output(command, env=env, text=True).split() == ["--watch", ":0"]
