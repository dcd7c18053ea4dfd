"""The order of tokens and their accounts, and who uses a claim."""

import pytest

from applygate.model.objects import ObjectId
from applygate.plan import volumes
from tests.support import manifests as m
from tests.support.plans import plan

AFTER_TOKEN = {"config.kubernetes.io/depends-on": "/namespaces/shop/Secret/token"}


def pair(token_notes, account_notes):
    notes = {"kubernetes.io/service-account.name": "robot"} | token_notes
    token = m.obj("v1", "Secret", "token", notes=notes, type="kubernetes.io/service-account-token")
    return token, m.obj("v1", "ServiceAccount", "robot", notes=account_notes)


@pytest.mark.parametrize(
    ("token", "account", "waves"),
    [({}, {}, [0, 0]), (m.wave(3), {}, [0, 3]), (m.wave(-2), {}, [-2, -2]), ({}, m.wave(4), [4, 4])],
)
def test_a_token_follows_its_account(token, account, waves):
    first, second = plan(*pair(token, account)).values()
    assert (first.id.name, second.needs) == ("robot", (first.id,))
    assert [first.order[1], second.order[1]] == waves


@pytest.mark.parametrize(
    "bodies", [pair({}, AFTER_TOKEN), (*pair({}, m.wave(1)), m.config_map("user", notes=AFTER_TOKEN))]
)
def test_a_token_stays_first_where_following_would_make_a_cycle(bodies):
    first = next(iter(plan(*bodies).values()))
    assert (first.id.name, first.needs) == ("token", ())


def mounting(body, claim):
    body["spec"]["template"]["spec"]["volumes"] = [{"persistentVolumeClaim": {"claimName": claim}}]
    return body


def test_a_claim_is_first_used_by_the_first_object_that_starts_a_pod_with_it():
    steps = plan(
        mounting(m.deployment("idle", replicas=0), "files"),
        mounting(m.job("held", spec={"suspend": True}), "files"),
        mounting(m.deployment("elsewhere", namespace="other"), "files"),
        mounting(m.job("fill", notes=m.wave(2)), "files"),
        mounting(m.deployment("api", notes=m.wave(3)), "files"),
        m.stateful_set("db", replicas=2, notes=m.wave(1)),
    )
    claims = {ObjectId(*volumes.CLAIM, "shop", name) for name in ("files", "data-db-1", "data-db-2", "spare")}
    found = volumes.first_uses(steps.values(), claims)
    assert {id_.name: wave for id_, wave in found.items()} == {"files": (0, 2), "data-db-1": (0, 1)}
