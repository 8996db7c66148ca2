"""Pages of editgroups: the changelog, an editor's, a job's, and those that wait for review."""

from collections.abc import Sequence
from typing import Any

from filemend._model.history import Editgroup, Editor
from filemend._store.sql.database import Database, statements
from filemend._store.sql.editgroups import SqlEditgroups
from filemend._store.sql.editors import SqlEditors
from filemend._store.sql.periods import ALWAYS, Period

_SQL = statements(__file__)

_END = 2**63 - 1


class SqlEditgroupLists:
    def __init__(self, db: Database, editgroups: SqlEditgroups, editors: SqlEditors) -> None:
        self._db = db
        self._editgroups = editgroups
        self._editors = editors

    def changelog(self, *, before: int | None = None, limit: int) -> list[Editgroup]:
        """Accepted editgroups, newest first, from below an index."""
        return self._page(_SQL["changelog"], before=_END if before is None else before, limit=limit)

    def changelog_after(self, index: int, *, limit: int) -> list[Editgroup]:
        """Accepted editgroups, oldest first, from above an index."""
        return self._page(_SQL["changelog_after"], after=index, limit=limit)

    def of_editor(
        self, editor: Editor, *, before: str | None = None, period: Period = ALWAYS, limit: int
    ) -> list[Editgroup]:
        """An editor's editgroups in any state, from before one's ident or within a period."""
        return self._page(
            f"{_SQL['of_editor']} {period.clause('created', 'id')}",
            editor=self._editors.number(editor),
            before=self._editgroups.number(before) if before else _END,
            bound=period.bound,
            limit=limit,
        )

    def of_job(self, job: int, *, after: str | None, limit: int) -> list[Editgroup]:
        """A job's editgroups in any state, oldest first, from after one's ident."""
        return self._page(_SQL["of_job"], job=job, after=self._start(after), limit=limit)

    def waiting(self, *, period: Period = ALWAYS, limit: int) -> list[Editgroup]:
        """Submitted editgroups that are still open: by submission in a period, else by creation."""
        time = "submitted" if period.bound else "created"
        sql = f"{_SQL['waiting']} {period.clause(time, time)}"
        return self._page(sql, bound=period.bound, limit=limit)

    def waiting_outside_jobs(self, *, after: str | None = None, limit: int) -> list[Editgroup]:
        """Those of them that no job made, oldest first, from after one's ident."""
        return self._page(_SQL["waiting_outside_jobs"], after=self._start(after), limit=limit)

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

    def _start(self, after: str | None) -> int:
        return self._editgroups.number(after) if after else 0

    def _page(self, sql: str, **parameters: Any) -> list[Editgroup]:
        numbers = [number for (number,) in self._db.rows(sql, **parameters)]
        return list(self._editgroups.numbered(numbers).values())
