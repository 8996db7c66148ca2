"""The table of benchmarks has every command. Nothing is timed here."""

import click
import pytest

from benchmarks.commands import table, trial
from benchmarks.commands.shapes import SHAPES
from benchmarks.commands.steps import CONSTANT, Row, Serve
from benchmarks.commands.table import POSTGRES, SQLITE, Line
from benchmarks.commands.trial import COMMAND_LINE, Outcome
from benchmarks.measure import Cost
from tests.support.reference import commands

STEPS = [step for shape in SHAPES for step in shape.steps(10)]


def lacking_among(steps):
    names = (
        context.command_path.removeprefix("filemend ")
        for context in commands()
        if context.command_path.startswith("filemend ")
        and not isinstance(context.command, click.Group)
    )
    return [
        name for name in names if not any(f"{one.command} ".startswith(f"{name} ") for one in steps)
    ]


def test_every_command_has_a_row():
    assert lacking_among([one for one in STEPS if isinstance(one, Row | Serve)]) == []


def test_every_command_but_serve_has_a_row_in_python():
    assert lacking_among([one for one in STEPS if isinstance(one, Row) and one.python]) == ["serve"]


@pytest.mark.parametrize(
    ("output", "holds"),
    [
        (b'{"counts": {"total": 2}}', {"counts.total": 3}),
        (b'{"counts": {}}', {"counts.total": 0}),
        (b"{}\n{}\n", {"#": 3}),
        (b"", {"0.name": "ann"}),
    ],
)
def test_a_row_fails_unless_its_output_shows_the_work(output, holds):
    with pytest.raises(trial.WrongResultError):
        trial.check(output, holds)


def test_the_worst_ratios_come_first():
    def line(step, backend, small, large, **peers):
        outcomes = [Outcome(Cost(one, one + 1, 0), peers=peers) for one in (small, large)]
        return Line("shape", step, COMMAND_LINE, backend, 1, outcomes)

    load, get = Row("load", {}), Row("get", {}, growth=CONSTANT)
    lines = [
        line(load, SQLITE, 1, 10, slow=5.0, fast=2.0, other="absent"),
        line(load, POSTGRES, 2, 30, fast=2.0),
        line(get, SQLITE, 1, 4),
    ]
    ratios = [[(one["row"], one["ratio"]) for one in some] for some in table.worst(lines).values()]
    assert ratios == [[("`load`", 15)], [("`get`", 4), ("`load`", 1.5)], [("`load`", 3)]]
