"""The tools that histories go through. Each applies manifests, and gives a Refusal or None for each."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.cli.support import cli
from tests.support import manifests, promises
from tests.support.space import detail

_SET_SIZE = 64  # so that status.objects has room for the message of every failure
_RETRY_SECONDS = 15  # after which a failure that the set still retries counts as its answer


class Refusal(NamedTuple):
    reason: str = ""
    message: str = ""
    fields: tuple = ()  # those that an Immutable names


class Applygate:
    """Applies through ManifestSets, which it keeps from one call to the next."""

    def __init__(self, space):
        self._space, self._account = space, space.account()

    def __call__(self, bodies):
        parts = _parts(bodies)
        sets = [
            # As text, because the server would drop the nulls from inline manifests.
            self._space.set(
                f"part-{n}", manifestsYaml=manifests.text(*part), serviceAccountName=self._account
            )
            for n, part in enumerate(parts)
        ]
        patience = time.monotonic() + _RETRY_SECONDS
        ended = [self._space.wait(each, lambda body: _has_ended(body, patience), 120) for each in sets]
        return [each for body, part in zip(ended, parts, strict=True) for each in _refusals(body, part)]


def _parts(bodies):
    return [bodies[start : start + _SET_SIZE] for start in range(0, len(bodies), _SET_SIZE)]


def _has_ended(body, patience):
    """Whether every object has been tried with its present manifest."""
    ready = promises.condition(body, "Ready")
    assert ready["reason"] not in ("RenderFailed", "TooLarge"), ready["message"]
    entries = promises.entries(body).values()
    # A failure of an earlier manifest stays until the next attempt, but loses its content hash.
    return bool(entries) and all(
        each.state == "Applied"
        or (each.state == "Failed" and each.content_hash and (each.stalls or time.monotonic() > patience))
        for each in entries
    )


def _refusals(body, part):
    entries = {(id_.kind, id_.name): entry for id_, entry in promises.entries(body).items()}
    for manifest in part:
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        if entries[kind, name].state == "Failed":
            said = detail(body, name, kind)["apply"]
            yield Refusal(said["reason"], said.get("message", ""), tuple(said.get("fields", ())))
        else:
            yield None


class Command:
    """Applies with `applygate apply`, without --set."""

    def __init__(self, space):
        self._kubeconfig = space.plane.kubeconfig

    def __call__(self, bodies):
        return [each for part in _parts(bodies) for each in self._apply(part)]

    def _apply(self, bodies):
        flags = "--no-wait", "--output=json", "--kubeconfig", self._kubeconfig
        done = cli("apply", "-f", "-", *flags, input=manifests.text(*bodies))
        assert done.code in (0, 1), done.err
        said = {(each["kind"], each["name"]): each["apply"] for each in json.loads(done.out)["objects"]}
        for body in bodies:
            apply = said[body["kind"], body["metadata"]["name"]]
            is_applied = apply["state"] == "Applied"
            yield (
                None
                if is_applied
                else Refusal(apply["reason"], apply["message"], tuple(apply.get("fields", ())))
            )


class Kubectl:
    """Applies with `kubectl apply` and these flags."""

    def __init__(self, space, *flags):
        self._plane, self._flags = space.plane, flags

    def __call__(self, bodies):
        # Several at once, since client-side apply is slow to give up on an object.
        with ThreadPoolExecutor(4) as pool:
            return [each for part in pool.map(self._apply, _parts(bodies)) for each in part]

    def _apply(self, bodies):
        text = manifests.text(*bodies)
        done = self._plane.kubectl("apply", *self._flags, "-o=name", "-f=-", input=text, check=False)
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        # It goes on after a refusal, and prints KIND[.GROUP]/NAME for each object that it applied.
        printed = (line.split("/") for line in done.stdout.splitlines())
        applied = {(kind.partition(".")[0], name) for kind, name in printed}
        return [
            None if (body["kind"].lower(), body["metadata"]["name"]) in applied else Refusal()
            for body in bodies
        ]
