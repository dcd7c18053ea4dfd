"""Running the command: in this process where that shows the same, and as a process where it does not."""

import contextlib
import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
import threading
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from applygate.cli.main import app
from applygate.sandbox import programs
from tests.support import manifests as m
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
APPLYGATE = Path(sys.executable).with_name("applygate")
# No cluster, and nothing that changes the output or sends a request elsewhere.
_UNSET = ("NO_COLOR", "FORCE_COLOR", "KUBERNETES_SERVICE_HOST", "PYTHONPATH")
_SET = {"KUBECONFIG": "/nonexistent/kubeconfig", "TERM": "xterm"}


class Done(NamedTuple):
    code: int
    out: str
    err: str


def environment(**more):
    kept = {k: v for k, v in os.environ.items() if k not in _UNSET and not k.lower().endswith("_proxy")}
    return kept | _SET | {name: str(value) for name, value in more.items()}


def cli(*arguments, input=None):
    env = dict.fromkeys(os.environ) | environment()
    result = CliRunner().invoke(app, list(map(str, arguments)), input, env, catch_exceptions=False)
    return Done(result.exit_code, result.stdout, result.stderr)


def at(space):
    return "--kubeconfig", space.plane.kubeconfig, "-n", space.name


def shell_in(space, folder, *more):
    """Runs scripts in a folder, with kubectl, Helm, applygate and the programs of `more` folders."""
    tools = programs.fetch(["kubernetes-helm 4.*"]), *more, APPLYGATE.parent
    path = ":".join([space.plane.env["PATH"].split(":")[0], *map(str, tools), "/usr/bin:/bin"])
    env = space.plane.env | {"PATH": path, "HOME": str(folder)}

    def run(script):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def mset(*bodies, name="app", **spec):
    return m.obj(m.API, "ManifestSet", name, spec=({"manifests": list(bodies)} if bodies else {}) | spec)


def from_secret(name, *bodies):
    """A Secret source, and the spec that reads it."""
    return m.secret(name, {"all.yaml": m.text(*bodies)}), {
        "manifestsFrom": [{"kind": "Secret", "name": name}]
    }


def kubeconfig(port):
    return json.dumps(
        {
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{port}"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
    )


def row(output, name):
    return next(line.split() for line in output.splitlines() if name in line.split())


class Running:
    """A command in a session of its own, with its output so far in `text`."""

    def __init__(self, *arguments, program=APPLYGATE, terminal=False, env=None, cwd=None):
        ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        self.process = subprocess.Popen(
            [program, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            env=env or environment(),
            cwd=cwd,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(theirs)
        self._output = b""
        self._reader = threading.Thread(target=self._read, args=[ours], daemon=True)
        self._reader.start()

    def _read(self, descriptor):
        with contextlib.suppress(OSError):  # a terminal's end of file
            while chunk := os.read(descriptor, 65536):
                self._output += chunk
        os.close(descriptor)

    @property
    def text(self):
        return self._output.decode(errors="replace")

    def expect(self, words, seconds=120):
        until(lambda: words in self.text or not self._reader.is_alive(), seconds, lambda: self.text)
        assert words in self.text

    def end(self, seconds=180):
        until(
            lambda: self.process.poll() is not None and not self._reader.is_alive(),
            seconds,
            lambda: self.text,
        )
        return self.process.returncode

    def session(self):
        """The names of the live processes that it has started, and its own."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
                state, _, _, session = rest.split()[:4]
                if int(session) == self.process.pid and state != "Z":
                    found.append(name)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
