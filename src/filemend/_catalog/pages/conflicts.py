"""Why an editgroup that waits cannot be accepted."""

from msgspec import Struct

from filemend._model.history import Change, Editgroup
from filemend._store.sql.store import SqlStore

_EXPLAINED = 5


class Conflict(Struct, frozen=True):
    editgroup: Editgroup
    # The ids of its edits whose files have changed since they were made.
    edits: frozenset[str]
    # The newest change to each of the first few of those files.
    causes: list[Change]


def conflict_in(store: SqlStore, editgroup: Editgroup) -> Conflict | None:
    if editgroup.accepted or editgroup.rejected:
        return None
    edits, causes = store.views.moved_on(editgroup.ident, limit=_EXPLAINED)
    return Conflict(editgroup, frozenset(edits), causes) if edits else None
