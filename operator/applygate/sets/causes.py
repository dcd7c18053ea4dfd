"""Follows `dependsOn` from set to set, and finds the root causes of a wait.

The operator and the commands share this module, so they name the same cause.
"""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from applygate.model import conditions, names, objects, text
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request

_QUOTED_BYTES = 500
_PHASES = {
    "Missing": "it does not exist",
    "Unreadable": "it may not be read",
    "Deleting": "it is being deleted",
    "NotObserved": "its latest change has not been looked at yet",
}


class ResourceRef(NamedTuple):
    """Names a ManifestSet or a WaitGate."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "ResourceRef":
        return cls(body["kind"], body["metadata"]["namespace"], body["metadata"]["name"])

    @property
    def key(self) -> names.Key:
        return names.Key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Prerequisite(NamedTuple):
    """A set or gate that must be Ready. With `same_revision`, it must also be at `revision`."""

    node: ResourceRef
    same_revision: bool = False
    revision: str | None = None


class ResourceState(NamedTuple):
    """The state of a set or gate, as its dependants see it."""

    phase: Literal["Ready", "NotReady", "Stalled", "NotObserved", "Deleting", "Missing", "Unreadable"]
    reason: str = ""
    message: str = ""
    revision: str | None = None  # `spec.revision`
    needs: tuple[Prerequisite, ...] = ()  # `spec.dependsOn`
    held_by_needs: bool = False  # waits only for `dependsOn`, and has no problem of its own
    embedded: tuple[Prerequisite, ...] = ()  # the gates and sets among its objects, if it waits only for them


MISSING = ResourceState("Missing")
UNREADABLE = ResourceState("Unreadable")
Known = Mapping[ResourceRef, ResourceState]


class Cause(NamedTuple):
    """A root cause: a cycle, or an unmet dependency that does not itself wait for another."""

    need: Prerequisite
    state: ResourceState
    cycle: tuple[ResourceRef, ...] = ()  # each member depends on the next, and the last is the first again

    @property
    def stalls(self) -> bool:
        return bool(self.cycle) or self.state.phase == "Stalled"


def state_of(body: Json | None) -> ResourceState:
    """Read the state of a resource. Pass None for a resource that does not exist."""
    if body is None:
        return MISSING
    request = Request.of(body)
    status = body.get("status") or {}
    spec = body["spec"]
    own = ResourceState(
        "NotObserved", revision=spec.get("revision"), needs=needs_of(ResourceRef.of(body), spec)
    )
    stalled = conditions.holds(status, "Stalled") and not request.is_new(status)
    if request.deleting and not stalled:
        return ResourceState("Deleting", revision=own.revision)
    if request.is_new(status):
        return own
    if conditions.holds(status, "Ready"):
        return own._replace(phase="Ready")
    told = conditions.find(status, "Stalled" if stalled else "Ready")
    reason = told.get("reason", "")
    message = told.get("message", "")
    is_held = reason == Reason.DEPENDENCY_NOT_READY
    if reason == Reason.APPLY_FAILED:
        # An earlier release's apply error stays in Ready while the next release waits, but does not stall.
        apply_error = conditions.find(status, "Applied").get("message", message)
        is_held = not stalled and message.startswith(f"{apply_error} (also {Reason.DEPENDENCY_NOT_READY}: ")
        message = apply_error  # the rest of Ready's message quotes a dependency, which others may not read
    return own._replace(
        phase="Stalled" if stalled else "NotReady",
        reason=reason,
        message=message,
        held_by_needs=is_held,
        embedded=_embedded(status, reason),
    )


def needs_of(node: ResourceRef, spec: Json) -> tuple[Prerequisite, ...]:
    """Return the dependencies in a spec's `dependsOn`."""
    return tuple(
        Prerequisite(
            ResourceRef(each["kind"], each.get("namespace") or node.namespace, each["name"]),
            same_revision=bool(each.get("sameRevision")),
            revision=spec.get("revision") if each.get("sameRevision") else None,
        )
        for each in spec.get("dependsOn") or ()
    )


def _embedded(status: Json, reason: str) -> tuple[Prerequisite, ...]:
    """Return the gates and sets that a set has applied and waits for, unless another object
    is unhealthy too.
    """
    blamed: dict[str, tuple[str, ...]] = {
        Reason.PROGRESSING: (),
        Reason.UNHEALTHY: ("Failed",),
        Reason.TIMED_OUT: ("Failed", "InProgress", "Terminating", "NotFound", "Unknown"),
    }
    found = []
    if reason in blamed:
        for detail in status.get("objects") or ():
            id_ = objects.identify_detail(detail)
            health = dig(detail, "health", "state")
            if detail["apply"]["state"] != "Applied" or health in (None, "Current") or "prune" in detail:
                continue
            if id_.group == names.GROUP and id_.kind in names.PLURALS:
                found.append(Prerequisite(ResourceRef(id_.kind, id_.namespace, id_.name)))
            elif health in blamed[reason]:
                return ()
    return tuple(found)


def is_met(need: Prerequisite, state: ResourceState) -> bool:
    """Return whether a dependency in this state lets its dependant go on."""
    return state.phase == "Ready" and not is_at_other_revision(need, state)


def is_at_other_revision(need: Prerequisite, state: ResourceState) -> bool:
    """Return whether `sameRevision` asks for another revision than the dependency has."""
    return need.same_revision and state not in (MISSING, UNREADABLE) and state.revision != need.revision


def waits_for(state: ResourceState) -> tuple[Prerequisite, ...]:
    """Return everything that may be holding up a set in this state."""
    return state.needs if state.held_by_needs else state.embedded


def blockers(state: ResourceState, known: Known) -> list[Prerequisite]:
    """Return what is holding up a set.

    An unreadable dependency counts only if nothing else explains the wait.
    """
    unmet = [each for each in waits_for(state) if not is_met(each, known.get(each.node, UNREADABLE))]
    return [each for each in unmet if known.get(each.node, UNREADABLE) != UNREADABLE] or unmet


def behind(first: Iterable[Prerequisite], known: Known) -> list[Cause]:
    """Return the root causes that unmet dependencies lead to: Stalled causes first, and then the nearest."""
    queue = list(first)
    edges: dict[ResourceRef, list[ResourceRef]] = {}
    found = []
    for need in queue:
        if need.node in edges:
            continue
        state = known.get(need.node, UNREADABLE)
        following = blockers(state, known)
        edges[need.node] = [each.node for each in following]
        queue += following
        if not following:
            found.append(Cause(need, state))
    found += (Cause(Prerequisite(cycle[0]), known[cycle[0]], cycle) for cycle in _cycles(edges))
    return sorted(found, key=lambda each: not each.stalls)


def _cycles(edges: Mapping[ResourceRef, Sequence[ResourceRef]]) -> list[tuple[ResourceRef, ...]]:
    """Return cycles that share no member, each starting with its lowest name."""
    rest = dict(sorted(edges.items()))
    found: list[tuple[ResourceRef, ...]] = []
    while True:
        try:
            graphlib.TopologicalSorter(rest).prepare()
        except graphlib.CycleError as error:
            members: list[ResourceRef] = error.args[1][:0:-1]
        else:
            return found
        first = members.index(min(members))
        found.append((*members[first:], *members[: first + 1]))
        for each in members:
            del rest[each]


def cycle_through(node: ResourceRef, first: Iterable[Prerequisite], known: Known) -> tuple[ResourceRef, ...]:
    """Return the shortest chain of unmet `dependsOn` from a set back to itself, or an empty tuple.

    Members with other problems count too, because fixing those problems would not end the wait.
    """
    reached_from = {each.node: node for each in first}
    queue = list(reached_from)
    for at in queue:
        if at == node:
            trail = [node, reached_from[node]]
            while trail[-1] != node:
                trail.append(reached_from[trail[-1]])
            return tuple(reversed(trail))
        for need in known.get(at, UNREADABLE).needs:
            unmet = need.node == node or not is_met(need, known.get(need.node, UNREADABLE))
            if unmet and need.node not in reached_from:
                reached_from[need.node] = at
                queue.append(need.node)
    return ()


def why_not(need: Prerequisite, state: ResourceState) -> str:
    """Explain why a dependency in this state does not count as Ready."""
    said = [_PHASES[state.phase]] if state.phase in _PHASES else []
    if state.phase in ("NotReady", "Stalled"):
        how = "Stalled" if state.phase == "Stalled" else "not Ready"
        detail = state.message and f": {text.shorten(state.message, _QUOTED_BYTES)}"
        said = [f"it is {how} ({state.reason}){detail}"]
    if is_at_other_revision(need, state):
        said.insert(0, f"it is at revision {state.revision or '(none)'}, not {need.revision or '(none)'}")
    return ", and ".join(said)


def describe_cycle(members: Sequence[ResourceRef]) -> str:
    """Describe a dependency cycle."""
    return "dependency cycle: " + " needs ".join(map(str, members))


def describe(cause: Cause) -> str:
    """Name a root cause, and say what is wrong with the resource."""
    if cause.cycle:
        return text.shorten(describe_cycle(cause.cycle), 2 * _QUOTED_BYTES)
    return f"{cause.need.node}: {why_not(cause.need, cause.state)}"
