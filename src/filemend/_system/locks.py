"""Locks that end with the process that holds them, however it ends."""

import fcntl
import os
import time
from pathlib import Path

_SECONDS_BETWEEN_TRIES = 0.02


class FileLock:
    """An exclusive lock on a file, which is made for it, and removed with it unless renamed."""

    def __init__(self, path: Path) -> None:
        self._path = path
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
            if self._is_at_its_path(self._descriptor):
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

    def _open(self) -> int:
        """NFS locks only what is open for writing. Another user's file may not allow that."""
        try:
            return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except PermissionError:
            return os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666)

    def _is_at_its_path(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), self._path.stat())
        except FileNotFoundError:
            return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
