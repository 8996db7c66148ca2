"""Reads edits: a file's, an editgroup's or a job's."""

import time
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from math import inf
from random import Random

from filemend._model.file import field_bit
from filemend._model.history import Change, Editgroup, evidence_of, no_such_edit
from filemend._model.idents import parse_uuid
from filemend._store.interface import History
from filemend._store.sql.database import NO_LIMIT, Database, Row, statements
from filemend._store.sql.derived_ids import Ids
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.files import SqlFiles
from filemend._store.sql.locations import SqlLocations
from filemend._store.sql.revisions import Revisions

_SQL = statements(__file__)

# A sample reads every so many editgroups. Primes do not fall into step with windows.
_STRIDES = 331, 79, 17, 1
# Neighbouring edits share their pages on disk. Their files are unrelated: jobs go in hash order.
_RUN = 4
# How many edits of files' histories are in memory at a time.
_TRAIL_EDITS = 10_000
_SPANS_IN_A_STEP = 100
_MOST_WAITING_SPANS = 10_000


class SqlHistory(History):
    def __init__(
        self,
        db: Database,
        ids: Ids,
        revisions: Revisions,
        files: SqlFiles,
        editgroups: SqlEditgroups,
        locations: SqlLocations,
    ) -> None:
        self._db = db
        self._series = ids.edits
        self._revisions = revisions
        self._files = files
        self._editgroups = editgroups
        self._locations = locations

    def of_files(self, idents: Collection[str], limit: int = NO_LIMIT) -> dict[str, list[Change]]:
        """Each file's accepted edits, newest first, or its newest up to a number."""
        ids = [id for id, _, _ in self._files.rows_of(idents).values()]
        return self._by_file(self._db.rows(_SQL["of_files"], ids=ids, limit=limit))

    def of_field(self, positions: Sequence[int], field: str) -> dict[str, list[Change]]:
        """As `of_files`, but only the edits that changed a field."""
        rows = self._db.rows(_SQL["of_field"], ids=list(positions), bit=field_bit(field))
        return self._by_file(rows)

    def of_editgroup(
        self, ident: str, *, after: str | None = None, limit: int = NO_LIMIT
    ) -> list[Change]:
        """An editgroup's edits in order, from after an edit's id."""
        rows = self._db.rows(
            _SQL["of_editgroup"],
            editgroup=self._editgroups.number(ident),
            after=self._series.number_of_uuid(after or ""),
            limit=limit,
        )
        return self.numbered([edit for (edit,) in rows])

    def of_job(
        self,
        job: int,
        *,
        field: str | None = None,
        types: tuple[str, str] | None = None,
        after: str | None = None,
        limit: int,
    ) -> list[Change]:
        return self.search_job(job, field, types, after, limit, deadline=inf)[0]

    def search_job(
        self,
        job: int,
        field: str | None,
        types: tuple[str, str] | None,
        after: str | None,
        limit: int,
        *,
        deadline: float,
    ) -> tuple[list[Change], str | None]:
        """As `of_job`, until a `time.monotonic`. If that stops it, also the id to go on after."""
        bits = (field_bit(field) if field else 0) | (field_bit("mimetype") if types else 0)
        old, new = types or ("", "")
        start = self._series.number_of_uuid(parse_uuid(after or "") or "")
        if after and not start:
            raise no_such_edit(after)
        edits: list[int] = []
        while spans := self._db.rows(
            _SQL["spans_of_job"],
            job=job,
            bits=bits,
            editgroup=self._db.rows(_SQL["editgroup_at"], edit=start)[0][0],
            after=start,
            limit=_SPANS_IN_A_STEP,
        ):
            for first, last in spans:
                seen = start if first <= start <= last else first - 1
                bounds = {"after": seen, "last": last, "limit": limit}
                rows = self._db.rows(_SQL["in_span"], bits=bits, old=old, new=new, **bounds)
                edits += [edit for (edit,) in rows]
                if len(edits) >= limit:
                    return self.numbered(edits[:limit]), None
            start = spans[-1][1]
            if len(spans) == _SPANS_IN_A_STEP and time.monotonic() > deadline:
                return self.numbered(edits), self._series.uuid(start)
        return self.numbered(edits), None

    def last_changelog_index(self, job: int) -> int | None:
        """Where a job last took effect, if it ever did."""
        return self._editgroups.last_index_of(job)

    def of_file(self, ident: str, *, before: str | None, limit: int) -> list[Change]:
        """A file's accepted edits, newest first, from before an edit's id."""
        known = self._files.rows_of([ident]).get(ident)
        if known is None or not limit:
            return []
        start = self._series.number_of_uuid(before or "")
        rows = self._db.rows(_SQL["of_file"], file=known[0], before=start, limit=limit)
        return self.numbered([edit for (edit,) in rows])

    def waiting_for(self, ident: str, *, among: int) -> tuple[list[Change], bool]:
        """A file's edits among so many of those that wait for review, and whether that was all."""
        file = self._files.rows_of([ident])[ident][0]
        spans = self._db.rows(_SQL["waiting_spans"], limit=_MOST_WAITING_SPANS + 1)
        ends = list(accumulate(length for _, length in spans[:_MOST_WAITING_SPANS]))
        read = [first for first, _ in spans[: bisect_right(ends, among)]]
        rows = self._db.rows(_SQL["of_file_in_spans"], spans=read, file=file)
        return self.numbered(sorted(edit for (edit,) in rows)), len(read) == len(spans)

    def edit(self, edit_id: str) -> Change | None:
        """The edit, accepted or not, unless it has been taken out of its editgroup."""
        return next(iter(self.numbered([self._series.number_of_uuid(edit_id)])), None)

    def revisions_before(self, asked: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """For each file's ident and any edit's id: the file's revision when that edit was made."""
        histories = self.of_files({ident for ident, _ in asked}) if asked else {}
        number = self._series.number_of_uuid
        found = {}
        for ident, edit_id in asked:
            history = histories.get(ident, ())
            earlier = next((one for one in history if number(one.edit_id) < number(edit_id)), None)
            if earlier and earlier.after.revision:
                found[ident, edit_id] = earlier.after.revision
        return found

    def sample(self, target: int | str, size: int) -> tuple[int, set[str]]:
        """About how many edits of the target were accepted, and the idents of a fair sample.

        The sample is always the same, and takes no longer for a large job.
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
        for place in _spread(total, size, Random(number)):
            at = bisect_right(starts, place) - 1
            edits.append(spans[at][0] + place - starts[at])
        return total * stride, {ident for (ident,) in self._db.rows(_SQL["idents"], edits=edits)}

    def numbered(self, edits: list[int]) -> list[Change]:
        """The edits in these rows, in the order given, but for any taken out of their group."""
        rows = {row[0]: row for row in self._db.rows(_SQL["numbered"], ids=edits)}
        return self._changes([rows[edit] for edit in edits if edit in rows])

    def editgroup(self, ident: str) -> Editgroup | None:
        return next(iter(self._editgroups.named([ident])), None)

    def accepted_editgroups(self, target: int | str) -> list[tuple[str, int]]:
        return self._editgroups.accepted_sizes(target)

    def trails(self, target: int | str, editgroups: Sequence[str]) -> Iterator[list[Change]]:
        numbers = list(map(self._editgroups.number, editgroups))
        rows = sorted(self._db.rows(_SQL["with_heads"], editgroups=numbers))
        if not rows:
            return
        # Edits are numbered in order, so the target has no edit of a file before this one.
        first = rows[0][0] if isinstance(target, str) else self._first_edit(target)
        # Most edits are still their file's newest, and the only one that the target made.
        others = sorted({row[3] for row in rows if row[0] != row[4] or (row[1] or 0) >= first})
        sql = _SQL["since"].format(columns="file, count(*)", grouping="GROUP BY file")
        lengths: dict[int, int] = dict(self._db.rows(sql, ids=others, first=first))
        ends = accumulate(lengths.get(row[3], 1) for row in rows)
        for _, part in groupby(zip(rows, ends), lambda pair: pair[1] // _TRAIL_EDITS):
            yield from self._trails(target, [row for row, _ in part], lengths.keys(), first)

    def _trails(
        self, target: int | str, rows: list[Row], longer: Collection[int], first: int
    ) -> Iterator[list[Change]]:
        """`longer` has the files whose trail is more than the edit itself."""
        alone = iter(self._changes([(*r[:3], None, None) for r in rows if r[3] not in longer]))
        files = sorted({row[3] for row in rows if row[3] in longer})
        sql = _SQL["since"].format(columns="edit", grouping="")
        trails = self._by_file(self._db.rows(sql, ids=files, first=first)).values()
        ending_in = {_newest_of(target, trail).edit_id: trail for trail in trails}
        for row in rows:
            if row[3] not in longer:
                yield [next(alone)]
            elif trail := ending_in.get(self._series.uuid(row[0])):
                yield trail

    def _first_edit(self, job: int) -> int:
        return int(self._db.rows(_SQL["first_edit"], job=job)[0][0])

    def _by_file(self, edits: list[Row]) -> dict[str, list[Change]]:
        histories: dict[str, list[Change]] = {}
        for change in self.numbered(sorted((edit for (edit,) in edits), reverse=True)):
            histories.setdefault(change.after.ident, []).append(change)
        return histories

    def _changes(self, rows: list[Row]) -> list[Change]:
        """From rows of edit, previous edit, editgroup, origin and position."""
        edits = sorted({row[0] for row in rows}.union([row[1] for row in rows if row[1]]))
        files = {file.edit: file for file in self._revisions.made_by(edits).records()}
        editgroups = self._editgroups.numbered(sorted({row[2] for row in rows}))
        locations = self._locations.of_edits([row[0] for row in rows])
        edit_id = self._series.uuid
        return [
            Change(
                edit_id=edit_id(edit),
                editgroup=editgroups[editgroup],
                before=files.get(prev),
                after=files[edit],
                evidence=origin and evidence_of(origin, line),
                added_locations=tuple(locations.get((edit, True), ())),
                removed_locations=tuple(locations.get((edit, False), ())),
            )
            for edit, prev, editgroup, origin, line in rows
        ]


def _newest_of(target: int | str, trail: list[Change]) -> Change:
    return next(change for change in trail if change.editgroup.is_of(target))


def _spread(total: int, size: int, random: Random) -> Sequence[int]:
    """A short run from somewhere within each of many equal parts of the whole."""
    if total <= size:
        return range(total)
    parts = size // _RUN
    bounds = pairwise(total * part // parts for part in range(parts + 1))
    starts = (random.randint(low, high - _RUN) for low, high in bounds)
    return [start + step for start in starts for step in range(_RUN)]
