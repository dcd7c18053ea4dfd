"""The real Argo CD on a sandbox: its application controller, its repo server and Redis. Needs no pytest.

The controller's metrics listener always binds 0.0.0.0, so all of it runs in a network namespace:

    with argocd.isolated(), ControlPlane() as plane, argocd.ArgoCD(plane) as argo:
        app = argocd.Application(argo, "shop")
        app.commit(manifest)
        app.sync()
        assert app.finished()["phase"] == "Succeeded"
"""

import contextlib
import ctypes
import gzip
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import yaml

from applygate.model.objects import Json
from applygate.sandbox import api, processes, programs
from applygate.sandbox.plane import ControlPlane
from tests.support import manifests as m
from tests.support.waiting import until

NAMESPACE = "argocd"
API = "argoproj.io/v1alpha1"
HEALTH_CHECKS = Path(__file__).parents[2] / "deploy/argocd/argocd-cm.yaml"
_PACKAGES = ["argocd-cli >=3.4.3,<3.5", "redis-server >=7,<9", "kubernetes-helm 3.*"]
_OWN = f"/apis/{API}/namespaces/{NAMESPACE}"
_REFRESH = "argocd.argoproj.io/refresh"
_CLONE_NEWNET = 0x40000000
_SECONDS = 120


def missing() -> str | None:
    """Return what this machine lacks to run Argo CD, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "root on Linux, for a network namespace"
    for name, package in (("ip", "iproute2"), ("git", "git")):
        if not shutil.which(name):
            return f"{name}, from Debian's {package} package"
    if subprocess.run(["unshare", "--net", "true"], capture_output=True, check=False).returncode:
        return "the right to make a network namespace"
    return None


def fetch() -> Path:
    """Return the directory with argocd, Redis, and the Helm 3 that Argo CD renders charts with."""
    return programs.fetch(_PACKAGES)


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Move this thread, and the threads and processes that it starts, to a network with only loopback.

    Argo CD and Kubernetes are fetched first. Fetch any other program before you enter.
    """
    fetch()
    programs.kubernetes()
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net", "rb") as outside:
        if libc.unshare(_CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            if libc.setns(outside.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot leave the network namespace")


class ArgoCD:
    """A context manager that runs Argo CD with our health checks, on a plane started inside `isolated`."""

    def __init__(self, plane: ControlPlane, env: Mapping[str, str] | None = None) -> None:
        """`env` has more settings for Argo CD's processes, which otherwise run with their defaults."""
        self.plane, self.bin, self.home = plane, fetch(), plane.directory / "argocd"
        self.processes: dict[str, processes.Process] = {}  # by name, as are their logs in `home`
        self._redis_port = processes.free_port()
        self._env = {
            "PATH": f"{self.bin}{os.pathsep}{plane.env['PATH']}",
            "KUBECONFIG": str(self.home / "kubeconfig"),
            "ARGOCD_FAKE_IN_CLUSTER": "true",  # so that the destination "in-cluster" is that kubeconfig's
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_ASK_PASS_SOCK": str(self.home / "askpass"),
        }
        folders = "ARGOCD_PLUGINSOCKFILEPATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_TLS_DATA_PATH"
        self._env |= dict.fromkeys(("HOME", "TMPDIR", *folders), str(self.home)) | dict(env or {})

    def __enter__(self) -> Self:
        links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
        if [each["ifname"] for each in links if each] != ["lo"]:
            raise RuntimeError("Argo CD listens on every address: start it inside `isolated()`")
        try:
            self._install()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes.values()):
            processes.stop(process, grace=0)

    @property
    def pids(self) -> list[int]:
        """The process ids of Redis, the repo server and the application controller."""
        return [process.pid for process in self.processes.values()]

    def configure(self, settings: Mapping[str, str | None]) -> None:
        """Change keys of argocd-cm."""
        path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/argocd-cm"
        self.plane.api.request("PATCH", path, {"data": dict(settings)})

    def redis(self, *command: str) -> bytes:
        """Run a command in Argo CD's Redis cache."""
        address = "-h", "127.0.0.1", "-p", str(self._redis_port)
        return subprocess.check_output([self.bin / "redis-cli", *address, "--raw", *command])[:-1]

    def _install(self) -> None:
        def apply(*bodies: Json) -> None:
            self.plane.kubectl("apply", "--server-side", "-n", NAMESPACE, "-f", "-", input=m.text(*bodies))

        ours = {"app.kubernetes.io/part-of": "argocd"}
        # As in Argo CD's own manifests: a change of status causes a refresh only if it changes health.
        stock = {"resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]"}
        apply(
            m.obj("v1", "Namespace", NAMESPACE),
            m.crd("argoproj.io", "Application", versions=("v1alpha1",)),
            m.crd("argoproj.io", "AppProject", versions=("v1alpha1",)),
            m.config_map("argocd-cm", stock, labels=ours),
            m.secret("argocd-secret", {"server.secretkey": secrets.token_hex()}, labels=ours),
        )
        self.plane.kubectl("-n", NAMESPACE, "patch", "configmap", "argocd-cm", "--patch-file", HEALTH_CHECKS)
        self.plane.kubectl(
            "wait",
            "--for=condition=Established",
            "crd/applications.argoproj.io",
            "crd/appprojects.argoproj.io",
        )
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        self.plane.api.request(
            "POST", f"{_OWN}/appprojects", m.obj(API, "AppProject", "default", spec=anything)
        )
        config = json.loads(self.plane.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        self.home.mkdir(mode=0o700)
        (self.home / "kubeconfig").write_text(json.dumps(config))

    def _start(self) -> None:
        cache, repo_port = f"--redis=127.0.0.1:{self._redis_port}", processes.free_port()
        redis = [
            "--bind",
            "127.0.0.1",
            "--port",
            str(self._redis_port),
            "--save",
            "",
            "--dir",
            str(self.home),
        ]
        self._run("redis", self._redis_port, ["redis-server", *redis])
        repo = [cache, "--address=127.0.0.1", f"--port={repo_port}", "--disable-tls"]
        repo += ["--metrics-address=127.0.0.1", f"--metrics-port={processes.free_port()}"]
        self._run("argocd-repo-server", repo_port, ["argocd", *repo])
        metrics_port = processes.free_port()
        controller = [cache, f"--repo-server=127.0.0.1:{repo_port}", "--repo-server-plaintext"]
        # No commit server runs here. Its default address is a DNS name, which must not be looked up.
        controller += [f"--commit-server=127.0.0.1:{processes.free_port()}", f"--metrics-port={metrics_port}"]
        controller += ["--persist-resource-health"]  # so that the status has each resource's message
        self._run("argocd-application-controller", metrics_port, ["argocd", *controller])

    def _run(self, name: str, port: int, command: Sequence[str]) -> None:
        """Start a program, and wait until it listens on the port."""
        log, env = self.home / f"{name}.log", self._env | {"ARGOCD_BINARY_NAME": name}
        process = self.processes[name] = processes.spawn([self.bin / command[0], *command[1:]], log, env)

        def listens() -> bool:
            assert process.poll() is None, f"{name} has exited:\n{processes.tail(log)}"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        until(listens, _SECONDS, lambda: processes.tail(log))


class Application:
    """An Application with a Git repository of its own. Its destination is the namespace of its name."""

    def __init__(self, argo: ArgoCD, name: str, *options: str, source: Json | None = None) -> None:
        """`options` are sync options, and `source` adds to `spec.source`. The namespace must exist."""
        self.argo, self.name, self.options, self.source = argo, name, list(options), source or {}
        self.repository = argo.home / "git" / name
        self.path = f"{_OWN}/applications/{name}"
        self.revision = ""  # the commit that the Application points at
        self._syncs = 0
        self.repository.mkdir(parents=True)
        self._git("init", "--quiet", "--initial-branch=main")

    def write(self, *manifests: Json | str, files: Mapping[str, str] | None = None) -> str:
        """Commit these objects or texts in place of the previous ones, with any extra files.

        Return the commit.
        """
        texts = (each if isinstance(each, str) else m.text(each) for each in manifests)
        for name, text in {"manifests.yaml": "\n---\n".join(texts), **(files or {})}.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_text(text)
        self._git("add", "--all")
        self._git("commit", "--quiet", "--allow-empty", "--message=Release")
        return self._git("rev-parse", "HEAD")

    def point_at(self, revision: str, automated: bool = False) -> None:
        """Create or change the Application, to follow this commit. With `automated`, it syncs by itself."""
        self.revision = revision
        source = {"repoURL": self.repository.as_uri(), "path": ".", "targetRevision": revision}
        spec = {
            "project": "default",
            "source": source | self.source,
            "destination": {"server": "https://kubernetes.default.svc", "namespace": self.name},
            "syncPolicy": {"syncOptions": self.options}
            | ({"automated": {"prune": True, "selfHeal": True}} if automated else {}),
        }
        body = m.obj(API, "Application", self.name, spec=spec)
        body["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
        self._request("PATCH", body, "?fieldManager=test&force=true", api.APPLY_PATCH)

    def commit(self, *manifests: Json | str, files: Mapping[str, str] | None = None) -> str:
        """Commit the manifests, and point the Application at that commit."""
        self.point_at(self.write(*manifests, files=files))
        return self.revision

    def sync(self) -> None:
        """Begin a sync that prunes, as Argo CD's API server does for `argocd app sync --prune`."""
        self._syncs += 1
        sync = {"revision": self.revision, "prune": True, "syncOptions": self.options}
        operation = {"sync": sync, "info": [{"name": "number", "value": str(self._syncs)}]}
        self._request("PATCH", {"operation": operation, "status": {"operationState": None}})

    def get(self) -> Json | None:
        """Return the Application, or None once it is gone."""
        try:
            return self._request("GET")
        except api.StatusError as refusal:
            if refusal.code != 404:
                raise
            return None

    def status(self) -> Json:
        """Return the Application's status."""
        return (self.get() or {}).get("status") or {}

    def operation(self) -> Json:
        """Return the state of the last `sync`, which is empty until the controller has begun it."""
        state = self.status().get("operationState") or {}
        info = state.get("operation", {}).get("info") or [{}]
        return state if info[0].get("value") == str(self._syncs) else {}

    def finished(self) -> Json:
        """Wait for the last `sync` to end, in whatever phase, and return its state."""
        # The controller removes `operation` in the same write that ends the sync.
        self.until(lambda: "operation" not in self._request("GET"))
        return self.operation()

    def refreshed(self) -> Json:
        """Make Argo CD compare the Application with the cluster again, and return the status after that."""
        self._request("PATCH", {"metadata": {"annotations": {_REFRESH: "normal"}}})
        self.until(lambda: _REFRESH not in self._request("GET")["metadata"].get("annotations", {}))
        return self.status()

    def tree(self) -> list[Json]:
        """Return the nodes of the resource tree that the web interface draws, with the health of each."""
        keys = self.argo.redis("keys", f"app|resources-tree|{self.name}|*").decode().split()
        return json.loads(gzip.decompress(self.argo.redis("get", keys[0]))).get("nodes", []) if keys else []

    def delete(self) -> None:
        """Delete the Application with its resources, and wait until it is gone."""
        self._request("DELETE")
        self.until(lambda: self.get() is None)

    def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition. It is polled slowly, as many Applications may be waited for at once."""
        until(condition, _SECONDS, self.describe, longest_pause=1.0)

    def describe(self) -> str:
        """Describe the Application's status, for the message of a failed test."""
        shown = ("conditions", "health", "resources", "operationState")
        return "\n" + yaml.safe_dump({key: value for key, value in self.status().items() if key in shown})

    def _request(
        self, method: str, body: Json | None = None, query: str = "", content_type: str | None = None
    ) -> Json:
        return self.argo.plane.api.request(method, self.path + query, body, content_type)

    def _git(self, *args: str) -> str:
        author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(
            ["git", "-C", self.repository, *author, *args], env=env, text=True
        ).strip()
