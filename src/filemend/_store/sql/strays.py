"""Strays: the open findings that no location shows.

A new file is one if it is suspect or undeclared, as any other harms nothing. So is a package's
fault, which only the next check of that package settles.
"""

import os
from collections.abc import Iterable
from zlib import crc32

from filemend._model.health import OpenFindings
from filemend._model.history import now
from filemend._store.records import StoredVolume, Stray, StrayKind
from filemend._store.sql.database import NO_LIMIT, Database, Row, next_id, statements
from filemend._store.sql.location_rows import microseconds, time_of
from filemend._store.sql.volumes import SqlVolumes, relative

_SQL = statements(__file__)
_COLUMNS = "id", "volume", "path", "path_hash", "kind", "since"


class SqlStrays:
    def __init__(self, db: Database, volumes: SqlVolumes) -> None:
        self._db = db
        self._volumes = volumes

    def any(self) -> bool:
        return bool(self._db.rows(_SQL["any"]))

    def by_volume(self) -> dict[int, OpenFindings]:
        """For the ids of those loaded volumes that have any."""
        rows = self._db.rows(_SQL["by_volume"])
        loaded = {one.id for one in self._volumes.loaded()} if rows else ()
        return {
            id: OpenFindings(count=count, since=time_of(since))
            for id, count, since in rows
            if id in loaded
        }

    def page(self, volumes: Iterable[int], *, after: int = 0, limit: int = NO_LIMIT) -> list[Stray]:
        rows = self._db.rows(_SQL["page"], volumes=list(volumes), after=after, limit=limit)
        by_id = self._volumes.layout().by_id
        return [
            Stray(id, by_id[at], by_id[at].address + os.fsdecode(path), kind, time_of(since))
            for id, at, path, kind, since in rows
        ]

    def is_suspect(self, volume: StoredVolume, path: str) -> bool:
        return any(kind == "suspect" for _, kind in self._at(volume, path))

    # Within `writing`

    def note(self, volume: StoredVolume, path: str, kind: StrayKind) -> None:
        if known := self._at(volume, path):
            if (known[0][1], kind) != ("fault", "undeclared"):
                self._db.run(_SQL["judge_again"], id=known[0][0], kind=kind)
            return
        key, id = os.fsencode(relative(path, volume)), next_id(self._db, "stray")
        row = id, volume.id, key, crc32(key), kind, microseconds(now())
        self._db.insert("stray", _COLUMNS, [row])

    def forget_new(self, volume: StoredVolume, path: str) -> None:
        self.forget([id for id, kind in self._at(volume, path) if kind != "fault"])

    def forget(self, ids: list[int]) -> None:
        if ids:
            self._db.run(_SQL["forget"], ids=ids)

    def _at(self, volume: StoredVolume, path: str) -> list[Row]:
        key = os.fsencode(relative(path, volume))
        return self._db.rows(_SQL["at"], volume=volume.id, hash=crc32(key), path=key)
