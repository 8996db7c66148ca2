"""The open findings as one list: failed locations, strays, and mirrors' faults."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from filemend._model.fixity import WAIVABLE
from filemend._store.sql.sql_store import SqlStore

# In the order of the list, which starts with the gravest.
_RESULTS = "corrupt", "suspect", "missing", "unreadable", "edited", "moved"
_STRAY = "stray"
OPEN_KINDS = *_RESULTS, _STRAY, *WAIVABLE
BEHIND = "behind"
# Of each kind and mirror.
MOST_DIFFERENCES = 10_000


class OpenFinding(Struct, frozen=True, gc=False):
    """Or a path at which a mirror is behind, which is no finding."""

    kind: str
    # As people read it.
    path: str
    # None for a stray.
    ident: str | None
    volume: str | None
    # The location's number and its last check. A mirror's difference comes of no check.
    location: int = 0
    checked: str | None = None


class FindingTally(Struct, frozen=True):
    # By a volume's id, or 0, and a kind.
    counts: dict[tuple[int, str], int]
    # The same for the first paths at which mirrors differ or are behind. No index leads to those.
    differences: dict[tuple[int, str], list[OpenFinding]]

    def by_kind(self, volume: int | None = None) -> dict[str, int]:
        """They add up to what `status --check` counts."""
        sums = Counter[str]()
        for (id, kind), count in self.counts.items():
            sums[kind] += count if volume in (None, id) else 0
        return {kind: sums[kind] for kind in OPEN_KINDS if sums[kind]}


def tally_of(store: SqlStore) -> FindingTally:
    tally = FindingTally(store.fixity.failed_by_volume(), {})
    tally.counts.update({(id, _STRAY): one.count for id, one in store.strays.by_volume().items()})
    for _, mirror in store.mirrors.pairs():
        counts = store.mirrors.counts(mirror)
        wanted = {kind: n for kind, n in counts.items() if kind in (*WAIVABLE, BEHIND)}
        tally.counts.update({(mirror.id, kind): count for kind, count in wanted.items()})
        left = {kind: min(count, MOST_DIFFERENCES) for kind, count in wanted.items()}
        batches = store.mirrors.differences(mirror)
        while any(left.values()) and (some := next(batches, None)):
            for kind, path, original, mirrored in some:
                if left.get(kind) and (
                    held := original if kind == BEHIND else mirrored or original
                ):
                    left[kind] -= 1
                    found = OpenFinding(kind, path, held.ident, mirror.name)
                    tally.differences.setdefault((mirror.id, kind), []).append(found)
    return tally


def open_findings(
    store: SqlStore,
    tally: FindingTally | None,
    kinds: Sequence[str],
    volume: int | None,
    after: Sequence[int] | None,
    limit: int,
) -> list[tuple[tuple[int, int], OpenFinding]]:
    """Each with the key to go on after. The failed locations are as they are now."""
    first, start = after or (0, 0)

    def of_kind(kind: str, after: int) -> Iterator[tuple[int, OpenFinding]]:
        if kind in _RESULTS:
            numbers = store.fixity.failed(kind, volume, after=after, limit=limit)
            for one in map(store.locations.numbered(numbers).__getitem__, numbers):
                yield (
                    one.number,
                    OpenFinding(kind, str(one), one.ident, one.volume, one.number, one.checked),
                )
        elif kind == _STRAY:
            volumes = (id for id in store.strays.by_volume() if volume in (None, id))
            for id, at, path, _, since in store.strays.page(volumes, after=after, limit=limit):
                yield id, OpenFinding(kind, path, None, at.name, checked=since)
        elif tally:
            keys = (key for key in tally.differences if key[1] == kind and volume in (None, key[0]))
            paths = (one for key in keys for one in tally.differences[key])
            yield from islice(enumerate(paths, 1), max(after, 0), None)

    keyed = (
        ((at, key), one)
        for at, kind in enumerate(kinds)
        if at >= first
        for key, one in of_kind(kind, start if at == first else 0)
    )
    return list(islice(keyed, limit))
