"""Long names on a narrow terminal, and many objects in a table or a log."""

import itertools

import pytest

from applygate.cli import terminal
from applygate.cli.output import progress, table

LONG_NAME = "kube-prometheus-stack-payments-production-admission-webhook"


def row(name, health, message="", namespace=None, fold=""):
    names = ({"NAMESPACE": namespace} if namespace else {}) | {"OBJECT": f"Deployment/{name}"}
    states = {"APPLY": table.state_cell("Applied"), "HEALTH": table.state_cell(health)}
    return table.Row(name, names, states, message, fold)


def painted(lines):
    return [terminal.paint(line, colour=False).rstrip() for line in lines]


def rollout(waiting):
    return [
        row(f"web-{at}", "InProgress", f"{at + 1} old replicas of web-{at} still to stop")
        if at < waiting
        else row(f"web-{at}", "Current", fold="applied and Current")
        for at in range(300)
    ]


@pytest.mark.parametrize(
    ("name", "namespace"), list(itertools.product(["web", LONG_NAME], [None, "shop", LONG_NAME]))
)
def test_a_table_fits_80_columns_with_its_words_whole_and_its_states_aligned(name, namespace):
    message = f"Pod {LONG_NAME}-5d9c7b6f4-x2x7q cannot pull its image, and has tried for some time"
    rows = [row(name, "InProgress", message, namespace), row("db", "Current", namespace=namespace)]
    shown = painted(table.lines(rows, 80))
    assert max(map(len, shown)) <= 80
    assert {*message.split(), f"Deployment/{name}"} <= set(" ".join(shown).split())
    assert [line.index("Applied") for line in shown if "Applied" in line] == [shown[0].index("APPLY")] * 2


def test_a_sentence_breaks_between_words_and_keeps_its_styles():
    line = [("Root cause", "red"), (f": Service {LONG_NAME} is invalid", "")]
    assert painted(terminal.fitted([line], 20)) == ["Root cause: Service", f"  {LONG_NAME}", "  is invalid"]
    assert next(terminal.fitted([line], 20))[0] == ("Root cause", "red")
    assert list(terminal.fitted([line], None)) == [line]


def test_rows_that_say_the_same_are_counted_and_one_that_differs_is_shown():
    rows = [*rollout(50), row("odd", "InProgress", "cannot pull its image")]
    _, *shown, note = painted(table.folded_lines(rows, None, full=False))
    assert [line.split()[0].partition("/")[2] for line in shown] == ["web-0", "web-1", "web-2", "odd"]
    assert note.startswith("Not shown: 250 applied and Current; 47 applied and InProgress.")
    assert len(list(table.folded_lines(rows, None, full=True))) == 302


async def test_a_log_follows_a_few_objects_and_ends_with_the_last_counts(capsys):
    with progress.row_display(full=False, live=False) as show:
        for waiting in range(50, -1, -1):
            show(rollout(waiting))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 8 and lines[-1].endswith("  300 applied and Current")
    assert sum("web-0: Applied" in line for line in lines) == 2
