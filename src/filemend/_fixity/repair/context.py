"""What the repairs of one run share."""

import os
import stat
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from filemend._fixity.repair.scope import Scope
from filemend._fixity.writing.bounds import Bounds, OfflineError
from filemend._fixity.writing.descriptors import FOLDER, LeftAloneError
from filemend._fixity.writing.sources import Sources
from filemend._model.location import PLAIN_FOLDER, UNFETCHED
from filemend._sources.packages.discovery import LoadedPackages
from filemend._store.records import StoredLocation
from filemend._store.sql.sql_store import SqlStore
from filemend._volumes.survey import Survey

_MOST_MOVES = 1_000_000


class RepairContext:
    def __init__(
        self,
        store: SqlStore,
        survey: Survey,
        scope: Scope,
        bounds: Bounds,
        *,
        dry_run: bool,
        into_empty: bool,
        edited: bool,
    ) -> None:
        self.store = store
        self.survey = survey
        self.scope = scope
        self.bounds = bounds
        self.sources = Sources(store, bounds)
        self.dry_run = dry_run
        self.into_empty = into_empty
        self.restores_edited = edited
        # The ids of the volumes in which all that is absent is to be restored.
        self.filled: set[int] = set()
        # The files that a dry run would have put right, by their real paths.
        self.restorable: dict[str, str] = {}
        # The read-only folders that are open for one file, each with its mode and a location in it.
        self.held_open: dict[Path, tuple[int, StoredLocation]] = {}
        self.moves_in = cache(self._moves_in)

    @cached_property
    def packages(self) -> LoadedPackages:
        """Of disks that take turns, those of the one that is there."""
        roots = [one for one in self.store.volumes.roots() if one.kind != PLAIN_FOLDER]
        return LoadedPackages(one for one in roots if self._is_there(one.volume))

    def as_found(self, location: StoredLocation) -> StoredLocation:
        """No audit calls the files of an empty disk missing."""
        is_lost = location.volume_id in self.filled and not os.path.lexists(str(location.path))
        return (
            replace(location, result="missing")
            if is_lost and location.result != UNFETCHED
            else location
        )

    def close_folders(self) -> None:
        for path, (mode, location) in reversed(self.held_open.items()):
            with (
                suppress(OSError, LeftAloneError, OfflineError),
                self.bounds.entered(location) as (top, _),
                top.opened(path, FOLDER) as folder,
            ):
                os.fchmod(folder, os.fstat(folder).st_mode & (mode | ~stat.S_IRWXU))
        self.held_open.clear()

    def _is_there(self, id: int) -> bool:
        volume = self.survey.volumes.get(id)
        return id in self.filled or not volume or bool(self.survey.presence(volume).anchor)

    def _moves_in(self, audit: int) -> dict[str | None, str]:
        moved = self.store.audits.findings(audit, verdict="moved", limit=_MOST_MOVES)
        return {one.old_path: one.path for one in moved.values()}
