"""Takes the digests of a file in an open folder, from its medium, for a worker's check."""

import errno
import os
import time
from contextlib import closing

from filemend._sources.blobs import read_chunks
from filemend._sources.damage import ChangedError
from filemend._sources.hashing import Hasher
from filemend._sources.storage.local_storage import RECENT_SECONDS, LocalFile, open_for_reading
from filemend._sources.storage.medium import DIRECT, MediumBlob
from filemend._store.checklist_rows import MODIFIED, NAME, Row

# From this size on, a file is hashed in other threads while it is read.
_BYTES_FOR_THREADS = 64 * 1024 * 1024
_THREAD_CHUNK_BYTES = 1024 * 1024
# A file may have many locations, or many names. Of one this large, a process keeps the digests.
_BYTES_TO_REMEMBER, _MOST_REMEMBERED = 64 * 1024, 10_000
_remembered: dict[tuple[object, ...], dict[str, str]] = {}


class FileHasher:
    def __init__(self, token: bytes, sizes_read: list[int]) -> None:
        """It appends to the list. Digests are remembered only for audits with the same token."""
        self._token = token
        self._sizes_read = sizes_read
        self._settled_before = time.time() - RECENT_SECONDS

    def digests(
        self,
        folder: str,
        descriptor: int,
        row: Row,
        status: os.stat_result,
        is_link: bool,
        held: dict[str, str],
    ) -> dict[str, str] | None:
        """Of the kinds that are held. None if it cannot be read, or may have changed meanwhile."""
        name, size, key, algorithms = row[NAME], status.st_size, None, tuple(held)
        if size >= _BYTES_TO_REMEMBER:
            is_shared = status.st_nlink > 1 and status.st_ino
            place = status.st_dev if is_shared else (folder, name)
            key = self._token, place, _state(status), algorithms
            if known := _remembered.get(key):
                return known
        # The status of a file that has long been left alone shows any change. Of a recent one, an
        # unguarded reading is believed only if it repeats the catalog, in its bytes and its time.
        is_settled = status.st_ctime < self._settled_before
        is_guarded = size >= _BYTES_FOR_THREADS or not (
            is_settled or row[MODIFIED] == status.st_mtime_ns // 1000
        )
        hasher = Hasher(algorithms)
        try:
            if is_guarded:
                _hash_guarded(f"{folder}/{os.fsdecode(name)}", hasher)
            elif size:
                _hash_unguarded(descriptor, name, size, is_link, hasher)
            digests = hasher.hexdigests()
            if digests != held and not (
                (is_settled or is_guarded)
                and _state(os.stat(name, dir_fd=descriptor)) == _state(status)
            ):
                return None
        except (OSError, ChangedError):
            return None
        if hasher.size != size:
            return None
        self._sizes_read.append(size)
        if key:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = digests
        return digests


def _hash_unguarded(folder: int, name: bytes, size: int, is_link: bool, hasher: Hasher) -> None:
    flags = 0 if is_link else os.O_NOFOLLOW
    try:
        descriptor, flags = open_for_reading(name, flags | DIRECT, folder), DIRECT
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        descriptor, flags = open_for_reading(name, flags, folder), 0
    try:
        MediumBlob(descriptor, size, flags).feed(hasher.update)
    finally:
        os.close(descriptor)


def _hash_guarded(path: str, hasher: Hasher) -> None:
    with closing(LocalFile(path, from_medium=True)) as file:
        tee = hasher.tee if file.size < _BYTES_FOR_THREADS else hasher.tee_in_threads
        for _ in tee(read_chunks(file, size=_THREAD_CHUNK_BYTES)):
            pass
        file.check_unchanged()


def _state(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
