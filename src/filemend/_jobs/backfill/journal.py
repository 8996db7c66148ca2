"""How far the reading of a job's sources has come.

There is an entry for every file that was read, which is too much for memory or for the job's
checkpoint. So they are kept in the job's folder, and commit together with the spool's length.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import apsw
from msgspec import json

from filemend._jobs.task import Run
from filemend._model.errors import FilemendError
from filemend._model.locations import file_url
from filemend._sources.scanning import FINISHED, Cursor

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS cursor (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS mended (ident TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS spool_length, 0 AS rows;
    BEGIN;
"""


class Journal(Mapping[str, Cursor]):
    """As a mapping, it is the `done` of a scan. Nothing is kept until `commit`."""

    def __init__(self, run: Run, on_commit: Callable[[], None]) -> None:
        self._path = run.folder / "journal.sqlite"
        self._on_commit = on_commit
        with self._explained():
            self._db = apsw.Connection(str(self._path))
            self._db.execute(_SCHEMA)
        # The catalog may lie in a folder that is scanned, and closing a second descriptor of it
        # would release SQLite's locks.
        self._own_files = re.compile(
            rf"{_urls(run.store.location)}(-wal|-shm|-journal|-job-\d+\.lock)?"
            rf"|{_urls(run.store.work_dir, run.folder)}/.*"
        )

    def __getitem__(self, key: str) -> Cursor:
        if self._own_files.fullmatch(key):
            return FINISHED
        for (value,) in self._db.execute("SELECT value FROM cursor WHERE key = ?", (key,)):
            cursor: Cursor = json.decode(value)
            return cursor
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._db.execute("SELECT key FROM cursor"))

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM cursor").get)

    def __bool__(self) -> bool:
        return True

    def advance(self, cursors: Mapping[str, Cursor]) -> None:
        rows = ((key, json.encode(cursor)) for key, cursor in cursors.items())
        with self._explained():
            self._db.executemany("INSERT OR REPLACE INTO cursor VALUES (?, ?)", rows)

    def note_mended(self, idents: Iterable[str]) -> int:
        """Notes files that the spool's rows will change, and says how many of them are new."""
        before = self._db.total_changes()
        with self._explained():
            self._db.executemany("INSERT OR IGNORE INTO mended VALUES (?)", zip(idents))
        return self._db.total_changes() - before

    def is_mended(self, ident: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM mended WHERE ident = ?", (ident,)).get)

    def mended_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM mended").get)

    def progress(self) -> tuple[int, int]:
        """The spool's length and its number of rows."""
        length, rows = self._db.execute("SELECT spool_length, rows FROM progress").get
        return length, rows

    def commit(self, spool_length: int, rows: int) -> None:
        with self._explained():
            self._db.execute(
                "UPDATE progress SET spool_length = ?, rows = ?; COMMIT; BEGIN",
                (spool_length, rows),
            )
        self._on_commit()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
            raise FilemendError(
                f"Cannot write {self._path} (--work-dir chooses another place): {error}."
            ) from error


def _urls(*paths: str | Path) -> str:
    """A pattern for the URL of any of the paths, whether or not its links are followed."""
    urls = {file_url(str(name)).url for path in paths for name in (path, Path(path).resolve())}
    return f"({'|'.join(map(re.escape, urls))})"
