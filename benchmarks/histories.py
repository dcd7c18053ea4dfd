"""Make the same changes between two manifests with applygate and with both modes of `kubectl apply`."""

import collections
import os
from collections.abc import Iterator

from benchmarks.rig import Row, rig
from tests.histories import appliers, drawing, running
from tests.histories.oracle import Outcome
from tests.histories.site import Site
from tests.support.space import Space

_TOOLS = {
    "applygate": appliers.Applygate,
    "kubectl apply": appliers.Kubectl,
    "kubectl apply --server-side": lambda space: appliers.Kubectl(space, "--server-side"),
}
_WRONG = (Outcome.WRONGLY_REFUSED, Outcome.NOT_CREATED, Outcome.SILENT)


def pairs() -> Iterator[Row]:
    """Count each tool's outcomes. If a pair's first manifest is rejected, that is the pair's outcome."""
    counts = {tool: collections.Counter[Outcome]() for tool in _TOOLS}
    for seed in map(int, os.environ.get("APPLYGATE_SEEDS", "1 2 3 4 5").split()):
        with rig() as running_rig:
            drawn = []
            for tool, applier in _TOOLS.items():
                with Site(Space(running_rig.plane)) as site:
                    histories = drawing.histories(site, seed, length=2)
                    for first, second in running.run(site, histories, applier(site.space)):
                        counts[tool][first.outcome if first.refusal else second.outcome] += 1
                drawn.append([step.choices for history in histories for step in history])
            if any(each != drawn[0] for each in drawn):
                raise SystemExit(f"the tools were not given the same pairs for seed {seed}")
    ours = counts.pop("applygate")
    for outcome in Outcome:
        beside = ", ".join(f"{tool}: {theirs[outcome]}" for tool, theirs in counts.items())
        goal = ("0", ours[outcome] == 0) if outcome in _WRONG else ("", None)
        work = f"of {ours.total():,} pairs of manifests: {outcome}"
        yield Row(work, str(ours[outcome]), beside, str(ours[outcome]), *goal)
