"""Run a real Kubernetes control plane on loopback, without reading or writing the user's kubeconfig."""

import base64
import contextlib
import http.client
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import orjson

from applygate.model.objects import Json
from applygate.sandbox import SandboxError, api, certificates, commands, kubelet, logs, processes, programs

_START_SECONDS = 120


class KubectlError(subprocess.CalledProcessError):
    """kubectl exited with an error. It has a `summary` and `details`, as a SandboxError does."""

    @property
    def summary(self) -> str:
        return f"kubectl {' '.join(self.cmd[1:])} exited with {self.returncode}:"

    @property
    def details(self) -> str:
        return str(self.stderr)

    def __str__(self) -> str:
        return f"{self.summary}\n{self.details}"


class ControlPlane:
    """A context manager that runs etcd, the API server, the controller manager and a stand-in kubelet.

    A `directory` that the caller names is kept, with the servers' logs. Otherwise a temporary one is removed.
    With `fsync`, etcd syncs each write to disk, as in a real cluster. `apiserver_flags` are added to the API
    server's command line, for example to turn on a feature gate.
    """

    def __init__(
        self,
        version: str | None = None,
        directory: Path | str | None = None,
        audit: bool = False,
        fsync: bool = False,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self.bin = programs.kubernetes(version)
        self.port = processes.free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_urlsafe()  # the administrator's
        self._etcd_port = processes.free_port()
        self._audit = audit
        self._fsync = fsync
        self._apiserver_flags = apiserver_flags
        self._cleanup = contextlib.ExitStack()
        self._commands: dict[str, list[str]] = {}  # each server's command line, by name, to start it again
        self._running: dict[str, processes.Process] = {}
        self.directory = Path(directory or tempfile.mkdtemp(prefix="applygate-")).resolve()
        if not directory:
            self._cleanup.callback(processes.remove_on_exit(self.directory).communicate, b"\n")
        self.ca_file = self.directory / "ca.crt"
        self.cert_file = self.directory / "server.crt"
        self.key_file = self.directory / "server.key"
        self.kubeconfig = self.directory / "kubeconfig"
        self.audit_log = self.directory / "audit.log"
        # The environment for programs that must reach no cluster but this one.
        self.env = _environment() | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.directory / "kubectl-cache"),
            "KUBERC": "off",
            "PATH": f"{self.bin}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        }

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubectl(
        self, *args: str | Path, input: str | bytes | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run kubectl as the administrator. With `check`, a failure raises KubectlError."""
        command = [str(self.bin / "kubectl"), *map(str, args)]
        sent = input.encode() if isinstance(input, str) else input or b""
        done = subprocess.run(command, input=sent, env=self.env, capture_output=True, check=False)
        out = done.stdout.decode(errors="replace")
        err = done.stderr.decode(errors="replace")
        if check and done.returncode:
            raise KubectlError(done.returncode, command, out, err)
        return subprocess.CompletedProcess(command, done.returncode, out, err)

    def token_for(self, namespace: str, service_account: str) -> str:
        """Issue a service account's token, valid for 30 days."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        reply = self.api.request("POST", path, {"spec": {"expirationSeconds": 30 * 86400}})
        return str(reply["status"]["token"])

    def kubeconfig_for(self, token: str, server: str | None = None) -> Path:
        """Write a new kubeconfig with this token, for our server or another address, and return its path."""
        path = self.directory / f"kubeconfig-{secrets.token_hex(4)}"
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_bytes(orjson.dumps(config, option=orjson.OPT_INDENT_2))
        return path

    def restart_apiserver(self) -> None:
        """Kill the API server, start it again, and wait until it serves.

        Every watch breaks, and one that resumes from an older version gets a 410.
        """
        processes.stop(self._running["kube-apiserver"], grace=0)
        self._spawn("kube-apiserver")
        self._wait_for("kube-apiserver", self._is_serving)

    def restart_etcd(self) -> None:
        """Stop etcd, start it again on the same data, and wait until the API server can use it."""
        processes.stop(self._running["etcd"])
        self._spawn("etcd")
        self._wait_for("etcd", self._etcd_revision)
        self._wait_for("kube-apiserver", lambda: self.api.request("GET", "/api/v1/namespaces/default"))
        self._wait_for("kube-apiserver", self._is_serving)

    def snapshot(self) -> Callable[[], None]:
        """Copy etcd's data, and return a function that restores the copy and restarts both servers on it."""
        data = self.directory / "etcd"
        copy = self.directory / f"etcd-{secrets.token_hex(4)}"
        etcd = self._running["etcd"]
        etcd.send_signal(signal.SIGSTOP)
        try:
            shutil.copytree(data, copy)
        finally:
            etcd.send_signal(signal.SIGCONT)

        def restore() -> None:
            for name in ("kube-apiserver", "etcd"):
                processes.stop(self._running[name], grace=0)
            shutil.rmtree(data)
            copy.rename(data)
            self._spawn("etcd")
            self._wait_for("etcd", self._etcd_revision)
            self.restart_apiserver()

        return restore

    def compact(self) -> None:
        """Drop etcd's history. The API server's watch cache keeps its own until it restarts."""
        try:
            self.call_etcd("compaction", {"revision": self._etcd_revision(), "physical": True})
        except api.StatusError as error:
            if "has been compacted" not in error.message:
                raise

    def _start(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._cleanup.callback(self._stop_servers)
        self._commands["etcd"] = commands.etcd(
            self.bin, self.directory, self._etcd_port, processes.free_port(), self._fsync
        )
        self._spawn("etcd")
        manager_config = self._write_credentials()
        self.api = api.Api(self.server, self.ca_file, self.token)
        self._cleanup.callback(self.api.close)
        self._commands["kube-apiserver"] = [
            *commands.apiserver(self.bin, self.directory, self.port, self._etcd_port),
            *(commands.audit(self.directory, self.audit_log) if self._audit else ()),
            *self._apiserver_flags,
        ]
        self._commands["kube-controller-manager"] = commands.controller_manager(
            self.bin, self.directory, manager_config
        )
        self._wait_for("etcd", self._etcd_revision)
        self._spawn("kube-apiserver")
        self._wait_for("kube-apiserver", self._is_serving)
        self._spawn("kube-controller-manager")
        log_port = self._cleanup.enter_context(logs.serve(self.api, self.cert_file, self.key_file))
        fake_kubelet = kubelet.Kubelet(self.api, log_port)
        fake_kubelet.start()
        self._cleanup.callback(fake_kubelet.stop)
        self._wait_for("kube-controller-manager", self._controllers_have_run)

    def _write_credentials(self) -> Path:
        """Write certificates, keys, tokens and kubeconfigs. Return the controller manager's kubeconfig."""
        certificates.issue(self.ca_file, self.cert_file, self.key_file)
        certificates.write_key(self.directory / "accounts.key")
        tokens = {commands.ADMIN: self.token, commands.CONTROLLER_MANAGER: secrets.token_urlsafe()}
        file = self.directory / "tokens.csv"
        file.touch(mode=0o600)
        file.write_text("".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()))
        self.kubeconfig_for(self.token).replace(self.kubeconfig)
        return self.kubeconfig_for(tokens[commands.CONTROLLER_MANAGER])

    def _spawn(self, name: str) -> None:
        # The servers collect a lot of garbage while they start; a larger heap makes them start sooner.
        env = self.env | {"GOGC": "200"}
        self._running[name] = processes.spawn(self._commands[name], self.directory / f"{name}.log", env)

    def _stop_servers(self) -> None:
        for process in reversed(self._running.values()):
            processes.stop(process, grace=0)

    def _wait_for(self, name: str, ready: Callable[[], object]) -> None:
        """Poll `ready` until it is true. Raises SandboxError if the server exits or takes too long."""
        deadline = time.monotonic() + _START_SECONDS
        while (code := self._running[name].poll()) is None and time.monotonic() < deadline:
            with contextlib.suppress(api.StatusError, http.client.HTTPException, *api.UNREACHABLE):
                if ready():
                    return
            time.sleep(0.05)
        problem = f"was not ready after {_START_SECONDS} s" if code is None else f"exited with {code}"
        raise SandboxError(f"{name} {problem}. Its log ends:", processes.tail(self.directory / f"{name}.log"))

    def _is_serving(self) -> object:
        return self.api.request("GET", "/readyz")

    def _controllers_have_run(self) -> bool:
        """Return whether the controllers have created the objects that a first request needs.

        Pods need their namespace's default service account, and `admin` is the last ClusterRole to be
        aggregated.
        """
        self.api.request("GET", "/api/v1/namespaces/default/serviceaccounts/default")
        role = self.api.request("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/admin")
        return any("pods/log" in rule.get("resources", ()) for rule in role.get("rules") or ())

    def _etcd_revision(self) -> str:
        return str(self.call_etcd("range", {"key": base64.b64encode(b"/").decode()})["header"]["revision"])

    def call_etcd(self, call: str, body: Json) -> Json:
        """Call etcd's key-value API, such as `put`. Keys and values are in base64."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._etcd_port, 30)) as connection:
            connection.request("POST", f"/v3/kv/{call}", orjson.dumps(body))
            response = connection.getresponse()
            content = response.read()
        if response.status != 200:
            raise api.StatusError(response.status, content.decode(errors="replace"))
        return dict(orjson.loads(content))


def _environment() -> dict[str, str]:
    """Copy the environment, without variables that name a proxy or another cluster, or configure etcd."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith(("ETCD_", "KUBERNETES_", "HELM_KUBE"))
    }
