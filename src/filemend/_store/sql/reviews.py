"""Editgroups that wait for review."""

from collections.abc import Sequence

from filemend._model.history import Change, now
from filemend._store.protocol import StaleError
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.edits import SqlEdits
from filemend._store.sql.history import SqlHistory

_SQL = statements(__file__)


class SqlReviews:
    def __init__(
        self, db: Database, editgroups: SqlEditgroups, edits: SqlEdits, history: SqlHistory
    ) -> None:
        self._db = db
        self._editgroups = editgroups
        self._edits = edits
        self._history = history

    def waiting(self, job_id: int, *, after: str | None = None, limit: int) -> list[str]:
        start = self._editgroups.number(after) if after else 0
        rows = self._db.rows(_SQL["waiting"], job=job_id, after=start, limit=limit)
        return [self._editgroups.ident(number) for (number,) in rows]

    def waiting_jobs(self, *, after: int, limit: int) -> list[int]:
        """The jobs with an editgroup that waits for review, oldest first."""
        return [job for (job,) in self._db.rows(_SQL["waiting_jobs"], after=after, limit=limit)]

    def count_waiting(self, job: int) -> int:
        return int(self._db.rows(_SQL["count_waiting"], job=job)[0][0])

    def tally(self, job: int, *, since: str) -> tuple[int, int, int, int] | None:
        """A job's editgroups: all, accepted, rejected, and accepted since a time.

        None for a job that was never under review, which spares counting.
        """
        if not self._db.rows(_SQL["was_submitted"], job=job):
            return None
        return self._db.rows(_SQL["tally"], job=job, since=since)[0]

    def moved_on(self, editgroup: str, *, limit: int) -> tuple[int, list[tuple[Change, Change]]]:
        """How many edits of an open editgroup are of files that have changed since.

        The first few come too, each with its file's newest change.
        """
        with self._db.reading():
            number = self._editgroups.number(editgroup)
            rows = sorted(self._db.rows(_SQL["moved_on"], editgroup=number))
            if not rows:
                return 0, []
            edits = self._history.numbered([edit for edit, _ in rows[:limit]])
            newest = self._history.numbered([head for _, head in rows[:limit]])
        return len(rows), list(zip(edits, newest, strict=True))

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
