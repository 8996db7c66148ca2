"""Locations: the rows that edits add and remove, and the ways to find them."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import convert
from msgspec.structs import replace

from filemend._model.errors import CatalogError
from filemend._model.file import LOCATIONS_BIT
from filemend._model.history import EditBatch
from filemend._model.location import Fate, Location, LocationFilter, is_under, normal_form, place_of
from filemend._model.selection import LocationCondition, has_wildcards
from filemend._model.table import Column, concatenated, picker, rows_where, transposed
from filemend._rules.location_rules import first_sightings, rows_concerned, sync_locations
from filemend._store.records import LocationOrder, StoredLocation, StoredVolume
from filemend._store.sql.database import NO_LIMIT, Database, Row, next_ids, statements
from filemend._store.sql.departures import fates
from filemend._store.sql.folders import LONGEST_KEY, SqlFolders, key_of
from filemend._store.sql.location_filters import Range, ranges_of
from filemend._store.sql.location_rows import (
    LocatedEdits,
    encode_locations,
    folded_name,
    location_of,
    status_of,
)
from filemend._store.sql.lookup_index import MAX_FILE_ID, Lookup, keys_from, renumbered
from filemend._store.sql.volumes import NO_VOLUME, SqlVolumes, relative

_SQL = statements(__file__)

_AT_A_TIME = 1000
_ORDERS: dict[LocationOrder, str] = {
    "path": "folder.volume, folder.sort_key, folder.id, location.sort_key, location.id + 0",
    "id": "location.id",
    "file": "location.file, location.id + 0",
    "age": "location.checked, location.folder, location.id",
}


class Settled(NamedTuple):
    ident: str
    size: int
    # In microseconds since 1970.
    modified: int


class SqlLocations:
    """Where the active files are kept now. Only edits change that, and the move of a volume."""

    def __init__(
        self, db: Database, volumes: SqlVolumes, folders: SqlFolders, lookup: Lookup
    ) -> None:
        self._db = db
        self._lookup = lookup
        self._volumes = volumes
        self._folders = folders

    # Reading

    def of_files(self, positions: list[int]) -> dict[int, list[StoredLocation]]:
        """For those of the files that have any."""
        found: dict[int, list[StoredLocation]] = {}
        for location in self._stored(sorted(self._rows("of_files", positions))):
            found.setdefault(location.file, []).append(location)
        return found

    def count_of_files(self, positions: list[int], *, limit: int) -> int:
        """How many they have ever had. Counts no further than the limit."""
        return int(self._db.rows(_SQL["count_of_files"], ids=positions, limit=limit)[0][0])

    def fates(
        self, positions: list[int], held: Mapping[int, Sequence[Location]]
    ) -> dict[int, Fate]:
        """`held` is what `of_files` gives for them."""
        return fates(self._db, self._volumes.layout(), positions, held)

    def names_of(self, positions: list[int]) -> tuple[Column, Column]:
        """Each path and each id of these files as bytes, beside its file's position."""
        files, *parts, ids = transposed(self._db.each(_SQL["names"], ids=positions), 5)
        volumes = self._volumes.layout().by_id
        addresses = {id: os.fsencode(volumes[id].address) for id in set(parts[0])}
        paths = [
            None if folder is None else b"%b%b/%b" % (addresses[volume], folder, name)
            for volume, folder, name in zip(*parts)
        ]
        names = [*paths, *ids]
        return list(compress([*files, *files], names)), list(filter(None, names))

    def numbered(self, numbers: list[int]) -> dict[int, StoredLocation]:
        return {one.number: one for one in self._stored(self._rows("numbered", numbers))}

    def held(self, numbers: list[int]) -> dict[int, StoredLocation]:
        """As `numbered`, but only those that their files still have."""
        return {one.number: one for one in self._stored(self._rows("held", numbers))}

    def of_edits(self, edits: list[int]) -> dict[tuple[int, bool], list[StoredLocation]]:
        """By an edit's row, and by whether it adds or removes them."""
        found: dict[tuple[int, bool], list[StoredLocation]] = {}
        rows = sorted(self._rows("of_edits", edits))
        for (*_, edit, is_added), location in zip(rows, self._stored(rows)):
            found.setdefault((edit, bool(is_added)), []).append(location)
        return found

    def select(
        self, where: LocationFilter, *, order: LocationOrder = "path", limit: int | None = None
    ) -> Generator[list[StoredLocation]]:
        """In steps, from open queries: do not write before the last has been taken."""
        left = NO_LIMIT if limit is None else limit
        for one in self._ranges(where, order):
            if not left:
                break
            source = one.sql.format(joined="CROSS JOIN file")
            sql = f"FROM {source} AND file.id = location.file ORDER BY {_ORDERS[order]}"
            sql = f"{_SQL['columns']} {sql} LIMIT :limit"
            for rows in self._db.stream(sql, _AT_A_TIME, limit=left, **one.values):
                left -= len(rows)
                yield _sifted(self._stored(rows), where)

    def count(self, where: LocationFilter, *, limit: int | None = None) -> int:
        """Counts no further than the limit. Names that share a hash count as one name."""
        ranges = self._ranges(where, None)
        return self._count(ranges, NO_LIMIT if limit is None else limit)

    def _count(self, ranges: Iterable[Range], most: int) -> int:
        count = 0
        for one in ranges:
            if count >= most:
                break
            sql = f"SELECT count(*) FROM ({_files_in(one)}) AS met"
            count += self._db.rows(sql, limit=most - count, **one.values)[0][0]
        return count

    def files_meeting(self, condition: LocationCondition, limit: int) -> list[int] | None:
        """The file of each location that may meet it. None if no index serves the condition."""
        kind, value = condition.kind, condition.value
        is_pattern = kind in ("folder", "path") or (kind == "name" and "\\" in value)
        is_pattern |= kind in ("name", "id") and has_wildcards(value)
        if condition.is_negated or is_pattern or (kind, value) == ("result", "intact"):
            return None
        files: list[int] = []
        where = convert({kind: int(value) if kind == "volume" else value}, LocationFilter)
        for one in self._ranges(where, None):
            rows = self._db.rows(_files_in(one), limit=limit - len(files), **one.values)
            files += (file for (file,) in rows)
            if len(files) == limit:
                break
        return files

    def at(self, path: str, volume: int | None = None) -> list[StoredLocation]:
        """The plain files at a path, in either Unicode form, in any volume or in one."""
        found = self._ever_at(path, volume)
        return [location for location, is_held in found if is_held]

    def among(self, volume: StoredVolume, paths: Collection[str]) -> list[StoredLocation]:
        """The plain files at exactly these paths, which should be near each other in order."""
        by_folder: dict[str, set[bytes]] = {}
        for folder, _, name in (path.rpartition("/") for path in paths):
            by_folder.setdefault(folder, set()).add(key_of(name))
        sql, rows = f"{_SQL['columns']} {_SQL['between']}", list[Row]()
        for folder, keys in by_folder.items():
            where = _folder_key(volume, folder) | {"first": min(keys), "last": max(keys)}
            rows += (row for row in self._db.rows(sql, **where) if row[-1] in keys)
        return [one for one in self._stored(sorted(rows)) if one.path in paths]

    def has_folder(self, volume: StoredVolume, folder: str) -> bool:
        """False only if no location has ever been directly in it."""
        return bool(self._db.rows(_SQL["has_folder"], **_folder_key(volume, folder)))

    def files_at(
        self, path: str, volume: int | None = None, *, or_formerly: bool = False
    ) -> list[str]:
        """The idents of the files at exactly that path, or else of the last one that was there."""
        found = sorted(self._ever_at(path, volume), key=lambda pair: -pair[0].number)
        # Both spellings of a name may exist side by side.
        found = [pair for pair in found if pair[0].path == path] or found
        held = [location.ident for location, is_held in found if is_held]
        return list(dict.fromkeys(held)) or [one.ident for one, _ in found[:or_formerly]]

    def any_id(self) -> bool:
        return bool(self._db.rows(_SQL["any_id"]))

    def any_in(self, volume: int) -> bool:
        return bool(self._db.rows(_SQL["any_in"], volume=volume))

    def settled(
        self, volume: StoredVolume, folder: str, names: Collection[str]
    ) -> dict[str, Settled]:
        """Those of the plain files in a folder that lack no value and were last seen right."""
        by_key = {key_of(name): name for name in names}
        where = _folder_key(volume, folder)
        rows = self._db.each(
            _SQL["settled"], epoch=volume.epoch, first=min(by_key), last=max(by_key), **where
        )
        found: dict[str, Settled] = {}
        doubtful = set[str]()
        for key, is_settled, *values in rows:
            if name := by_key.get(key):
                one = Settled(*values)
                if found.setdefault(name, one) != one or not is_settled:
                    doubtful.add(name)
        if len(by_key) < len(names):
            # Both spellings of a name lie side by side.
            doubtful.update(by_key[key_of(one)] for one in set(names).difference(by_key.values()))
        return {name: one for name, one in found.items() if name not in doubtful}

    def count_plain(self, where: LocationFilter) -> int:
        """As `count`, without the records in archives."""
        ranges = self._ranges(where, None)
        plain = (Range(f"{one.sql} {_SQL['is_plain']}", one.values) for one in ranges)
        return self._count(plain, NO_LIMIT)

    def once_named(self, name: str, *, limit: int) -> list[StoredLocation]:
        """Locations that files have lost, by the last part of the path, in any letter case."""
        rows = self._rows_named("once_named", name, limit)
        return _sifted(self._stored(rows), LocationFilter(name=name))

    def added_at(self, location: StoredLocation) -> str:
        """When it came into the catalog. Empty if it is not stored."""
        rows = self._db.rows(_SQL["added_at"], ids=[location.number])
        return str(rows[0][1]) if rows else ""

    def restated(self, numbers: list[int]) -> set[int]:
        """Those of some records whose id and path a later job has listed with other bytes."""
        return {number for (number,) in self._db.rows(_SQL["restated"], ids=numbers)}

    def sample(self, volume: StoredVolume, count: int) -> list[tuple[StoredLocation, int | None]]:
        """About so many from all over a volume, with their files' sizes.

        Those known to be missing are among them only if it has no others.
        """
        sql = f"{_SQL['columns']} {_SQL['some_in_folder']}"
        for but in "missing", "none":
            folders = self._db.rows(_SQL["some_folders"], volume=volume.id, but=but, limit=count)
            each = -(-count // max(len(folders), 1))
            some = [self._db.rows(sql, folder=id, but=but, limit=each) for (id,) in folders]
            if rows := [row for rows in some for row in rows]:
                return list(zip(self._stored(rows), (row[-1] for row in rows)))
        return []

    def namesakes(
        self, volume: StoredVolume, name: str, limit: int
    ) -> list[tuple[StoredLocation, int | None]]:
        """Some in a volume that may have the name, with their files' sizes."""
        rows = self._rows_named("sizes_of_namesakes", name, limit, volume=volume.id)
        return list(zip(self._stored(rows), (row[-1] for row in rows)))

    def _ranges(self, where: LocationFilter, order: LocationOrder | None) -> Iterator[Range]:
        return ranges_of(where, self._volumes.layout(), order, self._named)

    def _named(self, name: str) -> Iterator[list[int]]:
        """In steps, the ids of all that ever had the name, or one with its hash."""
        steps = self._lookup.with_all("name", [crc32(folded_name(name))])
        return (ids for ids, _ in steps if ids)

    def _rows_named(self, statement: str, name: str, limit: int, **values: int) -> list[Row]:
        sql, rows = f"{_SQL['columns']} {_SQL[statement]}", list[Row]()
        for ids in self._named(name):
            rows += self._db.rows(sql, ids=ids, limit=limit - len(rows), **values)
            if len(rows) == limit:
                break
        return rows

    def _ever_at(self, path: str, only: int | None) -> Iterator[tuple[StoredLocation, bool]]:
        sql, name = f"{_SQL['columns']} {_SQL['at_path']}", normal_form(path)
        for volume in *self._volumes.layout().holders(path), NO_VOLUME:
            if only in (None, volume.id):
                folder, _, key = map(key_of, relative(name, volume).rpartition("/"))
                rows = self._db.rows(sql, volume=volume.id, folder=folder, key=key)
                for row, location in zip(rows, self._stored(rows)):
                    if normal_form(str(location.path)) == name:
                        yield location, bool(row[-1])

    def _rows(self, name: str, ids: list[int]) -> list[Row]:
        if not (ids and self._db.rows(_SQL["any"])):
            return []
        return self._db.rows(f"{_SQL['columns']} {_SQL[name]}", ids=ids)

    def _stored(self, rows: list[Row]) -> list[StoredLocation]:
        # Read after the rows, it has every volume that they name.
        return list(map(location_of, rows, repeat(self._volumes.layout()))) if rows else []

    # Noting what was seen, within `writing`

    def note_status(self, location: StoredLocation) -> None:
        """Its time, inode, owner, mode and link, as they were when its bytes were right."""
        self._db.run(_SQL["note_status"], **status_of(location))

    def note_modified(self, path: str, modified: str) -> None:
        """We have changed the time of what lies there, but not its bytes."""
        home = self._volumes.layout().home(path, {one.id for one in self._volumes.loaded()})
        for step in list(self.select(LocationFilter(path, volume=home.id))):
            for location in step:
                if location.path == path:
                    self.note_status(replace(location, modified=modified))

    def note_read(self, read: Mapping[int, Sequence[Location]]) -> None:
        """The bytes of the files at these positions were read at these places."""
        for position, held in self.of_files(sorted(read)).items():
            firsts = {place_of(one): one for one in first_sightings(held, read[position])}
            for location in held:
                seen = firsts.get(place_of(location))
                if seen and seen.volume in (None, location.volume):
                    names = "modified", "inode", "uid", "gid", "mode", "link"
                    self.note_status(replace(location, **{n: getattr(seen, n) for n in names}))

    # Writing, for `SqlEdits`

    def sync_locations(self, edits: EditBatch) -> EditBatch:
        rows = rows_concerned(edits)
        if not rows:
            return edits
        positions = picker(rows)(edits.before.columns.get("position") or [0] * len(edits))
        held = self.of_files(list(filter(None, positions)))
        return sync_locations(edits, rows, [held.get(position, ()) for position in positions])

    def write(self, batches: Sequence[LocatedEdits], live: bool) -> list[tuple[str, bytes]]:
        """Gives the look-up keys that they need. Unless `live`, it waits for `apply`."""
        keys = [
            key for one in batches for key in renumbered({"word": one.locations.words}, one.files)
        ]
        changes = [
            (one.edits[row], location, is_added)
            for one in batches
            for row, location, is_added in one.locations.known
        ]
        changing = [edit for edit, _, _ in changes]
        if new := [one for one in batches if one.locations.new]:
            columns = self._new_rows(new)
            ids = next_ids(self._db, "location", len(columns["edit"]))
            if ids[-1] > MAX_FILE_ID:
                raise CatalogError(f"A catalog holds at most {MAX_FILE_ID:,} locations.")
            self._db.append("location", ids, columns | {"is_held": [int(live)] * len(ids)})
            changes += zip(columns["edit"], ids, repeat(1))
            hashes = columns.get("name_hash", ())
            named = picker(rows_where(hash is not None for hash in hashes))
            keys.append(("name", keys_from(named(hashes), named(ids))))
        if changes:
            self._db.insert("location_edit", ("edit", "location", "is_added"), sorted(changes))
        if changing and live:
            self.apply(min(changing), max(changing))
        return keys

    def _new_rows(self, batches: Sequence[LocatedEdits]) -> dict[str, Column]:
        """In the order of their paths, so that the indexes of folders are filled page by page.

        Those of one edit stay in their own order, which is that of their URLs.
        """
        parts = [one.locations for one in batches]
        folders = concatenated(part.folders for part in parts)
        placed = self._folders.place(filter(None, folders))
        homes = {key: (volume.id, volume.epoch, id) for key, (volume, id) in placed.items()}
        rows = (homes[folder] if folder else (0, 0, None) for folder in folders)
        columns = dict(zip(("volume", "epoch", "folder"), transposed(rows, 3)))
        columns["edit"] = concatenated(picker(one.locations.new)(one.edits) for one in batches)
        columns["file"] = concatenated(picker(one.locations.new)(one.files) for one in batches)
        for name in {name for part in parts for name in part.columns}:
            columns[name] = concatenated(
                part.columns.get(name) or [None] * len(part.new) for part in parts
            )
        order, edits = list(range(len(folders))), columns["edit"]
        firsts = dict(zip(reversed(edits), reversed(order)))
        of_first = picker(list(map(firsts.__getitem__, edits)))
        for name, least in ("sort_key", b""), ("folder", 0):
            if name in columns:
                order.sort(key=[one or least for one in of_first(columns[name])].__getitem__)
        pick = picker(order)
        return {name: pick(columns[name]) for name in sorted(columns)}

    def apply(self, first_edit: int, last_edit: int) -> None:
        self._db.run(_SQL["apply"], first=first_edit, last=last_edit)

    def add_to_stored(self, edits: EditBatch, ids: Sequence[int], live: bool) -> None:
        """Gives edits that are stored already their locations, which `sync_locations` found."""
        files = edits.after["position"]
        if encoded := encode_locations(edits, files):
            self._lookup.add(self.write([LocatedEdits(encoded, ids, files)], live), None)
            marked = [id for id, bits in zip(ids, edits.changed) if bits & LOCATIONS_BIT]
            for statement in "mark_edits", "mark_spans":
                self._db.run(_SQL[statement], ids=marked, bit=LOCATIONS_BIT)


def _folder_key(volume: StoredVolume, folder: str) -> dict[str, Any]:
    return {"volume": volume.id, "folder": key_of(relative(folder, volume))}


def _files_in(one: Range) -> str:
    return f"SELECT location.file FROM {one.sql.format(joined='')} LIMIT :limit"


def _sifted(found: list[StoredLocation], where: LocationFilter) -> list[StoredLocation]:
    """Without those that met the filter only by a hash, or by a key that was cut."""
    if where.name is not None:
        found = [one for one in found if folded_name(one.path or "") == folded_name(where.name)]
    if where.under is not None and len(key_of(where.under)) == LONGEST_KEY:
        found = [one for one in found if is_under(one.path or "", where.under)]
    return found
