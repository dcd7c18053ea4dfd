"""Judges how one apply ended. It asks only the API server, and shares no code with the operator."""

import itertools
from enum import StrEnum
from typing import NamedTuple

from tests.histories import comparing

_MOST_DEFAULTS = 6  # every combination of them is tried


class Outcome(StrEnum):
    EQUAL = "equal"
    FIXED_DEFAULT = "equal but for a default that cannot change"
    RIGHTLY_REFUSED = "rightly refused"
    WRONGLY_REFUSED = "refused although a PUT could do it"
    NOT_CREATED = "refused although a create could do it"
    SILENT = "differs silently"


class Verdict(NamedTuple):
    outcome: Outcome
    differences: list  # between the live object and a fresh one


def judge(site, step, live, refused, before):
    """Judge `live` against a plain create of the step. `before` is the last manifest that was accepted."""
    if live is None:
        return Verdict(Outcome.NOT_CREATED if refused else Outcome.SILENT, [])
    wanted = comparing.content(comparing.with_random_names_of(live, step.fresh), step.manifest)
    held = comparing.content(live, step.manifest)
    found = comparing.differences(held, wanted)

    def left_after_put(body):
        """The differences that would be left. A PUT that is refused leaves them all."""
        result = site.put_dry(body)
        return comparing.differences(comparing.content(result, step.manifest), wanted) if result else found

    if refused:
        reachable = any(not left_after_put(body) for body in (wanted, step.manifest))
        return Verdict(Outcome.WRONGLY_REFUSED if reachable else Outcome.RIGHTLY_REFUSED, found)
    if not found:
        return Verdict(Outcome.EQUAL, found)

    # A field that either manifest sets is no default: if it cannot follow, that has to be reported.
    written = any(comparing.is_set(body, each.path) for body in (before, step.manifest) for each in found)
    if written or len(found) > _MOST_DEFAULTS:
        return Verdict(Outcome.SILENT, found)
    # Some fields change only together, so a default is fixed only if no combination gets any closer.
    for size in range(1, len(found) + 1):
        for some in itertools.combinations(found, size):
            if len(left_after_put(comparing.corrected(held, some))) < len(found):
                return Verdict(Outcome.SILENT, found)
    return Verdict(Outcome.FIXED_DEFAULT, found)
