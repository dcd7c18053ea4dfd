"""Assert the rules that a status must keep. Every status that a cluster test causes is checked here."""

import orjson
import yaml

from applygate.model import inventory, names, objects
from tests.support import audit


def condition(body, type_):
    return next((each for each in body["status"].get("conditions", ()) if each["type"] == type_), {})


def is_true(body, type_):
    return condition(body, type_).get("status") == "True"


def entries(body):
    return {entry.id: entry for entry, _ in map(inventory.decode, body["status"].get("inventory", ()))}


def check_history(versions, requests):
    """Check each version of one resource, oldest first, with the operator's audit events as evidence."""
    failing = {}  # for each object, the versions before and after the status write that showed its failure

    def was_applied(id_):
        return audit.was_applied(requests, id_, failing[id_], (previous, body))

    for previous, body in zip([None, *versions], versions, strict=False):
        try:
            check(body, previous, was_applied)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{yaml.safe_dump(body['status'])[:6000]}") from error
        failing = {id_: failing.get(id_, (previous, body)) for id_ in _failed(body)}


def check(body, previous=None, was_applied=None):
    """Check one version of a set or gate, and the change from the version before.

    `was_applied(id_)` says whether the set has applied that object since its failure was first shown. Without
    it, only contradictions between the two statuses are found.
    """
    status = body["status"]
    if status["observedGeneration"] == -1 or condition(body, "Ready").get("reason") == "InventoryUnreadable":
        return
    assert all(each["observedGeneration"] == status["observedGeneration"] for each in status["conditions"])
    pair = [each for each in status["conditions"] if each["type"] in ("Reconciling", "Stalled")]
    assert len(pair) <= 1 and all(each["status"] == "True" for each in pair)
    assert not (pair and is_true(body, "Ready"))
    if body["kind"] == "WaitGate":
        assert is_true(body, "Ready") == (status["phase"] == "Open")
        assert is_true(body, "Stalled") == (status["phase"] == "Failed")
        assert status["phase"] != "Open" or all(each["state"] == "Met" for each in status["checks"])
    else:
        _check_set(body)
        if previous and status.get("inventory"):
            _check_failures_stay(body, previous, was_applied)


def _check_set(body):
    status, now = body["status"], entries(body)
    failed = [entry for entry in now.values() if entry.state == "Failed"]
    unfixed = _unfixed(body)
    assert (condition(body, "Applied")["status"] == "False") == bool(failed or unfixed)
    if "rolledBackTo" in status:
        # A rollback also holds while the spec cannot be rendered, and Ready then says why not.
        reasons = "RolledBack", "RenderFailed", "SourceNotReady", "ApplyFailed"
        assert condition(body, "Ready")["reason"] in reasons and not is_true(body, "Ready")
    else:
        assert (condition(body, "Ready")["reason"] == "ApplyFailed") == bool(failed or unfixed)
    assert not is_true(body, "Ready") or (is_true(body, "Applied") and is_true(body, "Healthy"))
    assert status["summary"]["failed"] == len(failed) + len(unfixed)
    assert status["summary"]["omitted"] == len(now.keys() | unfixed) - len(status["objects"])
    assert len(status["objects"]) <= 100 and len(orjson.dumps(status["objects"])) <= 128 << 10


def _unfixed(body):
    """Return the objects that still show as failed, although a rollback has replaced them."""
    shown = (each for each in body["status"].get("objects", ()) if each["apply"]["state"] == "Failed")
    return set(map(objects.identify_detail, shown)) - _failed(body).keys()


def _check_failures_stay(body, previous, was_applied):
    """Check that a failure stays until an apply fixes it, or until its object leaves the spec."""
    failed, unfixed = _failed(previous), _unfixed(body)
    if "rolledBackTo" in body["status"]:
        assert _unfixed(previous) <= unfixed | _failed(body).keys(), "a rollback has hidden a failure"
        of_spec = failed.keys() if "rolledBackTo" not in previous["status"] else set()
        assert not of_spec or condition(body, "Applied")["status"] == "False", (
            "a rollback has hidden a failure"
        )
    if not failed:
        return
    for id_, after in entries(body).items():
        if (
            id_ not in failed
            or after.state == "Failed"
            or not after.is_planned
            or after.foreign
            or id_ in unfixed
        ):
            continue
        unapplied = after.state != "Applied"
        if unapplied and body["status"]["observedGeneration"] - previous["status"]["observedGeneration"] > 1:
            continue  # a spec for which no status was stored may have left the object out
        problem = f"{id_}: its failure is gone, but"
        assert after.fields_hash, f"{problem} it was never applied"
        if unapplied:
            # An apply succeeded, but the spec changed while it was in flight, so another is due. If the
            # previous status already knew of the change, it has dropped the hash of the rejected content.
            changed = _asked_for(body) != _asked_for(previous) or not failed[id_].content_hash
            assert changed, f"{problem} it is {after.state}, and nothing new was asked for"
        if was_applied and not _is_only_created(body, id_):
            assert was_applied(id_), f"{problem} the server saw no apply of it succeed"


def _failed(body):
    # Only these lines are decoded, so that one from a newer operator does not stop the check.
    lines = (
        line for line in body["status"].get("inventory", ()) if line.startswith("1 ") and " Failed" in line
    )
    return {entry.id: entry for entry, _ in map(inventory.decode, lines) if entry.state == "Failed"}


def _asked_for(body):
    status = body["status"]
    release = [(each["number"], each.get("digest")) for each in (status.get("history") or ())[:1]]
    return status["observedGeneration"], status.get("lastHandledRequest"), release


def _is_only_created(body, id_):
    """Return whether the object's manifest says IfNotPresent, so that an apply needs no write."""
    return any(
        (each["kind"], each["metadata"].get("name")) == (id_.kind, id_.name)
        and names.APPLY in (each["metadata"].get("annotations") or {})
        for each in body.get("spec", {}).get("manifests", ())
    )
