"""Editgroups that wait for review."""

from collections.abc import Sequence

from filemend._model.history import now
from filemend._store.protocol import StaleError
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.edits import SqlEdits

_SQL = statements(__file__)


class SqlReviews:
    def __init__(self, db: Database, editgroups: SqlEditgroups, edits: SqlEdits) -> None:
        self._db = db
        self._editgroups = editgroups
        self._edits = edits

    def waiting(self, job_id: int, *, after: str | None = None, limit: int) -> list[str]:
        start = self._editgroups.number(after) if after else 0
        rows = self._db.rows(_SQL["waiting"], job=job_id, after=start, limit=limit)
        return [self._editgroups.ident(number) for (number,) in rows]

    def accept(self, editgroups: Sequence[str]) -> dict[str, str]:
        refusals = {}
        with self._edits.exclusive():
            for ident in editgroups:
                if not self._db.rows(_SQL["is_open"], id=self._editgroups.number(ident)):
                    refusals[ident] = "it has been accepted or rejected already"
                    continue
                try:
                    self._edits.accept(ident)
                except StaleError as error:
                    refusals[ident] = str(error)
        return refusals

    def reject(self, editgroups: Sequence[str]) -> int:
        numbers = list(map(self._editgroups.number, editgroups))
        with self._db.writing():
            return self._db.run(_SQL["reject"], ids=numbers, now=now())
