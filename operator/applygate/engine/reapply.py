"""Decides whether a new attempt applies an unchanged object again. The engine and `diff` share the rule."""

from typing import Literal, NamedTuple

from applygate.actions import decide
from applygate.engine.contract import NewAttempt
from applygate.model import inventory
from applygate.plan import steps


class Observation(NamedTuple):
    """What is known of a live object."""

    may_have_drifted: bool
    is_over: bool  # the object is a Job or Pod that has run and has been removed
    ending: inventory.Outcome | None  # how the Job or Pod was seen to end
    has_failed: bool  # the object's health is Failed


def decide_for(
    entry: inventory.Entry,
    step: steps.Step | None,
    seen: Observation,
    attempt: NewAttempt,
    is_delete_hook: bool = False,
) -> Literal["Apply", "Rerun"] | None:
    """Return whether to apply the object again, to replace the Job or Pod, or to leave the object alone."""
    if seen.is_over:
        is_wanted = attempt.rerun_removed or (attempt.rerun_failed and seen.ending == "Failed")
        is_rerun = is_wanted and seen.ending != "Succeeded"
    else:
        is_rerun = attempt.rerun_failed and seen.has_failed
    # A delete hook that was corrected is no longer Applied, and no new release would make the hook run.
    if is_rerun and (decide.is_our_run(entry) or is_delete_hook):
        return "Rerun"
    if attempt.repair_drift and seen.may_have_drifted:
        return "Apply"
    # Nothing watches an object that the set uses without owning, and `adopt` may have changed.
    if step and entry.foreign and entry.state == "Applied" and not step.if_absent:
        return "Apply"
    return None
