"""Keeps an audit's exceptions on disk, so that its memory is bounded however many there are."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import apsw
from msgspec import Struct, msgpack

from filemend._fixity.audit.sightings import Expected, Seen
from filemend._model.file import known_size
from filemend._model.fixity import Finding
from filemend._model.location import Location, Result, normal_form
from filemend._model.messages import printable
from filemend._rules.forerunners import rot_at
from filemend._rules.observation_rules import digests_of, forms_of
from filemend._system.filesystem import scratch_database

T = TypeVar("T")

# Every look-up has its index from the start, so that SQLite never sorts in a folder of its choice.
# A stranger is an unlisted file that has not been read yet. A record has an entry while it is due.
_SCHEMA = """
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;
    BEGIN;
    CREATE TABLE record (path BLOB, offset INTEGER, member BLOB, entry BLOB);
    CREATE INDEX record_by_place ON record (path, offset, member);
    CREATE TABLE stranger (path BLOB PRIMARY KEY, area INTEGER, size INTEGER) WITHOUT ROWID;
    CREATE TABLE absent (
        area INTEGER, content TEXT, rank INTEGER, name BLOB, base BLOB, size INTEGER,
        modified TEXT, rot TEXT, entry BLOB, successor TEXT
    );
    CREATE INDEX absent_by_content ON absent (content);
    CREATE INDEX absent_by_name ON absent (name);
    CREATE INDEX absent_by_size ON absent (size, modified, base);
    CREATE INDEX absent_by_base ON absent (base, size);
    CREATE INDEX absent_by_rot ON absent (rot) WHERE rot NOT NULL;
    CREATE TABLE unlisted (
        id INTEGER PRIMARY KEY AUTOINCREMENT, area INTEGER, name BLOB, entry BLOB
    );
    CREATE INDEX unlisted_by_name ON unlisted (name);
    CREATE TABLE clue (content TEXT, unlisted INTEGER, PRIMARY KEY (content, unlisted))
        WITHOUT ROWID;
    CREATE TABLE finding (name BLOB, kind TEXT, entry BLOB);
    CREATE INDEX finding_by_name ON finding (name);
"""
_ALIKE = """
    SELECT clue.content, unlisted.id, unlisted.area, unlisted.name
    FROM clue CROSS JOIN unlisted
    WHERE unlisted.id = clue.unlisted AND clue.content IN (
        SELECT DISTINCT content FROM absent WHERE content > :after AND content <= :last
    )
    ORDER BY clue.content, clue.unlisted
"""
_ANY_SIZE = -1
# MessagePack never uses this byte.
_PICKLED = b"\xc1"
_decoder: Callable[[type], msgpack.Decoder[Any]] = cache(msgpack.Decoder)
_MOST_CANDIDATES = 200
_AT_A_TIME = 2000
# Of identical files that are absent, the one with the lowest rank is taken to have moved. So each
# keeps the result of its last check.
_RANKS: dict[Result | None, int] = {"moved": 0, None: 1, "missing": 2}


class Found(Struct, frozen=True, gc=False):
    """A finding, with what it takes to accept it."""

    finding: Finding
    expected: Expected | None = None
    seen: Seen | None = None
    # False for a name that has only changed its Unicode form, which `--accept moved` records too.
    is_reported: bool = True
    # It is new or has moved, and is as any manifest wants it.
    is_harmless: bool = False


class Absence(NamedTuple):
    expected: Expected
    reason: str | None
    # False for a location beyond what this audit checks.
    is_checked: bool


class Stray(NamedTuple):
    seen: Seen
    # It is a record in an archive whose own bytes the catalog lists.
    is_in_file: bool


class Lost(NamedTuple):
    """An absence, by its row. A name is equal for two spellings of one place."""

    name: bytes
    rank: int
    row: int


class Loose(NamedTuple):
    """A stray, by its row."""

    row: int
    area: int
    name: bytes


_KINDS: dict[str, type] = {"absent": Absence, "unlisted": Stray}


class Scratch:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        # The areas that have had something absent or unlisted.
        self.areas: set[int] = set()

    # The records of the archives that are being read

    def add_record(self, path: str, entry: Expected, *, is_due: bool) -> None:
        row = *_key(path, entry.location), _packed(entry) if is_due else None
        self._db.execute("INSERT INTO record VALUES (?, ?, ?, ?)", row)

    def take_records_at(self, place: Location) -> list[Expected] | None:
        """Those that wait for the result of a place. None if the catalog lists none there."""
        where, key = "path = ? AND offset = ? AND member = ?", _key(str(place.path), place)
        rows = self._rows(f"SELECT entry FROM record WHERE {where}", key)
        self._db.execute(f"UPDATE record SET entry = NULL WHERE {where}", key)
        return [_unpacked(entry, Expected) for (entry,) in rows if entry] if rows else None

    def take_records(self, path: str) -> Iterator[Expected]:
        """Those that still wait. The archive is then forgotten."""
        chosen = f"SELECT rowid FROM record WHERE path = ? LIMIT {_AT_A_TIME}"
        sql = f"DELETE FROM record WHERE rowid IN ({chosen}) RETURNING entry"
        while rows := self._rows(sql, [os.fsencode(path)]):
            yield from (_unpacked(entry, Expected) for (entry,) in rows if entry)

    # What no location lists

    def add_stranger(self, area: int, path: str, size: int) -> None:
        row = os.fsencode(path), area, size
        self._db.execute("INSERT OR IGNORE INTO stranger VALUES (?, ?, ?)", row)

    def has_strangers(self) -> bool:
        return bool(self._rows("SELECT 1 FROM stranger LIMIT 1"))

    def take_strangers(self) -> Iterator[tuple[int, str, int]]:
        """The area, path and size of each, in the order of paths."""
        while rows := self._rows(f"SELECT * FROM stranger ORDER BY path LIMIT {_AT_A_TIME}"):
            self._db.execute("DELETE FROM stranger WHERE path <= ?", [rows[-1][0]])
            yield from ((area, os.fsdecode(path), size) for path, area, size in rows)

    def add_unlisted(self, seen: Seen, *, is_in_file: bool = False) -> None:
        self.areas.add(seen.area)
        row = seen.area, _name(seen.place), _packed(Stray(seen, is_in_file))
        self._db.execute("INSERT INTO unlisted VALUES (NULL, ?, ?, ?)", row)
        id = self._db.last_insert_rowid()
        self._db.executemany("INSERT INTO clue VALUES (?, ?)", [(c, id) for c in _contents(seen)])

    def unlisted(self) -> Iterator[dict[int, Stray]]:
        return self._pages("unlisted")

    def unlisted_at(self, rows: Iterable[int]) -> dict[int, Stray]:
        return self._at("unlisted", rows)

    def unlisted_at_place(self, place: Location) -> Seen | None:
        rows = self._rows("SELECT entry FROM unlisted WHERE name = ?", [_name(place)])
        found = (_unpacked(entry, Stray).seen for (entry,) in rows)
        return next((one for one in found if one.place.path == place.path), None)

    # What is absent

    def add_absent(
        self, entry: Expected, content: str | None, reason: str | None, *, is_checked: bool
    ) -> None:
        """`content` is what tells it in another place."""
        self.areas.add(entry.area)
        location, size, name = entry.location, known_size(entry.file), _name(entry.place)
        size = None if entry.is_record else _ANY_SIZE if size is None else size
        rank = _RANKS.get(location.result, _RANKS[None])
        row = (
            entry.area,
            content,
            rank,
            name,
            base_of(name),
            size,
            location.modified,
            rot_at(location),
        )
        absence = _packed(Absence(entry, reason, is_checked))
        self._db.execute(
            "INSERT INTO absent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", (*row, absence)
        )

    def is_any_absent(self) -> bool:
        return bool(self._rows("SELECT 1 FROM absent LIMIT 1"))

    def may_be_absent(self, size: int | None = None) -> bool:
        """Whether a plain file of this size, or else of any, may be one that is absent."""
        if size is None:
            return bool(self._rows("SELECT 1 FROM absent WHERE size >= ? LIMIT 1", [_ANY_SIZE]))
        sql = "SELECT 1 FROM absent WHERE size IN (?, ?) LIMIT 1"
        return bool(self._rows(sql, (_ANY_SIZE, size)))

    def is_absent(self, path: str) -> bool:
        """In either Unicode form."""
        sql = "SELECT 1 FROM absent WHERE name = ? LIMIT 1"
        return bool(self._rows(sql, [_name(Location(path=path))]))

    def absent(self) -> Iterator[dict[int, Absence]]:
        """But for any that are added meanwhile."""
        return self._pages("absent")

    def absent_at(self, rows: Iterable[int]) -> dict[int, Absence]:
        return self._at("absent", rows)

    def absent_with(self, size: int, base: str | None, modified: str | None) -> list[int]:
        given = {"size": size, "base": base and os.fsencode(base), "modified": modified}
        values = {name: value for name, value in given.items() if value is not None}
        where = " AND ".join(f"{name} = ?" for name in values)
        limit = 1 if modified else _MOST_CANDIDATES
        rows = self._rows(
            f"SELECT rowid FROM absent WHERE {where} LIMIT {limit}", [*values.values()]
        )
        return [row for (row,) in rows]

    def absent_rotted_to(self, digest: str) -> list[int]:
        return [
            row for (row,) in self._rows("SELECT rowid FROM absent WHERE rot = ? LIMIT 1", [digest])
        ]

    def absent_holding(self, content: str, base: str) -> list[int]:
        """The row of one with some bytes, and if possible with a base name."""
        sql = "SELECT rowid FROM absent WHERE content = ? AND size NOT NULL"
        rows = self._rows(f"{sql} AND base = ? LIMIT 1", (content, os.fsencode(base)))
        return [row for (row,) in rows or self._rows(f"{sql} LIMIT 1", [content])]

    def absent_named(self, path: str) -> list[int]:
        sql = "SELECT rowid FROM absent WHERE name = ? LIMIT 1"
        return [row for (row,) in self._rows(sql, [_name(Location(path=path))])]

    def absent_with_stem(self, stem: str) -> list[int]:
        name = _name(Location(path=stem))
        sql = "SELECT rowid FROM absent WHERE name > ? AND name < ? AND size NOT NULL LIMIT ?"
        return [row for (row,) in self._rows(sql, (name + b".", name + b"/", _MOST_CANDIDATES))]

    def absent_sized(self, folder: str, least: int, most: int) -> list[int]:
        """The rows of some under a folder, the largest first."""
        name = _name(Location(path=folder))
        sql = """
            SELECT rowid FROM absent INDEXED BY absent_by_size
            WHERE size BETWEEN ? AND ? AND name > ? AND name < ? AND successor IS NULL
            ORDER BY size DESC LIMIT ?
        """
        values = max(least, 1), most, name + b"/", name + b"0", _MOST_CANDIDATES
        return [row for (row,) in self._rows(sql, values)]

    def note_successor(self, rows: Iterable[int], path: str) -> None:
        """A garbled file has taken the place of these absent ones."""
        sql = "UPDATE absent SET successor = ? WHERE rowid = ?"
        self._db.executemany(sql, [(printable(path), row) for row in rows])

    def successor_of(self, row: int) -> str | None:
        successor: str | None = self._rows("SELECT successor FROM absent WHERE rowid = ?", [row])[
            0
        ][0]
        return successor

    # Pairing the two

    def namesakes(self) -> Iterator[list[tuple[int, int]]]:
        """Pairs of rows, of an absence and a stray whose names differ only in their form."""
        sql = f"""
            SELECT (SELECT rowid FROM absent WHERE absent.name = unlisted.name) AS lost, id
            FROM unlisted WHERE id > ? AND lost IS NOT NULL LIMIT {_AT_A_TIME}
        """
        reached = 0
        while pairs := self._rows(sql, [reached]):
            reached = pairs[-1][1]
            yield pairs

    def alike(self) -> Iterator[list[tuple[list[Lost], list[Loose]]]]:
        """For each content, the absences and the strays that have it, if there are both."""
        step = f"SELECT content FROM absent WHERE content > ? ORDER BY content LIMIT {_AT_A_TIME}"
        after = ""
        while last := self._rows(f"SELECT max(content) FROM ({step})", [after])[0][0]:
            bounds = {"after": after, "last": last}
            strays = {
                content: [Loose(*row[1:]) for row in rows]
                for content, rows in groupby(self._db.execute(_ALIKE, bounds), itemgetter(0))
            }
            lost: dict[str, list[Lost]] = {content: [] for content in strays}
            sql = "SELECT content, name, rank, rowid FROM absent"
            sql += " WHERE content > :after AND content <= :last"
            for content, *row in self._db.execute(sql, bounds):
                if content in lost:
                    lost[content].append(Lost(*row))
            yield [(lost[content], strays[content]) for content in strays]
            after = last

    def remove(self, pairs: Sequence[tuple[int, int]]) -> None:
        """The rows of absences and of strays."""
        self._db.executemany("DELETE FROM absent WHERE rowid = ?", [pair[:1] for pair in pairs])
        self._db.executemany("DELETE FROM unlisted WHERE id = ?", [pair[1:] for pair in pairs])

    def forget_unlisted(self) -> None:
        self._db.execute("DELETE FROM unlisted; DELETE FROM clue")

    def forget_area(self, area: int) -> None:
        self.areas.discard(area)
        for table in "absent", "unlisted":
            self._db.execute(f"DELETE FROM {table} WHERE area = ?", [area])

    # Findings

    def add_finding(self, entry: Found) -> None:
        finding = entry.finding
        name = _name(Location(path=finding.path, member=finding.member, offset=finding.offset))
        kind = None if entry.is_harmless else finding.kind
        row = name if entry.is_reported else None, kind, _packed(entry)
        self._db.execute("INSERT INTO finding VALUES (?, ?, ?)", row)

    def has_finding(self, path: str) -> bool:
        """At the path, or under it."""
        return self._has_under(path, "")

    def has_harm(self, path: str, *, but: Sequence[str] = ()) -> bool:
        """As `has_finding`, without those that are harmless or of some kinds."""
        return self._has_under(path, "AND kind NOT NULL" + " AND kind <> ?" * len(but), *but)

    def _has_under(self, path: str, more: str, *values: str) -> bool:
        sql = f"SELECT 1 FROM finding WHERE (name = ? OR name >= ? AND name < ?) {more} LIMIT 1"
        name = _name(Location(path=printable(path)))
        return bool(self._rows(sql, (name, name + b"/", name + b"0", *values)))

    def has_finding_at(self, place: Location) -> bool:
        shown = Location(path=printable(str(place.path)), member=place.member, offset=place.offset)
        return bool(self._rows("SELECT 1 FROM finding WHERE name = ? LIMIT 1", [_name(shown)]))

    def has_unreadable(self, archive: str) -> bool:
        """Whether the archive, or any record in it, could not be read."""
        name = _name(Location(path=printable(archive)))
        sql = "SELECT entry FROM finding WHERE name >= ? AND name < ?"
        rows = self._db.execute(sql, (name, name + b"\1"))
        return any(_unpacked(entry, Found).finding.verdict == "unreadable" for (entry,) in rows)

    def findings(self) -> Iterator[Found]:
        """In the order of their names."""
        rows = self._db.execute("SELECT entry FROM finding ORDER BY name")
        return (_unpacked(entry, Found) for (entry,) in rows)

    def _rows(self, sql: str, values: Any = ()) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def _at(self, table: str, rows: Iterable[int]) -> dict[int, Any]:
        sql = f"SELECT rowid, entry FROM {table} WHERE rowid = ?"
        found = self._db.executemany(sql, [(row,) for row in rows])
        return {row: _unpacked(entry, _KINDS[table]) for row, entry in found}

    def _pages(self, table: str) -> Iterator[dict[int, Any]]:
        last = self._db.execute(f"SELECT max(rowid) FROM {table}").get or 0
        sql = f"SELECT rowid, entry FROM {table} WHERE rowid > ? AND rowid <= ? LIMIT {_AT_A_TIME}"
        reached = 0
        while rows := self._rows(sql, (reached, last)):
            reached = rows[-1][0]
            yield {row: _unpacked(entry, _KINDS[table]) for row, entry in rows}


@contextmanager
def new_scratch(path: Path) -> Iterator[Scratch]:
    with scratch_database(path, "the audit's notes (about 2 kB a finding)") as db:
        db.execute(_SCHEMA).fetchall()
        yield Scratch(db)


def status_key(size: int | None, modified: str | None) -> str | None:
    """What tells a file in another place, where no bytes are read."""
    return None if size is None or modified is None else f"{size} {modified}"


def base_of(name: bytes) -> bytes:
    """The last part of a name, with the place of a record in its archive."""
    path, *record = name.split(b"\0", 1)
    return b"\0".join([path.rpartition(b"/")[2], *record])


def _packed(entry: object) -> bytes:
    """MessagePack is several times as fast as a pickle, but cannot hold a name that is no UTF-8."""
    try:
        return msgpack.encode(entry)
    except UnicodeEncodeError:
        return _PICKLED + pickle.dumps(entry)


def _unpacked(entry: bytes, kind: type[T]) -> T:
    is_pickled = entry.startswith(_PICKLED)
    return cast(T, pickle.loads(entry[1:]) if is_pickled else _decoder(kind).decode(entry))


def _contents(seen: Seen) -> set[str]:
    digests = {digest for form in forms_of(seen.observation) for digest in digests_of(form)}
    return digests or set(filter(None, [status_key(seen.observation.size, seen.place.modified)]))


def _key(path: str, place: Location) -> tuple[bytes, int | None, bytes]:
    return os.fsencode(path), place.offset, os.fsencode(place.member or "")


def _name(place: Location) -> bytes:
    """What is equal for two spellings of one place, and sorts records by their offset."""
    record = "" if place.offset is None else f"\0{place.member or ''}\0{place.offset:020}"
    return os.fsencode(normal_form(place.path or "") + record)
