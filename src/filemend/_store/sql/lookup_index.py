"""From a digest, ident or revision to the files that may have it.

A key is one integer: a 32-bit hash of the value, and then the file's 31-bit id. Keys travel packed,
as little-endian 64-bit integers. NumPy is imported only for many at once, so that one look-up
starts without it.

Keys are never removed and hold only a hash, so a look-up may name too many files, and whoever reads
the files checks them. It never names too few: an edit's keys commit with the edit.

A job's keys come in random order, and inserting them so would rewrite a whole table with each
commit. They wait instead in a few packed rows for each range of hashes, which look-ups also
read, and are settled in one sorted pass when the job ends.
"""

import sys
from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, pairwise

from filemend._model.digests import sort_hash, sort_hashes
from filemend._model.errors import CatalogError
from filemend._store.sql.database import Database, Row, integers_in, last_id, next_id, statements

_SQL = statements(__file__)

KEY_BYTES = 8
FILE_BITS = 31
MAX_FILE_ID = (1 << FILE_BITS) - 1

_PACKED = "<i8"
_BUCKET_SHIFT = 56
_BUCKETS = 1 << 63 - _BUCKET_SHIFT
# Keys that are this few, or this close together, touch few pages and go straight in.
_FEW_KEYS = 2000
_FEW_BUCKETS = 4
_FEW_HASHES = 100
_FILTER_SIZE = 1 << 15
_KEYS_READ_FOR_ONE_LOOK_UP = 3
_KEYS_IN_A_COMMIT = 200_000


def stem_of(value: str) -> int:
    """The lowest key that a value can have."""
    return sort_hash(value) << FILE_BITS


def keys_of(values: Iterable[str], file_ids: Iterable[int]) -> bytes:
    import numpy

    keys = numpy.fromiter(sort_hashes(values), _PACKED)
    keys <<= FILE_BITS
    keys |= numpy.fromiter(file_ids, _PACKED, len(keys))
    return keys.tobytes()


def renumbered(packed: bytes, offset: int) -> bytes:
    """The keys with an offset added to each file's id."""
    import numpy

    keys = numpy.frombuffer(packed, _PACKED).copy()
    keys += offset
    return keys.tobytes()


def in_order(packed: bytes) -> bytes:
    import numpy

    return numpy.sort(numpy.frombuffer(packed, _PACKED)).tobytes()


def unpacked(packed: bytes) -> "array[int]":
    keys = array("q", packed)
    if sys.byteorder == "big":
        keys.byteswap()
    return keys


def holds_keys_of(bucket: int, packed: bytes) -> bool:
    """Whether a row of unsettled keys is readable, and where look-ups will read it."""
    is_whole = len(packed) % KEY_BYTES == 0
    return is_whole and all(key >> _BUCKET_SHIFT == bucket for key in unpacked(packed))


class Lookup:
    def __init__(self, db: Database) -> None:
        self._db = db

    def candidates(
        self, kind: str, values: Iterable[str], *, except_job: int | None = None
    ) -> list[int]:
        """The ids of all files that may have one of the values, in order.

        A job that knows its own keys to be irrelevant can spare reading them.
        """
        if except_job and self.is_empty(kind, except_job):
            return []
        hashes = sorted(sort_hashes(values))
        # Unsettled keys first: one that is settled between the two reads is then still seen.
        found = self._unsettled(kind, hashes, except_job)
        return sorted(dict.fromkeys(chain(self._settled(kind, hashes), found)))

    def is_empty(self, kind: str, except_job: int = -1) -> bool:
        return not self._db.rows(_SQL["any_key"].format(kind=kind), kind=kind, job=except_job)

    def sharing_a_hash(self, kind: str) -> Iterator[list[int]]:
        """In steps, the files whose key has the same hash as another's."""
        for bucket in range(_BUCKETS):
            keys = unpacked(self._joined(self._db.rows(_SQL["bucket"], kind=kind, bucket=bucket)))
            first = bucket << _BUCKET_SHIFT
            last = first + (1 << _BUCKET_SHIFT) - 1
            pairs = pairwise(sorted({*keys, *self._keys(kind, first, last)}))
            near = (pair for pair in pairs if pair[0] ^ pair[1] <= MAX_FILE_ID)
            if files := {key & MAX_FILE_ID for pair in near for key in pair}:
                yield sorted(files)

    def add(self, keys: Mapping[str, bytes], job: int | None) -> None:
        """Adds packed keys of each kind, in the transaction of their edits."""
        waiting = []
        for kind, unsorted in keys.items():
            packed = in_order(unsorted)
            some = unpacked(packed)
            if len(some) <= _FEW_KEYS or (some[-1] - some[0]) >> _BUCKET_SHIFT < _FEW_BUCKETS:
                self._insert(kind, packed)
                continue
            cuts = [bisect_left(some, bucket << _BUCKET_SHIFT) for bucket in range(_BUCKETS + 1)]
            waiting += [
                (kind, bucket, job or 0, packed[start * KEY_BYTES : end * KEY_BYTES])
                for bucket, (start, end) in enumerate(pairwise(cuts))
                if start < end
            ]
        if waiting:
            numbered = enumerate(waiting, next_id(self._db, "unsettled"))
            columns = "id", "kind", "bucket", "job", "keys"
            self._db.insert("unsettled", columns, ((id, *row) for id, row in numbered))

    def settle(self) -> None:
        """Moves waiting keys into their tables, in transactions short enough for other writers."""
        waiting = deque(self._db.rows(_SQL["unsettled_buckets"]))
        while waiting:
            moved = 0
            with self._db.writing():
                while waiting and moved < _KEYS_IN_A_COMMIT:
                    kind, bucket = waiting.popleft()
                    taken = self._db.rows(_SQL["take_bucket"], kind=kind, bucket=bucket)
                    packed = in_order(self._joined(taken))
                    self._insert(kind, packed)
                    moved += len(packed) // KEY_BYTES

    def _insert(self, kind: str, packed: bytes) -> None:
        if packed:
            self._db.run(_SQL["insert"].format(kind=kind), keys=unpacked(packed))

    def _settled(self, kind: str, hashes: list[int]) -> list[int]:
        # A job asks for hashes that lie close together, whose whole range is quicker to read.
        if len(hashes) > _FEW_HASHES:
            share = (hashes[-1] - hashes[0]) / (1 << 32)
            if share * last_id(self._db, "file") < len(hashes) * _KEYS_READ_FOR_ONE_LOOK_UP:
                first, last = hashes[0] << FILE_BITS, hashes[-1] << FILE_BITS | MAX_FILE_ID
                return _files_of(self._keys(kind, first, last), hashes)
        stems = [hash << FILE_BITS for hash in hashes]
        return self._integers(_SQL["files"].format(kind=kind), stems=stems, last=MAX_FILE_ID)

    def _unsettled(self, kind: str, hashes: list[int], except_job: int | None) -> set[int]:
        if not self._db.rows(_SQL["any_unsettled_of_kind"], kind=kind):
            return set()
        files: set[int] = set()
        for bucket, some in groupby(hashes, lambda hash: hash >> _BUCKET_SHIFT - FILE_BITS):
            rows = self._db.rows(_SQL["unsettled"], kind=kind, bucket=bucket, job=except_job or -1)
            files.update(_files_of(unpacked(self._joined(rows)), list(some)))
        return files

    def _keys(self, kind: str, first: int, last: int) -> list[int]:
        return self._integers(_SQL["keys"].format(kind=kind), first=first, last=last)

    def _integers(self, sql: str, **parameters: object) -> list[int]:
        ((joined,),) = self._db.rows(sql, **parameters)
        return integers_in(joined)

    def _joined(self, rows: list[Row]) -> bytes:
        if any(len(packed) % KEY_BYTES for (packed,) in rows):
            raise CatalogError(
                f"{self._db.name} is damaged: some look-up keys are cut. Run `filemend verify`."
            )
        return b"".join([packed for (packed,) in rows])


def _files_of(keys: Sequence[int], hashes: list[int]) -> list[int]:
    """The files of those keys that have one of the hashes, which are in order."""
    if len(keys) <= _FEW_KEYS or len(hashes) == 1:
        few = set(hashes)
        return [key & MAX_FILE_ID for key in keys if key >> FILE_BITS in few]
    import numpy

    every, wanted = numpy.asarray(keys, numpy.int64), numpy.array([*hashes, -1])
    # The last bits of their hashes rule out most keys, in a fraction of the time of a search.
    is_possible = numpy.zeros(_FILTER_SIZE, bool)
    is_possible[wanted & _FILTER_SIZE - 1] = True
    every = every[is_possible[every >> FILE_BITS & _FILTER_SIZE - 1]]
    found = wanted[numpy.searchsorted(wanted[:-1], every >> FILE_BITS)] == every >> FILE_BITS
    files: list[int] = (every[found] & MAX_FILE_ID).tolist()
    return files
