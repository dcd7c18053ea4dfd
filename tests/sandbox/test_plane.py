"""The sandbox gives real status, stays on loopback, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from applygate.sandbox import SandboxError, api, commands, kubelet
from applygate.sandbox.plane import ControlPlane
from tests.support import manifests as m

APPS = "/apis/apps/v1/namespaces/default"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def own():
    """These tests restart servers, so they do not share the session's plane."""
    with ControlPlane(audit=True) as running:
        yield running


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def template(name, tag="1", **spec):
    containers = [{"name": "main", "image": f"app:{tag}"}]
    return {"metadata": {"name": name, "labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def status(plane, path):
    return plane.api.request("GET", path).get("status", {})


def processes_under(directory):
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,args="], text=True)
    return [int(line.split()[0]) for line in listing.splitlines() if str(directory) in line]


@pytest.mark.parametrize(
    ("plural", "extra", "field", "count"),
    [
        ("deployments", {"replicas": 2}, "availableReplicas", 2),
        ("statefulsets", {"replicas": 2, "serviceName": "db"}, "readyReplicas", 2),
        ("daemonsets", {}, "numberAvailable", 1),
    ],
)
def test_workloads_become_ready(own, plural, extra, field, count):
    spec = {"selector": {"matchLabels": {"app": plural}}, "template": template(plural), **extra}
    own.api.request("POST", f"{APPS}/{plural}", {"metadata": {"name": plural}, "spec": spec})
    assert until(lambda: status(own, f"{APPS}/{plural}/{plural}").get(field) == count)


@pytest.mark.parametrize(("tag", "outcome"), [("1", "Complete"), ("fail", "Failed")])
def test_jobs_finish(own, tag, outcome):
    name = outcome.lower()
    spec = {"backoffLimit": 0, "template": template(name, tag, restartPolicy="Never")}
    own.api.request("POST", JOBS, {"metadata": {"name": name}, "spec": spec})
    assert until(lambda: outcome in [c["type"] for c in status(own, f"{JOBS}/{name}").get("conditions", [])])


def test_a_live_pod_follows_its_annotation_and_can_be_deleted(own):
    own.api.request("POST", PODS, template("told", nodeName="sandbox"))
    for word in ("creating", "misnamed", "unpullable", "running", "crash", "crashloop", "ready"):
        own.api.request("PATCH", f"{PODS}/told", {"metadata": {"annotations": {kubelet.ANNOTATION: word}}})
        until(lambda word=word: kubelet.current_behaviour(own.api.request("GET", f"{PODS}/told")) == word)
    own.kubectl("delete", "pod", "told", "--timeout=20s")
    with pytest.raises(api.StatusError, match="404"):
        own.api.request("GET", f"{PODS}/told")


def test_a_failed_pod_has_a_log_and_a_stopped_sidecar(own):
    sidecar = {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"}
    own.api.request("POST", PODS, template("ended", "fail", restartPolicy="Never", initContainers=[sidecar]))
    [stopped] = until(lambda: status(own, f"{PODS}/ended").get("initContainerStatuses"))
    assert stopped["state"]["terminated"]["exitCode"] == 143
    assert own.kubectl("logs", "ended", "-c", "main", "--tail=1").stdout.startswith("fatal: ")


def test_a_pod_waits_for_its_volume_and_succeeds_when_it_is_stopped(own):
    pod = template("mounts", volumes=[{"name": "tls", "secret": {"secretName": "late"}}])
    pod["metadata"]["finalizers"] = ["example.com/keep"]
    own.api.request("POST", PODS, pod)
    events = "/api/v1/namespaces/default/events?fieldSelector=reason=FailedMount"
    assert '"late" not found' in until(lambda: own.api.request("GET", events)["items"])[0]["message"]
    assert status(own, f"{PODS}/mounts")["phase"] == "Pending"
    own.kubectl("create", "secret", "generic", "late")
    until(lambda: status(own, f"{PODS}/mounts")["phase"] == "Running")
    own.api.request("DELETE", f"{PODS}/mounts")
    until(lambda: status(own, f"{PODS}/mounts")["phase"] == "Succeeded")


def test_accounts_are_authorised_and_audited(own):
    account = api.Api(own.server, own.ca_file, own.token_for("default", "default"))
    with pytest.raises(api.StatusError, match="403"):
        account.request("GET", PODS)
    lines = until(lambda: own.audit_log.read_text().splitlines())
    assert {json.loads(line)["user"]["username"] for line in lines} == {
        "system:serviceaccount:default:default"
    }


def test_a_watch_of_a_quiet_kind_is_current_and_closes_from_another_thread(own):
    path = "/api/v1/namespaces/kube-public/secrets"
    version = own.api.request("GET", path)["metadata"]["resourceVersion"]
    watches = [own.api.watch(path), own.api.watch(f"{path}?resourceVersion={version}")]
    own.api.request("POST", path, {"metadata": {"name": "seen"}})
    for watch in watches:
        assert next(watch)["object"]["metadata"]["name"] == "seen"
        threading.Timer(0.05, watch.close).start()
        assert list(watch) == []


def test_a_watch_waits_until_the_server_has_cached_a_new_kind(own):
    own.api.request(
        "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", m.crd("new.example.com")
    )

    def is_watched():
        try:
            own.api.watch("/apis/new.example.com/v1/widgets?resourceVersion=1").close()
        except api.StatusError as error:
            assert error.code == 404
            return False
        return True

    until(is_watched)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_every_listener_is_on_loopback(own):
    descriptors = [fd for pid in processes_under(own.directory) for fd in Path(f"/proc/{pid}/fd").iterdir()]
    sockets = {os.path.realpath(fd).rpartition("/")[2] for fd in descriptors}
    tables = [table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    listening = [row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert listening == ["0100007F"] * 3


def test_data_and_the_stand_in_survive_restarts(own):
    own.api.request("POST", PODS, template("before", "pending"))
    own.compact()
    with pytest.raises(api.StatusError, match="has been compacted"):
        own.call_etcd("range", {"key": "Lw==", "revision": 2})
    own.restart_etcd()
    own.restart_apiserver()
    own.api.request("POST", PODS, template("after"))
    until(lambda: status(own, f"{PODS}/after")["phase"] == "Running")
    assert status(own, f"{PODS}/before")["phase"] == "Pending"


def test_a_snapshot_takes_back_what_was_written_after_it(own):
    maps = "/api/v1/namespaces/default/configmaps"
    own.api.request("POST", maps, {"metadata": {"name": "kept"}})
    restore = own.snapshot()
    own.api.request("POST", maps, {"metadata": {"name": "lost"}})
    restore()
    assert {"kept", "lost"} & {
        each["metadata"]["name"] for each in own.api.request("GET", maps)["items"]
    } == {"kept"}


def test_a_failed_start_quotes_the_log(monkeypatch):
    monkeypatch.setattr(commands, "SERVICE_RANGE", "nonsense")
    plane = ControlPlane()
    with pytest.raises(SandboxError, match=r"(?s)kube-apiserver exited.*service-cluster-ip-range"), plane:
        pass
    assert not processes_under(plane.directory)


def test_nothing_survives_a_killed_parent():
    script = (
        "from applygate.sandbox.plane import ControlPlane\n"
        "with ControlPlane() as plane:\n"
        "    print(plane.directory, flush=True)\n"
        "    input()\n"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as parent:
        directory = Path(parent.stdout.readline().strip())
        assert len(processes_under(directory)) == 4  # three servers, and the directory's guard
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    until(lambda: not processes_under(directory))
    assert not directory.exists()
