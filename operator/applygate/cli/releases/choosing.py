"""Chooses the release that a rollback goes to."""

from applygate.cli.exits import Trouble
from applygate.model import text
from applygate.plan.releases import History, Release


def choose(history: History, to: str | None) -> Release:
    """Return the release that `--to` names, or else the last good release before the latest.

    Raises Trouble.
    """
    release = history.earlier.last_good if to is None else _named(history, to)
    if release is None:
        latest = history.latest.title if history else "this one"
        raise Trouble(f"there is nothing to go back to: no release before {latest} has succeeded")
    if release.outcome != "Succeeded":
        raise Trouble(f"{release.title} never succeeded. {choices(history)}")
    return release


def choices(history: History) -> str:
    """Return a sentence that lists the releases to which a rollback can go."""
    stored = [each.title for each in history.earlier if each.sha256]
    return f"You can go back to {text.some(stored, 5, ', ')}" if stored else "No earlier release is stored"


def _named(history: History, to: str) -> Release:
    """Find `to` as a revision and as a number. Raises Trouble if it could mean two releases."""
    form, equals, value = to.partition("=")
    if not equals or form not in ("revision", "number"):
        form = ""
        value = to
    same = [each for each in history if each.revision == value and form != "number"]
    by_revision = next((each for each in same if each.outcome == "Succeeded"), same[0] if same else None)
    by_number = next((each for each in history if str(each.number) == value and form != "revision"), None)
    if by_revision and by_number and by_revision is not by_number:
        raise Trouble(
            f"--to {to} could be {by_revision.title} or {by_number.title}. "
            f"Say --to revision={to} for the first, or --to number={to} for the second"
        )
    if (release := by_revision or by_number) is None:
        raise Trouble(f"the history has no {form or 'revision or number'} {value!r}. {choices(history)}")
    return release
