"""A catalog in one SQLite file."""

import os
import shutil
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Thread
from typing import Any

import apsw

from filemend._model.errors import CatalogError, DamagedRowError, ReadOnlyError
from filemend._model.job import MAX_BATCH_SIZE
from filemend._model.messages import Progress, Watcher
from filemend._model.table import concatenated
from filemend._store.interface import BackendTraits
from filemend._store.sql import schema
from filemend._store.sql.database import Footprint, InUseError, Row, last_id
from filemend._system.access import copy_permissions
from filemend._system.filesystem import PRIVATE, FileLock, partial_path, publish

APPLICATION_ID = int.from_bytes(b"fmnd")

# Only macOS heeds the second, without which a commit may stay in the drive's cache.
_DURABLE = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
_CACHE = "PRAGMA cache_size = -32000"
_ROWS_PER_INSERT = 64, 8, 1
_ROWS_AT_A_TIME = 1024
_PAGE_BYTES = 8192
_PAGES_COPIED_AT_A_TIME = 2000
_SECONDS_BETWEEN_TRIES = 0.002
_SECONDS_TO_WAIT_FOR_READERS = 0.5

_PAGES_BETWEEN_CHECKPOINTS = 4000
_PAGES_BEFORE_A_RESTART = 32_000
_SIGNS_OF_A_DAMAGED_SCHEMA = "no such", "no column named", "foreign key mismatch"
_ADVICE: dict[type[apsw.Error], str] = {
    apsw.FullError: "the disk is full. Free some space; nothing was half written",
    apsw.ReadOnlyError: "it is read-only. The file and its folder must both be writable",
    apsw.CantOpenError: "it cannot be opened. Check the rights to the file and its folder",
    apsw.IOError: "the disk refused a read or write. Is it full? Nothing was half written",
    apsw.CorruptError: "the file is damaged. Restore it from a copy",
    apsw.NotADBError: "the file is damaged. Restore it from a copy",
}


class CopiedLocation(str):
    """The path of an old catalog, with that of the upgraded copy which is read in its place.

    Whoever guards the catalog's files sees the original, and whoever opens it again gets the copy.
    """

    copy: Path

    @classmethod
    def of(cls, original: str, copy: Path) -> "CopiedLocation":
        location = cls(original)
        location.copy = copy
        return location


class Sqlite:
    is_embedded = True
    # Among its `identities`, for a file that holds the jobs of a catalog elsewhere.
    aliases: tuple[str, ...] = ()
    traits = BackendTraits(30_000, MAX_BATCH_SIZE, plans_in_workers=True, write_ratio=0.5)
    footprint = Footprint(edit=47, file=42, head=0, content=15, key=14, editgroup=175, location=150)

    def __init__(self, path: Path, *, frozen: bool = False, copy: Path | None = None) -> None:
        """Connects to an existing file. A frozen one is read without a lock or a side file."""
        self.name = str(path)
        self._path = path.resolve()
        self.location = CopiedLocation.of(str(self._path), copy) if copy else str(self._path)
        self.work_dir = self._beside("-work")
        self._job_locks: dict[int, FileLock] = {}
        self._give_up_at = float("inf")
        access = apsw.SQLITE_OPEN_READONLY if frozen else apsw.SQLITE_OPEN_READWRITE
        with self._explained():
            self._connection = apsw.Connection(
                (copy or self._path).as_uri() + ("?immutable=1" if frozen else ""),
                access | apsw.SQLITE_OPEN_URI,
            )
            self._connection.set_busy_handler(self._wait)
            self._log = _WriteAheadLog(self._connection, self._waiting_briefly)

    @classmethod
    def open(cls, path: Path, *, create: bool = False) -> "Sqlite":
        if create and _is_vacant(path):
            cls._create(path)
        # Merely opening another program's database would play back its log.
        probe = cls.open_frozen(path)
        probe.close()
        writable = os.access(path, os.W_OK) and os.access(probe._path.parent, os.W_OK)
        db = cls(path, frozen=not writable and not probe._beside("-wal").exists())
        db.configure()
        # SQLite gives its side files the catalog's mode, but the group of whoever came first.
        for suffix in ("-wal", "-shm") if writable else ():
            db._share(db._beside(suffix))
        return db

    @classmethod
    def open_frozen(cls, path: Path) -> "Sqlite":
        if _is_vacant(path):
            raise schema.no_catalog(str(path))
        db = cls(path, frozen=True)
        try:
            db._check_header()
        except BaseException:
            db.close()
            raise
        return db

    @classmethod
    def open_copy(cls, location: CopiedLocation) -> "Sqlite":
        db = cls(Path(location), frozen=True, copy=location.copy)
        db.configure()
        return db

    @classmethod
    def _create(cls, path: Path) -> None:
        """Builds the catalog under another name, so that nobody sees half of one."""
        target = path.resolve()
        partial = partial_path(target)
        lock = FileLock(partial.with_suffix(".lock"))
        try:
            lock.wait()
            try:
                if _is_vacant(path):
                    mode = PRIVATE if path.exists() else 0o666
                    with cls.building(partial, str(path), mode) as db, db.writing():
                        schema.create_catalog(db)
                    publish(partial, target)
            finally:
                partial.unlink(missing_ok=True)
                lock.release()
        except OSError as error:
            raise CatalogError(f"Cannot create {path}: {error.strerror}.") from error

    @classmethod
    @contextmanager
    def building(cls, path: Path, name: str, mode: int) -> Iterator["Sqlite"]:
        """A new file without tables, which keeps no journal on disk until the block has ended."""
        path.unlink(missing_ok=True)
        path.touch(mode, exist_ok=False)
        with closing(cls(path)) as db:
            db.name = name
            db.rows(f"PRAGMA page_size = {_PAGE_BYTES}; {_CACHE}")
            db.rows(f"PRAGMA journal_mode = MEMORY; PRAGMA application_id = {APPLICATION_ID}")
            yield db
            db.rows("PRAGMA journal_mode = WAL")

    def configure(self) -> None:
        self.rows(
            f"{_DURABLE}; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
            f"{_CACHE}; PRAGMA journal_size_limit = 300000000"
        )

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        with self._explained():
            return self._execute(sql, parameters).fetchall()

    def each(self, sql: str, /, **parameters: Any) -> Iterator[Row]:
        with self._explained():
            yield from self._execute(sql, parameters)

    def stream(self, sql: str, size: int, /, **parameters: Any) -> Iterator[list[Row]]:
        with self._explained():
            cursor = self._execute(sql, parameters)
            while rows := list(islice(cursor, size)):
                yield rows

    def run(self, sql: str, /, **parameters: Any) -> int:
        self.rows(sql, **parameters)
        return self._connection.changes()

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        rest = iter(rows)
        while values := concatenated(islice(rest, _ROWS_AT_A_TIME)):
            self._insert(table, tuple(columns), values)

    def append(self, table: str, ids: Sequence[int], columns: Mapping[str, Iterable[Any]]) -> None:
        # SQLite takes half the time for a row if it may choose the id, which is always the next.
        if ids[-1] != last_id(self, table) + len(ids):
            columns = {"id": ids, **columns}
        values: list[Any] = [None] * (len(ids) * len(columns))
        for at, column in enumerate(columns.values()):
            values[at :: len(columns)] = column
        self._insert(table, tuple(columns), values)

    def _insert(self, table: str, columns: tuple[str, ...], values: list[Any]) -> None:
        start = 0
        with self._explained():
            # Few sizes, as preparing a statement costs more than running it.
            for rows in _ROWS_PER_INSERT:
                sql, step = _insert_statement(table, columns, rows), rows * len(columns)
                while start + step <= len(values):
                    self._connection.execute(sql, values[start : (start := start + step)])

    def define(self, script: str) -> None:
        # Only with this spelling is the key the row's own id, and not a second index.
        self.rows(script.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY"))

    def reading(self) -> AbstractContextManager[object]:
        return self._transaction("BEGIN")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction("BEGIN IMMEDIATE"):
            yield
        if not self._connection.in_transaction:
            self._log.checkpoint_if_due()

    @contextmanager
    def writing_alone(self) -> Iterator[None]:
        # Each connection holds a shared lock on the file for as long as it is open.
        self.rows("PRAGMA locking_mode = EXCLUSIVE")
        try:
            with self._waiting_briefly(), self._transaction("BEGIN IMMEDIATE"):
                yield
        except apsw.BusyError:
            raise InUseError(self.name) from None
        finally:
            # The lock goes with the next read.
            self.rows("PRAGMA locking_mode = NORMAL; SELECT 1 FROM sqlite_schema LIMIT 1")

    def empty_log(self) -> None:
        self._log.wait()
        with self._explained(), suppress(apsw.BusyError), self._waiting_briefly():
            self._connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def copy_pages(self, source: "Sqlite", watch: Watcher) -> None:
        """Becomes what the source is at one moment, whatever its tables."""
        with source.reading():
            # The moment is that of the first read.
            source.tables()
            with (
                self._explained(),
                self._connection.backup("main", source._connection, "main") as copy,
            ):
                while not copy.step(_PAGES_COPIED_AT_A_TIME):
                    watch(
                        Progress(
                            phase="copying pages",
                            done=copy.page_count - copy.remaining,
                            total=copy.page_count,
                        )
                    )

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self._explained(), self._connection:
            yield

    def scanning(self) -> AbstractContextManager[object]:
        return self.reading()

    def shrink_cache(self) -> None:
        # It still holds a window's locations, which lie in the order of their paths.
        self.rows("PRAGMA cache_size = -4000")

    def format_version(self) -> int:
        return self._pragma("user_version")

    def can_migrate(self) -> bool:
        return not self._connection.readonly("main")

    def tables(self) -> set[str]:
        return {
            name for (name,) in self.rows("SELECT name FROM sqlite_schema WHERE type = 'table'")
        }

    def columns(self) -> dict[str, list[str]]:
        tables = self.rows("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid")
        sql = "SELECT name FROM pragma_table_info(:table)"
        return {table: [name for (name,) in self.rows(sql, table=table)] for (table,) in tables}

    def set_format_version(self, version: int) -> None:
        self.rows(f"PRAGMA user_version = {version:d}")

    def lock_job(self, job_id: int) -> bool:
        lock = self._job_lock(job_id)
        try:
            if not lock.acquire():
                return False
        except OSError as error:
            raise CatalogError(f"Cannot write beside {self.name}: {error.strerror}.") from error
        self._share(lock.path)
        self._job_locks[job_id] = lock
        return True

    def unlock_job(self, job_id: int) -> None:
        if lock := self._job_locks.pop(job_id, None):
            lock.release()

    def job_is_locked(self, job_id: int) -> bool:
        return self._job_lock(job_id).is_held()

    def identities(self) -> list[str]:
        found = self._path.stat()
        return [self.location, f"inode {found.st_dev}:{found.st_ino}", *self.aliases]

    def storage_faults(self) -> list[str]:
        return [fault for (fault,) in self.rows("PRAGMA integrity_check(20)") if fault != "ok"]

    def size(self) -> int:
        return self._pragma("page_count") * self._pragma("page_size")

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path).free

    def close(self) -> None:
        for job_id in list(self._job_locks):
            self.unlock_job(job_id)
        self._log.wait()
        self._connection.close(force=True)

    def _check_header(self) -> None:
        try:
            # The header may count pages that a checkpoint has yet to write.
            self._connection.execute("PRAGMA writable_schema = ON")
            ours = self._connection.pragma("application_id") == APPLICATION_ID
        except (apsw.NotADBError, apsw.CorruptError, UnicodeDecodeError):
            ours = False
        if not ours:
            raise schema.not_a_catalog(self.name)
        schema.refuse_newer(self.name, self.format_version())

    def _execute(self, sql: str, parameters: dict[str, Any]) -> apsw.Cursor:
        for name, value in parameters.items():
            if isinstance(value, list | array):
                parameters[name] = apsw.carray(array("q", value)) if value else None
        return self._connection.execute(sql.replace("integers(", "carray("), parameters or None)

    def _pragma(self, name: str) -> int:
        return int(self.rows(f"PRAGMA {name}")[0][0])

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        try:
            self.rows(begin)
            yield
            self.rows("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.rows("ROLLBACK")

    def _wait(self, tries: int) -> bool:
        """Waits for another writer as long as it takes: its transaction will end."""
        time.sleep(_SECONDS_BETWEEN_TRIES)
        return time.monotonic() < self._give_up_at

    @contextmanager
    def _waiting_briefly(self) -> Iterator[None]:
        self._give_up_at = time.monotonic() + _SECONDS_TO_WAIT_FOR_READERS
        try:
            yield
        finally:
            self._give_up_at = float("inf")

    def _job_lock(self, job_id: int) -> FileLock:
        name = f"job-{job_id}" if job_id >= 0 else f"audit-{-job_id}"
        return FileLock(self._beside(f"-{name}.lock"))

    def _share(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            if path.lstat().st_uid == os.geteuid():
                copy_permissions(self._path, path)

    def _beside(self, suffix: str) -> Path:
        return self._path.with_name(self._path.name + suffix)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except tuple(_ADVICE) as error:
            kind = ReadOnlyError if isinstance(error, apsw.ReadOnlyError) else CatalogError
            raise kind(f"Cannot use {self.name}: {_ADVICE[type(error)]}.") from error
        except UnicodeDecodeError as error:
            raise DamagedRowError(f"{self.name} is damaged: some text is not UTF-8.") from error
        except apsw.SQLError as error:
            if not any(sign in str(error) for sign in _SIGNS_OF_A_DAMAGED_SCHEMA):
                raise
            raise CatalogError(f"{self.name} is damaged: {error}.") from error


class _WriteAheadLog:
    """Checkpoints on a thread and a connection of its own, so that the writer need not wait.

    The log starts again only in a moment without readers, which a job's own workers may never
    leave. So once it is long, wait a little for them; a long export is not worth waiting for.
    """

    def __init__(
        self,
        connection: apsw.Connection,
        waiting_briefly: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._connection = connection
        self._waiting_briefly = waiting_briefly
        self._pages = 0
        self._checkpoint_at = _PAGES_BETWEEN_CHECKPOINTS
        self._restart_at = _PAGES_BEFORE_A_RESTART
        self._checkpointer: Thread | None = None
        connection.set_wal_hook(self._note_size)

    def checkpoint_if_due(self) -> None:
        """Call between transactions."""
        if self._pages >= self._restart_at:
            self.wait()
            self._restart_at = self._pages + _PAGES_BEFORE_A_RESTART
            # Each commit is safe in the log. A full disk will stop the next one.
            with suppress(apsw.BusyError, apsw.FullError, apsw.IOError), self._waiting_briefly():
                self._connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_RESTART)
        elif self._pages >= self._checkpoint_at and not (
            self._checkpointer and self._checkpointer.is_alive()
        ):
            self._checkpoint_at = self._pages + _PAGES_BETWEEN_CHECKPOINTS
            self._checkpointer = Thread(target=_checkpoint, args=(self._connection.filename,))
            self._checkpointer.start()

    def wait(self) -> None:
        # An interrupt may have kept it from starting.
        if self._checkpointer and self._checkpointer.is_alive():
            self._checkpointer.join()

    def _note_size(self, connection: apsw.Connection, schema_name: str, pages: int) -> int:
        if pages < self._pages:
            self._checkpoint_at, self._restart_at = (
                _PAGES_BETWEEN_CHECKPOINTS,
                _PAGES_BEFORE_A_RESTART,
            )
        self._pages = pages
        return apsw.SQLITE_OK


def _checkpoint(path: str) -> None:
    """Whatever stops this will stop the writer too, which can explain it."""
    with suppress(apsw.Error), closing(apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE)) as own:
        own.execute(f"{_DURABLE}; PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_file() and path.stat().st_size == 0)


@lru_cache(maxsize=256)
def _insert_statement(table: str, columns: tuple[str, ...], count: int) -> str:
    """With OR FAIL, SQLite need not copy each page that it changes, to take the statement back."""
    row = f"({','.join('?' * len(columns))})"
    return f"INSERT OR FAIL INTO {table} ({','.join(columns)}) VALUES {','.join([row] * count)}"
