"""Finds edits and revisions by the ids that have been given out for them."""

from collections.abc import Collection

from filemend._model.file import File
from filemend._model.history import Change
from filemend._store.sql.database import Database, statements
from filemend._store.sql.history import SqlHistory
from filemend._store.sql.ids import Ids
from filemend._store.sql.lookup import Lookup
from filemend._store.sql.revisions import Revisions

_SQL = statements(__file__)


class SqlReferences:
    def __init__(
        self,
        db: Database,
        ids: Ids,
        lookup: Lookup,
        revisions: Revisions,
        history: SqlHistory,
    ) -> None:
        self._db = db
        self._ids = ids
        self._lookup = lookup
        self._revisions = revisions
        self._history = history

    def edit(self, edit_id: str) -> Change | None:
        """The edit, accepted or not, unless it has been taken out of its editgroup."""
        return next(iter(self._history.numbered([self._ids.edits.number_of_uuid(edit_id)])), None)

    def revision(self, revision: str) -> File | None:
        """Some file as it is at that revision, which need not have been accepted."""
        holders = self._lookup.candidates("revision", [revision])
        edits = [edit for (edit,) in self._db.rows(_SQL["naming_a_revision"], files=holders)]
        files = self._revisions.made_by([self._ids.revisions.number_of_uuid(revision), *edits])
        return next((file for file in files if file.revision == revision), None)

    def revisions_before(self, asked: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """For each file's ident and any edit's id: the file's revision when that edit was made."""
        histories = self._history.of_files({ident for ident, _ in asked}) if asked else {}
        number = self._ids.edits.number_of_uuid
        found = {}
        for ident, edit_id in asked:
            history = histories.get(ident, ())
            earlier = next((one for one in history if number(one.edit_id) < number(edit_id)), None)
            if earlier and earlier.after.revision:
                found[ident, edit_id] = earlier.after.revision
        return found
