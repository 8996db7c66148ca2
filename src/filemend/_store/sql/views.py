"""What the web site reads and no job does. Nothing here writes."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from random import Random

from filemend._model.annotation import Annotation
from filemend._model.history import Change, Editgroup
from filemend._model.job import Reject
from filemend._store.sql.annotations import SqlAnnotations
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.files import SqlFiles
from filemend._store.sql.history import SqlHistory
from filemend._store.sql.ids import Ids

_SQL = statements(__file__)

_END = 2**63 - 1
# Every so many editgroups. A prime does not fall into step with the windows of a job.
_STRIDES = 17, 1


class SqlViews:
    def __init__(
        self,
        db: Database,
        ids: Ids,
        files: SqlFiles,
        editgroups: SqlEditgroups,
        history: SqlHistory,
        annotations: SqlAnnotations,
    ) -> None:
        self._db = db
        self._ids = ids
        self._files = files
        self._editgroups = editgroups
        self._history = history
        self._annotations = annotations

    def history(self, ident: str, *, before: str | None, limit: int) -> list[Change]:
        """A file's accepted edits, newest first, from the one before an edit's id."""
        file, _, _ = self._files.rows_of([ident])[ident]
        start = self._ids.edits.number_of_uuid(before or "")
        rows = self._db.rows(_SQL["history"], file=file, before=start, limit=limit)
        return self._history.numbered([edit for (edit,) in rows])

    def editgroups_of_job(self, job: int, *, after: str | None, limit: int) -> list[Editgroup]:
        start = self._editgroups.number(after) if after else 0
        rows = self._db.rows(_SQL["editgroups_of_job"], job=job, after=start, limit=limit)
        return list(self._editgroups.numbered([number for (number,) in rows]).values())

    def waiting_jobs(self, *, after: int, limit: int) -> list[int]:
        """The jobs with an editgroup that waits for review, oldest first."""
        return [job for (job,) in self._db.rows(_SQL["waiting_jobs"], after=after, limit=limit)]

    def count_waiting(self, job: int) -> int:
        return int(self._db.rows(_SQL["count_waiting"], job=job)[0][0])

    def decisions(self, job: int, *, since: str) -> tuple[int, int, int, int] | None:
        """A job's editgroups: all, accepted, rejected, and accepted since a time.

        None for a job that was never under review, which spares counting.
        """
        if not self._db.rows(_SQL["was_submitted"], job=job):
            return None
        return self._db.rows(_SQL["decisions"], job=job, since=since)[0]

    def sizes(self, editgroups: Sequence[Editgroup]) -> list[int]:
        """How many edits each has."""
        numbers = [self._editgroups.number(editgroup.ident) for editgroup in editgroups]
        spanned: dict[int, int] = dict(self._db.rows(_SQL["spanned"], editgroups=numbers))
        sizes = []
        for number, editgroup in zip(numbers, editgroups, strict=True):
            size = int(spanned.get(number, 0))
            # What a job accepts at once was never open, and so cannot have lost an edit.
            if editgroup.job is None or editgroup.submitted:
                size -= self._db.rows(_SQL["dropped"], editgroup=number)[0][0]
            sizes.append(size)
        return sizes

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

    def sample(self, target: int | str, size: int) -> tuple[int, list[Change]]:
        """About how many edits of a job or an editgroup were accepted, and a fair sample of them.

        Of a job with thousands of editgroups, only some are read. The sample is always the same.
        """
        column, number = self._column_and_number(target)
        sql = _SQL["accepted_spans"].format(column=column)
        for stride in _STRIDES:
            spans = sorted(self._db.rows(sql, target=number, stride=stride))
            if len(spans) >= size:
                break
        starts = list(accumulate((last - first + 1 for first, last in spans), initial=0))
        total = starts[-1]
        edits = []
        for place in sorted(Random(number).sample(range(total), min(size, total))):
            at = bisect_right(starts, place) - 1
            edits.append(spans[at][0] + place - starts[at])
        return total * stride, self._history.numbered(edits)

    def undone_by(self, target: int | str) -> int | None:
        """The job that undoes the whole of a job or an editgroup, finished or not."""
        job: int | None = self._db.rows(_SQL["undone_by"], target=str(target))[0][0]
        return job

    def rejects(
        self, job: int, *, outcome: str | None, after: int = 0, limit: int
    ) -> list[tuple[int, Reject]]:
        """The rejects that were kept, each with a key to page by."""
        rows = self._db.rows(
            _SQL["rejects"], job=job, outcome=outcome or "", after=after, limit=limit
        )
        return [(key, Reject(*fields)) for key, *fields in rows]

    def rejected_outcomes(self, job: int) -> set[str]:
        return {outcome for (outcome,) in self._db.rows(_SQL["rejected_outcomes"], job=job)}

    def comments(
        self, target: int | str, *, before: str | None = None, limit: int
    ) -> list[Annotation]:
        """On an editgroup, or on any of a job's: newest first, from before an annotation's id."""
        column, number = self._column_and_number(target)
        start = self._ids.annotations.number_of_uuid(before) if before else _END
        sql = _SQL["comments"].format(column=column)
        rows = self._db.rows(sql, target=number, before=start, limit=limit)
        return list(map(self._annotations.annotation_of, rows))

    def _column_and_number(self, target: int | str) -> tuple[str, int]:
        """What picks a job's editgroups, or one editgroup, from their table."""
        if isinstance(target, int):
            return "job", target
        return "id", self._editgroups.number(target)
