"""Assess a custom resource by what it counts: replicas, Pods, instances or nodes, under any usual name."""

import functools
from itertools import islice
from typing import Any, NamedTuple

from applygate.checks import status
from applygate.checks.health import findings, vocabulary
from applygate.checks.health.findings import CURRENT, HealthFinding, Subject, text, waiting
from applygate.checks.health.vocabulary import wordset
from applygate.model.objects import dig

# Only these are counted. A field such as availableBytes is meant to stay below its total.
_THINGS = wordset("agents brokers instances machines members nodes replicas servers shards workers")
_FILLERS = wordset("count current num number of pod pods replica replicas scheduled")
# Names that stand for each other, as in a status.readyInstances beside a spec.replicas.
_SIZES = ("replicas", "instances", "members", "nodes", "size")
_WANTED = wordset("desired expected matched")
_SERVING = ("ready", "available", "healthy")
_STATES = (*_SERVING, "updated", "unavailable")


class _Name(NamedTuple):
    """What a field counts. `expectedUpdatedWorkerReplicas` is ("worker", "updated", True)."""

    thing: str  # empty for replicas and Pods
    state: str  # such as "ready"; empty for all of them
    wanted: bool = False  # whether the field is a target


def judge(subject: Subject) -> HealthFinding | None:
    """Wait until each count of ready, available or updated things reaches the number that is wanted."""
    counted = _read(subject.at("status"))
    asked = _read(subject.at("spec"))
    if _updates_only_some(subject.at("spec")):
        counted = {name: number for name, number in counted.items() if "updated" not in name.state}
    things = dict.fromkeys(name.thing for name in counted)
    return findings.combine(_judge_thing(subject, each, counted, asked) for each in things)


def judge_part(subject: Subject, part: Any) -> HealthFinding | None:
    """Assess the counts of one component of a status. They can object, but do not vouch for the whole."""
    counted = _read(part)
    things = dict.fromkeys(name.thing for name in counted if name.state)
    short = (_shortfall(each, counted, _wanted(each, counted, None)) for each in things)
    return None if _updates_only_some(subject.at("spec")) else findings.combine(short)


def _judge_thing(
    subject: Subject, thing: str, counted: dict[_Name, int], asked: dict[_Name, int]
) -> HealthFinding | None:
    noun = thing or "replicas"
    existing = counted.get(_Name(thing, ""))
    in_spec = asked.get(_Name(thing, ""))
    if in_spec is None and existing is None and _Name(thing, "ready") in counted and noun in _SIZES:
        sizes = (status.integer(subject.at(f"spec.{name}")) for name in _SIZES)
        in_spec = next((size for size in sizes if size is not None), None)
    # An autoscaler may override the spec. So with a Ready condition, the status comes before the spec.
    overridden = "ready" in subject.conditions and existing is not None
    wanted = _wanted(thing, counted, None if overridden else in_spec)
    if found := _shortfall(thing, counted, wanted):
        return found
    serving = [counted[name] for state in _SERVING if (name := _Name(thing, state)) in counted]
    if wanted is None:
        none_ready = not thing and subject.at("status.readyReplicas") == 0
        return waiting("0 replicas ready") if none_ready and "ready" not in subject.conditions else None
    if serving:
        return CURRENT
    if existing is not None and existing < wanted:
        return waiting(f"{existing} of {wanted} {noun} created")
    # A count of zero is omitted. A controller that counts updated replicas would count ready ones too.
    omitted = _Name(thing, "updated") in counted and wanted > 0 and not subject.conditions
    return waiting(f"0 of {wanted} {noun} ready") if omitted else None


def _wanted(thing: str, counted: dict[_Name, int], in_spec: int | None) -> int | None:
    choices = (counted.get(_Name(thing, "", True)), in_spec, counted.get(_Name(thing, "")))
    return next((number for number in choices if number is not None), None)


def _shortfall(thing: str, counted: dict[_Name, int], wanted: int | None) -> HealthFinding | None:
    """Describe the first count of one thing that is too low, or its unavailable ones."""
    noun = thing or "replicas"
    for state in (*_SERVING, "updated", "ready updated", "available updated"):
        have = counted.get(_Name(thing, state))
        due = counted.get(_Name(thing, state.rpartition(" ")[2], True))
        if due is None and wanted is not None:
            # The spec may count for one shard only, and whatever exists but is not updated is old.
            due = max(wanted, counted.get(_Name(thing, ""), 0)) if state == "updated" else wanted
        if have is not None and due is not None and have < due:
            return waiting(f"{have} of {due} {noun} {state.replace(' ', ' and ')}")
    unavailable = counted.get(_Name(thing, "unavailable"), 0)
    return waiting(f"{unavailable} {noun} unavailable") if unavailable > 0 else None


def _updates_only_some(spec: Any) -> bool:
    """Return whether the spec leaves old Pods in place on purpose, as a StatefulSet's can."""
    strategy = dig(spec, "updateStrategy")
    partition = dig(strategy, "partition") or dig(strategy, "rollingUpdate", "partition")
    return dig(strategy, "type") == "OnDelete" or partition not in (None, 0, "0%")


def _read(holder: Any) -> dict[_Name, int]:
    """Return the counts among the fields of a map."""
    found: dict[_Name, int] = {}
    if not isinstance(holder, dict):
        return found
    for key, value in islice(holder.items(), findings.MAX_ITEMS):
        number = status.integer(value)
        if number is not None and (name := _parse(vocabulary.split(text(key)))):
            found[name] = max(number, found.get(name, number))
    # These two may as well be bytes or addresses, so they count only beside a plain `ready`.
    total = status.integer(holder.get("size", holder.get("total")))
    if total is not None and status.integer(holder.get("ready")) is not None:
        found.setdefault(_Name("", ""), total)
    return found


@functools.lru_cache(maxsize=2048)
def _parse(parts: tuple[str, ...]) -> _Name | None:
    """Read the words of a field's name, or return None if the field is no count of the kind that we judge."""
    renamed = " ".join(parts).replace("up to date", "updated").split()
    states = " ".join(state for state in _STATES if state in renamed)
    wanted = not _WANTED.isdisjoint(renamed)
    rest = [word for word in renamed if word not in (*_STATES, "total") and word not in _FILLERS | _WANTED]
    if rest:
        return None if _THINGS.isdisjoint((parts[-1], rest[-1])) else _Name(" ".join(rest), states, wanted)
    # currentReplicas counts the Pods of the old revision, and a bare `count` may count anything.
    if states or wanted or parts in (("replicas",), ("total", "replicas"), ("total", "pods")):
        return _Name("", states, wanted)
    return None
