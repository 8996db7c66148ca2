"""What an audit expects in each folder, as bare rows. No query stays open between two steps."""

import os
from array import array
from collections.abc import Iterator, Sequence

from filemend._model.digests import ALGORITHMS
from filemend._model.location import is_under, normal_form
from filemend._model.table import Table
from filemend._store.checklist_rows import HeldDigests
from filemend._store.records import FolderAccess, ListedFolder, StoredVolume
from filemend._store.sql.database import NO_LIMIT, Database, Row, last_id, statements
from filemend._store.sql.folders import LONGEST_KEY, key_of, key_range
from filemend._store.sql.location_rows import microseconds
from filemend._store.sql.revisions import Revision, Revisions
from filemend._store.sql.volumes import holds, relative

_SQL = statements(__file__)

_AT_A_TIME = 1000


class Checklists:
    def __init__(
        self, db: Database, as_stored: Revisions, *, is_quick: bool, due_before: str | None
    ) -> None:
        """A location that passed a check at `due_before` or later is not due."""
        self._db = db
        # Without the URLs of its locations, a file costs the same however many it has.
        self._as_stored = as_stored
        self._due_before = microseconds(due_before) or NO_LIMIT
        self._columns = _SQL["status_columns"] + ("" if is_quick else _SQL["check_columns"])
        # Locations that are added from now on get no row.
        self.last_number = last_id(db, "location")

    def folders_under(self, volume: StoredVolume, path: str) -> Iterator[ListedFolder]:
        """With the path itself, in order."""
        keys = key_range(relative(path, volume) if holds(volume, path) or not volume.id else "")
        sql = f"{_SQL['folder_columns']} {_SQL['folders_under']}"
        id, key, is_cut = 0, keys["own"], len(keys["own"]) == LONGEST_KEY
        while rows := self._db.rows(
            sql, volume=volume.id, id=id, key=key, limit=_AT_A_TIME, **keys
        ):
            id, key = rows[-1][:2]
            folders = _folders(volume, rows)
            yield from (one for one in folders if not is_cut or is_under(one.path, path))

    def folders_at(self, volume: StoredVolume, path: str) -> list[ListedFolder]:
        """In either Unicode form."""
        if volume.id and not holds(volume, path):
            return []
        sql = f"{_SQL['folder_columns']} {_SQL['folders_at']}"
        rows = self._db.rows(sql, volume=volume.id, key=key_of(relative(path, volume)))
        return [one for one in _folders(volume, rows) if normal_form(one.path) == normal_form(path)]

    def rows_in(self, volume: StoredVolume, folders: list[int]) -> list[Row]:
        return self._rows(volume, "folder", folders)

    def rows_of(self, volume: StoredVolume, numbers: Sequence[int]) -> list[Row]:
        return self._rows(volume, "id", list(numbers))

    def numbers_in(self, folder: ListedFolder, name: str | None = None) -> Sequence[int]:
        """Of its locations in the order of names, or of those with a name in either form."""
        if name is None:
            steps = self._db.stream(_SQL["numbers_in"], _AT_A_TIME, folder=folder.id)
        else:
            key = key_of(name)
            steps = self._db.stream(_SQL["numbers_at"], _AT_A_TIME, folder=folder.id, key=key)
        return array("q", (number for rows in steps for (number,) in rows))

    def name_hashes(self, folder: ListedFolder) -> Sequence[int]:
        """The `hash` of each name in it, as bytes, in order. A million take 8 MB."""
        steps = self._db.stream(_SQL["names_in"], _AT_A_TIME, folder=folder.id)
        return array("q", sorted(hash(name) for rows in steps for (name,) in rows))

    def digests_of(self, versions: list[int]) -> dict[int, HeldDigests]:
        """By the version of a file."""
        files = self._as_stored.made_by(versions)
        return dict(zip(files["edit"], _digests(files)))

    def digests_under(
        self, volume: StoredVolume, path: str
    ) -> Iterator[tuple[str, int, HeldDigests]]:
        """The path and number of each plain location in or below a folder, with its digests."""
        if not (holds(volume, path) or is_under(volume.address, path) or not volume.id):
            return
        folders = {one.id: one.path for one in self.folders_under(volume, path)}
        rows = self._db.rows(_SQL["plain_files_in"], ids=list(folders))
        for start in range(0, len(rows), _AT_A_TIME):
            some = rows[start : start + _AT_A_TIME]
            files = self._as_stored.active(sorted({row[0] for row in some}), brief=True)
            held = dict(zip(files["position"], _digests(files)))
            for file, number, folder, name in some:
                if file in held:
                    yield f"{folders[folder]}/{os.fsdecode(name)}", number, held[file]

    def _rows(self, volume: StoredVolume, key: str, ids: list[int]) -> list[Row]:
        sql = f"{self._columns} {_SQL['rows'].format(key=key)}"
        return self._db.rows(
            sql, ids=ids, epoch=volume.epoch, due_before=self._due_before, last=self.last_number
        )


def _digests(files: Table[Revision]) -> Iterator[HeldDigests]:
    return zip(*(files[name] for name in ALGORITHMS))


def _folders(volume: StoredVolume, rows: list[Row]) -> list[ListedFolder]:
    return [
        ListedFolder(
            id,
            volume.address + os.fsdecode(path),
            None if mode is None else FolderAccess(uid, gid, mode),
            size,
        )
        for id, _, path, uid, gid, mode, size in rows
    ]
