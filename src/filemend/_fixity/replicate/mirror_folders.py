"""Makes the folders that batches are written into, and holds each until its last batch has ended.

Only the command does this, so no two workers contend for a folder, its lock, its mode or its time.
"""

import os
import stat
from contextlib import ExitStack, suppress

from msgspec import Struct
from msgspec.structs import replace

from filemend._fixity.replicate.folder_writer import status_of, sync_folders
from filemend._fixity.replicate.transfer_sources import TransferSources
from filemend._fixity.replicate.transfers import Batch, Likeness, Manner, Place, Transfer
from filemend._fixity.writing.bounds import Bounds
from filemend._fixity.writing.descriptors import FOLDER, LeftAloneError, OpenFolder
from filemend._fixity.writing.restoring import leftovers_in, lock_folder, look_at, new_folder
from filemend._model.location import Location
from filemend._model.repair import UNFINISHED
from filemend._sources.storage.local_storage import inode_of, modified_of
from filemend._store.records import FolderAccess, StoredLocation
from filemend._system.access import Access


class MirrorFolder(Struct, eq=False):
    place: Place
    top: OpenFolder
    descriptor: int
    closing: ExitStack
    # What it is to be like at the end, if that is known and wanted.
    likeness: Likeness | None = None
    # The last that has a file in it, or further down.
    batch: Batch | None = None
    is_locked: bool = False


class MirrorFolders:
    def __init__(self, bounds: Bounds, sources: TransferSources, manner: Manner) -> None:
        self._bounds = bounds
        self._sources = sources
        self._manner = manner
        # By a volume's id and a path.
        self._open: dict[tuple[int, str], MirrorFolder] = {}
        self._of_batch: dict[Batch, dict[str, MirrorFolder]] = {}

    def __len__(self) -> int:
        return len(self._open)

    def make_for(self, batch: Batch, transfer: Transfer) -> None:
        above, _, name = transfer.path.rpartition("/")
        held = self._of_batch.setdefault(batch, {})
        folder = held.get(above) or self._hold(batch, above, transfer.model)
        self._bounds.require_foreign(f"{folder.place.real}/{name}")
        if not folder.is_locked:
            lock_folder(folder.descriptor)
            folder.is_locked = True
            _tidy(folder.descriptor)
        transfer.folder = folder.place
        if transfer.aside_in:
            transfer.aside_in = str(held.get(transfer.aside_in, folder).place.real)

    def of(self, batch: Batch, transfer: Transfer) -> MirrorFolder:
        return self._of_batch[batch][transfer.path.rpartition("/")[0]]

    def seen(self, batch: Batch, transfer: Transfer) -> Location | None:
        """What its writer has left there, if this process finds it."""
        with suppress(OSError):
            status = os.lstat(transfer.name, dir_fd=self.of(batch, transfer).descriptor)
            if stat.S_ISREG(status.st_mode) and status_of(status) == transfer.status:
                return seen_at(transfer.path, status)
        return None

    def finish(self, batch: Batch) -> dict[str, FolderAccess]:
        """Makes the batch's names durable. Gives what is to be recorded of the folders that end."""
        held = self._of_batch.pop(batch, {})
        ended = {path: one for path, one in held.items() if one.batch is batch}
        with ExitStack() as stack:
            for path, one in ended.items():
                stack.enter_context(self._open.pop((batch.volume.id, path)).closing)
                _finish(one)
            if top := next((one.top for one in held.values()), None):
                try:
                    sync_folders(top.path, (one.descriptor for one in held.values()))
                finally:
                    top.require_in_place()
            return {path: _recorded(one.descriptor) for path, one in ended.items()}

    def close(self) -> None:
        while self._open:
            _, folder = self._open.popitem()
            with folder.closing:
                _finish(folder)

    def _hold(self, batch: Batch, path: str, file: StoredLocation) -> MirrorFolder:
        """It, and those above it. `file` lies in the folder that it mirrors."""
        held, depth = self._of_batch[batch], batch.volume.address.count("/")
        lacking = [(path, str(file.path).rpartition("/")[0])]
        while lacking[-1][0].count("/") > depth and _above(lacking[-1][0]) not in held:
            lacking.append((_above(lacking[-1][0]), _above(lacking[-1][1])))
        for one, model in reversed(lacking):
            if (key := (batch.volume.id, one)) not in self._open:
                likeness = self._sources.folder_likeness(file, model)
                parent = held[_above(one)] if one.count("/") > depth else None
                self._open[key] = self._opened(batch, parent, one, likeness)
            held[one] = self._open[key]
            held[one].batch = batch
        return held[path]

    def _opened(
        self, batch: Batch, parent: MirrorFolder | None, path: str, likeness: Likeness | None
    ) -> MirrorFolder:
        name, volume, is_new = path.rpartition("/")[2], batch.volume, False
        with ExitStack() as stack:
            if parent is None:
                inside = StoredLocation(
                    path=f"{volume.address}/{UNFINISHED}", volume_id=volume.id, epoch=volume.epoch
                )
                located, _ = self._bounds.located(inside, to_write=True)
                top, place = stack.enter_context(located.entered()), Place(located, located.path)
                opening = top.opened(top.path, FOLDER)
            else:
                top, place = parent.top, Place(parent.place.top, parent.place.real / name)
                if is_new := not look_at(name, parent.descriptor):
                    access = likeness.access if likeness else Access(stat.S_IRWXU)
                    access = replace(access, mode=access.mode | stat.S_IRWXU)
                    opening = new_folder(parent.descriptor, name, access.give)
                else:
                    around = OpenFolder(parent.place.real, parent.descriptor, top.require_in_place)
                    opening = around.opened(place.real, FOLDER)
            try:
                descriptor = stack.enter_context(opening)
            except NotADirectoryError:
                raise LeftAloneError(f"{path} is a file or a link, not a folder") from None
            if likeness := likeness if is_new or not self._manner.is_repair else None:
                # It must not be more open than its original while the files arrive.
                narrow_mode(descriptor, likeness.access, stat.S_IRWXU)
            return MirrorFolder(place, top, descriptor, stack.pop_all(), likeness)


def narrow_mode(folder: int, model: Access, own: int) -> None:
    """Gives the owner these rights, and takes from all others what the model does not give."""
    status = os.fstat(folder)
    allowed = model if model.group == status.st_gid else model.without_group()
    mode = stat.S_IMODE(status.st_mode) & (allowed.mode | ~0o77) & ~stat.S_IRWXU | own
    if mode != stat.S_IMODE(status.st_mode):
        # Not every file system has modes, and the folder may be another user's.
        with suppress(PermissionError):
            os.fchmod(folder, mode)


def seen_at(path: str, status: os.stat_result) -> Location:
    return Location(
        path=path,
        modified=modified_of(status),
        inode=inode_of(status),
        uid=status.st_uid,
        gid=status.st_gid,
        mode=stat.S_IMODE(status.st_mode),
    )


def _finish(folder: MirrorFolder) -> None:
    with suppress(OSError):
        if folder.is_locked:
            _tidy(folder.descriptor)
        if folder.likeness:
            access, time = folder.likeness
            narrow_mode(folder.descriptor, access, access.mode & stat.S_IRWXU)
            if time is not None:
                os.utime(folder.descriptor, ns=(time, time))


def _tidy(folder: int) -> None:
    """Removes what a run or a worker that died has left."""
    for name in leftovers_in(folder):
        with suppress(OSError):
            os.unlink(name, dir_fd=folder)


def _recorded(folder: int) -> FolderAccess:
    status = os.fstat(folder)
    return FolderAccess(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode))


def _above(path: str) -> str:
    return path.rpartition("/")[0]
