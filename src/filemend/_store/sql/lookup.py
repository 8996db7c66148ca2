"""From a digest, ident or revision to the files that may have it.

A key is a hash of the value and a file's id, in one integer. Keys are never removed, so a look-up
may name too many files, and whoever reads the files checks them. It never names too few: an edit's
keys commit with the edit.

A job's keys come in random order, and inserting them so would rewrite a whole table with each
commit. They wait instead in a few packed rows for each range of hashes, which look-ups also
read, and are settled in one sorted pass when the job ends.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise

from msgspec import DecodeError, json, msgpack

from filemend._model.digests import scatter
from filemend._store.sql.database import Database, Row, next_id, statements

_SQL = statements(__file__)

FILE_BITS = 31
MAX_FILE_ID = (1 << FILE_BITS) - 1
_BUCKET_SHIFT = 56
_BUCKETS = 1 << 63 - _BUCKET_SHIFT
# Keys that are this few, or this close together, touch few pages and go straight in.
_FEW_KEYS = 2000
_FEW_BUCKETS = 4
_KEYS_IN_A_COMMIT = 200_000

_unpack = msgpack.Decoder(list[int]).decode


def keys_of(values: Iterable[str], file_ids: Iterable[int]) -> list[int]:
    return [hash << FILE_BITS | id for hash, id in zip(scatter(values), file_ids, strict=True)]


def holds_keys_of(bucket: int, packed: bytes) -> bool:
    """Whether a row of unsettled keys is readable, and where look-ups will seek it."""
    try:
        return all(key >> _BUCKET_SHIFT == bucket for key in _unpack(packed))
    except DecodeError:
        return False


class Lookup:
    def __init__(self, db: Database) -> None:
        self._db = db

    def candidates(
        self, kind: str, values: Iterable[str], *, except_job: int | None = None
    ) -> list[int]:
        """The ids of all files that may have one of the values, in order.

        A job that knows its own keys to be beside the point can spare reading them.
        """
        if except_job and self.is_empty(kind, except_job):
            return []
        stems = [hash << FILE_BITS for hash in sorted(scatter(values))]
        # Unsettled keys first: one that is settled between the two reads is then still seen.
        found = self._unsettled(kind, stems, except_job)
        ((ids,),) = self._db.rows(_SQL["files"].format(kind=kind), stems=stems, last=MAX_FILE_ID)
        return sorted(found.union(json.decode(f"[{ids or ''}]")))

    def is_empty(self, kind: str, except_job: int = -1) -> bool:
        return not self._db.rows(_SQL["any_key"].format(kind=kind), kind=kind, job=except_job)

    def sharing_a_hash(self, kind: str) -> Iterator[list[int]]:
        """In steps, the files whose key has the same hash as another's."""
        for bucket in range(_BUCKETS):
            _, keys = _sort(self._db.rows(_SQL["bucket"], kind=kind, bucket=bucket))
            first = bucket << _BUCKET_SHIFT
            last = first + (1 << _BUCKET_SHIFT) - 1
            settled = self._db.rows(_SQL["keys"].format(kind=kind), first=first, last=last)
            pairs = pairwise(sorted({*keys, *chain.from_iterable(settled)}))
            near = (pair for pair in pairs if pair[0] ^ pair[1] <= MAX_FILE_ID)
            if files := {key & MAX_FILE_ID for pair in near for key in pair}:
                yield sorted(files)

    def add(self, keys: Mapping[str, list[int]], job: int | None) -> None:
        """Adds sorted keys of each kind, in the transaction of their edits."""
        waiting = []
        for kind, some in keys.items():
            if len(some) <= _FEW_KEYS or (some[-1] - some[0]) >> _BUCKET_SHIFT < _FEW_BUCKETS:
                self._insert(kind, some)
                continue
            cuts = [bisect_left(some, bucket << _BUCKET_SHIFT) for bucket in range(_BUCKETS + 1)]
            waiting += [
                (kind, bucket, job or 0, msgpack.encode(some[start:end]))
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
        # The database works without Python's lock, so a thread can sort the next bucket meanwhile.
        with ThreadPoolExecutor(1) as sorter:

            def sort_next() -> Future[tuple[list[Row], list[int]]] | None:
                if not waiting:
                    return None
                kind, bucket = waiting[0]
                return sorter.submit(_sort, self._db.rows(_SQL["bucket"], kind=kind, bucket=bucket))

            upcoming = sort_next()
            while upcoming:
                moved = 0
                with self._db.writing():
                    while upcoming and moved < _KEYS_IN_A_COMMIT:
                        (kind, bucket), (rows, keys) = waiting.popleft(), upcoming.result()
                        taken = self._db.rows(_SQL["take_bucket"], kind=kind, bucket=bucket)
                        if sorted(taken) != rows:
                            _, keys = _sort(taken)
                        upcoming = sort_next()
                        self._insert(kind, keys)
                        moved += len(keys)

    def _insert(self, kind: str, keys: list[int]) -> None:
        if keys:
            self._db.run(_SQL["insert"].format(kind=kind), keys=keys)

    def _unsettled(self, kind: str, stems: Collection[int], except_job: int | None) -> set[int]:
        if not self._db.rows(_SQL["any_unsettled_of_kind"], kind=kind):
            return set()
        buckets = sorted({one >> _BUCKET_SHIFT for one in stems})
        rows = self._db.rows(_SQL["unsettled"], kind=kind, buckets=buckets, job=except_job or -1)
        wanted = set(stems) if rows else set()
        return {
            key & MAX_FILE_ID
            for (packed,) in rows
            for key in _unpack(packed)
            if key & ~MAX_FILE_ID in wanted
        }


def _sort(rows: list[Row]) -> tuple[list[Row], list[int]]:
    """Rows of `unsettled`, and all their keys, both in order."""
    return sorted(rows), sorted(chain.from_iterable([_unpack(packed) for _, packed in rows]))
