"""What has been released stays. A later release may add to it, and may not remove from it."""

import importlib.util
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest

from tests.unit.compat import interface, python_names

DATA = Path(__file__).parents[2] / "data"
PROGRAM = "applygate.__main__"  # importing it would run the command


def released(name):
    return [line for line in (DATA / name).read_text().splitlines() if not line.startswith("#")]


PYTHON = [line for line in released("released-python.txt") if line != f"module {PROGRAM}"]
INTERFACE = released("released-interface.txt")


def test_every_python_name_is_there_and_takes_the_same_calls():
    problems = list(python_names.problems(PYTHON))
    assert not problems, "\n".join(["These were released:", *problems])
    assert importlib.util.find_spec(PROGRAM)


@pytest.mark.parametrize(
    "statement", ["import {package}.{name}; {package}.{name}", "from {package} import {name}"]
)
def test_every_module_path_imports_in_a_fresh_interpreter(statement):
    """A module that has moved comes first: its old path must work with nothing imported before it."""
    modules = ["applygate.sets.ledger", *(line.split()[1] for line in PYTHON if line.startswith("module "))]
    parts = (module.rpartition(".") for module in modules)
    statements = [statement.format(package=package, name=name) for package, _, name in parts if package]
    script = """
        import sys
        for statement in sys.argv[1:]:
            try:
                exec(statement, {})
            except (ImportError, AttributeError) as error:
                print(f"{statement}: {error}")
    """
    command = [sys.executable, "-c", textwrap.dedent(script), *statements]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and not done.stdout, done.stdout + done.stderr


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


@pytest.mark.parametrize(
    ("listed", "source", "problem"),
    [
        ("values A B", "A = 1", "sample.B: is missing"),
        ("def f(a)", "", "sample.f: is missing"),
        ("def f(a)", "def f(b): ...", "for the call (a=)"),
        ("def f(a)", "def f(*, a): ...", "for the call (a)"),
        ("def f(a)", "def f(a, b): ...", "missing a required argument: 'b'"),
        ("def f(a, b=...)", "def f(a, b): ...", "missing a required argument: 'b'"),
        ("def f(a, *, b=...)", "def f(a): ...", "for the call (a, b=)"),
        ("def f(a, b)", "def f(b, a): ...", "the argument for a now goes to b"),
        ("def f(*a)", "def f(a=1): ...", "too many positional arguments"),
        ("def f()", "async def f(): ...", "is now async"),
        ("async f()", "def f(): ...", "is no longer async"),
        ("class C(a)", "class C: ...", "too many positional arguments"),
        ("class C\n    fields a", "class C: ...", "sample.C.a: is missing"),
        ("class C\n    def m(a)", "class C:\n def m(self): ...", "sample.C.m(a): too many"),
        ("class C\n    def m(a)", "", "sample.C: is missing"),
    ],
)
def test_a_break_of_a_python_name_is_found(monkeypatch, listed, source, problem):
    module = types.ModuleType("sample")
    exec(source, vars(module))
    monkeypatch.setitem(sys.modules, "sample", module)
    [found] = python_names.problems(f"module sample\n  {listed}".splitlines())
    assert problem in found
