"""Ordering a token Secret after its ServiceAccount, without which the token controller deletes it. Pure."""

from collections.abc import Mapping, Sequence

from applygate.model import objects
from applygate.model.inventory import Wave
from applygate.model.objects import Json, ObjectId
from applygate.plan import annotations

SECRET_TYPE = "kubernetes.io/service-account-token"


def accounts(bodies: Mapping[ObjectId, Json]) -> dict[ObjectId, ObjectId]:
    """Map each token Secret to its ServiceAccount, where that is among these objects too."""
    found = {}
    for id_, body in bodies.items():
        if id_.group_kind == objects.SECRET and body.get("type") == SECRET_TYPE:
            name = objects.annotations(body).get("kubernetes.io/service-account.name", "")
            if (account := ObjectId("", "ServiceAccount", id_.namespace, name)) in bodies:
                found[id_] = account
    return found


def aligned(
    waves: Mapping[ObjectId, Wave],
    account_of: Mapping[ObjectId, ObjectId],
    needs: Mapping[ObjectId, Sequence[ObjectId]],
    asked: Mapping[ObjectId, annotations.Rules],
) -> dict[ObjectId, Wave]:
    """The waves, with no token before its account where a move can mend that without making a cycle.

    An account with no wave of its own moves up to its token. Otherwise the token moves down to its account.
    """
    moved = dict(waves)
    for token, account in account_of.items():
        if asked[account].wave is None and all(moved[need] <= moved[token] for need in needs[account]):
            moved[account] = min(moved[account], moved[token])
    first_use: dict[ObjectId, Wave] = {}
    for id_, wanted in needs.items():
        for need in wanted:
            first_use[need] = min(moved[id_], first_use.get(need, moved[id_]))
    for token, account in account_of.items():
        if moved[token] < moved[account] <= first_use.get(token, moved[account]):
            moved[token] = moved[account]
    return moved
