"""Keeps the processes that share a journal from racing one another for a file."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filemend._model.digests import scatter


@contextmanager
def turn_at(folder: Path, idents: Iterable[str]) -> Iterator[None]:
    """Waits until no other process has any of these files. Those with other files go on.

    Each ident stands for one byte of an empty file. Taking them in order rules out a deadlock.
    """
    with (folder / "turns.lock").open("ab") as locks:
        for offset in sorted(set(scatter(idents))):
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, offset)
        yield
