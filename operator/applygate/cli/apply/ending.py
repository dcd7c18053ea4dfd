"""When a run of `apply` or `delete` is over. An operator goes on trying; a command has to answer. Pure."""

from applygate.engine.contract import Facts, Progress
from applygate.model.reasons import Reason

# How long a refusal that may pass is tried again, once nothing is under way that could cure it.
_PATIENCE_SECONDS = 3.0
_OUTAGE_SECONDS = 30.0  # a webhook's certificate is often injected well after its Pod is ready


class Ending:
    """Follows the steps of one run. Unless it is to `wait`, the last wave's health is not waited for."""

    def __init__(self, wait: bool, now: float) -> None:
        self._wait = wait
        self._hopeful_at = now  # when something was last under way

    def outcome(self, progress: Progress, ready: bool, now: float) -> bool | None:
        """Whether the run has succeeded, or None while it is to go on."""
        facts = progress.facts
        patience = _patience(facts)
        if patience is None or self._is_under_way(facts):
            self._hopeful_at = now
        if progress.tasks or not progress.idle:
            return None
        if (
            facts.deleting
            and progress.wave is None
            and not any(each.leaving for each in facts.entries.values())
        ):
            return True
        if ready:
            return True
        if any(wait.recreating for wait in facts.waits.values()):
            return None
        if any(wait.held and not wait.settled for wait in facts.waits.values()):
            return False
        if _has_turns_to_come(facts):
            return None
        if _needs_a_person(facts):
            return False
        if patience is not None:
            return False if now >= self._hopeful_at + patience else None
        # Pruning goes ahead only once all is healthy, and then it is seen through.
        return None if self._wait or progress.wave is None else True

    def _is_under_way(self, facts: Facts) -> bool:
        starting = any(each.state == "InProgress" for each in facts.health.values())
        return _has_turns_to_come(facts) or (starting and self._wait)


def _has_turns_to_come(facts: Facts) -> bool:
    """Whether an object is still to be tried. One that failed earlier may be waiting to be replaced."""
    planned = (entry for entry in facts.entries.values() if entry.is_planned)
    return any(entry.state == "Pending" or entry.id in facts.waits for entry in planned)


def _needs_a_person(facts: Facts) -> bool:
    failed = (id_ for id_, each in facts.health.items() if each.state == "Failed")
    return any(facts.entries[id_].state == "Applied" for id_ in failed) or any(
        entry.stalls for entry in facts.entries.values()
    )


def _patience(facts: Facts) -> float | None:
    """How long to bear with the refusals that there are. None if there is none."""
    outages = [each.reason == Reason.UNAVAILABLE for each in facts.entries.values() if each.state == "Failed"]
    outages += (not each.lasting for each in facts.stuck.values())
    return None if not outages else _OUTAGE_SECONDS if all(outages) else _PATIENCE_SECONDS
