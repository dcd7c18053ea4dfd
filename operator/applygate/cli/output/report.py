"""The state of one set or gate, as `status`, `wait`, `apply` and `rollback` show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from applygate.cli import subjects
from applygate.cli.exits import Trouble
from applygate.model import conditions, inventory, names, objects, text
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request, present
from applygate.sets import causes

_CHECK_RANKS = {"Failed": 0, "Pending": 1, "Met": 2}
_COPIED_FIELDS = ("phase", "revision", "summary", "history", "rolledBackTo", "rollback")


@dataclass(frozen=True)
class ObjectReport:
    """One object of a set."""

    detail: Json  # as in `status.objects`
    wave: str

    @property
    def state(self) -> str:
        """The result of the last apply."""
        return str(self.detail["apply"]["state"])

    @property
    def action(self) -> str | None:
        """What this run of a command did: `created`, `changed`, `unchanged` or `pruned`."""
        return self.detail.get("action")

    @property
    def health(self) -> str | None:
        """The health of the live object, if it is known."""
        return dig(self.detail, "health", "state") or None

    @property
    def is_leaving(self) -> bool:
        """Whether the object has left the spec, and is not pruned yet."""
        return "prune" in self.detail

    @property
    def message(self) -> str:
        """What the object's prune waits for, or else the message of its apply, or else that of its health."""
        apply = self.detail["apply"]
        applied = apply.get("message")
        if retry_error := apply.get("retryError"):
            applied = text.with_retry_error(applied or apply.get("reason", ""), retry_error)
        # Until the object is applied, its health describes the previous release.
        health = dig(self.detail, "health", "message") if self.state == "Applied" else None
        return self.detail.get("prune") or applied or health or ""

    @property
    def rank(self) -> int:
        """A sort key: failed applies, then bad health, objects not yet applied, prunes, and the rest."""
        if self.is_leaving:
            return 4
        if self.state == "Applied":
            return {"Failed": 1, "Current": 6, None: 5}.get(self.health, 2)
        return 0 if self.state == "Failed" else 3


@dataclass(frozen=True)
class Report:
    """Whether a set or gate is Ready and why, with its objects or checks."""

    title: str  # such as `ManifestSet shop/web`
    short_title: str  # such as `mset/web`
    namespace: str
    ready: bool
    stalled: bool
    reason: str
    message: str
    objects: Sequence[ObjectReport] = ()  # worst first
    checks: Sequence[Json] | None = None  # of a gate: each check of the spec with its result, worst first
    fields: Json = field(default_factory=dict)  # the other fields of `-o json`, named as in the status

    def to_json(self) -> Json:
        """Return the document of `-o json`."""
        own = {"ready": self.ready, "stalled": self.stalled, "reason": self.reason, "message": self.message}
        if self.checks is not None:
            return self.fields | own | {"checks": self.checks}
        return self.fields | own | {"objects": [each.detail | {"wave": each.wave} for each in self.objects]}


def of_resource(body: Json) -> Report:
    """Report on a ManifestSet or WaitGate. A status of an older generation is neither Ready nor Stalled."""
    status = body.get("status") or {}
    request = Request.of(body)
    resource = causes.ResourceRef.of(body)
    current = not request.is_new(status)
    stalled = current and conditions.holds(status, "Stalled")
    deciding = conditions.find(status, "Stalled" if stalled else "Ready")
    reason = deciding.get("reason", "")
    message = deciding.get("message", "")
    if not current:
        is_request = request.asks_again(status) or request.asks_rollback(status)
        unseen = "the last request" if is_request else f"generation {request.generation}"
        reason = Reason.NOT_OBSERVED.value
        message = f"the operator has not seen {unseen} yet"
    elif request.deleting and conditions.holds(status, "Ready"):
        reason = Reason.DELETING.value
        message = "it is being deleted"
    fields = resource._asdict() | {
        "generation": request.generation,
        "observedGeneration": status.get("observedGeneration"),
        "conditions": status.get("conditions") or [],
    }
    is_set = resource.kind == names.SET_KIND
    return Report(
        title=str(resource),
        short_title=f"{subjects.SHORT[resource.kind]}/{resource.name}",
        namespace=resource.namespace,
        ready=current and not request.deleting and conditions.holds(status, "Ready"),
        stalled=stalled,
        reason=reason,
        message=message,
        objects=_objects(status) if is_set else (),
        checks=None if is_set else _checks(body, current),
        fields=present(fields | {key: status.get(key) for key in _COPIED_FIELDS}),
    )


def worst_first(described: Iterable[tuple[inventory.Entry, Json]]) -> list[ObjectReport]:
    """Report on inventory entries, each given with its entry of `status.objects`."""
    in_order = sorted(described, key=lambda each: each[0].order)
    found = (
        ObjectReport(detail, inventory.wave_name(entry.order.phase_and_wave)) for entry, detail in in_order
    )
    return sorted(found, key=lambda each: each.rank)


def of_state(resource: causes.ResourceRef, state: causes.ResourceState) -> Json:
    """Describe a set or a gate in short, as the overview lists it."""
    said = {"reason": state.reason or None, "message": state.message or None, "revision": state.revision}
    return resource._asdict() | {"state": state.phase} | present(said)


def of_cause(cause: causes.Cause) -> Json:
    """Describe a root cause in short. The result always has a message."""
    found = of_state(cause.need.node, cause.state)
    if cause.cycle:
        members = [each._asdict() for each in cause.cycle[:-1]]
        return found | {"message": causes.describe_cycle(cause.cycle), "cycle": members}
    return found | {"message": cause.state.message or causes.why_not(cause.need, cause.state)}


def _objects(status: Json) -> list[ObjectReport]:
    """Report on the whole inventory, including the objects that did not fit in `status.objects`."""
    try:
        entries = [inventory.decode(line).entry for line in status.get("inventory") or ()]
    except inventory.Unreadable as error:
        raise Trouble(str(error)) from None
    details = {objects.identify_detail(each): each for each in status.get("objects") or ()}
    # Only `status.objects` has health. The count in `status.summary` tells whether all others are healthy.
    unlisted = sum(each.state == "Applied" and each.is_planned and each.id not in details for each in entries)
    listed = sum(dig(each, "health", "state") == "Current" for each in details.values())
    all_healthy = (dig(status, "summary", "healthy") or 0) - listed >= unlisted
    return worst_first((each, details.get(each.id) or _from_inventory(each, all_healthy)) for each in entries)


def _from_inventory(entry: inventory.Entry, all_healthy: bool) -> Json:
    healthy = all_healthy and entry.state == "Applied" and entry.is_planned
    return entry.identity | present(
        {
            "apply": present({"state": entry.state, "reason": entry.reason or None}),
            "health": {"state": "Current"} if healthy else None,
            "prune": "it has left the spec" if entry.leaving else None,
        }
    )


def _checks(body: Json, current: bool) -> list[Json]:
    # Results are matched to checks by position, which is only valid for the status's own generation.
    results = (dig(body, "status", "checks") if current else None) or []
    found = [
        {"index": index, "target": check["target"], "for": check.get("for", "healthy")}
        | (dig(results, index) or {"state": "Pending"})
        for index, check in enumerate(body["spec"]["checks"])
    ]
    return sorted(found, key=lambda each: _CHECK_RANKS.get(each["state"], 0))
