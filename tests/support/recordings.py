"""Restore what an earlier version of applygate stored.

A recording in tests/data has an etcd key and an object on each line.
"""

import base64
from pathlib import Path

import orjson

from tests.support.promises import condition, is_true
from tests.support.waiting import until

DATA = Path(__file__).parents[1] / "data"


def read(name):
    """Return the lines of a recording."""
    return [orjson.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def recorded(lines, kind):
    """Return the recorded objects of a kind, by name."""
    bodies = (line["object"] for line in lines)
    return {body["metadata"]["name"]: body for body in bodies if body["kind"] == kind}


def restore(space, lines):
    """Write the recording directly into etcd, since the API would reset UIDs, generations and managers."""
    for line in lines:
        pair = {"key": line["key"].encode(), "value": orjson.dumps(line["object"])}
        space.plane.call_etcd("put", {name: base64.b64encode(each).decode() for name, each in pair.items()})

    def has_pods(deployment):
        """Return whether the Deployment has its Pods again, which are not part of a recording."""
        found = space.list("apps/v1", "ReplicaSet", f"labelSelector=app={deployment['metadata']['name']}")
        ready = [each["status"].get("readyReplicas") for each in (*found, space.get(deployment))]
        return ready == [deployment["spec"]["replicas"]] * 2

    until(lambda: all(map(has_pods, recorded(lines, "Deployment").values())))
    until(lambda: all(space.get(line["object"]) for line in lines))


def reconsider(space, resource):
    """Make the operator reconcile a recorded set, by an edit that starts no release. Return the set."""
    hours = 876000 + space.get(resource)["metadata"]["generation"]
    space.patch(resource, {"spec": {"timeout": f"{hours}h"}})

    def outcome(body):
        return condition(body, "Ready")["reason"], is_true(body, "Stalled")

    return space.wait(resource, lambda body: outcome(body) == outcome(resource))


def written(space):
    """Return the verb, resource and name of each write to an object that the server has accepted."""
    return {
        (each["verb"], each["objectRef"]["resource"], each["objectRef"].get("name"))
        for each in space.writes()
        if each["responseStatus"]["code"] < 300 and not each["objectRef"]["resource"].endswith("reviews")
    }
