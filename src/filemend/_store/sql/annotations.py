"""Comments on editgroups."""

from typing import Any

from msgspec import json

from filemend._model.annotation import Annotation
from filemend._model.history import Editor, now
from filemend._store.sql.database import Database, Row, next_id, statements
from filemend._store.sql.editgroups import encode_extra
from filemend._store.sql.editors import SqlEditors, editor_of
from filemend._store.sql.ids import Ids
from filemend._store.sql.periods import ALWAYS, Period

_SQL = statements(__file__)


class SqlAnnotations:
    def __init__(self, db: Database, ids: Ids, editors: SqlEditors) -> None:
        self._db = db
        self._ids = ids
        self._editors = editors

    def add(
        self, editgroup: str, editor: Editor, comment: str | None, extra: Any = None
    ) -> Annotation:
        """The editgroup must exist."""
        with self._db.writing():
            number, created = next_id(self._db, "annotation"), now()
            self._db.run(
                _SQL["add"],
                id=number,
                editgroup=self._ids.editgroups.number_of_ident(editgroup),
                editor=self._editors.number(editor),
                created=created,
                comment=comment,
                extra=encode_extra(extra),
            )
        annotation_id = self._ids.annotations.uuid(number)
        return Annotation(annotation_id, editgroup, editor, created, comment, extra)

    def of_editgroup(self, ident: str, *, limit: int) -> list[Annotation]:
        """Newest first."""
        return self._page("editgroup", self._ids.editgroups.number_of_ident(ident), ALWAYS, limit)

    def of_editor(self, editor: Editor, *, period: Period = ALWAYS, limit: int) -> list[Annotation]:
        return self._page("editor", self._editors.number(editor), period, limit)

    def _page(self, column: str, number: int, period: Period, limit: int) -> list[Annotation]:
        sql = f"{_SQL['select'].format(column=column)} {period.clause('created', 'annotation.id')}"
        rows = self._db.rows(sql, number=number, bound=period.bound, limit=limit)
        return list(map(self.annotation_of, rows))

    def annotation_of(self, row: Row) -> Annotation:
        number, editgroup, created, comment, extra = row[:5]
        return Annotation(
            self._ids.annotations.uuid(number),
            self._ids.editgroups.ident(editgroup),
            editor_of(row[5:]),
            created,
            comment,
            extra and json.decode(extra),
        )
