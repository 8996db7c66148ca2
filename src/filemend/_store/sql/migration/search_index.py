"""Makes the look-up keys of every URL and name.

Unlike the other steps, it uses today's code: the keys must be those that today's look-ups ask for.
"""

import os

from msgspec import DecodeError, Struct, json

from filemend._model.file import Url
from filemend._model.table import transposed
from filemend._store.sql.database import Database, last_id, statements
from filemend._store.sql.key_blocks import KEY_BYTES
from filemend._store.sql.lookup_index import Lookup, keys_from
from filemend._store.sql.migration.step import Step, by_ids
from filemend._store.sql.search_keys import url_keys, word_keys

_SQL = statements(__file__)

_IDS_IN_A_BATCH = 20_000
_SAMPLED_IDS = 2000
# In SQLite: while it waits, and then in a block, whose pages are not full.
_BYTES_OF_A_KEY = 14
_KEYS_IN_A_LOG = 400_000
# Of a name, and of its words.
_KEYS_OF_A_LOCATION = 7


class _Content(Struct):
    urls: tuple[Url, ...] = ()


_decode = json.Decoder(_Content).decode


def _urls_in(text: str) -> tuple[Url, ...]:
    """A damaged row is left for `verify` to name."""
    try:
        return _decode(text).urls
    except DecodeError:
        return ()


def _keys_of_contents(rows: list[tuple[int, str]]) -> dict[str, bytes]:
    return url_keys([_urls_in(text) for _, text in rows], [file for file, _ in rows])


def _of_urls(db: Database, start: int, end: int) -> None:
    keys = _keys_of_contents(db.rows(_SQL["contents"], start=start, end=end))
    Lookup(db).add(keys.items(), None)


def _of_names(db: Database, start: int, end: int) -> None:
    rows = db.rows(_SQL["names"], start=start, end=end)
    ids, files, names, hashes = transposed(rows, 4)
    keys = {"name": keys_from(hashes, ids), "word": word_keys(map(os.fsdecode, names), files)}
    Lookup(db).add(keys.items(), None)


def _settle(db: Database, reached: int) -> tuple[int, int]:
    waiting = (lookup := Lookup(db)).unsettled_buckets()
    before = len(waiting)
    lookup.settle_some(waiting)
    reached += before - len(waiting)
    return reached, reached + len(waiting)


def _room(db: Database) -> int:
    """By a sample from all over the catalog."""
    tables = db.tables() & {"content", "old_content"}
    keys = 0.0
    for table in tables:
        last = last_id(db, table)
        ids = list(range(1, last + 1, last // _SAMPLED_IDS + 1))
        rows = db.rows(_SQL["sample"].format(table=table), ids=ids)
        sampled = sum(map(len, _keys_of_contents(rows).values())) // KEY_BYTES
        keys += sampled * last / max(len(ids), 1)
    for table in db.tables() & {"location", "old_location"}:
        keys += last_id(db, table) * _KEYS_OF_A_LOCATION
    return int((keys + min(keys, _KEYS_IN_A_LOG)) * _BYTES_OF_A_KEY)


STEPS = [
    Step("keys of URLs", by_ids("content", _IDS_IN_A_BATCH, _of_urls), _room),
    Step("keys of names", by_ids("location", _IDS_IN_A_BATCH, _of_names)),
    Step("search index", _settle),
]
