"""What a shape is made of. Its steps are taken in turn, in an empty folder, on a new catalog.

In their text, JOB stands for the newest job, AUDIT for the newest audit, SPARE for a new catalog on
the same back end, and API for the address of the server's API.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

# By how much a cost may grow when its shape grows tenfold.
LINEAR, CONSTANT = 10, 1

# What the JSON must hold, by paths such as `counts.total` or `0.name`. A step `#` is a length.
# Output that is not one JSON value is a list of its lines.
Holds = Mapping[str, Any]


class Peer(NamedTuple):
    """Another program that does the same work."""

    name: str
    # For the shell.
    command: str
    # The program, or the Python module, without which it is absent.
    needs: str
    status: int = 0
    # It has not done all the work if it prints fewer.
    lines: int = 0


class Row(NamedTuple):
    # What follows `filemend`, for the shell.
    command: str
    holds: Holds
    # An expression that does the same with `catalog`, and gives what `holds` asks about.
    python: str | None = None
    peers: Sequence[Peer] = ()
    growth: int = LINEAR
    status: int = 0
    # If it prints nothing to go by: a shell command, whose output `holds` asks about instead.
    shown_by: str | None = None
    # A folder that it and its peers must read from the disk.
    cold: str | None = None
    # What sets it apart, if the command does not say.
    note: str | None = None


class Serve(NamedTuple):
    """Starts the server for the requests that follow."""

    command: str = "serve"
    growth: int = CONSTANT


class Get(NamedTuple):
    # The command that it stands for.
    command: str
    path: str
    # Text that the reply must have.
    shows: str
    growth: int = CONSTANT


class Press(NamedTuple):
    """One of the site's buttons. It is timed until the newest job has the state."""

    command: str
    path: str
    state: str
    growth: int = LINEAR


class Files:
    """A function that makes or changes files. It is not timed."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments


class Given(NamedTuple):
    """A function that is called with the `Catalog`. It is not timed."""

    function: Callable[..., object]


Timed = Row | Serve | Get | Press
Step = Timed | Files | Given


class Shape(NamedTuple):
    # Gives the steps for a size, and does nothing else. Its docstring says what the size counts.
    steps: Callable[[int], list[Step]]
    # Its smaller size, as a share of N, and the most that this may be.
    share: float = 1
    most: int = 10**9

    @property
    def name(self) -> str:
        return self.steps.__name__

    def sizes(self, n: int) -> tuple[int, int]:
        """Multiples of ten, so that rows can count on their halves and tenths."""
        size = 10 * max(round(min(n * self.share, self.most) / 10), 1)
        return size, 10 * size


def done(outcome: str, count: int) -> Holds:
    return {f"counts.{outcome}": count}


def lines(count: int) -> Holds:
    return {"#": count}
