"""How soon to write a status that differs from the stored one only in the words of its progress. Pure."""

import orjson

from applygate.model.objects import Json

# Each write stores the whole resource again, and sends it to everyone who watches.
_BYTES_A_SECOND = 128 << 10


def pause(size: int) -> float:
    """The least seconds from one write of a resource of this many bytes to the next such one."""
    return max(1.0, size / _BYTES_A_SECOND)


def outline(status: Json) -> int:
    """A hash of a status without those words. The words of a failed apply are not among them."""
    outlined = status | {
        "conditions": [
            each if (each["type"], each["status"]) == ("Applied", "False") else _wordless(each)
            for each in status.get("conditions") or ()
        ],
        "objects": [
            each | {"health": _wordless(each.get("health")), "prune": "prune" in each}
            for each in status.get("objects") or ()
        ],
        "checks": [_wordless(each) for each in status.get("checks") or ()],
        "history": [_wordless(each) for each in status.get("history") or ()],
        "rollback": _wordless(status.get("rollback")),
    }
    return hash(orjson.dumps(outlined, option=orjson.OPT_SORT_KEYS))


def _wordless(part: Json | None) -> Json:
    return {key: value for key, value in (part or {}).items() if key not in ("message", "observed")}
