"""Who waits for whom among sets and gates, and the root causes at the ends of those chains. Pure.

The operator and the commands share it, so they name the same cause.
"""

import graphlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from applygate.model import conditions, names, objects
from applygate.model.objects import Json, dig
from applygate.model.reasons import Reason
from applygate.model.results import Request


class Node(NamedTuple):
    """A set or a gate."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, body: Json) -> "Node":
        return cls(*objects.identify(body)[1:])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Need(NamedTuple):
    """A set or a gate that must be Ready, and with `same_revision`, at `revision`."""

    node: Node
    same_revision: bool = False
    revision: str | None = None


class State(NamedTuple):
    """What matters of a set or a gate to those that wait for it."""

    phase: Literal["Ready", "NotReady", "Stalled", "NotObserved", "Deleting", "Missing", "Unreadable"]
    reason: str = ""
    message: str = ""
    revision: str | None = None  # of its spec
    needs: tuple[Need, ...] = ()  # its `dependsOn`
    held_by_needs: bool = False  # it waits for those, and has no trouble of its own
    embedded: tuple[Need, ...] = ()  # the gates and sets among its objects, if they are what it waits for


MISSING = State("Missing")
UNREADABLE = State("Unreadable")
Known = Mapping[Node, State]


class Cause(NamedTuple):
    """The end of a chain: something that is not as it is needed and waits for no other, or a cycle."""

    need: Need
    state: State
    cycle: tuple[Node, ...] = ()  # each needs the next, and the last is the first again

    @property
    def stalls(self) -> bool:
        return bool(self.cycle) or self.state.phase == "Stalled"


def state_of(body: Json | None) -> State:
    """Read a resource's state. None is one that does not exist."""
    if body is None:
        return MISSING
    request = Request.of(body)
    status = body.get("status") or {}
    spec = body["spec"]
    own = State("NotObserved", revision=spec.get("revision"), needs=needs_of(Node.of(body), spec))
    stalled = conditions.holds(status, "Stalled") and not request.is_new(status)
    if request.deleting and not stalled:
        return State("Deleting", revision=own.revision)
    if request.is_new(status):
        return own
    if conditions.holds(status, "Ready"):
        return own._replace(phase="Ready")
    told = conditions.find(status, "Stalled" if stalled else "Ready")
    reason = told.get("reason", "")
    message = told.get("message", "")
    if reason == Reason.APPLY_FAILED:  # Ready may quote a dependency too, which must not be passed on
        message = conditions.find(status, "Applied").get("message", message)
    return own._replace(
        phase="Stalled" if stalled else "NotReady",
        reason=reason,
        message=message,
        # An earlier release's failure stays in Ready while the next one waits, but does not stall.
        held_by_needs=reason == Reason.DEPENDENCY_NOT_READY
        or (reason == Reason.APPLY_FAILED and not stalled),
        embedded=_embedded(status, reason),
    )


def needs_of(node: Node, spec: Json) -> tuple[Need, ...]:
    """The entries of a spec's `dependsOn`."""
    return tuple(
        Need(
            Node(each["kind"], each.get("namespace") or node.namespace, each["name"]),
            same_revision=bool(each.get("sameRevision")),
            revision=spec.get("revision") if each.get("sameRevision") else None,
        )
        for each in spec.get("dependsOn") or ()
    )


def _embedded(status: Json, reason: str) -> tuple[Need, ...]:
    """The gates and sets that a set has applied and waits for, unless another object is to blame too."""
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
                found.append(Need(Node(*id_[1:])))
            elif health in blamed[reason]:
                return ()
    return tuple(found)


def is_met(need: Need, state: State) -> bool:
    """Whether a dependency in this state lets its dependant go on."""
    return state.phase == "Ready" and not is_at_other_revision(need, state)


def is_at_other_revision(need: Need, state: State) -> bool:
    return need.same_revision and state not in (MISSING, UNREADABLE) and state.revision != need.revision


def waits_for(state: State) -> tuple[Need, ...]:
    """All that may be holding up a set in this state."""
    return state.needs if state.held_by_needs else state.embedded


def blockers(state: State, known: Known) -> list[Need]:
    """What does hold it up. What may not be read is suspected only if nothing else explains the wait."""
    unmet = [each for each in waits_for(state) if not is_met(each, known.get(each.node, UNREADABLE))]
    return [each for each in unmet if known.get(each.node, UNREADABLE) != UNREADABLE] or unmet


def behind(first: Iterable[Need], known: Known) -> list[Cause]:
    """The root causes that these unmet needs lead to: what stalls comes first, and then the nearest."""
    queue = list(first)
    edges: dict[Node, list[Node]] = {}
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
    found += (Cause(Need(cycle[0]), known[cycle[0]], cycle) for cycle in _cycles(edges))
    return sorted(found, key=lambda each: not each.stalls)


def _cycles(edges: Mapping[Node, Sequence[Node]]) -> list[tuple[Node, ...]]:
    """Cycles that share no member, each beginning with its lowest name."""
    rest = dict(sorted(edges.items()))
    found: list[tuple[Node, ...]] = []
    while True:
        try:
            graphlib.TopologicalSorter(rest).prepare()
        except graphlib.CycleError as error:
            members: list[Node] = error.args[1][:0:-1]
        else:
            return found
        first = members.index(min(members))
        found.append((*members[first:], *members[: first + 1]))
        for each in members:
            del rest[each]


def cycle_through(node: Node, first: Iterable[Need], known: Known) -> tuple[Node, ...]:
    """The shortest chain of unmet `dependsOn` from a set back to itself, or nothing.

    Its members may have trouble of their own: mending that would not end the wait.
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
