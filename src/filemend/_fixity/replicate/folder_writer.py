"""Carries out transfers to folders that exist.

A batch is written under passing names, synced, read back and named. So one sync serves all its
files, and no name is ever given to bytes that are not on the disk. No two writers have the same
passing name, so a batch may be written twice, even at the same time.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filemend._fixity.replicate.batch_writer import BatchWriter
from filemend._fixity.replicate.transfers import Batch, Likeness, Manner, Transfer
from filemend._fixity.writing.copies import Copy, holds
from filemend._fixity.writing.descriptors import READING, OpenFolder, opened
from filemend._fixity.writing.restoring import Destination, unique_partial_name
from filemend._model.file import File, known_size
from filemend._model.outcomes import ADOPTED, WRITTEN
from filemend._sources.storage.interface import FileStatus
from filemend._sources.storage.local_storage import modified_of
from filemend._system.access import Access
from filemend._system.filesystem import sync, sync_file_system
from filemend._system.mounts import mount_of

# A file of this size is synced and read back by itself, while others are still being written.
_LARGE = 8 << 20
# Others, as those of FUSE, may answer a sync of the whole without making one.
_SYNCED_AS_A_WHOLE = "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs"


class FolderWriter(BatchWriter):
    """The names are durable once the command has called `sync_folders`."""

    def __init__(self, batch: Batch, manner: Manner, threads: int) -> None:
        super().__init__(batch, manner, threads)
        self._targets: dict[Transfer, Destination] = {}
        self._written: list[Transfer] = []
        self._verified: set[Transfer] = set()
        self._is_synced_as_a_whole = False

    def _write(self) -> None:
        if self.manner.dry_run:
            self._copy_all(self._would_be_needed, self._put)
            return
        if not (places := {one.folder for one in self.batch.waiting() if one.folder}):
            return
        top = self._open_top(next(iter(places)).top)
        self._is_synced_as_a_whole = _is_synced_as_a_whole(top.path)
        self._stack.callback(self._close_targets)
        # The batch looks at its volume before and after, and writes only through descriptors.
        trusted = top.trusted()
        self.batch.each(lambda one: self._open(trusted, one))
        folders = [self._folders[one.real] for one in places if one.real in self._folders]
        self._copy_all(self._is_needed, self._put)
        if unsynced := [one for one in self._written if one not in self._verified]:
            sync_file_system(folders[0])
            self._each(self._read_back, unsynced)
        top.require_in_place()
        for one in self._written:
            if one in self._verified:
                self.batch.attempt(self._publish, one)
        if not self._is_synced_as_a_whole:
            # A share may keep the names in the memory of this machine.
            sync_folders(top.path, folders)
        top.require_in_place()

    def _open(self, top: OpenFolder, transfer: Transfer) -> None:
        assert transfer.folder is not None
        real, descriptor = transfer.folder.real, self._open_folder(transfer.folder)
        aside_in = Path(transfer.aside_in) if transfer.aside_in else real
        self._targets[transfer] = Destination(
            top, real / transfer.name, descriptor, aside_in, unique_partial_name()
        )

    def _close_targets(self) -> None:
        for target in self._targets.values():
            target.close()

    def _is_needed(self, transfer: Transfer) -> bool:
        target = self._targets[transfer]
        if not target.status:
            return True
        if not target.holds(transfer.wanted):
            transfer.require_replaceable(target)
            return True
        if not self._is_synced_as_a_whole:
            target.sync_present()
        transfer.outcome, transfer.status = ADOPTED, status_of(target.status)
        return False

    def _would_be_needed(self, transfer: Transfer) -> bool:
        with suppress(FileNotFoundError), opened(transfer.path, READING) as present:
            holder = _Open(present)
            if holder.holds(transfer.wanted):
                transfer.outcome = ADOPTED
                return False
            transfer.require_replaceable(holder)
        return True

    def _put(self, transfer: Transfer, copy: Copy) -> None:
        target, likeness = self._targets[transfer], transfer.likeness or _likeness_of(copy)
        access = (self.manner.is_repair and target.access()) or likeness.access
        new = target.write(copy, access, likeness.nanoseconds)
        if (known_size(transfer.wanted) or 0) >= _LARGE or not self._is_synced_as_a_whole:
            sync(new)
            self._read_back(transfer)
        self._written.append(transfer)

    def _read_back(self, transfer: Transfer) -> None:
        self._targets[transfer].read_back(transfer.wanted)
        self._verified.add(transfer)

    def _publish(self, transfer: Transfer) -> None:
        status, transfer.set_aside = self._targets[transfer].publish()
        transfer.outcome, transfer.status = WRITTEN, status_of(status)


class _Open(NamedTuple):
    descriptor: int

    def holds(self, file: File) -> bool:
        return holds(self.descriptor, file)


def sync_folders(top: Path, folders: Iterable[int]) -> None:
    """Some that are open within one volume."""
    is_whole = _is_synced_as_a_whole(top)
    for one in folders:
        if is_whole:
            sync_file_system(one)
            return
        sync(one)


def status_of(status: os.stat_result) -> FileStatus:
    """As far as all machines agree on it."""
    return FileStatus(status.st_size, modified_of(status))


def _is_synced_as_a_whole(top: Path) -> bool:
    return mount_of(str(top)).kind in _SYNCED_AS_A_WHOLE


def _likeness_of(copy: Copy) -> Likeness:
    assert copy.descriptor is not None
    assert copy.status_at_first is not None
    return Likeness(Access.of(copy.descriptor), copy.status_at_first.st_mtime_ns)
