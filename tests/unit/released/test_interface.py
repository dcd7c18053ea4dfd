"""What has been released stays. A later release may add to it, and may not remove from it."""

from pathlib import Path

from tests.unit.released import interface

DATA = Path(__file__).parents[2] / "data"


def released(name):
    return [line for line in (DATA / name).read_text().splitlines() if not line.startswith("#")]


INTERFACE = released("released-interface.txt")


def test_every_command_flag_field_metric_and_reason_is_there():
    today = {*interface.facts(), *interface.supplied_defaults()}
    # What users send may become optional. What they read from a status may not.
    lasting = (fact for fact in INTERFACE if not fact.startswith("required ") or ".status" in fact)
    missing = [fact for fact in lasting if fact not in today]
    assert not missing, "\n".join(["These were released:", *missing])


def test_no_released_command_or_field_requires_more_than_it_did():
    parents = {fact.removeprefix("command ") for fact in INTERFACE if fact.startswith("command ")}
    parents |= {fact.split()[1] for fact in INTERFACE if fact.startswith("field ")}
    added = [
        fact
        for fact in interface.facts()
        if fact.startswith("required ")
        and fact not in INTERFACE
        and fact.removeprefix("required ").partition(" needs ")[0] in parents
    ]
    assert not added, "\n".join(["What worked without these would now be refused:", *added])
