"""Finds one thing by the name that a request gives it: a file, an edit or a revision."""

from collections.abc import Collection

from filemend._model.digests import ALGORITHM_BY_LENGTH
from filemend._model.file import File
from filemend._model.history import Change
from filemend._store.sql.database import Database, statements
from filemend._store.sql.files import SqlFiles
from filemend._store.sql.history import SqlHistory
from filemend._store.sql.ids import Ids
from filemend._store.sql.keys import MAX_FILE_ID, stem_of
from filemend._store.sql.lookup import Lookup
from filemend._store.sql.revisions import COLUMNS, Revisions

_SQL = statements(__file__)
_SETTLED = {
    field: f"{COLUMNS} {_SQL['settled'].format(kind=field)}"
    for field in ("ident", *ALGORITHM_BY_LENGTH.values())
}


class SqlReferences:
    def __init__(
        self,
        db: Database,
        ids: Ids,
        lookup: Lookup,
        revisions: Revisions,
        files: SqlFiles,
        history: SqlHistory,
    ) -> None:
        self._db = db
        self._ids = ids
        self._lookup = lookup
        self._revisions = revisions
        self._files = files
        self._history = history

    def file(self, ident: str) -> File | None:
        """The file in any state."""
        return self._settled("ident", ident) or self._files.get([ident]).get(ident)

    def file_with(self, digest: str) -> File | None:
        """One of the active files with a digest: at rest, the one whose ident comes first."""
        if file := self._settled(ALGORITHM_BY_LENGTH[len(digest)], digest):
            return file
        return next(iter(self._files.find([digest]).get(digest, ())), None)

    def history(self, ident: str, *, before: str | None, limit: int) -> list[Change]:
        """A file's accepted edits, newest first, from before one of them."""
        known = self._files.rows_of([ident]).get(ident)
        if known is None or not limit:
            return []
        start = self._ids.edits.number_of_uuid(before or "")
        rows = self._db.rows(_SQL["history"], file=known[0], before=start, limit=limit)
        return self._history.numbered([edit for (edit,) in rows])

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

    def _settled(self, field: str, value: str) -> File | None:
        """In one statement, as a server is asked for nothing so often.

        None proves nothing: the file may be a draft, or its key may wait for a job to end.
        """
        rows = self._db.rows(_SETTLED[field], stem=stem_of(value), last=MAX_FILE_ID, brief=0)
        first = None
        for file in self._revisions.of_rows(rows):
            if getattr(file, field) == value and (first is None or file.ident < first.ident):
                first = file
        return first
