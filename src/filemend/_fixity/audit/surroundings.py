"""What an audit knows of the files around a new one, for the rules that find its forerunner."""

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.due_locations import DueLocations
from filemend._fixity.audit.scratch_db import Scratch
from filemend._rules.forerunners import Forerunner
from filemend._store.sql.sql_store import SqlStore


class AuditSurroundings:
    def __init__(self, store: SqlStore, due: DueLocations, scratch: Scratch, area: Area) -> None:
        self._store, self._due, self._scratch, self._area = store, due, scratch, area

    def listed_at(self, path: str) -> list[Forerunner]:
        if not self._due.lists(self._area, path):
            return []
        held = self._store.locations.at(path, self._area.volume.id)
        files = self._store.files.at(sorted({one.file for one in held})).records()
        return [Forerunner(path, one.size, one.mimetype) for one in files]

    def gone_at(self, path: str) -> list[Forerunner]:
        return self._gone(self._scratch.absent_named(path))

    def gone_with_stem(self, stem: str) -> list[Forerunner]:
        return self._gone(self._scratch.absent_with_stem(stem))

    def gone_sized(self, folder: str, least: int, most: int) -> list[Forerunner]:
        return self._gone(self._scratch.absent_sized(folder, least, most))

    def gone_with(self, size: int, base: str | None, modified: str | None) -> list[Forerunner]:
        return self._gone(self._scratch.absent_with(size, base, modified))

    def gone_rotted_to(self, digest: str) -> list[Forerunner]:
        return self._gone(self._scratch.absent_rotted_to(digest))

    def was_suspect(self, path: str) -> bool:
        return self._store.strays.is_suspect(self._area.volume, path)

    def note_successor(self, gone: list[Forerunner], path: str) -> None:
        self._scratch.note_successor([one.row for one in gone], path)

    def _gone(self, rows: list[int]) -> list[Forerunner]:
        absences = self._scratch.absent_at(rows) if rows else {}
        return [
            Forerunner(
                entry.path, entry.file.size, entry.file.mimetype, row, entry.location.modified
            )
            for row, (entry, *_) in absences.items()
        ]
