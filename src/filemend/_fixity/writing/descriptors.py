"""Reaches files from the descriptor of a folder, so that no link or mount can lead elsewhere."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from filemend._sources.storage.local_storage import open_for_reading

# Where there is O_PATH, a folder on the way need not be readable.
PASSING_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
# Should the name be a FIFO's, opening it must not wait.
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

_MOUNT_ID = re.compile(rb"mnt_id:\s*(\d+)")
_FIRST_LINES = 256


class LeftAloneError(Exception):
    """Says, as a clause, why a path is left alone."""


class OpenFolder(NamedTuple):
    """A folder that has been recognised. Its descriptor stays with it if its disk is taken away."""

    # Without links.
    path: Path
    descriptor: int
    # Raises unless it is still the one at its path.
    require_in_place: Callable[[], None]

    def trusted(self) -> "OpenFolder":
        """For a caller that asks before and after many steps, and so need not at each."""
        return self._replace(require_in_place=lambda: None)

    @contextmanager
    def opened(self, real: Path, flags: int = READING) -> Iterator[int]:
        """What lies in it, on its own file system. A link on the way is an error."""
        *folders, name = real.relative_to(self.path).parts or (".",)
        with ExitStack() as stack:
            # Only one folder of the way is open at a time, however deep it goes.
            folder = os.dup(self.descriptor)
            try:
                for one in folders:
                    outer, folder = folder, os.open(one, PASSING_THROUGH, dir_fd=folder)
                    os.close(outer)
                descriptor = stack.enter_context(opened(name, flags, folder))
            finally:
                os.close(folder)
            if _mount_of(descriptor) != _mount_of(self.descriptor):
                raise LeftAloneError("another file system is mounted over it")
            yield descriptor


@contextmanager
def opened(name: str | Path, flags: int, folder: int | None = None) -> Iterator[int]:
    """A descriptor. A file that this creates is private."""
    if flags == READING:
        descriptor = open_for_reading(name, flags, folder)
    else:
        descriptor = os.open(name, flags, 0o600, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _mount_of(descriptor: int) -> int:
    """A device number tells less: a bind mount shares it, and a Btrfs subvolume has its own."""
    try:
        with opened(f"/proc/self/fdinfo/{descriptor}", os.O_RDONLY) as about:
            return int(_MOUNT_ID.findall(os.read(about, _FIRST_LINES))[0])
    except (FileNotFoundError, IndexError):
        return os.fstat(descriptor).st_dev
