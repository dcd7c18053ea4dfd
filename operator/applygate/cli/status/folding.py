"""What a long table leaves out: whatever is healthy, or only waits for its turn. Pure."""

from collections.abc import Sequence

from applygate.cli.terminal import Line
from applygate.model.objects import Json, dig

LONG = 20  # a table of more rows is folded


def of_object(detail: Json) -> str:
    """The words under which an object is counted when it is folded, or nothing if it must be shown."""
    apply = detail["apply"]
    health = dig(detail, "health", "state")
    if "prune" in detail:
        return ""
    if apply["state"] == "Skipped":
        return "waiting for an object that has failed"
    if "message" in apply or apply["state"] == "Failed":
        return ""
    if apply["state"] == "Pending":
        return "waiting for their turn"
    return {"Current": "applied and Current", None: "applied, with no health stored"}.get(health, "")


def note(counts: Sequence[str]) -> Line:
    """The line beneath a folded table."""
    return [((f"Not shown: {'; '.join(counts)}. " if counts else "") + "Use --full to see every row.", "dim")]
