"""Jobs and Pods that have run and are gone. Pure."""

from applygate.checks.health import Health
from applygate.model import inventory, names
from applygate.observe.cache import Summary
from applygate.plan import steps

_AGAIN = f"To run it again, set the annotation {names.REQUESTED_AT} on the set"
_HEALTH = {
    "Succeeded": Health("Current", "it succeeded, and has been removed since"),
    "Failed": Health("Failed", f"it failed, and has been removed since. {_AGAIN}"),
    None: Health("Failed", f"it was removed before we saw how it ended. {_AGAIN}"),
}


def health_if_over(
    entry: inventory.Entry, step: steps.Step | None, live: Summary | None, ending: inventory.Outcome | None
) -> Health | None:
    """The health of a run that is over and removed, and so must not be put back. None for anything else.

    That is one which succeeded, or a Job that its own TTL may have removed, however it ended.
    """
    if entry.state != "Applied" or entry.foreign or (live and not live.deleting):
        return None
    if ending == "Succeeded" or (step and step.expires and (ending or live is None)):
        return Health("Current") if step and step.skip_health else _HEALTH[ending]
    return None
