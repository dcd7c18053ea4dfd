"""What has left the spec must not deadlock the release that replaces it."""

import socket

import pytest

from tests.cluster.test_updates import SKIP, service
from tests.support import admission
from tests.support import manifests as m
from tests.support.waiting import until


@pytest.fixture
def dead_webhook(space):
    """Makes configurations whose server is a loopback port that we hold, and where nothing answers."""
    made = []

    def make(name, resource):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["UPDATE"]}
        hook = {
            "name": f"{name}.{space.group}",
            "clientConfig": {"url": f"https://127.0.0.1:{held.getsockname()[1]}/"},
            "rules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        made.append(m.obj(*kind, f"{space.name}-{name}", webhooks=[hook]))
        return made[-1]

    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield make
    for body in filter(space.get, made):
        space.delete(body)


def test_only_the_leaving_webhook_that_blocks_a_write_goes_ahead_of_its_turn(space, dead_webhook):
    blocking, harmless = dead_webhook("blocking", "configmaps"), dead_webhook("harmless", "secrets")
    account, edited = space.account(), m.config_map("c", {"mode": "new"})
    space.ready(space.set("app", m.config_map("c"), blocking, harmless, serviceAccountName=account))
    until(lambda: admission.refuses(space, edited))
    slow = m.deployment("slow", "app:running")
    resource = space.set("app", edited, slow, serviceAccountName=account)
    space.wait(resource, lambda body: body["status"]["summary"]["applied"] == 2)
    assert space.get(blocking) is None and space.get(harmless)


def test_a_renamed_service_names_the_one_that_holds_its_port_and_follows_once_that_is_deleted(space):
    old, other = service(type="NodePort"), m.service("other")
    space.ready(space.set("app", other, old))
    new = service(type="NodePort", ports=space.get(old)["spec"]["ports"]) | {"metadata": {"name": "new"}}
    resource = space.reason(
        space.set("app", new), "ApplyFailed", f"Service {space.name}/web has left the spec"
    )
    space.delete(old)
    space.ready(resource)


def test_a_renamed_workload_names_the_one_that_uses_up_the_quota(space):
    quota = space.apply(m.obj("v1", "ResourceQuota", "few", spec={"hard": {"pods": "1"}}))
    until(lambda: space.get(quota).get("status", {}).get("used"))
    space.ready(space.set("app", m.deployment("old")))
    words = f"Deployment {space.name}/old has left the spec, and still counts towards the quota"
    space.reason(space.set("app", m.deployment("new")), "Progressing", words)


def test_claims_that_do_not_grow_with_their_template_are_named(space):
    def database(size, **notes):
        body = m.stateful_set("db", replicas=2, notes=SKIP | notes)
        body["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] = size
        return body

    space.ready(space.set("app", database("1Gi")))
    space.reason(space.set("app", database("2Gi")), "ApplyFailed", "Existing claims do not grow")
    space.ready(space.set("app", database("2Gi", **{"applygate.dev/on-immutable": "RecreateOrphan"})))
    assert "data-db-0, data-db-1" in until(lambda: space.events("ManifestWarning"))[0]["message"]
