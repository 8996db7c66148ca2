"""From a digest, ident, revision, URL or word to the files that may have it.

A key is one integer: a 32-bit hash of the value, and then the file's 31-bit id, or for a name the
location's. Keys travel packed, as little-endian 64-bit integers. NumPy is imported only for many at
once, so that one look-up starts without it.

Keys are never removed and hold only a hash, so a look-up may name too many files, and whoever reads
the files checks them. It never names too few: an edit's keys commit with the edit.

A job's keys come in random order, and inserting them so would rewrite a whole table with each
commit. They wait instead in a few packed rows for each range of hashes, which look-ups also
read, and are settled in one sorted pass when the job ends.
"""

import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, groupby, pairwise
from operator import itemgetter

from filemend._model.digests import sort_hash, sort_hashes
from filemend._store.sql.database import Database, integers_in, last_id, next_id, statements
from filemend._store.sql.key_blocks import KEY_BYTES, PACKED, KeyBlocks, joined, without_repeats

_SQL = statements(__file__)

FILE_BITS = 31
MAX_FILE_ID = (1 << FILE_BITS) - 1
# The kinds that are kept in blocks. Any other has a row for each key.
SEARCH_KINDS = "url", "word", "name"

_BUCKET_SHIFT = 56
_BUCKETS = 1 << 63 - _BUCKET_SHIFT
# Keys that are this few, or this close together, touch few pages and go straight in.
_FEW_KEYS = 2000
_FEW_BUCKETS = 4
_FEW_KEYS_FOR_BLOCKS = 100
_FEW_HASHES = 100
_BLOCKS_IN_A_STEP = 16
# In the time that importing it takes.
_KEYS_READ_WITHOUT_NUMPY = 500_000
_FILTER_SIZE = 1 << 15
_KEYS_READ_FOR_ONE_LOOK_UP = 3
_KEYS_IN_A_COMMIT = 200_000
# A common word puts very many keys in one bucket.
_KEYS_AT_A_TIME = 2_000_000


def stem_of(value: str) -> int:
    """The lowest key that a value can have."""
    return sort_hash(value) << FILE_BITS


def keys_of(values: Iterable[str], ids: Iterable[int]) -> bytes:
    return keys_from(sort_hashes(values), ids)


def keys_from(hashes: Iterable[int], ids: Iterable[int]) -> bytes:
    import numpy

    keys = numpy.fromiter(hashes, PACKED)
    keys <<= FILE_BITS
    keys |= ids if isinstance(ids, numpy.ndarray) else numpy.fromiter(ids, PACKED, len(keys))
    return keys.tobytes()


def renumbered(keys: Mapping[str, bytes], ids: Sequence[int]) -> list[tuple[str, bytes]]:
    """Keys of each kind that end in an index into `ids`, with that id in its place."""
    import numpy

    real = numpy.array(ids, PACKED)
    arrays = ((kind, numpy.frombuffer(packed, PACKED)) for kind, packed in keys.items())
    return [
        (kind, (some & ~MAX_FILE_ID | numpy.take(real, some & MAX_FILE_ID)).tobytes())
        for kind, some in arrays
    ]


def in_order(packed: bytes) -> bytes:
    """Each once."""
    import numpy

    return bytes(without_repeats(numpy.sort(numpy.frombuffer(packed, PACKED))))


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
        hashes = _sorted(list(sort_hashes(values)))
        # Unsettled keys first: one that is settled between the two reads is then still seen.
        found = self._unsettled(kind, hashes, except_job)
        return sorted(dict.fromkeys(chain(self._settled(kind, hashes), found)))

    def with_all(
        self, kind: str, hashes: Iterable[int], after: int = 0
    ) -> Iterator[tuple[list[int], int]]:
        """In steps, the ids above one that have a key of a search kind for every one of the hashes.

        Each step says which id it has reached. It is short, however common the values are.
        """
        blocks = KeyBlocks(self._db, kind)
        waiting = {hash: sorted(self._unsettled(kind, [hash], None)) for hash in hashes}
        while waiting and after < MAX_FILE_ID:
            pages = [_ids_after(after, blocks, *one) for one in waiting.items()]
            reached = min(end for _, end in pages)
            common = set.intersection(*(set(ids) for ids, _ in pages))
            # No id before the next of the rarest value can have them all.
            nexts = (next((id for id in ids if id > reached), end + 1) for ids, end in pages)
            after = max(nexts) - 1
            yield sorted(common), after

    def lacking(self, kind: str, packed: bytes) -> list[int]:
        """The ids in those keys of a search kind that are not there."""
        import numpy

        wanted = numpy.frombuffer(packed := in_order(packed), PACKED)
        held = [KeyBlocks(self._db, kind).near(packed)]
        if self._db.rows(_SQL["any_unsettled_of_kind"], kind=kind):
            for bucket in without_repeats(wanted >> _BUCKET_SHIFT).tolist():
                rows = self._db.rows(_SQL["bucket"], kind=kind, bucket=bucket)
                held.append(joined(self._db, rows))
        # There may be a block for each wanted key, and `isin` would hash all their keys.
        keys = numpy.sort(numpy.frombuffer(b"".join(held), PACKED), kind="stable")
        is_held = numpy.searchsorted(keys, wanted, "right") > numpy.searchsorted(keys, wanted)
        return sorted(set((wanted[~is_held] & MAX_FILE_ID).tolist()))

    def is_empty(self, kind: str, except_job: int = -1) -> bool:
        return not self._db.rows(_SQL["any_key"].format(kind=kind), kind=kind, job=except_job)

    def sharing_a_hash(self, kind: str) -> Iterator[list[int]]:
        """In steps, the files whose key has the same hash as another's."""
        for bucket in range(_BUCKETS):
            keys = unpacked(
                joined(self._db, self._db.rows(_SQL["bucket"], kind=kind, bucket=bucket))
            )
            first = bucket << _BUCKET_SHIFT
            last = first + (1 << _BUCKET_SHIFT) - 1
            pairs = pairwise(sorted({*keys, *self._keys(kind, first, last)}))
            near = (pair for pair in pairs if pair[0] ^ pair[1] <= MAX_FILE_ID)
            if files := {key & MAX_FILE_ID for pair in near for key in pair}:
                yield sorted(files)

    def add(self, keys: Iterable[tuple[str, bytes]], job: int | None) -> None:
        """Adds packed keys, each lot with its kind, in the transaction of their edits."""
        waiting = []
        for kind, lots in groupby(sorted(keys, key=itemgetter(0)), itemgetter(0)):
            packed = in_order(b"".join([lot for _, lot in lots]))
            some = unpacked(packed)
            few = min(_FEW_KEYS, _FEW_KEYS_FOR_BLOCKS) if kind in SEARCH_KINDS else _FEW_KEYS
            if len(some) <= few or (some[-1] - some[0]) >> _BUCKET_SHIFT < _FEW_BUCKETS:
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
        waiting = self.unsettled_buckets()
        while waiting:
            with self._db.writing():
                self.settle_some(waiting)

    def unsettled_buckets(self) -> list[tuple[str, int]]:
        return self._db.rows(_SQL["unsettled_buckets"])[::-1]

    def settle_some(self, waiting: list[tuple[str, int]]) -> None:
        """Within `writing`: takes as many of the `unsettled_buckets` as suit one transaction."""
        moved = 0
        while waiting and moved < _KEYS_IN_A_COMMIT:
            kind, bucket = waiting[-1]
            sizes = sorted(self._db.rows(_SQL["sizes"], kind=kind, bucket=bucket))
            totals = list(accumulate(size // KEY_BYTES for _, size in sizes))
            ids = [id for id, _ in sizes[: bisect_right(totals, _KEYS_AT_A_TIME) + 1]]
            if len(ids) == len(sizes):
                waiting.pop()
            packed = in_order(joined(self._db, self._db.rows(_SQL["take"], ids=ids)))
            self._insert(kind, packed)
            moved += len(packed) // KEY_BYTES

    def _insert(self, kind: str, packed: bytes) -> None:
        if packed and kind in SEARCH_KINDS:
            KeyBlocks(self._db, kind).insert(packed)
        elif packed:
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
        start, shift = 0, _BUCKET_SHIFT - FILE_BITS
        while start < len(hashes):
            bucket = hashes[start] >> shift
            some = hashes[start : (start := bisect_left(hashes, bucket + 1 << shift))]
            rows = self._db.rows(_SQL["unsettled"], kind=kind, bucket=bucket, job=except_job or -1)
            files.update(_files_of(unpacked(joined(self._db, rows)), some))
        return files

    def _keys(self, kind: str, first: int, last: int) -> list[int]:
        return self._integers(_SQL["keys"].format(kind=kind), first=first, last=last)

    def _integers(self, sql: str, **parameters: object) -> list[int]:
        ((joined,),) = self._db.rows(sql, **parameters)
        return integers_in(joined)


def _ids_after(
    after: int, blocks: KeyBlocks, hash: int, waiting: list[int]
) -> tuple[list[int], int]:
    """Some of the ids that have a hash, in order, and the id up to which those are all."""
    stem = hash << FILE_BITS
    packed, is_all = blocks.around(stem + after, stem + MAX_FILE_ID, _BLOCKS_IN_A_STEP)
    keys = unpacked(packed)
    keys = keys[bisect_right(keys, stem + after) : bisect_right(keys, stem + MAX_FILE_ID)]
    end = keys[-1] - stem if keys and not is_all else MAX_FILE_ID
    start = bisect_right(waiting, after)
    if len(waiting) > start + _FEW_KEYS:
        end = min(end, waiting[start + _FEW_KEYS])
    ids = {*(key - stem for key in keys), *waiting[start : bisect_right(waiting, end)]}
    return sorted(id for id in ids if id <= end), end


def _sorted(hashes: list[int]) -> list[int]:
    if len(hashes) <= _FEW_KEYS:
        return sorted(hashes)
    import numpy

    ordered: list[int] = numpy.sort(numpy.array(hashes, PACKED)).tolist()
    return ordered


def _files_of(keys: Sequence[int], hashes: list[int]) -> list[int]:
    """The files of those keys that have one of the hashes, which are in order."""
    if len(keys) <= (_KEYS_READ_WITHOUT_NUMPY if len(hashes) == 1 else _FEW_KEYS):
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
