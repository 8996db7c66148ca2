"""Between locations and their rows."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, cast
from zlib import crc32

from msgspec import Struct, json

from filemend._model.claim import Claim
from filemend._model.fixity import INTACT, UNVERIFIED
from filemend._model.history import EditBatch, timestamp
from filemend._model.location import Location, normal_form
from filemend._model.table import Column, Table, holds_values, picker, rows_where, transposed
from filemend._store.records import StoredLocation
from filemend._store.sql.folders import LONGEST_KEY, key_and_spelling
from filemend._store.sql.search_keys import word_keys
from filemend._store.sql.volumes import Layout

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_CLAIMS = json.Decoder(Claim)


class EncodedLocations(Struct):
    """What a batch of edits does to locations. An edit is given by its row in the batch."""

    # The edit of each new location, and those columns of the location table that hold anything.
    new: list[int] = []
    columns: dict[str, Sequence[Any]] = {}
    # Of each, the name of its volume if that is known, and the whole path of its folder.
    folders: list[tuple[str | None, bytes] | None] = []
    # The edit, the id of a location's row, and whether it is added.
    known: list[tuple[int, int, int]] = []
    # The look-up keys of the words of the new names, with an edit in place of its file's id.
    words: bytes = b""

    def __bool__(self) -> bool:
        return bool(self.new or self.known)

    def growth(self, bytes_of_a_row: int) -> int:
        # A name is in its index too. The figure of a row allows for its share of a folder.
        names = sum(2 * len(key or b"") for key in self.columns.get("sort_key", ()))
        claims = sum(map(len, filter(None, self.columns.get("claim", ()))))
        rows = bytes_of_a_row * len(self.new) + bytes_of_a_row // 4 * len(self.known)
        return names + claims + rows + len(self.words)


class LocatedEdits(NamedTuple):
    """With the id of each edit of the batch, and that of its file."""

    locations: EncodedLocations
    edits: Sequence[int]
    files: Sequence[int]


def encode_locations(edits: EditBatch, files: Sequence[int]) -> EncodedLocations:
    """`files` has the position of each edit's file. The batch is from `sync_locations`."""
    encoded, new = EncodedLocations(), []
    for is_added, name in enumerate(("removed_locations", "added_locations")):
        column = edits.details[name] if edits.details.has(name) else ()
        for row in rows_where(column):
            for location in column[row]:
                if isinstance(location, StoredLocation) and location.file == files[row]:
                    encoded.known.append((row, location.number, is_added))
                else:
                    encoded.new.append(row)
                    new.append(location)
    if not new:
        return encoded
    locations = Table.of(Location, new)
    parts = ((None,) * 3 if path is None else path.rpartition("/") for path in locations["path"])
    folders, _, names = transposed(parts, 3)
    encoded.folders = [
        None if at is None else (name, at)
        for name, at in zip(locations["volume"], _in_bytes(folders))
    ]
    columns = _columns(locations, names)
    named = picker(rows_where(hash is not None for hash in columns["name_hash"]))
    encoded.words = word_keys(named(names), named(encoded.new))
    columns["has_moved"] = [1 if getattr(one, "has_moved", False) else None for one in new]
    if holds_values(columns["result"]):
        removed = picker(encoded.new)(edits.details["removed_locations"])
        columns["found"] = list(map(_found_at, new, removed))
    encoded.columns = {name: column for name, column in columns.items() if holds_values(column)}
    return encoded


def location_of(row: Sequence[Any], layout: Layout) -> StoredLocation:
    """From the statement `columns`."""
    number, file, ident, head, confirmed, volume_id, folder, name, member, offset, id = row[:11]
    has_url, epoch, has_moved, modified, checked, result, found = row[11:18]
    inode, uid, gid, mode, link, claim = row[18:24]
    volume = layout.by_id[volume_id]
    if epoch != volume.epoch:
        has_moved = has_moved or modified is not None
        modified = checked = confirmed = inode = None
        result = None if result in (INTACT, UNVERIFIED) else result
    return StoredLocation(
        path=None if folder is None else volume.address + os.fsdecode(folder + b"/" + name),
        member=member and os.fsdecode(member),
        offset=offset,
        id=None if id is None else os.fsdecode(id),
        modified=None if modified is None else time_of(modified),
        checked=time_of(checked) if checked else None,
        result=result,
        inode=inode,
        volume=volume.name or None,
        storage=volume.storage,
        uid=uid,
        gid=gid,
        mode=mode,
        link=link and os.fsdecode(link),
        has_url=bool(has_url),
        claim=claim and _CLAIMS.decode(claim),
        number=number,
        file=file,
        ident=ident,
        version=head or 0,
        is_confirmed=bool(head) and confirmed == head,
        found=found,
        volume_id=volume_id,
        epoch=volume.epoch,
        has_moved=bool(has_moved),
    )


def status_of(location: StoredLocation) -> dict[str, Any]:
    """The parameters of the statement `note_status`."""
    return {
        **{name: getattr(location, name) for name in ("epoch", "inode", "uid", "gid", "mode")},
        "id": location.number,
        "modified": microseconds(location.modified),
        "link": location.link and os.fsencode(location.link),
        "has_moved": 1 if location.has_moved and location.modified is None else None,
    }


def folded_name(path: str) -> bytes:
    return os.fsencode(normal_form(path).rpartition("/")[2].casefold())


@lru_cache(maxsize=1024)
def microseconds(time: str | None) -> int | None:
    return None if time is None else (datetime.fromisoformat(time) - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=1024)
def time_of(microseconds: int) -> str:
    return timestamp(_EPOCH + microseconds * _MICROSECOND)


def _found_at(new: Location, removed: Sequence[Location]) -> str | None:
    """What an audit found stays with a location that changes its file, or that moves as it is."""
    alike = [one for one in removed if one.result == new.result]
    same = [one for one in alike if one.modified == new.modified] or alike
    return next((one.found for one in (new, *same) if isinstance(one, StoredLocation)), None)


def _columns(locations: Table[Location], names: Column) -> dict[str, Column]:
    offsets, owner_ids = locations["offset"], _in_bytes(locations["id"])
    if _is_ascii(names) and max(map(len, names)) <= LONGEST_KEY:
        keys, spellings = _in_bytes(names), cast(Column, [None] * len(names))
        folded: Column = list(map(bytes.lower, keys))
    else:
        pairs = ((None, None) if name is None else key_and_spelling(name) for name in names)
        (keys, spellings), folded = transposed(pairs, 2), _each(folded_name, names)
    return {
        "sort_key": keys,
        "name": spellings,
        "member": _in_bytes(locations["member"]),
        "position": offsets,
        "owner_id": owner_ids,
        "claim": _each(lambda claim: json.encode(claim).decode(), locations["claim"]),
        "name_hash": _each(
            crc32, [name if at is None else None for name, at in zip(folded, offsets)]
        ),
        "id_hash": _each(crc32, owner_ids),
        "has_url": [1 if has_url else None for has_url in locations["has_url"]],
        "modified": _each(microseconds, locations["modified"]),
        "link": _in_bytes(locations["link"]),
        "checked": [time or 0 for time in _each(microseconds, locations["checked"])],
        **{name: locations[name] for name in ("result", "inode", "uid", "gid", "mode")},
    }


def _each(function: Callable[[Any], Any], column: Column) -> Column:
    if not holds_values(column):
        return column
    return [None if value is None else function(value) for value in column]


def _in_bytes(texts: Column) -> Column:
    return list(map(str.encode, texts)) if _is_ascii(texts) else _each(os.fsencode, texts)


def _is_ascii(texts: Column) -> bool:
    """Most are, and need no call in Python for each."""
    return None not in texts and "".join(texts).isascii()
