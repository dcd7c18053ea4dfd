"""Whatever manifests came before, an object ends as a create would leave it, or the set says why not."""

import collections
import os

import pytest

from tests.histories import appliers, drawing, running
from tests.histories.oracle import Outcome
from tests.histories.site import Site

SEEDS = [int(each) for each in os.environ.get("APPLYGATE_SEEDS", "1 2").split()]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_update_ends_where_a_create_would_or_is_reported(space, seed):
    with Site(space) as site:
        histories = drawing.histories(site, seed, length=3, share=0.5)  # for time: two seeds take a minute
        results = running.run(site, histories, appliers.Applygate(space))

    faults = list(filter(None, map(running.describe, histories, results)))
    if faults:
        pytest.fail(f"{len(faults)} of {len(histories)} went wrong:\n\n" + "\n".join(faults), pytrace=False)
    # The draws must reach immutable fields, and not be drowned by them.
    updates = collections.Counter(each.outcome for steps in results for each in steps[1:])
    assert 0 < updates[Outcome.RIGHTLY_REFUSED] < updates[Outcome.EQUAL] / 2, updates
