"""Times every command at N and at 10 N, and ends with the worst ratios.

    python -m benchmarks.commands 500 FOLDER [--only real_tree sqlite cli]

It writes FOLDER/commands.md and FOLDER/commands.json, and prints the JSON. The exit status is 1 if
a row has not done its work.
"""

import argparse
import os
import sys
from contextlib import ExitStack
from itertools import count, product
from pathlib import Path

from benchmarks.commands import table, trial
from benchmarks.commands.shapes import SHAPES
from benchmarks.commands.steps import Row
from benchmarks.commands.table import POSTGRES, SQLITE, Line
from benchmarks.commands.trial import COMMAND_LINE, PYTHON, Backend
from tests.support.postgres import Postgres, find_programs

_SHAPES = {shape.name: shape for shape in SHAPES}
_BACKENDS = {"sqlite": SQLITE, "postgres": POSTGRES}
# The requests over HTTP go with the command line.
_WAYS = {"cli": COMMAND_LINE, "python": PYTHON}
_IDLE = [Row("init", {}, "None"), *[Row("jobs --json", {}, "catalog.jobs()")] * 3]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("n", type=int, help="the files of the real tree; the others go by it")
    parser.add_argument("folder", type=Path)
    names = [*_SHAPES, *_BACKENDS, *_WAYS]
    parser.add_argument(
        "--only", nargs="+", default=[], choices=names, metavar="NAME", help=", ".join(names)
    )
    options = parser.parse_args()
    folder = options.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    _set_environment(folder)
    shapes, ways = _chosen(_SHAPES, options.only), _chosen(_WAYS, options.only)
    with ExitStack() as stack:
        backends = list(_backends(_chosen(_BACKENDS, options.only), stack))
        starts = {(one.name, way): _start(one, way, folder) for one, way in product(backends, ways)}
        lines = [
            line
            for shape in shapes
            for line in _lines(shape, options.n, backends, ways, starts, folder)
        ]
    sizes = {shape.name: (shape.steps.__doc__, *shape.sizes(options.n)) for shape in shapes}
    (folder / "commands.md").write_text(table.as_markdown(lines, sizes))
    (folder / "commands.json").write_text(figures := table.as_json(lines, sizes))
    print(figures)
    print(f"\n{table.summary(lines)}", file=sys.stderr)
    sys.exit(any(line.failure for line in lines))


def _chosen(by_name, only):
    return [one for name, one in by_name.items() if name in only] or list(by_name.values())


def _set_environment(folder):
    """The commands are this environment's, with their bytecode and none of the user's settings."""
    for name in list(os.environ):
        if name.startswith(("FILEMEND_", "FATCAT_", "RCLONE_")) and name != "FILEMEND_HASHER":
            del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    os.environ["XDG_STATE_HOME"] = str(folder / "scratch" / "state")


def _backends(names, stack):
    if SQLITE in names:
        numbers = count(1)
        yield Backend(SQLITE, lambda: str(Path(f"catalog-{next(numbers)}.db").absolute()))
    if POSTGRES in names and not find_programs():
        print("PostgreSQL is absent.", file=sys.stderr)
    elif POSTGRES in names:
        server = stack.enter_context(Postgres())
        pid = int((server.folder / "data" / "postmaster.pid").read_text().split()[0])
        yield Backend(POSTGRES, server.new_database, (pid,))


def _start(backend, way, folder):
    outcomes = trial.run(_IDLE, backend, way, folder, {})
    return min(outcome.cost.processor_seconds for _, outcome in outcomes)


def _lines(shape, n, backends, ways, starts, folder):
    lines = {}
    shown = shape.steps(shape.sizes(n)[-1])
    ways = [way for way in ways if way != PYTHON or any(getattr(one, "python", 0) for one in shown)]
    for size in shape.sizes(n):
        steps, peers = shape.steps(size), {}
        for backend, way in product(backends, ways):
            for at, outcome in trial.run(steps, backend, way, folder, peers):
                own = trial.way_of(steps[at], way)
                line = Line(shape.name, shown[at], own, backend.name, starts[backend.name, way])
                lines.setdefault((at, own, backend.name), line).outcomes.append(outcome)
                result = outcome.failure or f"{outcome.cost.seconds:.2f} s"
                where = f"{shape.name} {size:,}, {own}, {backend.name}"
                print(f"{where}: {line.name}: {result}", file=sys.stderr, flush=True)
    return sorted(lines.values(), key=lambda line: shown.index(line.step))


if __name__ == "__main__":
    main()
