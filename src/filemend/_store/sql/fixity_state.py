"""What the last checks of the locations add up to. Indexes answer nearly all of it."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from filemend._model.health import OpenFindings
from filemend._model.location import FAILED, LocationFilter
from filemend._store.sql.database import NO_LIMIT, Database, statements
from filemend._store.sql.location_filters import ranges_of
from filemend._store.sql.location_rows import microseconds, time_of
from filemend._store.sql.volumes import SqlVolumes

_SQL = statements(__file__)
_FAILED = ", ".join(map(repr, sorted(FAILED)))
_EVERYWHERE = LocationFilter()
_QUICKLY_SORTED = 20_000
_AT_A_TIME = 200
# In a key, where others have their volume: the locations that have no path come last.
_LAST = 2**31

AgeKey = tuple[int, ...]


class CheckAges(NamedTuple):
    oldest: str | None
    # How many locations were never checked, and how many others not since some time.
    never: int
    earlier: int


class SqlFixityState:
    def __init__(self, db: Database, volumes: SqlVolumes) -> None:
        self._db = db
        self._volumes = volumes

    def failed_checks(self, where: LocationFilter = _EVERYWHERE) -> OpenFindings:
        """The open findings but for the differences of mirrors: in a volume, under a path, or both.

        Those of scopes that do not overlap can be added.
        """
        found = OpenFindings()
        for one in ranges_of(replace(where, is_at_risk=True), self._volumes.layout(), None):
            sql = _SQL["failed"].format(range=one.sql.format(joined=""), failed=_FAILED)
            ((count, since),) = self._db.rows(sql, **one.values)
            found += OpenFindings(count=count, since=since and time_of(since))
        return found

    def failed_by_volume(self) -> dict[tuple[int, str], int]:
        """What `failed_checks` counts, by a volume's id and a result."""
        rows = self._db.rows(_SQL["failed_by_volume"].format(failed=_FAILED))
        return {(volume, result): count for volume, result, count in rows}

    def failed(self, result: str, volume: int | None, *, after: int, limit: int) -> list[int]:
        """The numbers of the next locations with a result. Unless they are very many, by path."""
        is_few = not self._db.rows(_SQL["is_common"], result=result, most=_QUICKLY_SORTED)
        order = _SQL["by_path" if is_few else "by_number"]
        rest = _SQL["after"].format(order=order) if after else ""
        sql = _SQL["with_result"].format(rest=rest, order=order)
        values = {"result": result, "volume": -1 if volume is None else volume, "limit": limit}
        return [id for (id,) in self._db.rows(sql, **values, **({"after": after} if after else {}))]

    def by_age(
        self, volume: int | None, since: str | None, before: str | None, after: AgeKey | None
    ) -> Iterator[tuple[AgeKey, bool]]:
        """The locations last checked in a period: by volume, and there the oldest check first.

        Without `since`, those never checked are among them. Each comes as a key that ends in its
        number. A key that comes with False is only one to go on after.
        """
        first, past = microseconds(since) or 0, NO_LIMIT if before is None else microseconds(before)
        for id, stored in sorted(self._volumes.layout().by_id.items()):
            # A check of another epoch was made elsewhere, and so does not count.
            low = (id, stored.epoch, first) if since else (id, -NO_LIMIT, 0)
            periods = [(low, (stored.epoch, past))]
            periods += [] if since else [((id, stored.epoch + 1, 0), (NO_LIMIT, 0))]
            for start, end in periods if volume in (None, id) else ():
                yield from self._aged(id, max((*start, 0, 0), after or ()), end)
        if not (since or volume):
            yield from self._without_a_path(after if after and after[0] == _LAST else None)

    def _aged(
        self, volume: int, key: AgeKey, end: tuple[int, int | None]
    ) -> Iterator[tuple[AgeKey, bool]]:
        while key[0] == volume and (
            rows := self._db.rows(
                _SQL["by_age"],
                **dict(zip(("volume", "epoch", "checked", "folder", "id"), key, strict=True)),
                **dict(zip(("last_epoch", "past"), end, strict=True)),
                limit=_AT_A_TIME,
            )
        ):
            yield from ((row, True) for row in rows)
            key = rows[-1]

    def _without_a_path(self, after: AgeKey | None) -> Iterator[tuple[AgeKey, bool]]:
        """No index tells these from the other locations that have an owner's id."""
        *_, id_hash, id = after or (-1, 0)
        while rows := self._db.rows(_SQL["with_an_id"], hash=id_hash, id=id, limit=_AT_A_TIME):
            for id_hash, id, is_one in rows:
                yield (_LAST, 0, 0, id_hash, id), bool(is_one)

    def ages(self, since: str | None = None) -> CheckAges:
        """Of the locations with a path. A reading with no digest to tell by is not a check."""
        oldest, never, earlier, time = [], 0, 0, microseconds(since) or 0
        volumes = self._volumes.layout().by_id
        for volume in volumes.values():
            values = {"volume": volume.id, "epoch": volume.epoch, "since": time}
            ((first, unchecked, old),) = self._db.rows(_SQL["ages"], **values)
            oldest += [first] if first else []
            never, earlier = never + unchecked, earlier + old
        for id, epoch, result, is_checked, is_old, count in self._db.rows(
            _SQL["without_verdict"], since=time
        ):
            is_counted = bool(is_checked) and epoch == volumes[id].epoch
            never += count * ((result == "unverified") - (not is_counted))
            earlier -= count * (is_counted and is_old)
        return CheckAges(time_of(min(oldest)) if oldest else None, never, earlier)
