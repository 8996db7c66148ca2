"""Editgroups, and the changelog that orders the accepted ones."""

from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import json

from filemend._model.history import Editgroup, now, timestamp
from filemend._store.protocol import Authorship
from filemend._store.sql.database import Database, Row, last_id, next_id, statements
from filemend._store.sql.editors import SqlEditors, editor_of
from filemend._store.sql.ids import Ids
from filemend._store.sql.jobs import target_of

_SQL = statements(__file__)


class SqlEditgroups:
    def __init__(self, db: Database, ids: Ids, editors: SqlEditors) -> None:
        self._db = db
        self._series = ids.editgroups
        self._editors = editors

    def number(self, ident: str) -> int:
        """The row that an ident stands for, which need not exist."""
        return self._series.number_of_ident(ident)

    def ident(self, number: int) -> str:
        return self._series.ident(number)

    def get(self, ident: str) -> Editgroup | None:
        number = self.number(ident)
        return self.numbered([number]).get(number)

    def numbered(self, numbers: list[int]) -> dict[int, Editgroup]:
        """The editgroups in these rows, in the order given."""
        rows = {row[0]: row for row in self._db.rows(_SQL["numbered"], ids=numbers)}
        return {number: self._editgroup(rows[number]) for number in numbers if number in rows}

    def count(self) -> int:
        return last_id(self._db, "editgroup")

    def last_changelog_index(self) -> int:
        return int(self._db.rows(_SQL["last_changelog_index"])[0][0])

    def accepted_sizes(self, target: int | str) -> list[tuple[str, int]]:
        if isinstance(target, int):
            rows = self._db.rows(_SQL["accepted_sizes"].format(column="job"), target=target)
        else:
            sql = _SQL["accepted_sizes"].format(column="id")
            rows = self._db.rows(sql, target=self.number(target))
        return [(self._series.ident(number), int(size)) for number, size in rows]

    def create_for_job(self, authorship: Authorship, count: int) -> range:
        """Adds editgroups that are submitted, or accepted and logged. Gives their rows."""
        first = next_id(self._db, "editgroup")
        numbers = range(first, first + count)
        # No two share a time, or a client that pages by time would skip some.
        start = datetime.now(UTC)
        times = [timestamp(start + timedelta(microseconds=step)) for step in range(count)]
        shared = (
            self._editors.number(authorship.editor),
            authorship.job,
            authorship.description,
            encode_extra(authorship.extra),
        )
        rows = [(number, *shared, time, time) for number, time in zip(numbers, times, strict=True)]
        columns = "id", "editor", "job", "description", "extra", "created"
        if authorship.submit:
            self._db.insert("editgroup", (*columns, "submitted"), rows)
        else:
            indexed = enumerate(rows, self.last_changelog_index() + 1)
            logged = [(*row, index) for index, row in indexed]
            self._db.insert("editgroup", (*columns, "accepted", "changelog_index"), logged)
        return numbers

    def log_as_accepted(self, number: int) -> None:
        index = self.last_changelog_index() + 1
        self._db.run(_SQL["log_as_accepted"], id=number, index=index, now=now())

    def _editgroup(self, row: Row) -> Editgroup:
        number, created, description, extra, job, undoes, *times_and_index = row[:10]
        return Editgroup(
            self._series.ident(number),
            editor_of(row[10:]),
            created,
            description,
            extra and json.decode(extra),
            job,
            target_of(undoes),
            *times_and_index,
        )


def encode_extra(extra: Any) -> str | None:
    return None if extra is None else json.encode(extra).decode()
