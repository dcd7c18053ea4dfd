"""Which release a rollback goes to. Pure."""

from collections.abc import Sequence

from applygate.cli.exits import Trouble
from applygate.model import text
from applygate.model.objects import Json
from applygate.plan import releases


def choose(history: Sequence[Json], to: str | None) -> Json:
    """The entry that `--to` names, or the last good one before the head. Raises Trouble if it will not do."""
    entry = releases.last_good(history[1:]) if to is None else _named(history, to)
    if entry is None:
        head = releases.title(history[0]) if history else "this one"
        raise Trouble(f"there is nothing to go back to: no release before {head} has succeeded")
    if entry["outcome"] != "Succeeded":
        raise Trouble(f"{releases.title(entry)} never succeeded. {choices(history)}")
    return entry


def choices(history: Sequence[Json]) -> str:
    """A sentence on the releases that a rollback can go to."""
    stored = [releases.title(each) for each in history[1:] if "sha256" in each]
    return f"You can go back to {text.some(stored, 5, ', ')}" if stored else "No earlier release is stored"


def _named(history: Sequence[Json], to: str) -> Json:
    """Read `to` as a revision and as a number. It is never guessed which of two releases was meant."""
    form, equals, value = to.partition("=")
    if not equals or form not in ("revision", "number"):
        form = ""
        value = to
    same = [each for each in history if each.get("revision") == value and form != "number"]
    by_revision = next((each for each in same if each["outcome"] == "Succeeded"), same[0] if same else None)
    by_number = next((each for each in history if str(each["number"]) == value and form != "revision"), None)
    if by_revision and by_number and by_revision is not by_number:
        raise Trouble(
            f"--to {to} could be {releases.title(by_revision)} or {releases.title(by_number)}. "
            f"Say --to revision={to} for the first, or --to number={to} for the second"
        )
    if (entry := by_revision or by_number) is None:
        raise Trouble(f"the history has no {form or 'revision or number'} {value!r}. {choices(history)}")
    return entry
