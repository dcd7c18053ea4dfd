"""Takes many histories through one tool, step by step, and has the oracle judge each step."""

import contextlib
import itertools
from typing import NamedTuple

import yaml

from tests.histories import oracle
from tests.histories.appliers import Refusal
from tests.histories.oracle import Outcome
from tests.support.recorder import Recorder
from tests.support.waiting import until

_TEMPLATED = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob")


class Result(NamedTuple):
    """How one step of one history ended."""

    outcome: Outcome
    differences: list
    refusal: Refusal | None
    rollouts: int  # how often the Pod template changed during the step

    @property
    def fault(self):
        """How this breaks applygate's promise, or None if it does not."""
        if self.outcome in (Outcome.SILENT, Outcome.WRONGLY_REFUSED, Outcome.NOT_CREATED):
            return str(self.outcome)
        if self.refusal and not (self.refusal.reason == "Immutable" and self.refusal.fields):
            return "refused, but not as Immutable with a field"
        if self.rollouts > 1:
            return f"its Pod template changed {self.rollouts} times"
        return None


def run(site, histories, apply):
    """Give the results of each history's steps. The histories must be of one length."""
    accepted = [{} for _ in histories]  # the last manifest of each that the tool did not refuse
    rounds = []
    for steps in zip(*histories, strict=True):
        rounds.append(_round(site, steps, apply, accepted))
        accepted = [
            last if result.refusal else step.manifest
            for last, step, result in zip(accepted, steps, rounds[-1], strict=True)
        ]
    return list(zip(*rounds, strict=True))


def _round(site, steps, apply, accepted):
    space, bodies = site.space, [step.manifest for step in steps]
    paths = {each["kind"]: space.path(each, collection=True) for each in bodies if each["kind"] in _TEMPLATED}
    with contextlib.ExitStack() as stack:
        watches = {kind: stack.enter_context(Recorder(space.plane, path)) for kind, path in paths.items()}
        starts = site.each(lambda body: space.get(body) if body["kind"] in watches else None, bodies)
        refusals = apply(bodies)

        def judge(index):
            live, start, refusal = site.read(bodies[index]), starts[index], refusals[index]
            verdict = oracle.judge(site, steps[index], live, refusal is not None, accepted[index])
            return Result(*verdict, refusal, _rollouts(watches[start["kind"]], start, live) if start else 0)

        return site.each(judge, range(len(steps)))


def _rollouts(watch, start, end):
    """How often the Pod template changed between two versions of a workload."""

    def version(body):
        return int(body["metadata"]["resourceVersion"])

    def since_start():
        seen = watch.versions(name=start["metadata"]["name"])
        bodies = [start, *(each for each in seen if version(each) > version(start))]
        return bodies if version(bodies[-1]) >= version(end) else None

    specs = (each["spec"].get("jobTemplate", each)["spec"] for each in until(since_start))
    return sum(one["template"] != other["template"] for one, other in itertools.pairwise(specs))


def describe(history, results):
    """The first fault of a history with the manifests that led to it, or None if it has none."""
    for index, result in enumerate(results):
        if result.fault:
            manifest = history[index].manifest
            lines = [f"{manifest['kind']} {manifest['metadata']['name']}, step {index + 1}: {result.fault}"]
            lines += [f"  {result.refusal.reason}: {result.refusal.message}"] if result.refusal else []
            lines += [f"  {each}" for each in result.differences]
            bodies = [step.manifest for step in history[: index + 1]]
            return "\n".join([*lines, yaml.safe_dump_all(bodies, default_flow_style=None, width=110)])
    return None
