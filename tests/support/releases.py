"""Stored releases, and waiting for what becomes of them."""

from applygate.model import names
from applygate.sandbox.operator import NAMESPACE
from tests.support.promises import is_true

SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"


def archives(space, name="app"):
    owner = names.owner_value(names.Key(space.name, name))
    return space.api.request("GET", f"{SECRETS}?labelSelector={names.RELEASE_OF}={owner}")["items"]


def stored(space, resource):
    return space.wait(
        resource, lambda body: is_true(body, "Ready") and "sha256" in body["status"]["history"][0]
    )


def rolled_back(space, resource):
    return space.wait(resource, lambda body: body["status"].get("rollback", {}).get("state") == "Succeeded")
