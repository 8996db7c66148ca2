"""From one digest to one file in one statement, for a server that is asked for nothing so often."""

from filemend._model.digests import ALGORITHM_BY_LENGTH
from filemend._model.file import File
from filemend._store.sql import revisions
from filemend._store.sql.database import statements
from filemend._store.sql.lookup import MAX_FILE_ID, keys_of

_SQL = statements(__file__)
_BY_ALGORITHM = {
    kind: f"{statements(revisions.__file__)['columns']} {_SQL['of_stem'].format(kind=kind)}"
    for kind in ALGORITHM_BY_LENGTH.values()
}


class SingleLookup(revisions.Revisions):
    """Not for use while writing: it would remember types that a rollback takes away."""

    def settled(self, digest: str) -> File | None:
        """An active file with the digest. None proves nothing, as its key may be unsettled."""
        algorithm = ALGORITHM_BY_LENGTH[len(digest)]
        (stem,) = keys_of((digest,), (0,))
        rows = self._db.rows(_BY_ALGORITHM[algorithm], stem=stem, last=MAX_FILE_ID, brief=-1)
        first = None
        for file in self._files(rows):
            if getattr(file, algorithm) == digest and (first is None or file.ident < first.ident):
                first = file
        return first
