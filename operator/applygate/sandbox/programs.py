"""Fetch programs such as kube-apiserver from conda-forge, into a cache that then works offline."""

import asyncio
import hashlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from applygate.sandbox import SandboxError

DEFAULT_KUBERNETES = "1.34"
# The etcd releases whose flags `commands.etcd` knows. This is a constraint and not a spec, because the specs
# name the cache's folder, and a new bound must not force another download.
_ETCD = "etcd >=3.4.16,<3.8"


def cache() -> Path:
    """Return applygate's folder in the user's cache directory."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "applygate"


def kubernetes(version: str | None = None) -> Path:
    """Return the directory with etcd, kube-apiserver, kube-controller-manager and kubectl.

    They are fetched if need be. The version defaults to $APPLYGATE_KUBERNETES, and then to
    DEFAULT_KUBERNETES.
    """
    version = (version or os.environ.get("APPLYGATE_KUBERNETES") or DEFAULT_KUBERNETES).removeprefix("v")
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise SandboxError(f"{version!r} is not a Kubernetes version such as {DEFAULT_KUBERNETES}")
    return fetch([f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"])


def fetch(specs: Sequence[str], progress: bool = True) -> Path:
    """Install these conda packages unless they are cached, and return their `bin` directory.

    Several processes may call this at once. Raises SandboxError.
    """
    digest = hashlib.sha256(repr((sorted(specs), sys.platform, platform.machine())).encode()).hexdigest()
    label = re.sub(r"[^a-z0-9]+", "-", specs[0].lower()).strip("-")
    prefix = cache() / "programs" / f"{label}-{digest[:10]}"
    # Conda packages embed their prefix, so the folder cannot be renamed into place. A marker file shows that
    # the installation is complete.
    marker = prefix / ".complete"
    if not marker.exists():
        import fcntl  # Windows has none

        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install_blocking(specs, prefix, progress)
                marker.touch()
    return prefix / "bin"


def _install_blocking(specs: Sequence[str], prefix: Path, progress: bool) -> None:
    """Run the installation in an event loop of its own, even if the caller is inside one."""
    if progress:
        print(f"Fetching {', '.join(specs)} from conda-forge into {cache()}", file=sys.stderr)
    try:
        if _in_event_loop():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(specs, prefix, progress)).result()
        else:
            asyncio.run(_install(specs, prefix, progress))  # on this thread, so that Ctrl-C cancels it
    except Exception as error:  # rattler's exceptions have no common base
        first, _, rest = str(error).partition("\n")
        raise SandboxError(f"could not fetch {', '.join(specs)} from conda-forge: {first}", rest) from error


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _install(specs: Sequence[str], prefix: Path, progress: bool) -> None:
    import rattler  # slow to import, and needed once

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        constraints=[_ETCD],
        gateway=rattler.Gateway(cache_dir=cache() / "repodata", show_progress=progress),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache() / "packages", show_progress=progress)
