"""Stores each location by its folder, within the deepest volume that holds it.

The rows move to a new table in batches, each of which fills the pages that the last has freed.

An inode's number stays as it is, mixed with that of its device: it is still equal for the links to
one inode, and the next check replaces it.
"""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from filemend._store.sql.database import Database, Row, last_id, next_id, statements
from filemend._store.sql.migration.old_urls import linked_paths
from filemend._store.sql.migration.step import PAGE, Step
from filemend._store.sql.migration.volumes import Addresses, normal_form

_SQL = statements(__file__)

_IDS_IN_A_BATCH = 5000
_LONGEST_KEY = 2000
_NEW_COLUMNS = "id", "volume", "folder", "sort_key", "name", "has_url", "epoch"
_KEPT_COLUMNS = (
    *("position", "file", "edit", "is_held", "member", "owner_id", "name_hash", "id_hash"),
    *("modified", "inode", "checked", "result", "confirmed"),
)

# Bytes in SQLite apart from text, with indexes whose pages are not full.
_NEW_LOCATION = 130
_NEW_FOLDER = 70
_OLD_LOCATION = 70
_LOCATION_EDIT = 35
_INDEX_ENTRY = 17
# Beyond so many, a folder is counted again in each batch.
_MOST_REMEMBERED = 500_000

# A volume's id, and a path as a row has it.
_Folder = tuple[int, bytes]


class OldRow(NamedTuple):
    """What the room for a location depends on."""

    path: bytes | None
    bytes_in_index: int | None
    has_id: int
    other_bytes: int


def _advance(db: Database, reached: int) -> tuple[int, int]:
    if not reached:
        db.define(_SQL["set_aside"])
        if not db.is_embedded:
            db.define(_SQL["free_the_name_of_the_key"])
        db.define(_SQL["tables"])
    end, last = reached + _IDS_IN_A_BATCH, last_id(db, "old_location")
    old = db.rows(_SQL["old_rows"], start=reached, end=end)
    db.run(_SQL["forget"], start=reached, end=end)
    db.insert("location", (*_NEW_COLUMNS, *_KEPT_COLUMNS), list(_new_rows(db, old)))
    if end >= last:
        db.define(_SQL["finish"])
    return end, last


def _new_rows(db: Database, old: list[Row]) -> Iterator[Row]:
    folders = _folders(db, {row[1].rpartition(b"/")[0] for row in old if row[1] is not None})
    wanted = sorted({row[2] for row in old if row[2]})
    contents = dict[int, str](db.rows(_SQL["contents"], ids=wanted))
    linked = cache(lambda content, dropped: set(linked_paths(contents.get(content), dropped)))
    for id, path, content, dropped, position, *rest in old:
        place: Row = 0, None, None, None, None
        if path is not None:
            folder, _, name = path.rpartition(b"/")
            has_url = position is None and os.fsdecode(path) in linked(content, dropped)
            place = *folders[folder], *_key_and_spelling(name), 1 if has_url else None
        yield id, *place, 0, position, *rest


def _folders(db: Database, paths: set[bytes]) -> dict[bytes, tuple[int, int]]:
    """The volume and the row of each. Makes the rows that are lacking."""
    addresses, placed = Addresses.stored(db), dict[bytes, _Folder]()
    for path in paths:
        volume = next(addresses.holders(text := os.fsdecode(path)), 0)
        placed[path] = volume, os.fsencode(addresses.relative(text, volume))
    stored = db.rows(_SQL["folders"], hashes=sorted(set(map(_hash, placed.values()))))
    ids = {(volume, path): id for id, volume, path in stored}
    new = list(enumerate(sorted(set(placed.values()) - ids.keys()), next_id(db, "folder")))
    rows = [(id, one[0], *_key_and_spelling(one[1]), _hash(one)) for id, one in new]
    db.insert("folder", ("id", "volume", "sort_key", "path", "path_hash"), rows)
    ids |= {folder: id for id, folder in new}
    return {path: (folder[0], ids[folder]) for path, folder in placed.items()}


def _key_and_spelling(text: bytes) -> tuple[bytes, bytes | None]:
    key = os.fsencode(normal_form(os.fsdecode(text)).rstrip("/"))[:_LONGEST_KEY]
    return key, None if key == text else text


def _hash(folder: _Folder) -> int:
    return crc32(folder[1], folder[0])


def room_for(rows: Iterable[OldRow], *, are_made: bool) -> int:
    """Unless they `are_made`, that includes the room to make them in their old form."""
    # The file changes by `before` until the first batch moves, and then by `growth`.
    before = growth = peak = batch_log = scattered = indexes = 0
    rows, known = iter(rows), set[int]()
    while batch := list(islice(rows, _IDS_IN_A_BATCH)):
        parts = [row.path.rpartition(b"/") for row in batch if row.path]
        names = sum(_indexed(name) for _, _, name in parts)
        unknown = {folder for folder, _, _ in parts if hash(folder) not in known}
        folders = [_NEW_FOLDER + _indexed(folder) for folder in unknown]
        known.update(map(hash, unknown) if len(known) < _MOST_REMEMBERED else ())
        other = sum(row.other_bytes for row in batch)
        new = _NEW_LOCATION * len(batch) + names + sum(folders) + other
        old = _OLD_LOCATION * len(batch) + sum(len(row.path or b"") for row in batch) + other
        if are_made:
            before -= sum(row.bytes_in_index or 0 for row in batch)
        else:
            before += old + _LOCATION_EDIT * len(batch)
        growth += new - old
        peak, batch_log = max(peak, growth), max(batch_log, new + old)
        # In each index, each row may change a page of its own.
        entries = 3 * len(batch) + sum(row.has_id for row in batch) + 2 * len(folders)
        scattered = max(scattered, entries * PAGE)
        indexes += entries * _INDEX_ENTRY + (names + sum(folders)) * 2 // 3
    return max(before + peak, 0) + batch_log + min(scattered, indexes)


def _indexed(text: bytes) -> int:
    # It is in its row, twice if it is not its own key, and in an index.
    return int(len(text) * (2.7 if text.isascii() and len(text) < _LONGEST_KEY // 4 else 4))


def _room(db: Database) -> int:
    if "location" not in db.tables():
        return 0
    table = "old_location" if "old_location" in db.tables() else "location"
    batches = db.stream(_SQL["sizes"].format(table=table), _IDS_IN_A_BATCH)
    return room_for((OldRow(*row) for rows in batches for row in rows), are_made=True)


STEP = Step("folders", _advance, _room)
