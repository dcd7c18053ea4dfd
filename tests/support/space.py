"""A Space is one test's namespace, with helpers that act on it as a user would."""

import contextlib
import functools
import itertools
import uuid

import orjson
import yaml

from applygate.runtime import metrics
from applygate.sandbox import api
from tests.support import manifests, promises
from tests.support.promises import condition, is_true
from tests.support.recorder import Recorder
from tests.support.waiting import until

RBAC = "rbac.authorization.k8s.io"


@functools.cache
def _resource(plane, api_version, kind):
    prefix = f"/apis/{api_version}" if "/" in api_version else "/api/v1"

    def find():
        try:
            served = plane.api.request("GET", prefix)["resources"]
        except api.StatusError:
            return None
        return next((each for each in served if each["kind"] == kind and "/" not in each["name"]), None)

    return prefix, until(find, say=lambda: f"{kind} is not served")


class Space:
    """One test's namespace.

    A method that takes a manifest reads only its apiVersion, kind and metadata to find the object.
    """

    def __init__(self, plane, labels=None, name=None):
        self.plane, self.api = plane, plane.api
        self.name = name or f"t{uuid.uuid4().hex[:10]}"
        self.group = f"{self.name}.example.com"  # for CRDs that no other test sees
        self.labels = labels  # for the sets and gates made here
        self._requests = itertools.count(1)
        self.apply(manifests.obj("v1", "Namespace", self.name))

    def path(self, body, collection=False):
        prefix, resource = _resource(self.plane, body["apiVersion"], body["kind"])
        scope = (
            f"/namespaces/{body['metadata'].get('namespace', self.name)}" if resource["namespaced"] else ""
        )
        return f"{prefix}{scope}/{resource['name']}" + ("" if collection else f"/{body['metadata']['name']}")

    def apply(self, body, manager="test"):
        return self.api.request(
            "PATCH", f"{self.path(body)}?fieldManager={manager}&force=true", body, api.APPLY_PATCH
        )

    def get(self, body):
        try:
            return self.api.request("GET", self.path(body))
        except api.StatusError as refusal:
            if refusal.code != 404:
                raise
            return None

    def list(self, api_version, kind, query=""):
        path = self.path(manifests.obj(api_version, kind, "any"), collection=True)
        return self.api.request("GET", f"{path}?{query}")["items"]

    def patch(self, body, patch, subresource="", manager="someone"):
        return self.api.request("PATCH", f"{self.path(body)}{subresource}?fieldManager={manager}", patch)

    def annotate(self, body, key, value):
        return self.patch(body, {"metadata": {"annotations": {key: value}}})

    def delete(self, body):
        self.api.request("DELETE", self.path(body), {"propagationPolicy": "Background"})

    def kubectl(self, *args, **options):
        return self.plane.kubectl("-n", self.name, *args, **options)

    def set(self, name, *bodies, **spec):
        """Create or replace a ManifestSet."""
        spec = ({"manifests": list(bodies)} if bodies else {}) | spec
        return self.apply(manifests.obj(manifests.API, "ManifestSet", name, labels=self.labels, spec=spec))

    def gate(self, name, *checks, **spec):
        spec = {"checks": list(checks)} | spec
        return self.apply(manifests.obj(manifests.API, "WaitGate", name, labels=self.labels, spec=spec))

    def request_again(self, resource):
        return self.annotate(resource, "applygate.dev/requested-at", f"request-{next(self._requests)}")

    def wait(self, resource, holds, seconds=45):
        """Wait until the resource has an up-to-date status that satisfies `holds`, and return it."""

        def fresh():
            body = self.get(resource)
            status = body["status"]
            asked = body["metadata"].get("annotations", {})
            return (
                status["observedGeneration"] == body["metadata"]["generation"]
                and asked.get("applygate.dev/requested-at") in (None, status.get("lastHandledRequest"))
                and asked.get("applygate.dev/rollback-to") in (None, status.get("lastHandledRollback"))
                and holds(body)
                and body
            )

        return until(fresh, seconds, lambda: "\n" + yaml.safe_dump(self.get(resource)["status"])[:6000])

    def ready(self, resource, seconds=45):
        return self.wait(resource, lambda body: is_true(body, "Ready"), seconds)

    def stalled(self, resource, seconds=45):
        return self.wait(resource, lambda body: is_true(body, "Stalled"), seconds)

    def reason(self, resource, reason, words="", seconds=45):
        """Wait until the Ready condition has this reason, with these words in its message."""

        def holds(body):
            ready = condition(body, "Ready")
            return ready["reason"] == reason and words in ready["message"]

        return self.wait(resource, holds, seconds)

    def gone(self, body, seconds=45):
        until(lambda: self.get(body) is None, seconds, lambda: yaml.safe_dump(self.get(body))[:6000])

    def events(self, reason=None):
        found = (each for each in self.list("v1", "Event") if each["source"].get("component") == "applygate")
        return [each for each in found if reason in (None, each["reason"])]

    def account(self, name="deployer", role="cluster-admin", everywhere=True):
        """Create a service account that is bound to a ClusterRole, and return its name."""
        self.apply(manifests.obj("v1", "ServiceAccount", name))
        if role:
            self.apply(self.binding(name, role, everywhere))
            user = f"system:serviceaccount:{self.name}:{name}"
            rule = self.get(manifests.obj(f"{RBAC}/v1", "ClusterRole", role))["rules"][0]
            until(lambda: self.may(user, rule["verbs"][0], rule["apiGroups"][0], rule["resources"][0]))
        return name

    def binding(self, account, role, everywhere=False):
        return manifests.obj(
            f"{RBAC}/v1",
            "ClusterRoleBinding" if everywhere else "RoleBinding",
            f"{self.name}-{account}",
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            subjects=[{"kind": "ServiceAccount", "name": account, "namespace": self.name}],
        )

    def may(self, user, verb, group, resource):
        resource, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        review = {"spec": {"user": user, "resourceAttributes": attributes | {"namespace": self.name}}}
        reply = self.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return reply["status"]["allowed"]

    def run_pods(self, selector, word):
        """Wait for matching Pods, and tell the fake kubelet how they behave from now on, such as "crash"."""
        for pod in until(lambda: self.list("v1", "Pod", f"labelSelector={selector}")):
            self.annotate(
                manifests.obj("v1", "Pod", pod["metadata"]["name"]), "sandbox.applygate.dev/run", word
            )

    def clear(self):
        """Wait for matching Pods, and tell the fake kubelet how they now behave, such as "crash"."""
        for kind in ("ManifestSet", "WaitGate"):
            for body in self.list("applygate.dev/v1alpha1", kind):
                with contextlib.suppress(api.StatusError):
                    self.annotate(body, "applygate.dev/suspend", "the test is over")
                    self.delete(body)
                    self.patch(body, {"metadata": {"finalizers": None}})

    def requests(self):
        """Return the operator's finished requests in this namespace so far, from the server's audit log."""
        with self.plane.audit_log.open("rb") as log:
            lines = [line for line in log if self.name.encode() in line and line.endswith(b"\n")]
        found = (each for each in map(orjson.loads, lines) if each["stage"] == "ResponseComplete")
        return [each for each in found if each["user"]["username"].endswith(":applygate")]

    def writes(self):
        """Return the operator's requests that wrote, or tried to write, a user's object."""
        return [
            each
            for each in self.requests()
            if each["verb"] not in ("get", "list", "watch")
            and "impersonatedUser" in each
            and "dryRun" not in each["requestURI"]
        ]


def detail(body, name, kind=None):
    """Return one object's entry in a set's `status.objects`, or None."""
    return next(
        (each for each in body["status"]["objects"] if each["name"] == name and kind in (None, each["kind"])),
        None,
    )


def message(body, type_="Ready"):
    return condition(body, type_)["message"]


def check_promises(space):
    """Check every recorded version of the namespace's sets and gates against the status rules."""
    histories = {}
    for body in space.sets.versions() + space.gates.versions():
        histories.setdefault(body["metadata"]["uid"], []).append(body)
    requests = space.requests()
    for versions in histories.values():
        promises.check_history(versions, requests)


@contextlib.contextmanager
def watched_space(plane, running, labels=None, name=None):
    """Yield a Space.

    Afterwards, check its statuses, and that the operator neither raised nor blocked its loop.
    """
    logged = running.log.stat().st_size
    space = Space(plane, labels, name)
    paths = [
        f"/apis/applygate.dev/v1alpha1/namespaces/{space.name}/{each}"
        for each in ("manifestsets", "waitgates")
    ]
    with Recorder(plane, paths[0]) as space.sets, Recorder(plane, paths[1]) as space.gates:
        yield space
    space.clear()
    log = running.log.read_bytes()[logged:].decode(errors="replace")
    print(log[-8000:])
    check_promises(space)
    assert "Traceback" not in log, log[log.find("Traceback") :][:4000]
    assert metrics.STALLED not in log, log[log.find(metrics.STALLED) :][:200]
