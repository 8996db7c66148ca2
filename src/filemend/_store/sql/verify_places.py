"""What `verify` checks of volumes, folders, locations and their checks, beyond what SQL can."""

import json
import os
from collections.abc import Iterator
from itertools import chain
from struct import unpack
from zlib import crc32

from filemend._model.table import transposed
from filemend._store.sql.database import Database, Row, last_id, statements
from filemend._store.sql.folders import key_and_spelling
from filemend._store.sql.location_rows import folded_name
from filemend._store.sql.lookup_index import Lookup, keys_from
from filemend._store.sql.search_keys import word_keys

_SQL = statements(__file__)

_AT_A_TIME = 5000
_RUNS_AT_A_TIME = 100


def place_faults(db: Database, lookup: Lookup) -> Iterator[str]:
    return chain(_volumes(db), _folders(db), _names(db), _name_keys(db, lookup), _runs(db))


def _volumes(db: Database) -> Iterator[str]:
    volumes = {id: json.loads(text) for id, text in db.rows(_SQL["volumes"])}
    jobs = {0, *(id for (id,) in db.rows(_SQL["jobs"]))}
    for id, volume in volumes.items():
        if not jobs.issuperset(volume.get(name, 0) for name in ("epoch", "retired")):
            yield f"volume row {id} was moved or retired by a job that is not there"
        passed, outer = set(), id
        while outer in volumes and outer not in passed:
            passed.add(outer)
            outer = volumes[outer].get("within", 0)
        if outer:
            yield f"volume row {id} lies within itself, or within a volume that is not there"


def _folders(db: Database) -> Iterator[str]:
    for id, volume, key, spelling, path_hash in _rows(db, "folders", _AT_A_TIME):
        if not _is_key(key, spelling) or path_hash != crc32(spelling or key, volume):
            yield f"folder row {id} cannot be looked up by its path"


def _names(db: Database) -> Iterator[str]:
    for id, key, spelling, offset, name_hash, owner_id, id_hash in _rows(db, "names", _AT_A_TIME):
        is_named = key is not None and offset is None
        expected = crc32(folded_name(os.fsdecode(spelling or key))) if is_named else None
        if name_hash != expected or (key is not None and not _is_key(key, spelling)):
            yield f"location row {id} cannot be looked up by its name"
        if id_hash != (None if owner_id is None else crc32(owner_id)):
            yield f"location row {id} cannot be looked up by its owner's id"


def _name_keys(db: Database, lookup: Lookup) -> Iterator[str]:
    for rows in db.stream(_SQL["named"], _AT_A_TIME):
        ids, files, names, hashes = transposed(rows, 4)
        for id in lookup.lacking("name", keys_from(hashes, ids)):
            yield f"location row {id} cannot be searched for by its name"
        for file in lookup.lacking("word", word_keys(map(os.fsdecode, names), files)):
            yield f"file row {file} cannot be searched for by the words of its locations' names"


def _runs(db: Database) -> Iterator[str]:
    # No location's row is ever deleted, and the edits have shown that none is lost.
    last = last_id(db, "location")
    for id, block, packed in _rows(db, "runs", _RUNS_AT_A_TIME):
        lows = unpack(f"<{len(packed) // 2}H", packed)
        if lows and not 0 < (block << 16) + min(lows) <= (block << 16) + max(lows) <= last:
            yield f"run of intact checks {id} names a location that is not there"


def _is_key(key: bytes, spelling: bytes | None) -> bool:
    return key_and_spelling(os.fsdecode(spelling or key)) == (key, spelling)


def _rows(db: Database, name: str, size: int) -> Iterator[Row]:
    return chain.from_iterable(db.stream(_SQL[name], size))
