"""Keeps out of a load the new files that an audit would call suspect, or moved and corrupt."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial

import apsw
from msgspec import msgpack

from filemend._engine.task import Run
from filemend._formats.chunks import Unusable
from filemend._model import outcomes
from filemend._model.location import LocationFilter, folders_above, normal_form
from filemend._model.messages import printable
from filemend._model.observation import Observation
from filemend._model.table import Table
from filemend._rules.forerunners import Forerunner, moved_and_corrupt, rot_at, suspicion_of_new
from filemend._rules.location_rules import locations_of
from filemend._rules.observation_rules import digests_in, digests_of
from filemend._sources.sniff.damage_signs import is_garbled_at, may_be_garbled
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.local_storage import spelled_on_disk
from filemend._store.records import StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.filesystem import scratch_database
from filemend._tasks.rows.unhashed_objects import files_at

_MOST_CANDIDATES = 200
# A name is a path in its normal form. `content` is a digest, by which a move is told from a loss.
_SCHEMA = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE held (volume INT, seen BLOB);
    CREATE TABLE folder (volume INT, name BLOB, PRIMARY KEY (volume, name)) WITHOUT ROWID;
    CREATE TABLE arrived (content TEXT PRIMARY KEY, count INT) WITHOUT ROWID;
    CREATE TABLE object (name BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE asked (base BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE gone (
        location INTEGER PRIMARY KEY, name BLOB, base BLOB, path BLOB, size INT, modified TEXT,
        type TEXT, content TEXT, rot TEXT, has_successor INT
    );
    CREATE INDEX gone_by_name ON gone (name);
    CREATE INDEX gone_by_size ON gone (size, modified, base);
    CREATE INDEX gone_by_base ON gone (base, size);
    CREATE INDEX gone_by_rot ON gone (rot) WHERE rot NOT NULL;
    CREATE INDEX gone_by_content ON gone (content);
"""
_ARRIVE = "INSERT INTO arrived VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
_FORGET_MOVED = """
    DELETE FROM gone WHERE content IN (
        SELECT content FROM gone JOIN arrived USING (content)
        GROUP BY content HAVING count(*) <= max(count)
    )
"""


class SuspectRows(ExitStack):
    """A file that may be damaged waits until all are read, as only then is a move known."""

    def __init__(self, run: Run[SqlStore], folders: Iterable[LocationFilter] = ()) -> None:
        """`folders` are the local ones that the load reads, each in a volume that is online."""
        super().__init__()
        self._unsearched = iter(folders)
        self._store = run.store
        self._path = run.folder / "suspects.sqlite"
        self._holds_any = self._is_any_gone = False
        # How many of the new paths have the bytes of a location that is absent.
        self.moved = 0

    def holds_back(self, seen: Observation, volume: int) -> bool:
        """Must be asked of each file that is at a new path in a volume that had files."""
        self._db.executemany(_ARRIVE, [(one,) for one in digests_of(seen)])
        path = str(locations_of(seen)[0].path)
        self._search_for(path)
        if self._has_moved(seen):
            self.moved += 1
            return False
        # To look into an object takes requests, so that waits until it has a forerunner.
        is_doubtful = may_be_garbled(seen) and (is_remote(path) or is_garbled_at(path))
        if not (is_doubtful or self._rotted(seen, volume)):
            return False
        if len(self._store.files.with_digests(digests_in(Table.of(Observation, [seen])))):
            return False
        self._db.execute("INSERT INTO held VALUES (?, ?)", (volume, msgpack.encode(seen)))
        folder = _name(path.rpartition("/")[0])
        self._db.execute("INSERT OR IGNORE INTO folder VALUES (?, ?)", (volume, folder))
        self._holds_any = True
        return True

    def judged(
        self, objects: Iterable[str] = ()
    ) -> Iterator[tuple[Observation, Observation | Unusable]]:
        """Each that was held back, and what to load. `objects` are all that the buckets have."""
        if not self._holds_any:
            return
        self._db.executemany("INSERT OR IGNORE INTO object VALUES (?)", zip(map(_name, objects)))
        for volume, folder in self._outermost_folders():
            self._add_absent(LocationFilter(folder or "/", volume=volume))
        self._db.execute(_FORGET_MOVED)
        for volume, packed in self._db.execute("SELECT volume, seen FROM held"):
            seen = msgpack.decode(packed, type=Observation)
            path = str(locations_of(seen)[0].path)
            if gone := self._rotted(seen, volume):
                sign: str | None = f"it seems to be {gone.path}, moved and corrupt"
            else:
                is_garbled = partial(is_garbled_at, path)
                sign = suspicion_of_new(path, seen.size, self._around(volume), is_garbled)
            reason = printable(f"{path} is suspect: {sign}; audit it")
            yield seen, Unusable(outcomes.CONFLICT, reason) if sign else seen

    @cached_property
    def _db(self) -> apsw.Connection:
        self._path.unlink(missing_ok=True)
        self.callback(self._path.unlink, missing_ok=True)
        db = self.enter_context(scratch_database(self._path, "the list of new files"))
        db.execute(_SCHEMA).fetchall()
        return db

    @cached_property
    def _is_any_at_risk(self) -> bool:
        return bool(self._store.locations.count(LocationFilter(is_at_risk=True), limit=1))

    def _around(self, volume: int) -> "_Surroundings":
        return _Surroundings(self._db, self._store, self._store.volumes.layout().by_id[volume])

    def _search_for(self, path: str) -> None:
        """Notes where it may have come from: the load's folders, or a namesake known to be bad."""
        for where in self._unsearched:
            self._add_absent(where)
        if self._is_any_at_risk and not is_remote(path):
            base = path.rpartition("/")[2]
            if self._db.execute(
                "INSERT OR IGNORE INTO asked VALUES (?) RETURNING 1", [_name(base)]
            ).get:
                self._add_absent(LocationFilter(name=base, is_at_risk=True), only_local=True)

    def _has_moved(self, seen: Observation) -> bool:
        sql = "SELECT 1 FROM gone WHERE content = ? LIMIT 1"
        return self._is_any_gone and any(
            self._db.execute(sql, [one]).get for one in digests_of(seen)
        )

    def _rotted(self, seen: Observation, volume: int) -> Forerunner | None:
        """An object gets a new time when it is moved, so none is known by its old one."""
        place = locations_of(seen)[0]
        if not self._is_any_gone or is_remote(str(place.path)):
            return None
        return moved_and_corrupt(place, seen, self._around(volume))

    def _outermost_folders(self) -> Iterator[tuple[int, str]]:
        sql = "SELECT 1 FROM folder WHERE volume = ? AND name = ?"
        for volume, name in self._db.execute("SELECT volume, name FROM folder"):
            above = folders_above(folder := os.fsdecode(name))
            if not any(self._db.execute(sql, (volume, _name(one))).get for one in above):
                yield volume, folder

    def _add_absent(self, where: LocationFilter, *, only_local: bool = False) -> None:
        for step in self._store.locations.select(where):
            plain = (one for one in step if one.offset is None and one.path)
            wanted = (one for one in plain if not (only_local and is_remote(str(one.path))))
            absent = [one for one in wanted if not self._has(str(one.path))]
            files = self._store.files.get({one.ident for one in absent}) if absent else {}
            for one in absent:
                path, file = str(one.path), files[one.ident]
                # Of all digests, an object is likeliest to state its MD5.
                content = file.md5 or next(iter(digests_of(file)), None)
                names = _name(path), _name(path.rpartition("/")[2]), os.fsencode(path)
                # Without a digest, nothing shows that other bytes are not the file's.
                modified = one.modified if content else None
                row = one.number, *names, file.size, modified, file.mimetype, content, rot_at(one)
                self._db.execute(
                    "INSERT OR IGNORE INTO gone VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", row
                )
                self._is_any_gone = True

    def _has(self, path: str) -> bool:
        if is_remote(path):
            return bool(self._db.execute("SELECT 1 FROM object WHERE name = ?", [_name(path)]).get)
        return os.path.lexists(spelled_on_disk(path))


class _Surroundings:
    def __init__(self, db: apsw.Connection, store: SqlStore, volume: StoredVolume) -> None:
        self._db, self._store, self._volume = db, store, volume

    def listed_at(self, path: str) -> list[Forerunner]:
        files = files_at(self._store, path, self._volume.name)
        return [Forerunner(path, one.size, one.mimetype) for one in files]

    def was_suspect(self, path: str) -> bool:
        return self._store.strays.is_suspect(self._volume, path)

    def gone_at(self, path: str) -> list[Forerunner]:
        return self._gone("WHERE name = ?", _name(path))

    def gone_with_stem(self, stem: str) -> list[Forerunner]:
        return self._gone("WHERE name > ? AND name < ?", _name(stem) + b".", _name(stem) + b"/")

    def gone_sized(self, folder: str, least: int, most: int) -> list[Forerunner]:
        where = """
            INDEXED BY gone_by_size
            WHERE size BETWEEN ? AND ? AND name > ? AND name < ? AND NOT has_successor
            ORDER BY size DESC
        """
        return self._gone(where, least, most, _name(folder) + b"/", _name(folder) + b"0")

    def gone_with(self, size: int, base: str | None, modified: str | None) -> list[Forerunner]:
        given = {"size": size, "base": base and _name(base), "modified": modified}
        values = {name: value for name, value in given.items() if value is not None}
        return self._gone(
            "WHERE " + " AND ".join(f"{name} = ?" for name in values), *values.values()
        )

    def gone_rotted_to(self, digest: str) -> list[Forerunner]:
        return self._gone("WHERE rot = ?", digest)

    def note_successor(self, gone: list[Forerunner], path: str) -> None:
        sql = "UPDATE gone SET has_successor = 1 WHERE rowid = ?"
        self._db.executemany(sql, [(one.row,) for one in gone])

    def _gone(self, where: str, *values: bytes | int | str) -> list[Forerunner]:
        sql = f"SELECT path, size, type, rowid, modified FROM gone {where} LIMIT {_MOST_CANDIDATES}"
        return [
            Forerunner(os.fsdecode(path), *rest) for path, *rest in self._db.execute(sql, values)
        ]


def _name(path: str) -> bytes:
    return os.fsencode(normal_form(path))
