"""Build the command lines of etcd, kube-apiserver and kube-controller-manager, all on loopback only."""

import subprocess
from pathlib import Path

import orjson

ADMIN = "sandbox-admin"
CONTROLLER_MANAGER = "system:kube-controller-manager"
SERVICE_RANGE = "127.77.0.0/16"

_CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "disruption",
    "endpoints",
    "endpointslice",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-certificate-publisher",
    "serviceaccount",
    "statefulset",
    "ttl-after-finished",
    "validatingadmissionpolicy-status",
)


def etcd(programs: Path, directory: Path, port: int, peer_port: int, fsync: bool = False) -> list[str]:
    """Build the command line of a single etcd member, tuned to start quickly."""
    program = str(programs / "etcd")
    client = f"http://127.0.0.1:{port}"
    peer = f"http://127.0.0.1:{peer_port}"
    # 3.6 gave the flag its plain name, and 3.7 dropped the old one.
    experimental = "experimental-" if _etcd_version(program) < (3, 6) else ""
    return [
        program,
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
        f"--quota-backend-bytes={8 * 2**30}",
        # A lone member still waits out one election before it serves.
        "--heartbeat-interval=20",
        "--election-timeout=100",
        # Before etcd 3.4.31 the API server cannot request progress notifications, and without them its watch
        # caches lag for kinds that rarely change.
        f"--{experimental}watch-progress-notify-interval=1s",
        *([] if fsync else ["--unsafe-no-fsync"]),
    ]


def _etcd_version(program: str) -> tuple[int, int]:
    """Ask etcd for its major and minor version. It begins its answer with `etcd Version: 3.5.16`."""
    major, minor, *_ = subprocess.check_output([program, "--version"], text=True).split()[2].split(".")
    return int(major), int(minor)


def apiserver(programs: Path, directory: Path, port: int, etcd_port: int) -> list[str]:
    """Build the API server's command line, with RBAC and the credentials in `directory`."""
    return [
        str(programs / "kube-apiserver"),
        f"--etcd-servers=http://127.0.0.1:{etcd_port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",  # Endpoints may not hold a loopback address
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        f"--cert-dir={directory}",
        f"--tls-cert-file={directory / 'server.crt'}",
        f"--tls-private-key-file={directory / 'server.key'}",
        f"--token-auth-file={directory / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        f"--service-account-key-file={directory / 'accounts.key'}",
        f"--service-account-signing-key-file={directory / 'accounts.key'}",
        "--disable-admission-plugins=TaintNodesByCondition",  # no controller here would lift the taint
        "--allow-privileged",
        "--profiling=false",
    ]


def audit(directory: Path, log: Path) -> list[str]:
    """Write an audit policy file, and return the API server's flags that turn on the audit log."""
    rules = [
        {"level": "None", "users": [ADMIN, CONTROLLER_MANAGER, "system:apiserver"]},
        {"level": "Metadata", "omitStages": ["RequestReceived"]},
    ]
    policy = directory / "audit-policy.json"
    policy.write_bytes(orjson.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    # Tests keep an offset into the log, so it must not rotate.
    return [f"--audit-policy-file={policy}", f"--audit-log-path={log}", "--audit-log-maxsize=100000"]


def controller_manager(programs: Path, directory: Path, kubeconfig: Path) -> list[str]:
    """Build the controller manager's command line, with only the controllers that a sandbox needs."""
    return [
        str(programs / "kube-controller-manager"),
        f"--kubeconfig={kubeconfig}",
        f"--root-ca-file={directory / 'ca.crt'}",
        f"--controllers={','.join(f'{name}-controller' for name in _CONTROLLERS)}",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]
