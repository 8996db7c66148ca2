"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filemend._model.errors import FilemendError, UsageError
from filemend._system.locks import FileLock


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Writes beside `path`, and takes its name only once everything is on the disk.

    A device or a pipe, such as /dev/stdout, is written in place.
    """
    with explained(f"write {path}"):
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        partial = partial_path(target)
        # Two writers of one name would mix their bytes, so the second waits.
        lock = FileLock(partial)
        lock.wait()
        try:
            with partial.open("wb") as stream:
                yield stream
            publish(partial, target)
        finally:
            lock.release()


def check_output(name: str, precious: Sequence[str]) -> None:
    """Refuses, before any work, a file that cannot be written or must not be."""
    path = Path(name)
    if path.is_dir() or not (path.exists() or os.access(path.parent, os.W_OK | os.X_OK)):
        raise UsageError(f"Cannot write {path}: it must be a file in a folder that is writable.")
    for other in precious:
        with suppress(OSError):
            if path.is_file() and path.samefile(other):
                raise UsageError(f"Writing {path} would overwrite the catalog or an input.")


def partial_path(path: Path) -> Path:
    """Where `path` is built. The name is fixed, so that a retry replaces what a crash left."""
    return path.with_name(f".{path.name}.partial")


def publish(partial: Path, path: Path) -> None:
    """Gives a finished file its name, durably."""
    sync(partial)
    partial.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Waits until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns the system's refusal into an error that says what was being done."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FilemendError(f"Cannot {action}: {error.strerror or error}.") from error
