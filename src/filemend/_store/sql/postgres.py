"""A catalog in a PostgreSQL database, in one schema of the connection's search path.

Settings are made for one transaction at a time, as a pooler may pass a session on to others.
"""

import re
import selectors
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

import psycopg
from platformdirs import user_state_path
from psycopg.sql import quote

from filemend._model.errors import CatalogError, ReadOnlyError
from filemend._model.job import MAX_BATCH_SIZE
from filemend._model.program import NAME, VERSION
from filemend._store.interface import BackendTraits
from filemend._store.sql import schema
from filemend._store.sql.database import Footprint, InUseError, Row, statements

_SQL = statements(__file__)

_OLDEST_VERSION = 12
_WRITE_LOCK = 0
_SECONDS_TO_WAIT_FOR_A_POOL = 1
# Tells this release's sessions from those of others.
_APPLICATION = f"{NAME} {VERSION}"
_PASSWORD = re.compile(r"(?<=://)[^:/@]*(:(.*))@|[?&](?:ssl)?password(=([^&]*))", re.S)

# What an operator can fix, as against a mistake in our own statements.
_OPERATIONAL = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.ReadOnlySqlTransaction,
    psycopg.errors.InsufficientPrivilege,
    psycopg.errors.InvalidSchemaName,
    psycopg.errors.UndefinedTable,
)


class Postgres:
    is_embedded = False
    traits = BackendTraits(10_000, MAX_BATCH_SIZE, plans_in_workers=True, write_ratio=1.5)
    footprint = Footprint(
        edit=124, file=95, head=95, content=75, key=66, editgroup=420, location=440
    )

    def __init__(self, url: str) -> None:
        self.location = url
        self.name = _PASSWORD.sub(lambda found: found[0].replace(found[1] or found[3], ""), url)
        self.work_dir = user_state_path(NAME) / "work"
        self._column_types: dict[str, dict[str, int]] = {}
        self._in_transaction = False
        self._held_jobs: set[int] = set()
        self._connect()

    @classmethod
    def open(cls, url: str, *, create: bool = False) -> "Postgres":
        db = cls(url)
        try:
            # In this order, a catalog that another process makes meanwhile is not out of reach.
            if (others := db.rows(_SQL["catalogs_anywhere"])) and db.is_vacant():
                raise _out_of_reach(db.name, others[0][0])
            if create and db.is_vacant():
                with db.writing():
                    if db.is_vacant():
                        schema.create_catalog(db)
            if db.is_vacant():
                raise schema.no_catalog(db.name)
            if "filemend_format" not in db.tables():
                raise schema.not_a_catalog(db.name)
        except BaseException:
            db.close()
            raise
        return db

    def is_vacant(self) -> bool:
        return not self.tables()

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        with self._explained():
            return self._execute(sql, parameters, is_repeatable=True).fetchall()

    def each(self, sql: str, /, **parameters: Any) -> Iterator[Row]:
        return iter(self.rows(sql, **parameters))

    def stream(self, sql: str, size: int, /, **parameters: Any) -> Iterator[list[Row]]:
        with self.reading(), self._explained():
            name = f"stream_{id(parameters)}"
            with self._connection.cursor(name, binary=True) as cursor:
                cursor.execute(_translated(sql), _bound(parameters))
                while rows := cursor.fetchmany(size):
                    yield rows

    def run(self, sql: str, /, **parameters: Any) -> int:
        with self._explained():
            return self._execute(sql, parameters).rowcount

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        if table not in self._column_types:
            self._column_types[table] = dict(self.rows(_SQL["column_types"], name=table))
        statement = f"COPY {table} ({', '.join(columns)}) FROM STDIN (FORMAT BINARY)"
        with (
            self._transaction("BEGIN"),
            self._explained(),
            self._connection.cursor().copy(statement) as copy,
        ):
            copy.set_types([self._column_types[table][column] for column in columns])
            for row in rows:
                copy.write_row(row)

    def append(self, table: str, ids: Sequence[int], columns: Mapping[str, Iterable[Any]]) -> None:
        self.insert(table, ["id", *columns], zip(ids, *columns.values(), strict=True))

    def define(self, script: str) -> None:
        self._column_types.clear()
        with self._transaction("BEGIN"), self._explained():
            self._connection.execute(script.replace(" BLOB", " BYTEA"))

    def reading(self) -> AbstractContextManager[object]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    @contextmanager
    def writing(self) -> Iterator[None]:
        outermost = not self._in_transaction
        with self._transaction("BEGIN ISOLATION LEVEL READ COMMITTED"):
            if outermost:
                self.run(_SQL["lock_writers"], lock=_WRITE_LOCK)
            yield

    @contextmanager
    def writing_alone(self) -> Iterator[None]:
        with self.writing():
            # Asked first too, as a session that is reading the format would hold up the lock.
            self._refuse_other_releases()
            self.run(_SQL["lock_format"])
            self._refuse_other_releases()
            yield

    def empty_log(self) -> None:
        """The log is the server's."""

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        with self._explained(), self._connection.transaction():
            yield

    @contextmanager
    def scanning(self) -> Iterator[None]:
        with self.reading(), self._explained():
            self._connection.execute(_for_a_transaction(dict.fromkeys(self._planner)))
            yield
            self._connection.execute(self._configure)

    def shrink_cache(self) -> None:
        """The cache is the server's."""

    def format_version(self) -> int:
        return int(self.rows("SELECT coalesce(max(version), 0) FROM filemend_format")[0][0])

    def can_migrate(self) -> bool:
        return bool(self.rows(_SQL["can_migrate"])[0][0])

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows(_SQL["tables"])}

    def columns(self) -> dict[str, list[str]]:
        return dict(self.rows(_SQL["columns"]))

    def set_format_version(self, version: int) -> None:
        self.define(_SQL["reset_format"])
        self.insert("filemend_format", ["version"], [(version,)])

    def lock_job(self, job_id: int) -> bool:
        if job_id in self._held_jobs or not self.rows(_SQL["lock_job"], lock=job_id)[0][0]:
            return False
        self._held_jobs.add(job_id)
        return True

    def unlock_job(self, job_id: int) -> None:
        if job_id in self._held_jobs:
            # A lost connection has released the lock already.
            with suppress(CatalogError):
                self.run(_SQL["unlock_job"], lock=job_id)
            self._held_jobs.discard(job_id)

    def job_is_locked(self, job_id: int) -> bool:
        return bool(self.rows(_SQL["job_is_locked"], lock=job_id))

    def identities(self) -> list[str]:
        ((table,),) = self.rows("SELECT CAST(CAST('catalog' AS regclass) AS oid)")
        server = self._connection.info
        return [f"{server.host}:{server.port}/{server.dbname}, table {table}"]

    def storage_faults(self) -> list[str]:
        """None: the server's files are for its administrator to check, with pg_amcheck."""
        return []

    def size(self) -> int:
        return int(self.rows(_SQL["size"])[0][0])

    def free_bytes(self) -> None:
        return None

    def close(self) -> None:
        self._connection.close()

    def _refuse_other_releases(self) -> None:
        self.run(_SQL["forget_sessions"])
        if self.rows(_SQL["other_releases"], any=f"{NAME}%", own=_APPLICATION):
            raise InUseError(self.name)

    def _connect(self) -> None:
        try:
            self._connection = _connection_to(self.location)
            try:
                self._set_up()
            except BaseException:
                self.close()
                raise
        except (psycopg.Error, ValueError) as error:
            raise CatalogError(f"Cannot connect to {self.name}: {self._reason(error)}") from None

    def _set_up(self) -> None:
        connection = self._connection
        if connection.info.server_version < _OLDEST_VERSION * 10_000:
            raise CatalogError(f"{self.name} must be PostgreSQL {_OLDEST_VERSION} or later.")
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise CatalogError(f"{self.name} must be a database with the encoding UTF8.")
        # A pooler makes up the number that it greets a client with.
        if _session_of(connection) == connection.info.backend_pid:
            connection.execute(_SQL["stay_while_idle"])
        elif not _keeps_its_session(connection, self.location):
            raise CatalogError(
                f"{self.name} is a connection pooler in transaction or statement mode, where a "
                "job cannot hold its lock. Connect to PostgreSQL itself, or to a pool in session "
                "mode."
            )
        self._planner = dict[str, str](connection.execute(_SQL["planner"]).fetchall())
        others = dict[str, str](connection.execute(_SQL["settings"]).fetchall())
        self._configure = _for_a_transaction(self._planner | others)

    def _execute(
        self, sql: str, parameters: dict[str, Any], *, is_repeatable: bool = False
    ) -> psycopg.Cursor[Row]:
        send = partial(self._send, _translated(sql), _bound(parameters))
        return self._reconnecting(send, is_repeatable=is_repeatable)

    def _send(self, sql: str, parameters: dict[str, Any]) -> psycopg.Cursor[Row]:
        if self._in_transaction:
            return self._connection.execute(sql, parameters, binary=True)
        # The statements of a pipeline are one transaction, and one round trip.
        with self._connection.pipeline():
            self._connection.execute(self._configure)
            return self._connection.execute(sql, parameters, binary=True)

    def _begin(self, begin: str) -> psycopg.Cursor[Row]:
        return self._connection.execute(f"{begin}; {self._configure}", prepare=False)

    def _reconnecting(
        self, send: Callable[[], psycopg.Cursor[Row]], *, is_repeatable: bool
    ) -> psycopg.Cursor[Row]:
        """A connection shows that the server has restarted only when it is next used."""
        if not self._can_reconnect():
            try:
                return send()
            except psycopg.Error:
                if not (is_repeatable and self._can_reconnect()):
                    raise
        self._connect()
        return send()

    def _can_reconnect(self) -> bool:
        # A job's lock went with its connection, so a job must stop. Others may simply go on,
        # and so may an audit, whose lock has a negative number and only makes others wait.
        has_job = any(id > 0 for id in self._held_jobs)
        return self._connection.broken and not self._in_transaction and not has_job

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        try:
            with self._explained():
                self._reconnecting(partial(self._begin, begin), is_repeatable=True)
            self._in_transaction = True
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self._connection.rollback()
            raise
        finally:
            self._in_transaction = False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        handled = sys.exception()
        try:
            yield
        except _OPERATIONAL as error:
            # The driver may fail in tidying up after an interrupt, which is then the true cause.
            cause = error.__context__
            while cause and cause is not handled:
                if isinstance(cause, KeyboardInterrupt):
                    raise KeyboardInterrupt from None
                cause = cause.__context__
            is_read_only = isinstance(error, psycopg.errors.ReadOnlySqlTransaction)
            kind = ReadOnlyError if is_read_only else CatalogError
            raise kind(f"Cannot use {self.name}: {self._reason(error)}") from None

    def _reason(self, error: Exception) -> str:
        """The driver's words, which may quote the URL, or the parts of one it could not parse."""
        reason = " ".join(str(error).split())
        for found in _PASSWORD.finditer(self.location):
            password = found[2] or found[4] or ""
            parts = [password, unquote(password), *re.split(r"[@/:?]", password)]
            for part in filter(None, parts):
                reason = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", reason)
        return reason


def _connection_to(url: str) -> psycopg.Connection[Row]:
    return psycopg.connect(
        url, autocommit=True, client_encoding="utf8", application_name=_APPLICATION
    )


def _session_of(connection: psycopg.Connection[Row]) -> int:
    return int(connection.execute(_SQL["session"]).fetchall()[0][0])


def _keeps_its_session(pooled: psycopg.Connection[Row], url: str) -> bool:
    """Otherwise the pooler gives it another session, or its idle one to a second client."""
    sessions = {_session_of(pooled), _session_of(pooled)}
    with closing(_connection_to(url)) as second:
        # A full pool in session mode lets it wait.
        second.pgconn.send_query(_SQL["session"].encode())
        with selectors.DefaultSelector() as replies:
            replies.register(second, selectors.EVENT_READ)
            result = replies.select(_SECONDS_TO_WAIT_FOR_A_POOL) and second.pgconn.get_result()
        if result and result.ntuples and int(result.get_value(0, 0) or 0) in sessions:
            return False
    return sessions == {_session_of(pooled)}


def _for_a_transaction(settings: Mapping[str, str | None]) -> str:
    """The statement that makes them. None stands for the site's own value."""
    calls = (f"set_config({quote(name)}, {quote(value)}, true)" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"


def _out_of_reach(name: str, other: str) -> CatalogError:
    return CatalogError(
        f"{name} has a catalog in the schema {other}, which is not on your search path or not "
        f"granted to you. Add ?options=-csearch_path%3D{other} to the URL, or have its owner grant "
        "you USAGE on it. For a second catalog, name its schema in the same way."
    )


@lru_cache(maxsize=512)
def _translated(sql: str) -> str:
    # The subquery hides a list's length. For a long one, a planner without statistics would read
    # the whole table, and go through the list for each of its rows.
    sql = re.sub(
        r"integers\((:\w+)\) AS (\w+)", r"unnest((SELECT \1::bigint[])) AS \2 (value)", sql
    )
    sql = re.sub(r"substr\((\w+), (-\d+)\)", r"substr(\1, length(\1) + 1 + \2)", sql)
    sql = sql.replace(" AS BLOB", " AS BYTEA")
    return re.sub(r"(?<!:):(\w+)", r"%(\1)s", sql.replace("%", "%%"))


def _bound(parameters: dict[str, Any]) -> dict[str, Any]:
    """Spells lists of integers as array literals, which is many times faster than the driver."""
    return {
        name: "{" + str(list(value))[1:-1] + "}" if isinstance(value, list | array) else value
        for name, value in parameters.items()
    }
