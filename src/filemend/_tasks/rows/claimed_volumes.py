"""The volumes of the folders that a job reads, from before its first read until it has staged."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from stat import S_IMODE
from typing import Any

from msgspec.structs import replace

from filemend._engine.task import Run
from filemend._model.errors import InputError
from filemend._model.folder_map import FolderMap
from filemend._model.location import Root, folders_above, is_under, normal_form
from filemend._model.messages import Notice, counted, printable
from filemend._sources.scan.scanning import ScanBatch
from filemend._sources.storage.addresses import SourceFile, is_remote, shown
from filemend._sources.storage.registry import storage_of
from filemend._store.backends import require_sql
from filemend._store.records import FolderAccess, StoredVolume
from filemend._system.mounts import mount_points_in
from filemend._volumes.mirroring import detect_mirrors_of_job
from filemend._volumes.recognition import Anchor, Presence
from filemend._volumes.survey import Survey

_FOLDERS_AT_A_TIME = 10_000
_MOST_NAMED = 10


class ClaimedVolumes:
    """None counts as loaded until `remember`. In a dry run, one that would be new has the id 0."""

    def __init__(self, run: Run[Any], folders: Sequence[str]) -> None:
        self._run = run
        self._store = require_sql(run.store, "A volume")
        self._survey = Survey(self._store)
        self._loaded = set(self._survey.volumes)
        self._at: dict[str, Presence] = {}
        # For each folder, its own volume and then those within it.
        self._of: dict[str, list[Presence]] = {}
        if run.options.dry_run:
            for folder in sorted(folders):
                self._keep(folder, list(self._foreseen(folder)))
        elif folders:
            # Recognition may be slow, and must not keep other writers waiting.
            for folder in folders:
                self._survey.holder(folder)
            with self._store.writing():
                for folder in sorted(folders):
                    self._keep(folder, self._survey.claim(folder))
        self._holders = FolderMap(self._at)
        self._offline = {at for at, one in self._at.items() if not one.anchor}
        # Files may come and go while a folder is read, so no witness counts.
        self.tests: dict[str, Callable[[], bool]] = {
            one.volume.name: replace(one.anchor, witnesses=()).holds
            for one in self._at.values()
            if one.anchor
        }
        self.ids = {one.volume.name: one.volume.id for one in self._at.values()}
        self._holder = lru_cache(maxsize=4096)(self._find_holder)
        self._access: dict[str, StoredVolume] = {}
        self._lacking_hosts: set[str] = set()

    def of_folder(self, folder: str) -> StoredVolume:
        """For one of those that were claimed."""
        return self._of[folder][0].volume

    def of_file(self, address: str) -> StoredVolume | None:
        return self._holder(address.rpartition("/")[0])

    def was_loaded(self, volume: StoredVolume) -> bool:
        return volume.id in self._loaded

    def is_offline(self, path: str) -> bool:
        """Whether it is at or under the address of an offline volume, where nothing is read."""
        return any(is_under(path, address) for address in self._offline) if self._offline else False

    def pinned(self, file: SourceFile) -> SourceFile:
        volume = self.of_file(file.address)
        return replace(file, volume=volume.name) if volume else file

    def check(self, batch: ScanBatch) -> None:
        """Raises InputError unless the volumes that it was read from are still there."""
        for host in sorted(batch.lacking_hosts - self._lacking_hosts):
            message = f"A worker on {printable(host)} lacks a volume, so its share is read here."
            self._run.watch(Notice(message=message))
        self._lacking_hosts |= batch.lacking_hosts
        names = {one.place.volume for one in batch.observations if one.place}
        names |= {volume.name for one in batch.damages if (volume := self.of_file(one.source))}
        self.require_online(filter(None, names))

    def require_online(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.tests[name]():
                volume = next(one.volume for one in self._at.values() if one.volume.name == name)
                raise InputError(
                    f"The volume {name} went offline while {shown(volume.address or '/')} was "
                    "read. No file was changed. Mount it, and try again."
                )

    def remember(self, roots: Sequence[Root], others: Iterable[StoredVolume]) -> None:
        """The roots' volumes and the others count as loaded, for as long as the job stands."""
        if self._run.job_id is not None:
            self._save_access()
            ids = {one.id for one in others} - {root.volume for root in roots}
            self._store.volumes.remember_roots(self._run.job_id, roots, ids)

    def online_in(self, folder: str, is_excluded: Callable[[str], bool]) -> list[StoredVolume]:
        """A claimed folder's own volume, and those within it that are read with it."""
        own, *inner = (one.volume for one in self._of[folder] if one.anchor)
        return [own, *(one for one in inner if not is_excluded(one.address))]

    def report(self, volumes: Iterable[StoredVolume]) -> None:
        """Says which of these are new, and which volumes were not read."""
        new = list({one.name: one for one in volumes if not self.was_loaded(one)}.values())
        self._run.notes += new_volume_notes(new)
        for found in (self._at[address] for address in sorted(self._offline)):
            self._run.notes.append(
                f"Nothing was read under {shown(found.volume.address)}. "
                f"The volume {found.volume.name} is offline: {found.reason}."
            )

    def _keep(self, folder: str, claimed: list[Presence]) -> None:
        self._of[folder] = claimed
        self._at |= {normal_form(one.volume.address): one for one in claimed}

    def _foreseen(self, folder: str) -> Iterator[Presence]:
        """What `Survey.claim` would give."""
        points = [] if is_remote(folder) else mount_points_in(folder)
        inner = {one.address for one in self._survey.below(folder)}
        for address in folder, *sorted({*points, *inner}):
            holder, name = self._survey.holder(address), normal_form(address)
            if holder and address != folder and address not in points:
                yield holder
                continue
            identity = storage_of(address).identity(address)
            known = (self._at.get(one) for one in (name, *folders_above(name)))
            holder = holder if holder and holder.anchor else next(filter(None, known), None)
            is_own = holder and normal_form(holder.volume.address) == name
            is_apart = not is_own and (address in points or identity.is_mount_point)
            anchor = holder.anchor if holder else None
            if holder and anchor and not (is_apart or anchor.identity.contradicts(identity)):
                yield holder
                continue
            if address == folder:
                self._survey.require_unmoved(address.rstrip("/"), identity)
            volume = StoredVolume(
                id=0, name=shown(address), address=address.rstrip("/"), identity=identity
            )
            yield Presence(volume, Anchor(address, identity))

    def _find_holder(self, folder: str) -> StoredVolume | None:
        """It also notes the folder, and those above it, for their owners and modes."""
        found = self._holders.deepest(normal_form(folder))
        volume = found.volume if found else None
        if volume and self._run.job_id is not None and not is_remote(folder):
            if len(self._access) >= _FOLDERS_AT_A_TIME:
                self._save_access()
            for path in folders_above(f"{folder}/"):
                if path in self._access or path.count("/") < volume.address.count("/"):
                    break
                self._access[path] = volume
        return volume

    def _save_access(self) -> None:
        by_volume: dict[int, dict[str, FolderAccess]] = {}
        for path, volume in self._access.items():
            with suppress(OSError):
                status = os.stat(path or "/")  # noqa: PTH116 - a Path for each is slow
                access = FolderAccess(status.st_uid, status.st_gid, S_IMODE(status.st_mode))
                by_volume.setdefault(volume.id, {})[path] = access
        volumes = {one.id: one for one in self._access.values()}
        self._access = {}
        with self._store.writing():
            for id, some in by_volume.items():
                self._store.folders.note_access(volumes[id], some)


def report_mirrors(run: Run[Any]) -> None:
    """Once the edits are made. A sample, or what waits for review, tells nothing yet."""
    if run.job_id is not None and run.options.limit is None and not run.options.submit:
        notes, run.mirror_findings = detect_mirrors_of_job(
            require_sql(run.store, "A volume"), run.job_id
        )
        run.notes += notes


def new_volume_notes(volumes: Sequence[StoredVolume]) -> list[str]:
    notes = []
    for one in volumes[:_MOST_NAMED]:
        what = f"New volume: {one.name}," if one.id else "It would make a new volume"
        storage = f", on {printable(one.storage)}" if one.storage else ""
        notes.append(f"{what} at {shown(one.address or '/')}{storage}.")
    if more := len(volumes[_MOST_NAMED:]):
        notes.append(f"{counted(more, 'more volume')}, which `filemend volumes` lists.")
    return notes


def folder_of(address: str) -> str:
    """The address itself, or the folder that it lies in if it is a file or an object."""
    with suppress(OSError):
        storage_of(address).status(address)
        return address.rpartition("/")[0] or "/"
    return address
