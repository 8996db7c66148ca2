"""Keeps SQLite's write-ahead log short, without holding up the writer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from threading import Thread

import apsw

_PAGES_BETWEEN_FOLDS = 4000
_PAGES_BEFORE_A_RESTART = 32_000


class Log:
    """Moves the log's pages into the file, on a thread and a connection of its own.

    The log starts again only in a moment without readers, which a job's own workers may never
    leave. So once it is long, wait a little for them; a long export is not worth waiting for.
    """

    def __init__(
        self, connection: apsw.Connection, impatiently: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._connection = connection
        self._impatiently = impatiently
        self._pages = 0
        self._fold_at = _PAGES_BETWEEN_FOLDS
        self._restart_at = _PAGES_BEFORE_A_RESTART
        self._folding: Thread | None = None
        connection.set_wal_hook(self._note_size)

    def tend(self) -> None:
        """Call between transactions."""
        if self._pages >= self._restart_at:
            self.wait()
            self._restart_at = self._pages + _PAGES_BEFORE_A_RESTART
            # Each commit is safe in the log. A full disk will stop the next one.
            with suppress(apsw.BusyError, apsw.FullError, apsw.IOError), self._impatiently():
                self._connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_RESTART)
        elif self._pages >= self._fold_at and not (self._folding and self._folding.is_alive()):
            self._fold_at = self._pages + _PAGES_BETWEEN_FOLDS
            self._folding = Thread(target=_fold, args=(self._connection.filename,))
            self._folding.start()

    def wait(self) -> None:
        if self._folding:
            self._folding.join()

    def _note_size(self, connection: apsw.Connection, schema_name: str, pages: int) -> int:
        if pages < self._pages:
            self._fold_at, self._restart_at = _PAGES_BETWEEN_FOLDS, _PAGES_BEFORE_A_RESTART
        self._pages = pages
        return apsw.SQLITE_OK


def _fold(path: str) -> None:
    """Whatever stops this will stop the writer too, which can explain it."""
    with suppress(apsw.Error), closing(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as own:
        own.execute("PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(PASSIVE)").fetchall()
