"""Puts right bytes at a path, so that at any moment the path holds the old bytes or the new.

Every call names a file by its folder's descriptor, so none can be led elsewhere.
"""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from hashlib import sha256
from pathlib import Path

from filemend._fixity.writing.copies import Copy, by_sha256, holds
from filemend._fixity.writing.descriptors import FOLDER, READING, LeftAloneError, OpenFolder, opened
from filemend._fixity.writing.lost_access import guards_of, let_pass
from filemend._model.file import File
from filemend._model.repair import SET_ASIDE, UNFINISHED, names_aside
from filemend._sources.blobs import Chunks
from filemend._sources.storage.local_storage import open_for_reading
from filemend._system.access import Access
from filemend._system.filesystem import PRIVATE, sync

_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{16}" + re.escape(UNFINISHED))
_NO_LINKS = errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK
_CHANGED = "it was changed meanwhile"
_BLOCK_BYTES = 4096
# Others may list it, as an audit of its bag does, but can open nothing in it.
_CLOSED_FOLDER = 0o744


class Destination:
    """A name in an open folder. `status` is that of what was there at first, if anything.

    What it replaces goes to the folder `aside_in`. It must be closed. Its passing name is the
    one that a later run would take over, unless `passing` gives another.
    """

    def __init__(
        self, top: OpenFolder, real: Path, folder: int, aside_in: Path, passing: str | None = None
    ) -> None:
        self._top = top
        self._aside_in = aside_in
        self._real = real
        self._folder = folder
        self._partial = passing or partial_name(real.name)
        self._new: int | None = None
        self._present: int | None
        try:
            self._present = open_for_reading(real.name, READING, folder)
        except FileNotFoundError:
            self._present = None
        self.status = None if self._present is None else os.fstat(self._present)

    def holds(self, file: File) -> bool:
        return self._present is not None and holds(self._present, file)

    def access(self) -> Access | None:
        """That of what is there."""
        return None if self._present is None else Access.of(self._present)

    def tidy(self) -> None:
        """Removes what a run that was killed has left."""
        if look_at(self._partial, self._folder):
            os.unlink(self._partial, dir_fd=self._folder)

    def restore(
        self, file: File, copy: Copy, access: Access, nanoseconds: int | None
    ) -> tuple[os.stat_result, str | None]:
        """Takes all the steps. Gives the new file's status, and the path of what it set aside."""
        self._top.require_in_place()
        new = self.write(copy, access, nanoseconds)
        require_owner(access, os.fstat(new).st_uid)
        sync(new)
        self.read_back(file)
        written = self.publish()
        os.fsync(self._folder)
        return written

    # The steps, for a caller that syncs many files at once

    def write(self, copy: Copy, access: Access, nanoseconds: int | None) -> int:
        """Under a passing name. Gives the descriptor, which must be synced before the next step."""
        self._discard()
        try:
            self._new = new = self._create()
        except FileExistsError:
            self.tidy()
            self._new = new = self._create()
        is_sparse = _has_holes(self.status) or _has_holes(copy.status_at_first)
        _write(new, copy.read(), with_holes=is_sparse)
        if nanoseconds is not None:
            os.utime(new, ns=(nanoseconds, nanoseconds))
        access.give(new)
        return new

    def read_back(self, file: File) -> None:
        """What was written had all of the file's digests."""
        if self._new is None or not holds(self._new, by_sha256(file)):
            raise OSError("the disk did not give back what was written to it")

    def publish(self) -> tuple[os.stat_result, str | None]:
        """As `restore` ends, but the folder is yet to be synced."""
        assert self._new is not None
        status = os.fstat(self._new)
        set_aside = self._publish(status)
        self._discard()
        return status, set_aside

    def sync_present(self) -> None:
        if self._present is not None:
            sync(self._present)

    def close(self) -> None:
        """What was written and not published is removed."""
        if self._present is not None:
            os.close(self._present)
            self._present = None
        # A disk that has gone cannot be tidied, and has raised its error already.
        with suppress(OSError):
            self._discard()

    def _create(self) -> int:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        return os.open(self._partial, flags, PRIVATE, dir_fd=self._folder)

    def _discard(self) -> None:
        new, self._new = self._new, None
        if new is not None:
            try:
                if _is_at(self._partial, self._folder, os.fstat(new)):
                    os.unlink(self._partial, dir_fd=self._folder)
            finally:
                os.close(new)

    def restore_link(self, leads_to: str) -> None:
        """It belongs to its folder's owner, as far as the user may give it away."""
        self._top.require_in_place()
        name, around = self._real.name, os.fstat(self._folder)
        os.symlink(leads_to, name, dir_fd=self._folder)
        with suppress(OSError):
            os.chown(name, around.st_uid, around.st_gid, dir_fd=self._folder, follow_symlinks=False)
        os.fsync(self._folder)

    def _publish(self, new: os.stat_result) -> str | None:
        name, status = self._real.name, self.status
        self._top.require_in_place()
        if not _is_at(self._partial, self._folder, new):
            raise LeftAloneError("another program has replaced the file that was being written")
        if status is None:
            try:
                self._add_name(self._partial, name, self._folder)
            except FileExistsError:
                raise LeftAloneError("a file has appeared there meanwhile") from None
            return None
        # A writer can put the modification time back, but not this one.
        if self._unchanged(name, status).st_ctime_ns != status.st_ctime_ns:
            raise LeftAloneError(_CHANGED)
        with self._folder_for_damage() as (path, folder):
            aside = self._set_aside(status, folder)
            os.fsync(folder)
        if look_at(name, self._folder):
            self._unchanged(name, status)
        os.rename(self._partial, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        return str(path / aside)

    @contextmanager
    def _folder_for_damage(self) -> Iterator[tuple[Path, int]]:
        """Bytes that leave a folder which keeps some users out go into a closed one."""
        with self._top.opened(self._aside_in, FOLDER) as outer:
            top = Access.of(self._aside_in)
            if let_pass([one for one in guards_of(self._real, self._aside_in) if one != top]):
                yield self._aside_in, outer
                return
            name = f".user-{os.geteuid()}{SET_ASIDE}"
            with suppress(FileExistsError):
                os.mkdir(name, stat.S_IRWXU, dir_fd=outer)
            with opened(name, FOLDER, outer) as closed:
                if os.fstat(closed).st_uid != os.geteuid():
                    raise LeftAloneError(f"{self._aside_in / name} belongs to another user")
                Access(_CLOSED_FOLDER).give(closed)
                os.fsync(outer)
                yield self._aside_in / name, closed

    def _set_aside(self, status: os.stat_result, folder: int) -> str:
        names = names_aside(self._real.name)
        name = next(one for one in names if not look_at(one, folder) or _is_at(one, folder, status))
        # A repair that was killed may have come this far.
        if not _is_at(name, folder, status):
            self._add_name(self._real.name, name, folder)
        return name

    def _add_name(self, old: str, new: str, folder: int) -> None:
        """Replaces nothing. Where there can be no hard link, the old name is lost."""
        try:
            os.link(old, new, src_dir_fd=self._folder, dst_dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            if look_at(new, folder):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            os.rename(old, new, src_dir_fd=self._folder, dst_dir_fd=folder)

    def _unchanged(self, name: str, old: os.stat_result) -> os.stat_result:
        now = look_at(name, self._folder)
        state = old.st_ino, old.st_size, old.st_mtime_ns
        if not now or (now.st_ino, now.st_size, now.st_mtime_ns) != state:
            raise LeftAloneError(_CHANGED)
        return now


@contextmanager
def opened_target(top: OpenFolder, real: Path, aside_in: Path) -> Iterator[Destination]:
    """Keeps other repairs out of its folder, which must exist. Damaged bytes go to `aside_in`."""
    with top.opened(real.parent, FOLDER) as folder:
        lock_folder(folder)
        with closing(Destination(top, real, folder, aside_in)) as destination:
            yield destination


def lock_folder(folder: int) -> None:
    """Until it is closed."""
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise LeftAloneError("another program, perhaps filemend, has locked its folder") from None
    except OSError:
        pass  # NFS cannot lock a folder. `_publish` notices a second writer.


def make_folders(
    top: OpenFolder, existing: Path, real: Path, access_of: Callable[[Path], Access]
) -> None:
    """Makes those above `real`, durably."""

    def prepare(access: Access, made: int) -> None:
        access.give(made)
        require_owner(access, os.fstat(made).st_uid)
        os.fsync(made)

    with ExitStack() as stack:
        path, folder = existing, stack.enter_context(top.opened(existing, FOLDER))
        for name in real.parent.relative_to(existing).parts:
            path /= name
            access = access_of(path)
            top.require_in_place()
            made = stack.enter_context(new_folder(folder, name, partial(prepare, access)))
            os.fsync(folder)
            folder = made


@contextmanager
def new_folder(parent: int, name: str, prepare: Callable[[int], None]) -> Iterator[int]:
    """It is private, and takes its name only once `prepare` has given it its access."""
    passing = partial_name(name)
    # A run that was killed may have left it.
    with suppress(FileNotFoundError):
        os.rmdir(passing, dir_fd=parent)
    os.mkdir(passing, stat.S_IRWXU, dir_fd=parent)
    with opened(passing, FOLDER, parent) as made:
        try:
            prepare(made)
            # A rename would replace an empty folder.
            if look_at(name, parent):
                raise LeftAloneError(f"the folder {name} has appeared meanwhile")
            os.rename(passing, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with suppress(FileNotFoundError):
                os.rmdir(passing, dir_fd=parent)
            raise
        yield made


def nanoseconds(time: str | None) -> int | None:
    if time is None:
        return None
    moment = datetime.fromisoformat(time)
    return round(moment.replace(microsecond=0).timestamp()) * 10**9 + moment.microsecond * 1000


def require_owner(access: Access, owner: int) -> None:
    if access.owner not in (None, owner):
        raise LeftAloneError(f"it is to belong to user {access.owner}; repair as that user or root")


def partial_name(name: str) -> str:
    return f".{sha256(os.fsencode(name)).hexdigest()[:16]}{UNFINISHED}"


def unique_partial_name() -> str:
    return f".{os.urandom(8).hex()}{UNFINISHED}"


def leftovers_in(folder: int | str) -> list[str]:
    """The passing names of both kinds."""
    return list(filter(_PARTIAL_NAME.fullmatch, os.listdir(folder)))  # noqa: PTH208 - it is open


def _has_holes(status: os.stat_result | None) -> bool:
    return status is not None and status.st_blocks * 512 < status.st_size


def _write(new: int, chunks: Chunks, *, with_holes: bool) -> None:
    size = 0
    for block in _blocks(chunks) if with_holes else chunks:
        done = len(block) if with_holes and block == bytes(len(block)) else 0
        while done < len(block):
            done += os.pwrite(new, block[done:], size + done)
        size += len(block)
    if with_holes:
        os.ftruncate(new, size)


def _blocks(chunks: Chunks) -> Chunks:
    for chunk in chunks:
        yield from (chunk[at : at + _BLOCK_BYTES] for at in range(0, len(chunk), _BLOCK_BYTES))


def look_at(name: str, folder: int) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def _is_at(name: str, folder: int, status: os.stat_result) -> bool:
    found = look_at(name, folder)
    return found is not None and os.path.samestat(found, status)
