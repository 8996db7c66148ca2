"""What a job or an editgroup has left behind: its edits in brief, its rejects and its undo."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from random import Random

from filemend._model.job import Reject
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups

_SQL = statements(__file__)

# Every so many editgroups. Primes do not fall into step with the windows of a job.
_STRIDES = 331, 79, 17, 1
# Neighbouring edits share their pages on disk. Their files are unrelated: jobs go in hash order.
_RUN = 4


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
            starts = list(accumulate((last - first + 1 for first, last in spans), initial=0))
            total = starts[-1]
            if total >= size and len(spans) >= size // _RUN:
                break
        edits = []
        for place in _places(total, size, Random(number)):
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


def _places(total: int, size: int, random: Random) -> Sequence[int]:
    """A short run from somewhere within each of many equal parts of the whole."""
    if total <= size:
        return range(total)
    parts = size // _RUN
    bounds = pairwise(total * part // parts for part in range(parts + 1))
    starts = (random.randint(low, high - _RUN) for low, high in bounds)
    return [start + step for start in starts for step in range(_RUN)]
