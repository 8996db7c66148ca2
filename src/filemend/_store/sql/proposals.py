"""Editgroups while they are open, as an editor fills them one edit at a time.

Call everything within `SqlEdits.exclusive`, and check first that the editgroup is open.
"""

from typing import Any

from filemend._model.file import File
from filemend._model.history import Editor, now
from filemend._store.sql.database import Database, next_id, statements
from filemend._store.sql.editgroups import encode_extra
from filemend._store.sql.editors import SqlEditors
from filemend._store.sql.files import position_of
from filemend._store.sql.ids import Ids

_SQL = statements(__file__)


class SqlProposals:
    def __init__(self, db: Database, ids: Ids, editors: SqlEditors) -> None:
        self._db = db
        self._ids = ids
        self._number = ids.editgroups.number_of_ident
        self._editors = editors

    def create(self, editor: Editor, description: str | None, extra: Any) -> str:
        """Adds an empty editgroup, and gives its ident."""
        number = next_id(self._db, "editgroup")
        self._db.run(
            _SQL["create"],
            id=number,
            editor=self._editors.number(editor),
            description=description,
            extra=encode_extra(extra),
            now=now(),
        )
        return self._ids.editgroups.ident(number)

    def describe(self, editgroup: str, description: str | None, extra: Any) -> None:
        number = self._number(editgroup)
        self._db.run(
            _SQL["describe"], id=number, description=description, extra=encode_extra(extra)
        )

    def submit(self, editgroup: str, submitted: bool) -> None:
        self._db.run(_SQL["submit"], id=self._number(editgroup), now=now() if submitted else None)

    def census(self, editgroup: str, file: File | None) -> tuple[int, bool]:
        """How many edits an editgroup holds, and whether one of them is of that file."""
        ((edits, of_file),) = self._db.rows(
            _SQL["census"], editgroup=self._number(editgroup), file=position_of(file) if file else 0
        )
        return int(edits), bool(of_file)

    def take_out(self, edit_id: str) -> None:
        """Removes an edit from its editgroup. Its revision stays, as does a file it made."""
        self._db.run(_SQL["take_out"], id=self._ids.edits.number_of_uuid(edit_id))
