"""Files that survive a crash and other processes: locks, atomic output and scratch databases."""

import fcntl
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from filemend._model.errors import FilemendError, UsageError
from filemend._system.access import copy_permissions

if TYPE_CHECKING:
    import apsw

_SECONDS_BETWEEN_TRIES = 0.02

STANDARD_INPUT = "-"
PRIVATE = 0o600

_DESCRIPTOR = re.compile(r"/(?:dev|proc/\w+)/fd/")


class FileLock:
    """An exclusive lock on a file, which is made for it, and removed with it unless renamed."""

    def __init__(self, path: Path, mode: int = 0o666) -> None:
        self.path = path
        self._mode = mode
        # Whether the file was made for this lock, and not left by a process that died.
        self.is_new = False
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Takes the lock, unless another holds it."""
        while True:
            descriptor = self._open()
            if not _try_lock(descriptor, fcntl.LOCK_EX):
                os.close(descriptor)
                return False
            # The last holder may have removed or renamed it between our opening and locking it.
            if self._is_at_its_path(descriptor):
                self._descriptor = descriptor
                return True
            os.close(descriptor)

    def wait(self) -> None:
        """Takes the lock, as soon as no other holds it."""
        while not self.acquire():
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def release(self) -> None:
        if self._descriptor is not None:
            # In a sticky folder, only its owner may remove it.
            with suppress(PermissionError):
                if self._is_at_its_path(self._descriptor):
                    self.path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _try_lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    def _open(self) -> int:
        while True:
            with suppress(FileExistsError):
                self.is_new = True
                return os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, self._mode)
            self.is_new = False
            with suppress(FileNotFoundError):
                # NFS locks only what is open for writing. Another user's file may not allow that.
                with suppress(PermissionError):
                    return os.open(self.path, os.O_RDWR | os.O_NOFOLLOW)
                return os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW)

    def _is_at_its_path(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), self.path.stat())
        except FileNotFoundError:
            return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def atomic_write(path: Path, like: Path | None = None) -> Iterator[BinaryIO]:
    """Writes beside `path`, and takes its name only once everything is on the disk.

    A file that is replaced keeps its permissions, and a new one takes those of `like`. A device or
    a pipe, such as /dev/stdout, is written in place.
    """
    with wrap_os_errors(f"write {path}"):
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        partial = partial_path(target)
        # Two writers of one name would mix their bytes, so the second waits.
        lock = FileLock(partial, PRIVATE if like or target.exists() else 0o666)
        try:
            lock.wait()
            while not lock.is_new:
                # What a crash has left may have a wider mode, and readers who hold it open.
                partial.unlink()
                lock.release()
                lock.wait()
            with partial.open("wb") as stream:
                yield stream
            publish(partial, target, like)
        finally:
            lock.release()


def check_output(name: str, protected: Sequence[str]) -> None:
    """Refuses, before any work, a file that cannot be written or must not be."""
    path = Path(name)
    if path.is_dir() or not (path.exists() or os.access(path.parent, os.W_OK | os.X_OK)):
        raise UsageError(f"Cannot write {path}: it must be a file in a folder that is writable.")
    for other in protected:
        with suppress(OSError):
            if path.is_file() and path.samefile(other):
                raise UsageError(f"Writing {path} would overwrite the catalog or an input.")


def partial_path(path: Path) -> Path:
    """Where `path` is built. The name is fixed, so that a retry replaces what a crash left."""
    return path.with_name(f".{path.name}.partial")


def publish(partial: Path, path: Path, like: Path | None = None) -> None:
    """Gives a finished file its name durably, and the permissions of any file that it replaces."""
    sync(partial)
    if model := path if path.exists() else like:
        copy_permissions(model, partial)
    partial.replace(path)
    sync(path.parent)


def sync(path: Path | int) -> None:
    """Waits until a file's bytes, or a folder's names, are on the disk. It may be open."""
    descriptor = os.dup(path) if isinstance(path, int) else os.open(path, os.O_RDONLY)
    try:
        # On macOS, fsync leaves the bytes in the drive's cache. Network shares offer no more.
        if hasattr(fcntl, "F_FULLFSYNC"):
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(descriptor: int) -> None:
    """As `sync` for all that lies on one file system. Only Linux has that."""
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def wrap_os_errors(action: str) -> Iterator[None]:
    """Turns the system's refusal into an error that says what was being done."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FilemendError(f"Cannot {action}: {error.strerror or error}.") from error


def is_read_once(name: str) -> bool:
    """Whether it names a pipe or a descriptor, which another process would not find again."""
    is_descriptor = name in (STANDARD_INPUT, "/dev/stdin") or _DESCRIPTOR.match(name)
    return bool(is_descriptor) or Path(name).is_fifo()


@contextmanager
def scratch_database(path: Path, what: str) -> Iterator["apsw.Connection"]:
    """`what` names its contents, and says how much room they take."""
    import apsw  # A scan needs none of it.

    try:
        db = apsw.Connection(str(path))
        try:
            yield db
        finally:
            # An interrupt may have left a statement unfinished.
            db.close(force=True)
    except (apsw.FullError, apsw.IOError, apsw.CantOpenError) as error:
        raise FilemendError(
            f"Cannot keep {what} in {path.parent}: {error}. --work-dir chooses another place."
        ) from error
