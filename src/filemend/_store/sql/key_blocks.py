"""Look-up keys in blocks: rows that each hold a run of sorted keys, under the first of them.

A file has several keys for its URLs and names. So packed, one takes a fraction of the time and
the room of a row, above all on PostgreSQL.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from typing import Any

from filemend._model.errors import CatalogError
from filemend._store.sql.database import Database, integers_in, statements

_SQL = statements(__file__)

KEY_BYTES = 8
PACKED = "<i8"
# PostgreSQL keeps a row of this size in line, and adding one key rewrites no more.
_KEYS_IN_A_BLOCK = 128
# The blocks of more keys than this are found by listing all those in their range.
_FEW_KEYS = 2000
_BLOCKS_LISTED_FOR_A_KEY = 4


class KeyBlocks:
    """Those of one kind. Keys come and go packed, in order."""

    def __init__(self, db: Database, kind: str) -> None:
        self._db = db
        self._table = f"search_{kind}"
        self._sql = {name: sql.format(kind=kind) for name, sql in _SQL.items()}

    def around(self, first: int, last: int, blocks: int) -> tuple[bytes, bool]:
        """The first so many blocks that may hold keys in a range, and whether those are all."""
        rows = self._db.rows(self._sql["around"], first=first, last=last, limit=blocks)
        return joined(self._db, rows), len(rows) < blocks

    def near(self, packed: bytes) -> bytes:
        """The blocks that hold these keys, if any do."""
        starts = self._starts_for(_as_array(packed)).tolist()
        return joined(self._db, self._db.rows(self._sql["starting_at"], keys=starts))

    def insert(self, packed: bytes) -> None:
        import numpy

        new = _as_array(packed)
        starts = self._starts_for(new)
        old = joined(self._db, self._db.rows(self._sql["take"], keys=starts.tolist()))
        keys = without_repeats(numpy.sort(numpy.concatenate([_as_array(old), new])))
        # Other blocks may lie between those that were taken, so each is cut up by itself.
        edges = [0, *numpy.searchsorted(keys, starts).tolist(), len(keys)]
        rows, data = [], keys.tobytes()
        for start, end in pairwise(edges):
            if start < end:
                size = ceil((end - start) / ceil((end - start) / _KEYS_IN_A_BLOCK))
                for at in range(start, end, size):
                    block = data[at * KEY_BYTES : min(at + size, end) * KEY_BYTES]
                    rows.append((int.from_bytes(block[:KEY_BYTES], "little"), block))
        self._db.insert(self._table, ("first_key", "keys"), rows)

    def malformed(self) -> Iterator[int]:
        """The first key of each block that is cut, or out of order."""
        last = -1
        for rows in self._db.stream(self._sql["all"], _FEW_KEYS):
            for first, packed in rows:
                keys = _as_array(b"" if len(packed) % KEY_BYTES else packed)
                if len(keys) and last < first == keys[0] and (keys[1:] > keys[:-1]).all():
                    last = keys[-1]
                else:
                    yield first

    def _starts_for(self, keys: Any) -> Any:
        """In order, the first key of each block that one of these keys belongs in."""
        import numpy

        if len(keys) > _FEW_KEYS:
            most = len(keys) * _BLOCKS_LISTED_FOR_A_KEY
            listed = self._starts("starts", first=int(keys[0]), last=int(keys[-1]), limit=most)
            if len(listed) < most:
                blocks = without_repeats(numpy.searchsorted(listed, keys, "right") - 1)
                return listed[blocks[blocks >= 0]]
        return self._starts("start_of_each", keys=keys.tolist())

    def _starts(self, statement: str, **parameters: Any) -> Any:
        import numpy

        ((text,),) = self._db.rows(self._sql[statement], **parameters)
        return without_repeats(numpy.sort(numpy.array(integers_in(text), PACKED)))


def joined(db: Database, rows: list[tuple[bytes]]) -> bytes:
    """The packed keys of some rows."""
    if any(len(packed) % KEY_BYTES for (packed,) in rows):
        raise CatalogError(
            f"{db.name} is damaged: some look-up keys are cut. Run `filemend verify`."
        )
    return b"".join([packed for (packed,) in rows])


def without_repeats(ordered: Any) -> Any:
    """Of a sorted array. `numpy.unique` takes many times as long."""
    import numpy

    return ordered[numpy.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def _as_array(packed: bytes) -> Any:
    import numpy

    return numpy.frombuffer(packed, PACKED)
