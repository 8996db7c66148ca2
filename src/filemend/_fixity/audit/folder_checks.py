"""A worker's share of an audit: it compares folders with their rows, and gives the exceptions.

It follows no link on its own, but one that still leads to the very file that was recorded.
"""

import errno
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct, field

from filemend._fixity.audit.file_hashing import FileHasher
from filemend._fixity.audit.sightings import (
    Absent,
    Archived,
    Present,
    Status,
    Unreadable,
    status_at,
)
from filemend._model.observation import Observation
from filemend._sources.damage import IS_ARCHIVED, Damage, unreadable
from filemend._sources.storage.addresses import ReadOptions, SourceFile, is_remote, shown
from filemend._sources.storage.local_storage import LEADS_NOWHERE, access_of, inode_of, modified_of
from filemend._sources.storage.web_session import WebSession
from filemend._store.checklist_rows import (
    GID,
    INODE,
    LINK,
    MODE,
    MODIFIED,
    NAME,
    NUMBER,
    SHA256,
    SIZE,
    UID,
    Row,
)
from filemend._system.mounts import identity_of
from filemend._system.processes import map_in_threads
from filemend._system.shared_core import SharedCore

_AS_FOLDER = os.O_RDONLY | os.O_DIRECTORY
# One thread takes so much of a folder at a time.
_FILES_IN_A_PIECE, _BYTES_IN_A_PIECE = 16, 1024 * 1024
# From this size on, a file's hashing outweighs its system calls, and gains from a core of its own.
_BYTES_FOR_A_CORE = 256 * 1024
_MOST_UNLISTED = 5000


class VolumeTest(Struct, frozen=True):
    """Whether the machine that asks has a volume. Each may have its own name for a share."""

    address: str | None
    uuid: str | None
    witnesses: tuple[str, ...]

    def __call__(self) -> bool:
        if self.address and not is_remote(self.address):
            try:
                uuid = identity_of(self.address).marks.get("uuid")
            except OSError:
                return False
            if uuid and self.uuid and uuid != self.uuid:
                return False
        there = (os.path.lexists(one) or _is_object(one) for one in self.witnesses)
        return not self.witnesses or any(there)


class Reading(Struct, frozen=True):
    """How an audit reads."""

    is_quick: bool
    # Whether what differs is to be read in full, as for a load, so that it can be accepted.
    is_accepting: bool
    # The digests by which any file of the catalog can be known.
    algorithms: tuple[str, ...]
    # Tells this audit from the others that a cluster's worker serves.
    token: bytes


class FolderWork(Struct):
    """All or some of the plain files that are due in a folder."""

    path: str
    rows: list[Row]
    # Its other listed names. With None, the folder is not searched for unlisted ones.
    others: list[bytes] | None = None
    # Its owner, group and mode in the catalog. With None, they are not compared.
    access: tuple[int, ...] | None = None
    # Its files are opened by their whole paths, through any link.
    is_vetted: bool = False

    def without_rows(self) -> "FolderWork":
        others = None if self.others is None else [*self.others, *(r[NAME] for r in self.rows)]
        return FolderWork(self.path, [], others, self.access, self.is_vetted)


class Batch(Struct):
    # The path of the folders' area, and what opens it.
    top: str
    address: str
    folders: list[FolderWork]
    # By number, the digests of the rows that have no SHA-256 to go by.
    digests: dict[int, dict[str, str]]
    reading: Reading
    # Whether a link that is as recorded may be followed. In a package, it must be vetted.
    trusts_links: bool
    test: VolumeTest | None
    # How much work it is, as a share of a full batch.
    load: float
    threads: int = 1


class Outcome(Struct):
    """Locations are given by their numbers."""

    # They have the catalog's bytes, if those were read, and the catalog's status.
    sound: list[int] = field(default_factory=list)
    exceptions: dict[int, Observation | Status] = field(default_factory=dict)
    # They were not opened, as a link may be in the way.
    unvetted: list[int] = field(default_factory=list)
    # The paths of all subfolders, and of what else has no row.
    subfolders: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    # The folders that have too many of those to be told here, and those that cannot be listed.
    crowded: list[str] = field(default_factory=list)
    damages: list[Damage] = field(default_factory=list)
    # Of the folders that have none recorded, or a wider mode than they have now.
    access: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    sizes_read: list[int] = field(default_factory=list)
    # The machine that lacked the volume, and so has found nothing.
    lacking_host: str | None = None


def check_batch(batch: Batch) -> Outcome:
    with ExitStack() as stack:
        top = None
        # While this is open, the folders that are opened from it are on the disk that is tested.
        with suppress(OSError):
            top = os.open(batch.top or "/", _AS_FOLDER)
            stack.callback(os.close, top)
        if not batch.test or batch.test():
            outcome = _BatchCheck(batch, top).run()
            if not batch.test or batch.test():
                return outcome
    return Outcome(lacking_host=socket.gethostname())


class _BatchCheck:
    def __init__(self, batch: Batch, top: int | None) -> None:
        self._batch = batch
        self._reading = batch.reading
        self._top = top
        self._real_top = "" if top is None else _real_path(top, batch.top)
        self._outcome = Outcome()
        self._hasher = FileHasher(batch.reading.token, self._outcome.sizes_read)
        # A single reader is the caller's own thread, which stays as it is.
        self._core = SharedCore.here() if batch.threads > 1 else None

    def run(self) -> Outcome:
        session, folders = WebSession.current(), self._batch.folders
        if self._batch.threads == 1:
            for folder in folders:
                self._check(folder, folder.rows, True)
        else:
            pieces = [piece for folder in folders for piece in self._pieces(folder)]
            map_in_threads(
                lambda at: session.run(self._check, *pieces[at]),
                range(len(pieces)),
                self._batch.threads,
            )
        return self._outcome

    def _pieces(self, folder: FolderWork) -> Iterator[tuple[FolderWork, list[Row], bool]]:
        """Each says whether it is the first."""
        start = size = 0
        most = 1 if is_remote(folder.path) else _FILES_IN_A_PIECE
        for end, row in enumerate(folder.rows, 1):
            size += row[SIZE] or 0
            if end - start == most or size >= _BYTES_IN_A_PIECE:
                yield folder, folder.rows[start:end], not start
                start, size = end, 0
        if not start or start < len(folder.rows):
            yield folder, folder.rows[start:], not start

    def _check(self, folder: FolderWork, rows: list[Row], is_first: bool) -> None:
        if folder.is_vetted:
            for row in rows:
                self._check_by_path(folder, row)
        elif (descriptor := self._open(folder, rows, is_first)) is not None:
            try:
                if is_first:
                    self._compare_folder(folder, descriptor)
                check = self._compare_statuses if self._reading.is_quick else self._compare_bytes
                check(folder, descriptor, rows)
            finally:
                os.close(descriptor)

    # Folders

    def _open(self, folder: FolderWork, rows: list[Row], is_first: bool) -> int | None:
        """None if it is not there, or not without a link. The rows then have their outcome."""
        path, top, outcome = folder.path, self._batch.top, self._outcome
        is_absent = False
        try:
            if self._top is not None and (path == top or path.startswith(top + "/")):
                within = path[len(top) :]
                descriptor = os.open("." + within, _AS_FOLDER, dir_fd=self._top)
                if _real_path(descriptor, path) == self._real_top + within:
                    return descriptor
                os.close(descriptor)
                if not _has_link(top, within):
                    # The disk has its own spelling of the name, or the folder has just moved.
                    return os.open("." + within, _AS_FOLDER, dir_fd=self._top)
            else:
                os.close(os.open(path or "/", _AS_FOLDER))
        except OSError as error:
            if error.errno in LEADS_NOWHERE:
                is_absent = path.startswith(top) and not _has_link(top, path[len(top) :])
            elif is_first and folder.others is not None:
                outcome.damages.append(unreadable(shown(path or "/"), error))
        if is_absent:
            outcome.exceptions.update((row[NUMBER], Absent()) for row in rows)
        else:
            outcome.unvetted += [row[NUMBER] for row in rows]
        return None

    def _compare_folder(self, folder: FolderWork, descriptor: int) -> None:
        outcome, prefix = self._outcome, folder.path + "/"
        try:
            if folder.access is not None:
                status = os.fstat(descriptor)
                if not folder.access or folder.access[2] & ~status.st_mode:
                    access = status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)
                    outcome.access[folder.path] = access
            if folder.others is None:
                return
            names = b"/".join([*folder.others, *[row[NAME] for row in folder.rows]])
            listed = set(os.fsdecode(names).split("/"))
            with os.scandir(descriptor) as entries:
                rest = (
                    one
                    for one in entries
                    if one.name not in listed or one.is_dir(follow_symlinks=False)
                )
                found = list(islice(rest, _MOST_UNLISTED))
            if len(found) == _MOST_UNLISTED:
                outcome.crowded.append(folder.path)
                return
            for one in found:
                paths = (
                    outcome.subfolders if one.is_dir(follow_symlinks=False) else outcome.unlisted
                )
                paths.append(prefix + one.name)
        except OSError as error:
            outcome.damages.append(unreadable(shown(folder.path or "/"), error))

    # Files

    def _status(self, descriptor: int, row: Row) -> tuple[os.stat_result | None, bytes | None]:
        """That of a regular file, and the link to it. With None, the row has its outcome."""
        name, link = row[NAME], None
        try:
            status = os.lstat(name, dir_fd=descriptor)
            if stat.S_ISREG(status.st_mode):
                return status, None
            link = os.readlink(name, dir_fd=descriptor)
            if link == row[LINK] and self._batch.trusts_links:
                status = os.stat(name, dir_fd=descriptor)
                if stat.S_ISREG(status.st_mode) and inode_of(status) == row[INODE]:
                    return status, link
        except OSError as error:
            if error.errno == errno.ENOENT and link is None:
                self._outcome.exceptions[row[NUMBER]] = Absent()
                return None, None
        self._outcome.unvetted.append(row[NUMBER])
        return None, None

    def _compare_statuses(self, folder: FolderWork, descriptor: int, rows: list[Row]) -> None:
        sound, status_of = self._outcome.sound, self._status
        for row in rows:
            if status := status_of(descriptor, row)[0]:
                is_sized = row[SIZE] == status.st_size or row[SIZE] is None
                if is_sized and row[MODIFIED] == status.st_mtime_ns // 1000:
                    sound.append(row[NUMBER])
                else:
                    present = Present(status.st_size, modified_of(status))
                    self._outcome.exceptions[row[NUMBER]] = present

    def _compare_bytes(self, folder: FolderWork, descriptor: int, rows: list[Row]) -> None:
        outcome, digests_at = self._outcome, partial(self._hasher.digests, folder.path, descriptor)
        for row in rows:
            status, link = self._status(descriptor, row)
            if not status:
                continue
            if self._core:
                self._core.share(status.st_size < _BYTES_FOR_A_CORE)
            held = self._digests_of(row)
            found = digests_at(row, status, link is not None, held) if held else None
            is_right = found == held and row[SIZE] in (status.st_size, None)
            if (
                is_right
                and row[MODIFIED] == status.st_mtime_ns // 1000
                and row[LINK] == link
                and row[INODE] == inode_of(status)
                and _has_access(status, row[UID], row[GID], row[MODE])
            ):
                outcome.sound.append(row[NUMBER])
            elif found and (is_right or not self._reading.is_accepting):
                file = SourceFile(_path(folder, row), status.st_size)
                access = access_of(status, None if link is None else os.fsdecode(link))
                place = file.place(modified_of(status), inode_of(status), access)
                digests: dict[str, Any] = found
                outcome.exceptions[row[NUMBER]] = Observation(
                    **digests, size=status.st_size, urls=file.urls, place=place
                )
            else:
                self._check_by_path(folder, row)

    def _digests_of(self, row: Row) -> dict[str, str]:
        return {"sha256": row[SHA256].hex()} if row[SHA256] else self._batch.digests[row[NUMBER]]

    def _check_by_path(self, folder: FolderWork, row: Row) -> None:
        path = _path(folder, row)
        address = self._batch.address if path == self._batch.top else path
        # Asking a server first would double the requests.
        is_asked = self._reading.is_quick or not is_remote(path)
        found: Observation | Status = status_at(address) if is_asked else Present(0)
        if type(found) is Present and not self._reading.is_quick:
            held = () if self._reading.is_accepting else tuple(self._digests_of(row))
            # An object that has only its ETag gets its other digests from this reading.
            held = () if held == ("md5",) and is_remote(path) else held
            found = read_whole(address, held or self._reading.algorithms, sniff=not held)
            if isinstance(found, Observation):
                self._outcome.sizes_read.append(found.size or 0)
        self._outcome.exceptions[row[NUMBER]] = found


def read_whole(address: str, algorithms: tuple[str, ...], *, sniff: bool) -> Observation | Status:
    """As a scan does, which reads a file again if it changes."""
    # Most workers never need this, and would start later for it.
    from filemend._sources.scan.slices import Slice, read_slice

    options = ReadOptions(algorithms, sniff=sniff, as_file=True, from_medium=True)
    with closing(read_slice(Slice(SourceFile(address, 0, options=options)), 1)) as results:
        (found,) = next(results).found
    if isinstance(found, Observation):
        return found
    if IS_ARCHIVED in found.cause:
        return Archived(0)
    status = status_at(address)
    return status if isinstance(status, Absent) else Unreadable(found.cause)


def _has_access(status: os.stat_result, uid: int, gid: int, mode: int | None) -> bool:
    """Whether a check would leave the recorded access as it is. It never widens a mode."""
    is_owned = status.st_uid == uid and status.st_gid == gid
    return is_owned and mode is not None and status.st_mode & mode == mode


def _path(folder: FolderWork, row: Row) -> str:
    return f"{folder.path}/{os.fsdecode(row[NAME])}"


def _real_path(descriptor: int, path: str) -> str:
    """Linux tells it in one call, however deep the folder lies."""
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}").rstrip("/")  # noqa: PTH115
    except OSError:
        return os.path.realpath(path or "/").rstrip("/")


def _has_link(top: str, within: str) -> bool:
    """Whether a link is on the way down, as far as the way exists."""
    with suppress(OSError):
        for name in within.split("/")[1:]:
            top = f"{top}/{name}"
            if stat.S_ISLNK(os.lstat(top).st_mode):
                return True
    return False


def _is_object(address: str) -> bool:
    return is_remote(address) and isinstance(status_at(address), Present)
