"""Locks that end with the process that holds them, however it ends."""

import fcntl
import os
from pathlib import Path


class FileLock:
    """An exclusive lock on a file, which exists only for that purpose."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Takes the lock, unless another holds it."""
        while True:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666)
            if not _try_lock(descriptor, fcntl.LOCK_EX):
                os.close(descriptor)
                return False
            # The last holder may have removed the file between our opening and locking it.
            if os.fstat(descriptor).st_nlink:
                self._descriptor = descriptor
                return True
            os.close(descriptor)

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            descriptor = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _try_lock(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
