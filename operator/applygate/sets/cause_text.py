"""The words for why a dependency is not met. Pure."""

from collections.abc import Sequence

from applygate.model import text
from applygate.sets import causes
from applygate.sets.causes import Cause, Need, Node, State

_QUOTED_BYTES = 500
_PHASES = {
    "Missing": "it does not exist",
    "Unreadable": "it may not be read",
    "Deleting": "it is being deleted",
    "NotObserved": "its latest change has not been looked at yet",
}


def why_not(need: Need, state: State) -> str:
    """Why a dependency in this state does not count as Ready."""
    said = [_PHASES[state.phase]] if state.phase in _PHASES else []
    if state.phase in ("NotReady", "Stalled"):
        how = "Stalled" if state.phase == "Stalled" else "not Ready"
        detail = state.message and f": {text.shorten(state.message, _QUOTED_BYTES)}"
        said = [f"it is {how} ({state.reason}){detail}"]
    if causes.is_at_other_revision(need, state):
        said.insert(0, f"it is at revision {state.revision or '(none)'}, not {need.revision or '(none)'}")
    return ", and ".join(said)


def cycle(members: Sequence[Node]) -> str:
    return "dependency cycle: " + " needs ".join(map(str, members))


def describe(cause: Cause) -> str:
    """Name a root cause, and say what is wrong with it."""
    if cause.cycle:
        return text.shorten(cycle(cause.cycle), 2 * _QUOTED_BYTES)
    return f"{cause.need.node}: {why_not(cause.need, cause.state)}"
