"""`apply` without --set takes turns with the real kubectl, in any order, and ends as kubectl alone would.

Of each pair of twins, one only ever gets kubectl. The other gets kubectl or applygate, by the dice.
test_kubectl_departures.py has the cases in which the two differ on purpose.
"""

import collections
import json
import random

import pytest

from applygate.model import names
from tests.cli.applying import applied
from tests.cli.support import at, cli
from tests.histories import comparing
from tests.histories.test_histories import SEEDS
from tests.peers import twins as twin_objects
from tests.support import manifests as m
from tests.support.space import Space

TURNS = 6
# kubectl then takes the patch strategies from its own types, which is five times as fast as from OpenAPI.
CLIENT_SIDE = ("apply", "--openapi-patch=false")
SERVER_SIDE = ("apply", "--server-side", "--force-conflicts")
ORIGINS = (
    None,
    ("create",),
    ("create", "--save-config"),
    ("create", "--field-manager=helm"),
    ("apply", "--server-side", "--field-manager=terraform"),
)
HELM = {"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": "apps"}


class Game:
    """All the twins of one seed. Each step runs one kubectl for all the objects that get the same command."""

    def __init__(self, plane, seed):
        self._dice = random.Random(seed)
        self._control, self._mixed = Space(plane), Space(plane)
        self._twins = twin_objects.draw(self._control, self._dice)
        self._lack_a_record = set()  # those that kubectl has so far applied only with --server-side

    def create_by_other_means(self):
        commands = collections.defaultdict(list)
        for twins in self._twins:
            if not twins.shape.is_large and (command := self._dice.choice(ORIGINS)):
                twins.note(" ".join(command), twins.manifest(self._mixed))
                for body in self._both(twins):
                    body["metadata"]["annotations"] |= HELM if "--field-manager=helm" in command else {}
                    commands[command].append(body)
        for command, bodies in commands.items():
            self._kubectl(command, bodies)

    def apply(self):
        by_applygate, by_kubectl = [], collections.defaultdict(list)
        for twins, command, is_our_turn in self._apply_to_control():
            body = twins.manifest(self._mixed)
            twins.note("applygate" if is_our_turn else " ".join(command), body)
            (by_applygate if is_our_turn else by_kubectl[command]).append(body)
        applied(self._mixed, *by_applygate, flags=["--no-wait"])
        for command, bodies in by_kubectl.items():
            self._kubectl(command, bodies)
        self._compare()
        # Where a manifest names a strategy, only a client-side apply resets what others have added to it.
        settled = [body for body in by_kubectl[SERVER_SIDE] if not body.get("spec", {}).get("strategy")]
        files = m.text(*by_kubectl[CLIENT_SIDE], *settled)
        diff = cli("diff", "-f", "-", *at(self._mixed), input=files)
        assert diff.code == 0, diff.out + diff.err + self._logs(diff.out)

    def edit_by_other_means(self):
        commands = collections.defaultdict(list)
        for twins in self._twins:
            if self._dice.random() < 0.7:
                command = self._dice.choice(twins.shape.edits)
                twins.note(" ".join(command))
                commands[command] += self._both(twins)
        for command, bodies in commands.items():
            self._kubectl(command, bodies, check=False)  # an edit that is refused is refused for both twins

    def _apply_to_control(self):
        """Draw the next turns, and yield those that kubectl has been able to make."""
        turns = collections.defaultdict(list)
        for twins in self._twins:
            is_our_turn = self._dice.random() < 0.5
            is_server_side = twins.shape.is_large or (not is_our_turn and self._dice.random() < 0.4)
            if is_server_side or twins not in self._lack_a_record:
                twins.vary()
            turns[SERVER_SIDE if is_server_side else CLIENT_SIDE].append((twins, is_our_turn))
        for command, chosen in turns.items():
            bodies = [twins.manifest(self._control) for twins, _ in chosen]
            done = self._kubectl((*command, "--output=name"), bodies, check=False)
            accepted = {line.partition("/")[2] for line in done.stdout.splitlines()}
            assert len(accepted) > len(bodies) / 2, done.stderr
            for (twins, is_our_turn), body in zip(chosen, bodies, strict=True):
                if body["metadata"]["name"] in accepted:
                    yield twins, command, is_our_turn

    def _both(self, twins):
        return [twins.manifest(self._control), twins.manifest(self._mixed)]

    def _kubectl(self, command, bodies, check=True):
        return self._control.plane.kubectl(*command, "-f", "-", input=m.text(*bodies), check=check)

    def _compare(self):
        faults = []
        self._lack_a_record.clear()
        for twins in self._twins:
            control, mixed = (_content(self._control.get(body), twins) for body in self._both(twins))
            if found := comparing.differences(mixed, control):
                faults += [f"{twins.name}:", *map(str, found), *twins.log, ""]
            if control["record"] is None:
                self._lack_a_record.add(twins)
        if faults:
            pytest.fail("\n".join(faults), pytrace=False)

    def _logs(self, output):
        return "\n".join(line for twins in self._twins if twins.name in output for line in twins.log)


def _content(live, twins):
    """What two twins must have in common. Of a record without values, only its presence counts."""
    content = comparing.content(live, {})
    record = live["metadata"]["annotations"].get(names.LAST_APPLIED)
    content["record"] = None if record is None or twins.shape.is_large else {}
    if record and not twins.shape.is_large and twins.shape.kind != "Secret":
        content["record"] = json.loads(record)
    for metadata in (content["metadata"], (content["record"] or {}).get("metadata", {})):
        metadata.pop("name", None)
        metadata.pop("namespace", None)
    content["metadata"]["labels"].pop("kubernetes.io/metadata.name", None)
    return content


@pytest.mark.parametrize("seed", SEEDS)
def test_any_order_of_turns_ends_as_kubectl_alone_would(plane, seed):
    game = Game(plane, seed)
    game.create_by_other_means()
    game.apply()
    for _ in range(TURNS - 1):
        game.edit_by_other_means()
        game.apply()


@pytest.mark.parametrize("manager", ["kubectl", names.OLD_PLAIN_MANAGER])
def test_keys_that_others_put_into_a_map_that_was_applied_empty_stay(plane, manager):
    space, placeholder = Space(plane), m.obj("v1", "Secret", "certificate", data={})
    space.apply(placeholder, manager)
    space.patch(placeholder, {"data": {"tls.key": "MQ=="}})
    applied(space, placeholder)
    assert space.get(placeholder)["data"] == {"tls.key": "MQ=="}


@pytest.mark.parametrize("edited", [["B"], ["B", "A"]], ids=["removed", "moved"])
def test_an_unchanged_file_restores_a_list_item(plane, edited):
    space, account = (
        Space(plane),
        m.obj("v1", "ServiceAccount", "robot", secrets=[{"name": "A"}, {"name": "B"}]),
    )
    applied(space, account)
    space.patch(account, {"secrets": [{"name": name} for name in edited]})
    applied(space, account)
    assert space.get(account)["secrets"] == account["secrets"]


def test_one_run_may_have_a_kind_in_two_versions(plane):
    def autoscaler(version, **spec):
        spec |= {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "maxReplicas": 3,
        }
        return m.obj(f"autoscaling/{version}", "HorizontalPodAutoscaler", version, spec=spec)

    space = Space(plane)
    applied(space, autoscaler("v1"), autoscaler("v2", behavior={}))
    applied(space, autoscaler("v1"), autoscaler("v2"))
    assert "behavior" not in space.get(autoscaler("v2"))["spec"]
