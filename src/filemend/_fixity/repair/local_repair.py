"""Restores one file's locations in folders, with their links, their folders and their access."""

import os
import stat
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from filemend._fixity.repair.context import RepairContext
from filemend._fixity.repair.file_checks import WRITTEN_TO, FileChecks
from filemend._fixity.writing.copies import Copy, by_sha256, holds
from filemend._fixity.writing.descriptors import FOLDER, READING, LeftAloneError, OpenFolder, opened
from filemend._fixity.writing.lost_access import guessed_access, recorded_access
from filemend._fixity.writing.restoring import (
    Destination,
    make_folders,
    nanoseconds,
    opened_target,
    require_owner,
)
from filemend._fixity.writing.sources import ACCEPT_THE_MOVE, FileSources, NoGoodCopyError
from filemend._model.messages import printable
from filemend._model.repair import Repair
from filemend._sources.storage.local_storage import modified_of
from filemend._store.records import FolderAccess, StoredFile, StoredLocation
from filemend._system.access import Access

_MOST_LINKS_IN_A_ROW = 40


class LocalRepair:
    def __init__(
        self,
        run: RepairContext,
        file: StoredFile,
        held: list[StoredLocation],
        sources: FileSources,
        checks: FileChecks,
    ) -> None:
        self._run = run
        self._file = file
        self._held = held
        self._sources = sources
        self._checks = checks
        # The numbers of the locations that it has restored as links.
        self.new_links: set[int] = set()
        # Where each of them leads, by its real path, since a dry run makes none.
        self._ends: dict[str, str] = {}

    def restore(self, location: StoredLocation) -> Repair | None:
        """None for a link, which is checked once its file's other locations are restored."""
        run = self._run
        with run.bounds.entered(location, to_write=True) as (top, real):
            if location.volume_id in run.filled and location.result == "missing":
                self._checks.note(location, "missing")
            bag = self._checks.require_writable(location)
            existing = next(filter(Path.exists, real.parents))
            if is_lost := not real.exists():
                self._require_lost(location, existing)
            if os.geteuid() and not run.dry_run:
                self._hold_open(location, top, real)
            link = location.link if is_lost and self._would_lead_to_file(location) else None
            if existing != real.parent:
                source, copy = (None, None) if link else self._sources.use(location, Copy.verify)
                access_for = partial(self._lost_access, location, real, copy)
                if not run.dry_run:
                    make_folders(top, existing, real, access_for)
                elif source:
                    access_for(real.parents[real.parents.index(existing) - 1])
                    return self._checks.outcome("restored", location, source=source)
            if link:
                self._restore_link(location, top, real, link)
                return None
            # A further file among a bag's payload would make the bag invalid.
            aside_in = Path(bag.path).resolve() if bag else real.parent
            aside_in = aside_in if aside_in.is_relative_to(top.path) else top.path
            with opened_target(top, real, aside_in) as target:
                return self._restore_target(location, real, target)

    def _would_lead_to_file(self, location: StoredLocation) -> bool:
        """If not, it comes back as a file. What it led through may be lost, and in no catalog."""
        return bool(location.link) and (
            _end_of(location) in self._real_paths or bool(self._right_status(_end_of(location)))
        )

    @cached_property
    def _real_paths(self) -> set[str]:
        """Of the file's locations, which are right once they are repaired."""
        paths = (Path(str(one.path)) for one in self._held if one.offset is None)
        return {
            f"{os.path.realpath(one.parent).rstrip('/')}/{one.name}"
            for one in paths
            if one.is_absolute()
        }

    def _right_status(self, real: str) -> os.stat_result | None:
        with suppress(OSError, LeftAloneError), opened(real, READING) as descriptor:
            if holds(descriptor, self._file):
                return os.fstat(descriptor)
        return None

    def _restore_link(
        self, location: StoredLocation, top: OpenFolder, real: Path, leads_to: str
    ) -> None:
        if not self._run.dry_run:
            with opened_target(top, real, real.parent) as target:
                target.restore_link(leads_to)
            self._checks.note_written(location)
        self.new_links.add(location.number)
        self._ends[str(real)] = _end_of(location)

    def _restore_target(self, location: StoredLocation, real: Path, target: Destination) -> Repair:
        run, file = self._run, self._file
        if not run.dry_run:
            target.tidy()
        if target.holds(by_sha256(file)) and target.holds(file):
            return self._checks.right_again(location, target.status)
        cause = target.status and self._checks.cause(location, modified_of(target.status))
        if left := self._checks.unless_as_audited(location, target, cause):
            return left
        # Rot leaves a file its time, which is finer than the catalog's.
        is_timed = target.status and location.result not in WRITTEN_TO
        time = (
            target.status.st_mtime_ns
            if target.status and is_timed
            else nanoseconds(location.modified)
        )

        def restore(copy: Copy) -> tuple[os.stat_result, str | None] | None:
            access = target.access() or self._lost_access(location, real, copy.path, real)
            _require_rights(access)
            if not run.dry_run:
                return target.restore(file, copy, access, time)
            copy.verify()
            return None

        source, written = self._sources.use(location, restore)
        if written:
            self._checks.note_written(location, source, written[1])
            self._checks.note_read_right(location, written[0])
        is_for_link = location.link and not target.status
        how = f"it is a file now, as {location.link} lacks its bytes" if is_for_link else None
        repair = self._checks.outcome("restored", location, how, source=source)
        return replace(repair, set_aside=written[1] if written else None)

    def check_new_link(self, location: StoredLocation) -> Repair:
        """It is followed wherever it leads, as it was when it was loaded."""
        real = _end_of(location)
        for _ in range(_MOST_LINKS_IN_A_ROW):
            real = self._ends.get(real, real)
        restored = self._checks.outcome("restored", location, f"as a link to {location.link}")
        if self._run.restorable.get(real) == self._file.ident:
            return restored
        if status := self._right_status(real):
            self._checks.note_read_right(location, status)
            return restored
        raise NoGoodCopyError(f"it is a link to {location.link}, which lacks the file's bytes")

    def _hold_open(self, location: StoredLocation, top: OpenFolder, real: Path) -> None:
        """The user's own read-only folders above it, also those that a killed run has left open."""
        for path, recorded in zip(real.parents, self._records(location)[1:]):
            if recorded and ~recorded.mode & stat.S_IRWXU and path.is_relative_to(top.path):
                with suppress(FileNotFoundError), top.opened(path, FOLDER) as folder:
                    status = os.fstat(folder)
                    if status.st_uid == os.geteuid():
                        self._run.held_open[path] = recorded.mode, location
                        os.fchmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)

    def _lost_access(
        self, location: StoredLocation, real: Path, copy: Path | None, path: Path
    ) -> Access:
        """For the file at `real`, or for one of the folders above it."""
        level, is_folder = len(real.parts) - len(path.parts), path != real
        twins = (copy, *copy.parents) if copy else ()
        twin = twins[level] if level < len(twins) else None
        recorded, above, *_ = *self._records(location)[level:], None, None
        if recorded:
            access = recorded_access(
                path, twin, recorded, above, has_moved=location.has_moved, is_folder=is_folder
            )
        else:
            access = guessed_access(path, twin, is_folder=is_folder)
        if location.link and not is_folder:
            access = access.private()
        _require_rights(access)
        # Only root can fill a folder that is read-only.
        if is_folder and os.geteuid() and ~access.mode & stat.S_IRWXU:
            if not self._run.dry_run:
                self._run.held_open[path] = access.mode, location
            return replace(access, mode=access.mode | stat.S_IRWXU)
        return access

    def _records(self, location: StoredLocation) -> list[FolderAccess | None]:
        """The file's, and then each folder's from the nearest up."""
        store, path = self._run.store, str(location.path)
        uid, gid, mode = location.uid, location.gid, location.mode
        own = None if uid is None or gid is None or mode is None else FolderAccess(uid, gid, mode)
        known = store.folders.access_above(store.volumes.layout().by_id[location.volume_id], path)
        return [own, *(known.get(str(one).rstrip("/")) for one in Path(path).parents)]

    def _require_lost(self, location: StoredLocation, existing: Path) -> None:
        run, path = self._run, str(location.path)
        audit = location.result == "corrupt" and self._last_audits.get((location.volume, path))
        if audit and (moved := run.moves_in(audit).get(printable(path))):
            raise LeftAloneError(f"it has moved to {moved}; {ACCEPT_THE_MOVE}")
        if not (location.volume_id in run.survey.volumes or run.into_empty):
            run.bounds.require_mounted(location, existing)
        self._checks.require_wanted(location)

    @cached_property
    def _last_audits(self) -> dict[tuple[str | None, str | None], int]:
        """By each location's volume and path."""
        position = self._file.position
        checks = self._run.store.audits.checks([position]).get(position, [])
        return {(one.location.volume, one.location.path): one.audit for one in reversed(checks)}


def _end_of(link: StoredLocation) -> str:
    return os.path.realpath(Path(str(link.path)).parent / str(link.link))


def _require_rights(access: Access) -> None:
    """Refuses before anything is written, and so in a dry run too."""
    if os.geteuid():
        require_owner(access, os.geteuid())
