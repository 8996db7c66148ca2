"""How long work reports to whoever watches it."""

from collections.abc import Callable

from msgspec import Struct


class Progress(Struct, frozen=True):
    """How far one phase has come. `total` is None while it is unknown."""

    phase: str
    done: int
    total: int | None = None


class Notice(Struct, frozen=True):
    """One line that an operator should read, such as a bad row's place and cause."""

    message: str


Watcher = Callable[[Progress | Notice], None]


def unwatched(event: Progress | Notice) -> None:
    """The watcher of those who do not care."""
