"""Reads a local file from its medium, as a check must, and leaves the page cache as it was.

Direct reading does both, and writes out first what is not yet on the medium. Some file systems
refuse it, and some accept it and answer from the cache all the same, as Btrfs does for compressed
files and ext4 for journalled data. There the file is dropped from the cache before and after.

Pages that a process has mapped cannot be dropped. Nor is there a way past cached metadata, in
which Btrfs and ext4 keep tiny files, or past the cache of the file behind a loop device.
"""

import errno
import fcntl
import mmap
import os
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress

# What it is given is overwritten once it returns.
_Taker = Callable[[bytes | memoryview], object]

# A flag for opening, which some file systems refuse.
DIRECT = getattr(os, "O_DIRECT", 0)
# The kernel does not read ahead of a direct read, so each must be worth its wait.
_WINDOW_BYTES = 2 * 1024 * 1024
# Linux writes a changed page out within this time. To sync every file would be slow.
_UNWRITTEN_SECONDS = 60
# Memory that no read is using. It outlasts the threads, as fresh pages cost more than a read.
_spare_windows: list[memoryview] = []


class MediumBlob:
    """An open regular file of a known size. Each thread may read blobs of its own.

    The caller closes the descriptor, and must not read it by other means from now on. A read gives
    fewer bytes than `size` promises if the file has shrunk.
    """

    def __init__(self, descriptor: int, size: int, flags: int | None = None) -> None:
        """`flags` are those that it was opened with. With `DIRECT` among them, it starts sooner."""
        self.size = size
        self._descriptor = descriptor
        self._window, self._window_at = b"", 0
        self._is_direct = True
        self._flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) if flags is None else flags
        if sys.platform == "darwin":
            # This only keeps new pages out. Those that are cached already still answer.
            fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)

    def read(self, offset: int, count: int) -> bytes:
        end, parts = min(offset + count, self.size), []
        while offset < end:
            if not 0 <= offset - self._window_at < len(self._window):
                start = offset - offset % mmap.PAGESIZE
                self._fetch(start, self._keep)
                self._window_at = start
            part = self._window[offset - self._window_at : end - self._window_at]
            if not part:
                break
            parts.append(part)
            offset += len(part)
        return b"".join(parts)

    def feed(self, take: _Taker) -> bool:
        """Hands on all of it. Says whether there was as much as `size` promises."""
        offset = 0
        while offset < self.size and (count := self._fetch(offset, take)):
            offset += count
        return offset == self.size

    def seeks_cheaply(self) -> bool:
        return True

    def _keep(self, data: bytes | memoryview) -> None:
        self._window = bytes(data)

    def _fetch(self, start: int, take: _Taker) -> int:
        """Hands on a window's worth, and says how much that was."""
        try:
            view = _spare_windows.pop()
        except IndexError:
            # It is aligned to a page, as a direct read needs it.
            view = memoryview(mmap.mmap(-1, _WINDOW_BYTES, mmap.MAP_PRIVATE))
        take(data := self._read_window(start, view))
        _spare_windows.append(view)
        return len(data)

    def _read_window(self, start: int, view: memoryview) -> bytes | memoryview:
        count = min(self.size - start, _WINDOW_BYTES)
        if sys.platform != "linux":
            return os.pread(self._descriptor, count, start)
        if self._is_direct:
            if (fetched := self._read_directly(start, count, view)) is not None:
                return fetched
            self._is_direct = False
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, self._flags & ~os.O_DIRECT)
            # Pages that wait to be written cannot be dropped. Not every file system can sync.
            with suppress(OSError):
                if time.time() - os.fstat(self._descriptor).st_ctime < _UNWRITTEN_SECONDS:
                    os.fdatasync(self._descriptor)
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        data = os.pread(self._descriptor, count, start)
        # From the file's start, as the cache holds pages in groups, and drops only whole ones.
        os.posix_fadvise(self._descriptor, 0, start + _WINDOW_BYTES, os.POSIX_FADV_DONTNEED)
        return data

    def _read_directly(self, start: int, count: int, view: memoryview) -> memoryview | None:
        """None if that is refused, or if the kernel has fetched less than it gives."""
        before = _bytes_fetched()
        try:
            if not self._flags & os.O_DIRECT:
                fcntl.fcntl(self._descriptor, fcntl.F_SETFL, self._flags | os.O_DIRECT)
                self._flags |= os.O_DIRECT
            given = os.preadv(self._descriptor, [view[: count + -count % mmap.PAGESIZE]], start)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return None
        fetched, data = _bytes_fetched() - before, view[: min(given, count)]
        # Nothing is fetched for the zeros of a hole.
        is_fetched = fetched >= len(data) or fetched >= len(data) - bytes(data).count(0)
        return data if is_fetched else None


def _bytes_fetched() -> int:
    """From any device, by this thread."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock * 512
