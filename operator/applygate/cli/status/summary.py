"""The summary of a set or a gate, read from the resource alone. This is `status -o json`. Pure."""

from applygate.cli.exits import Trouble
from applygate.model import conditions, inventory, names, objects
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request, present
from applygate.sets import causes

_CHECK_RANKS = {"Failed": 0, "Pending": 1, "Met": 2}


def summarize(body: Json) -> Json:
    """Summarize a resource: whether it is Ready or Stalled, why, and each of its objects or checks.

    A status that was written for an older generation or request is neither Ready nor Stalled.
    """
    status = body.get("status") or {}
    request = Request.of(body)
    id_ = objects.identify(body)
    current = not request.is_new(status)
    stalled = current and conditions.holds(status, "Stalled")
    ready = current and not request.deleting and conditions.holds(status, "Ready")
    deciding = conditions.find(status, "Stalled" if stalled else "Ready")
    reason = deciding.get("reason", "")
    message = deciding.get("message", "")
    if not current:
        unseen = (
            "the last request"
            if request.asks_again(status) or request.asks_rollback(status)
            else f"generation {request.generation}"
        )
        reason = Reason.NOT_OBSERVED.value
        message = f"the operator has not seen {unseen} yet"
    elif request.deleting and conditions.holds(status, "Ready"):
        reason = Reason.DELETING.value
        message = "it is being deleted"
    detail = (
        {"objects": _objects(status)} if id_.kind == names.SET_KIND else {"checks": _checks(body, current)}
    )
    return present(
        {
            "kind": id_.kind,
            "namespace": id_.namespace,
            "name": id_.name,
            "generation": request.generation,
            "observedGeneration": status.get("observedGeneration"),
            "ready": ready,
            "stalled": stalled,
            "reason": reason,
            "message": message,
            "conditions": status.get("conditions") or [],
            **{
                key: status.get(key)
                for key in ("phase", "revision", "summary", "history", "rolledBackTo", "rollback")
            },
            **detail,
        }
    )


def reference(node: causes.ResourceRef) -> Json:
    """The kind, namespace and name of a set or a gate."""
    return node._asdict()


def of_state(node: causes.ResourceRef, state: causes.ResourceState) -> Json:
    """A set or a gate in short, as the overview lists it."""
    said = {"reason": state.reason or None, "message": state.message or None, "revision": state.revision}
    return reference(node) | {"state": state.phase} | present(said)


def of_cause(cause: causes.Cause) -> Json:
    """A root cause in short. It always has a message."""
    found = of_state(cause.need.node, cause.state)
    state = cause.state
    if cause.cycle:
        return found | {
            "message": causes.describe_cycle(cause.cycle),
            "cycle": list(map(reference, cause.cycle[:-1])),
        }
    return found | {"message": state.message or causes.why_not(cause.need, state)}


def stored(status: Json) -> list[inventory.Decoded]:
    """Decode the inventory in a set's status. Raises Trouble if a line cannot be read."""
    try:
        return [inventory.decode(line) for line in status.get("inventory") or ()]
    except inventory.Unreadable as error:
        raise Trouble(str(error)) from None


def _objects(status: Json) -> list[Json]:
    """List the whole inventory in the shape of `status.objects`, worst first, with any stored detail."""
    entries = [entry for entry, _ in stored(status)]
    details = {objects.identify_detail(each): each for each in status.get("objects") or ()}
    # Health is stored for the first hundred only. The count tells whether all the others are healthy.
    unlisted = sum(each.state == "Applied" and each.is_planned and each.id not in details for each in entries)
    listed = sum(dig(each, "health", "state") == "Current" for each in details.values())
    all_healthy = (dig(status, "summary", "healthy") or 0) - listed >= unlisted
    found = [
        (details.get(entry.id) or _detail_from_inventory(entry, all_healthy))
        | {"wave": inventory.wave_name(entry.order[:2])}
        for entry in sorted(entries, key=lambda each: each.order)
    ]
    return worst_first(found)


def worst_first(details: list[Json]) -> list[Json]:
    """Sort entries of `status.objects` for a table."""
    return sorted(details, key=_rank)


def _detail_from_inventory(entry: inventory.Entry, all_healthy: bool) -> Json:
    """Describe an object that did not fit in `status.objects`."""
    healthy = all_healthy and entry.state == "Applied" and entry.is_planned
    return present(
        {
            "apiVersion": entry.api_version,
            "kind": entry.id.kind,
            "namespace": entry.id.namespace or None,
            "name": entry.id.name,
            "apply": present({"state": entry.state, "reason": entry.reason or None}),
            "health": {"state": "Current"} if healthy else None,
            "prune": "it has left the spec" if entry.leaving else None,
        }
    )


def _rank(detail: Json) -> int:
    """Return a sort key: failed applies, ill health, what is not applied yet, pruning, then the rest."""
    applied = detail["apply"]["state"]
    health = dig(detail, "health", "state")
    if "prune" in detail:
        return 4
    if applied == "Applied":
        return {"Failed": 1, "Current": 6, None: 5}.get(health, 2)
    return 0 if applied == "Failed" else 3


def _checks(body: Json, current: bool) -> list[Json]:
    """List a gate's checks with their results, worst first. Unless `current`, all are Pending."""
    # Results are matched to checks by position, which holds only for the generation that they are of.
    results = (dig(body, "status", "checks") if current else None) or []
    found = [
        {"index": index, "target": check["target"], "for": check.get("for", "healthy")}
        | (dig(results, index) or {"state": "Pending"})
        for index, check in enumerate(body["spec"]["checks"])
    ]
    return sorted(found, key=lambda each: _CHECK_RANKS.get(each["state"], 0))
