"""The folders in which jobs keep their spools, and which files a job must not read as a source."""

import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace
from platformdirs import user_state_path

from filemend._model.job import JobOptions
from filemend._model.program import NAME
from filemend._sources.storage.addresses import address_of, shown
from filemend._store.interface import Store
from filemend._system.access import copy_permissions
from filemend._system.filesystem import PRIVATE, FileLock, sync, wrap_os_errors

_SCRATCH = "filemend-scratch-"
# What may follow one of the paths: SQLite's side files, a job's lock, or a name in a folder.
_ENDING = re.compile(r"|-wal|-shm|-journal|(-(job|audit)-\d+)?\.lock|/.*")


def name_folder(store: Store, options: JobOptions) -> Path:
    """Where a new job will work. It is made once the job is stored, so a crash strands nothing."""
    parent = options.work_dir or _usable(store.work_dir, user_state_path(NAME) / "work")
    return Path(parent) / f"filemend-job-{os.urandom(6).hex()}"


def find_folder(
    store: Store, options: JobOptions, folder: Path, began_in: list[str]
) -> tuple[JobOptions, Path]:
    """Follows a job's folder if it was moved or copied with its catalog, as its rejects file is.

    A copy of the catalog alone gets a folder of its own, without the original's spool.
    """
    here, file = store.identities(), _file_of(store)
    earlier = Path(began_in[0])
    is_original = not set(began_in).isdisjoint(here)

    def moved(path: Path) -> Path:
        if file and file.parent != earlier.parent and path.resolve().is_relative_to(earlier.parent):
            return file.parent / path.resolve().relative_to(earlier.parent)
        return path

    if options.rejects and not (is_original and Path(options.rejects).parent.is_dir()):
        options = replace(options, rejects=str(moved(Path(options.rejects))))
    places = [store.work_dir / folder.name] if file else []
    if file and file.name == earlier.name and moved(folder) != folder:
        places.append(moved(folder))
    own = store.work_dir / f"{folder.name}-{crc32(os.fsencode(here[0])):08x}"
    return options, next(filter(os.path.isdir, places), folder if is_original else own)


def make_folder(store: Store, folder: Path) -> None:
    with _explained(folder):
        while not folder.is_dir():
            # Another job that ends may remove the empty parent in between.
            with suppress(FileNotFoundError):
                _make_parent(store, folder)
                folder.mkdir(mode=0o700)
        # One that the user may not list cannot be synced.
        with suppress(PermissionError):
            sync(folder.parent)
            sync(folder.parent.parent)
    share_folder(store, folder)


def share_folder(store: Store, folder: Path) -> None:
    """Beside a catalog, whoever may write to that may also resume or undo its jobs."""
    if folder.parent == store.work_dir:
        with suppress(OSError):
            for path in folder, *folder.iterdir():
                _share(store, path)


def remove_folder(store: Store, folder: Path) -> None:
    """Durably, as nothing would remove a finished job's spool that a power cut brought back."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        sync(folder.parent)
    if folder.parent == store.work_dir:
        with suppress(OSError):
            folder.parent.rmdir()


@contextmanager
def scratch_folder(store: Store, options: JobOptions) -> Iterator[Path]:
    """For a run that is no job. No list has it, so each run clears those of any that were killed.

    Its lock lies beside it, is taken before it is made, and is held by whoever removes it.
    """
    temporary = Path(tempfile.gettempdir())
    # It must not leave a folder of state behind, where no job has made one.
    usual = _usable(store.work_dir, temporary) if store.work_dir.parent.is_dir() else temporary
    parent = Path(options.work_dir or usual)
    for path in parent.glob(f"{_SCRATCH}*.lock"):
        with suppress(OSError):
            if (stale := FileLock(path, PRIVATE)).acquire():
                shutil.rmtree(path.with_suffix(""), ignore_errors=True)
                stale.release()
    folder = parent / f"{_SCRATCH}{os.urandom(6).hex()}"
    lock = FileLock(folder.with_suffix(".lock"), PRIVATE)
    try:
        with _explained(folder):
            while not folder.is_dir():
                with suppress(FileNotFoundError):
                    _make_parent(store, folder)
                    lock.wait()
                    folder.mkdir(mode=0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        remove_folder(store, folder)


class OwnFiles(Struct, frozen=True):
    """The catalog's and a job's own files, which may lie in a folder that the job reads.

    They change while they are read, and closing a second descriptor of a SQLite file would release
    this process's locks on it.
    """

    # Each as it is written and with its links resolved; as `shown` spells it, in NFC.
    paths: tuple[str, ...]

    @classmethod
    def of(cls, store: Store, folder: Path) -> Self:
        paths = [store.work_dir, folder]
        if file := _file_of(store):
            paths.append(file)
        names = {shown(address_of(str(one))) for path in paths for one in (path, path.resolve())}
        return cls(tuple(unicodedata.normalize("NFC", name) for name in names))

    def may_lie_under(self, folder: str) -> bool:
        """Whether `include` may hold for a path under the folder."""
        inside = unicodedata.normalize("NFC", folder) + "/"
        return any(path.startswith(inside) or inside.startswith(path) for path in self.paths)

    def include(self, name: str) -> bool:
        name = unicodedata.normalize("NFC", name)
        return name.startswith(self.paths) and any(
            name.startswith(path) and _ENDING.fullmatch(name, len(path)) for path in self.paths
        )


def _file_of(store: Store) -> Path | None:
    return None if "://" in store.location else Path(store.location)


def _usable(parent: Path, otherwise: Path) -> Path:
    """The catalog's folder may be read-only, or its work folder may be another user's alone."""
    existing = next(filter(os.path.exists, (parent, *parent.parents)))
    return parent if os.access(existing, os.W_OK | os.X_OK) else otherwise


def _make_parent(store: Store, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    if folder.parent == store.work_dir:
        _share(store, folder.parent)


def _share(store: Store, path: Path) -> None:
    if (file := _file_of(store)) and not path.is_symlink() and path.stat().st_uid == os.geteuid():
        writers = file.stat().st_mode & 0o222 | 0o200
        copy_permissions(file, path, writers << 1 | writers | (writers >> 1) * path.is_dir())


def _explained(folder: Path) -> AbstractContextManager[None]:
    return wrap_os_errors(f"make the folder {folder} (--work-dir chooses another place)")
