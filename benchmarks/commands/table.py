"""The table's lines and ratios, and their JSON and Markdown."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from benchmarks.commands.steps import CONSTANT, Get, Press, Row, Timed
from benchmarks.commands.trial import HTTP, Outcome

SQLITE, POSTGRES = "SQLite", "PostgreSQL"

# Less processor time than this is too noisy to divide by.
_LEAST_SECONDS = 0.1
# Beside a peer that takes milliseconds, the ratio of a shorter row is only that of the start.
_LEAST_WAIT = 0.5
_WORST = 10


@dataclass
class Line:
    """One step, in one way, on one back end."""

    shape: str
    step: Timed
    way: str
    backend: str
    # The processor time of a command that does next to nothing.
    start: float
    # At the smaller size, and at the larger.
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def name(self) -> str:
        if isinstance(self.step, Get | Press):
            method = "GET" if isinstance(self.step, Get) else "POST"
            return f"`{self.step.command}`: `{method} {self.step.path}`"
        note = isinstance(self.step, Row) and self.step.note
        return f"`{self.step.command.removesuffix(' --json')}`" + (f", {note}" if note else "")

    @property
    def failure(self) -> str | None:
        return next((one.failure for one in self.outcomes if one.failure), None)

    @property
    def cost(self):
        return self.outcomes[-1].cost

    @property
    def growth(self) -> float:
        """Of the processor time, less the start."""
        start = 0 if isinstance(self.step, Get | Press) else self.start
        small, large = (
            max(one.cost.processor_seconds - start, _LEAST_SECONDS) for one in self.outcomes
        )
        return large / small

    @property
    def peer(self) -> tuple[str, float] | None:
        """The fastest, with its seconds."""
        timed = (one for one in self.outcomes[-1].peers.items() if isinstance(one[1], float))
        return min(timed, key=lambda one: one[1], default=None)


def as_json(lines: list[Line], sizes: dict[str, tuple[str, int, int]]) -> str:
    def entry(line):
        runs = [
            {**(one.cost._asdict() if one.cost else {}), "peers": one.peers}
            for one in line.outcomes
        ]
        ratios = {"failure": line.failure}
        if not line.failure:
            peer, seconds = line.peer or (None, None)
            ratios = {"growth": line.growth, "allowed_growth": line.step.growth, "peer": peer}
            ratios["times_the_peer"] = peer and line.cost.seconds / seconds
        names = {"shape": line.shape, "row": line.name, "way": line.way, "backend": line.backend}
        return names | dict(zip(("n", "10n"), runs)) | ratios

    whole = {"sizes": sizes, "lines": list(map(entry, lines)), "worst": worst(lines)}
    return json.dumps(whole, indent=1)


def as_markdown(lines: list[Line], sizes: dict[str, tuple[str, int, int]]) -> str:
    parts = [
        "# Every command",
        "Figures are of the larger size. Processor time includes that of the servers. Memory is "
        "the command's, or for a request the web server's. Growth is that of the processor time, "
        "less the start, for a tenfold size: 10 is linear, and a row marked = should have 1.",
    ]
    head = (
        "Row",
        "Way",
        "Back end",
        "Seconds",
        "Processor",
        "MB",
        "Growth",
        "Peers",
        "Times as long",
    )
    for shape, (about, small, large) in sizes.items():
        parts += [f"## {shape}", f"{about}: {small:,} and {large:,}."]
        parts.append(_table(head, (_cells(line) for line in lines if line.shape == shape)))
    return "\n\n".join([*parts, summary(lines)])


def summary(lines: list[Line]) -> str:
    parts = []
    for title, some in worst(lines).items():
        if some:
            rows = ([f"{one['ratio']:.1f}", *list(one.values())[1:]] for one in some)
            parts += [f"## {title}", _table(("Times", "Shape", "Row", "Where", "Against"), rows)]
    if failed := [[one.shape, one.name, _where(one), one.failure] for one in lines if one.failure]:
        parts += ["## Failures", _table(("Shape", "Row", "Where", "Why"), failed)]
    return "\n\n".join(parts) + "\n"


def worst(lines):
    """Each row is named once in a list, where it is worst."""
    sound = [line for line in lines if not line.failure]
    on_sqlite = {(id(one.step), one.way): one for one in sound if one.backend == SQLITE}
    peers, growth, backends = [], [], []
    for line in sound:
        seconds = line.cost.seconds
        if line.peer and seconds >= _LEAST_WAIT:
            peers.append((seconds / line.peer[1], line, _beside(seconds, *line.peer)))
        due = "constant" if line.step.growth == CONSTANT else "linear"
        if (excess := line.growth / line.step.growth) > 1:
            growth.append((excess, line, f"{due}; it grew {line.growth:.1f}"))
        if line.backend == POSTGRES and (twin := on_sqlite.get((id(line.step), line.way))):
            # Connecting would otherwise decide for a short command.
            ours, theirs = (one.cost.processor_seconds - one.start for one in (line, twin))
            if line.way == HTTP:
                ours, theirs = line.cost.processor_seconds, twin.cost.processor_seconds
            ratio = ours / max(theirs, _LEAST_SECONDS)
            backends.append((ratio, line, _beside(ours, SQLITE, theirs)))
    return {
        f"The worst against a peer, of the rows that take {_LEAST_WAIT} s or more": _first_of(
            peers
        ),
        "The worst growth beyond what is due": _first_of(growth),
        "The worst on PostgreSQL, by processor time less the start": _first_of(backends),
    }


def _first_of(ratios):
    by_step = {}
    for ratio, line, against in sorted(ratios, key=lambda one: -one[0]):
        entry = {"shape": line.shape, "row": line.name, "where": _where(line), "against": against}
        by_step.setdefault(id(line.step), {"ratio": ratio} | entry)
    return list(by_step.values())[:_WORST]


def _cells(line):
    names = [line.name, line.way, line.backend]
    if line.failure:
        return [*names, "failed", *[""] * 5]
    peers = (
        f"{name} {seconds:.2f}" if isinstance(seconds, float) else f"{name} {seconds}"
        for name, seconds in line.outcomes[-1].peers.items()
    )
    return [
        *names,
        f"{line.cost.seconds:.2f}",
        f"{line.cost.processor_seconds:.2f}",
        f"{line.cost.peak_bytes / 1e6:.0f}",
        f"{line.growth:.1f}" + " =" * (line.step.growth == CONSTANT),
        ", ".join(peers),
        f"{line.cost.seconds / line.peer[1]:.1f}" if line.peer else "",
    ]


def _where(line):
    return f"{line.way}, {line.backend}"


def _beside(ours, name, theirs):
    return f"{ours:.2f} s; {name} {theirs:.2f} s"


def _table(head, rows: Iterable) -> str:
    def spelled(cells):
        return (
            "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"
        )

    return "\n".join([spelled(head), "|---" * len(head) + "|", *map(spelled, rows)])
