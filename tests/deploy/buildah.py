"""Build the Dockerfile with the real buildah, on a base image that is made of this machine's Python."""

import os
import re
import resource
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pip

from applygate.sandbox import programs
from tests.deploy.tools import ROOT

_PIP = '#!/bin/sh\nexec python -m pip "$@"\n'


class Buildah:
    """buildah with its storage in `folder`. It needs root, and pulls nothing."""

    def __init__(self, folder):
        self.folder, found = folder, programs.fetch(["buildah 1.43.*", "netavark 1.*"])
        storage = f"--root={folder / 'storage'}", f"--runroot={folder / 'run'}", "--storage-driver=vfs"
        self.command = [found / "buildah", *storage]
        self.env = {"PATH": os.defpath, "HOME": str(folder), "BUILDAH_ISOLATION": "chroot"}
        # It sets up no network in a chroot, but does not start without netavark.
        self.env["CONTAINERS_HELPER_BINARY_DIR"] = str(found.parent / "lib/podman")
        self._policy = f"--signature-policy={found.parent / 'etc/containers/policy.json'}"
        # By default buildah raises these two limits, which many machines do not allow. The current ones
        # suffice.
        limits = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
        self._limits = [
            "--ulimit={}={}:{}".format(name, *resource.getrlimit(n)) for name, n in limits.items()
        ]

    def __call__(self, *args):
        done = subprocess.run(
            [*self.command, *args], env=self.env, capture_output=True, text=True, check=False
        )
        assert not done.returncode, done.stdout + done.stderr
        return done.stdout.strip()

    def build(self):
        """Build the Dockerfile as it is, and return the name of a container of the result."""
        [base] = set(re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.M))
        container = self("from", "scratch")
        _fill(Path(self("mount", container)))
        path = f"PATH={sys.base_prefix}/bin:{os.defpath}"
        self("config", f"--env={path}", "--env=PIP_NO_INDEX=1", "--env=PIP_FIND_LINKS=/wheels", container)
        self("commit", self._policy, "--rm", container, base)
        self("build", self._policy, *self._limits, "--pull=never", "--tag=applygate", ROOT)
        return self("from", self._policy, *self._limits, "--pull=never", "applygate")


def _fill(root):
    """Put a shell, this Python, pip and the wheels that the build installs into an empty root."""

    def inside(path):
        target = root / str(path).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    library = Path(sysconfig.get_path("stdlib"))
    unused = shutil.ignore_patterns("site-packages", "test", "idlelib", "config-*", "*.opt-?.pyc")
    shutil.copytree(library, inside(library), ignore=unused)
    shutil.copytree(pip.__path__[0], inside(library / "site-packages/pip"))
    python = shutil.copy(sys._base_executable, inside(f"{sys.base_prefix}/bin/python"))
    python.with_name("pip").write_text(_PIP)
    python.with_name("pip").chmod(0o755)

    linked = subprocess.check_output(
        ["ldd", "/bin/sh", sys._base_executable, *library.glob("lib-dynload/*.so")], text=True
    )
    libraries = set(re.findall(r"(/\S+) \(0x", linked))
    [libc] = (Path(each) for each in libraries if each.endswith("/libc.so.6"))
    # Wheels may count on these, which the real base image has too.
    others = "libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1"
    for path in ("/bin/sh", *libraries, *map(libc.with_name, others)):
        shutil.copy(path, inside(path))
    inside("/tmp").mkdir()
    inside("/tmp").chmod(0o1777)

    download = [sys.executable, "-m", "pip", "download", "--quiet", f"--dest={inside('/wheels')}"]
    subprocess.run([*download, "--no-deps", "-r", ROOT / "deploy/requirements.txt"], check=True)
    subprocess.run([*download, "hatchling"], check=True)
