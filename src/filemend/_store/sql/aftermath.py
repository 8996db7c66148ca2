"""What a job or an editgroup has left behind: its edits in brief, its rejects and its undo."""

from bisect import bisect_right
from itertools import accumulate
from random import Random

from filemend._model.job import Reject
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups

_SQL = statements(__file__)

# Every so many editgroups. Primes do not fall into step with the windows of a job.
_STRIDES = 83, 17, 1


class SqlAftermath:
    def __init__(self, db: Database, editgroups: SqlEditgroups) -> None:
        self._db = db
        self._editgroups = editgroups

    def sample(self, target: int | str, size: int) -> tuple[int, set[str]]:
        """About how many edits of the target were accepted, and the files of a fair sample.

        Of a job with thousands of editgroups, only some are read. The sample is always the same.
        """
        column, number = (
            ("job", target) if isinstance(target, int) else ("id", self._editgroups.number(target))
        )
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
        return total * stride, {ident for (ident,) in self._db.rows(_SQL["idents"], edits=edits)}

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
