"""Where transfers get their bytes, and what their originals are like. It asks the catalog."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from filemend._fixity.replicate.transfers import Likeness, Place, Transfer
from filemend._fixity.writing.bounds import Bounds, OfflineError
from filemend._fixity.writing.copies import Copy
from filemend._fixity.writing.descriptors import FOLDER, LeftAloneError, OpenFolder
from filemend._fixity.writing.restoring import nanoseconds
from filemend._fixity.writing.sources import FileSources, Sources
from filemend._model.location import NO_COPY, is_under
from filemend._model.repair import UNFINISHED
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.local_storage import modified_of
from filemend._sources.storage.registry import storage_of
from filemend._store.records import StoredLocation
from filemend._store.sql.sql_store import SqlStore
from filemend._system.access import Access
from filemend._system.filesystem import PRIVATE

# For so many files the copies are remembered, as their duplicates come later.
_FILES_REMEMBERED = 1000


class _Folder(NamedTuple):
    place: Place
    likeness: Likeness


class TransferSources:
    def __init__(self, store: SqlStore, bounds: Bounds) -> None:
        self._store = store
        self._bounds = bounds
        self._sources = Sources(store, bounds)
        self._of_file = lru_cache(_FILES_REMEMBERED)(self._find_all)
        self._stack = ExitStack()
        self._tops: dict[Path, OpenFolder] = {}
        # By a volume's id and a path. None for one that is out of reach.
        self._folders: dict[tuple[int, str], _Folder | None] = {}
        self._other_of = lru_cache(_FILES_REMEMBERED)(self._find_other)
        self._has_record = lru_cache(_FILES_REMEMBERED)(self._find_record)
        # The numbers of the locations that this run gives other bytes.
        self._outdated: set[int] = set()
        # Also those whose checks are not committed yet.
        self._found_bad: set[int] = set()
        self._bad_copies: dict[int, tuple[StoredLocation, str | None]] = {}

    @contextmanager
    def looking(self) -> Iterator[None]:
        """Within it, each folder is looked at once."""
        self._tops, self._folders = {}, {}
        with ExitStack() as self._stack:
            yield

    def choose(self, transfer: Transfer) -> None:
        """Gives it its likeliest copy, if one is within reach."""
        model = transfer.model
        if transfer.outdated:
            self._outdated.add(transfer.outdated[0].number)
        source = model if self._is_within_reach(model) else self._other_than(model)
        folder = self._folder_of(source) if source else None
        transfer.source, transfer.source_folder = source, folder.place if folder else None
        if source is not model or model.link or not folder:
            transfer.likeness = self._likeness_of(model)

    def has_record(self, transfer: Transfer) -> bool:
        return self._has_record(transfer.model.file)

    def use_any(self, transfer: Transfer, action: Callable[[Copy], None]) -> None:
        """Tries them all, or raises NoGoodCopyError."""
        transfer.likeness = self._likeness_of(transfer.model)
        transfer.source, _ = self._of_file(transfer.model.file).use(transfer.model, action)

    def take_bad_copies(self) -> Mapping[int, tuple[StoredLocation, str | None]]:
        """Those that did not have their file's bytes, each with its modification time."""
        found, self._bad_copies = self._bad_copies, {}
        return found

    def folder_likeness(self, file: StoredLocation, path: str) -> Likeness | None:
        """What a folder above the file has now, or else had."""
        if is_remote(str(file.path)):
            return None
        layout = self._store.volumes.layout()
        volume = layout.by_id[file.volume_id]
        while volume.within and not is_under(path, volume.address):
            volume = layout.by_id[volume.within]
        inside = StoredLocation(path=f"{path}/", volume_id=volume.id, epoch=volume.epoch)
        if folder := self._folder_of(inside):
            return folder.likeness
        known = self._store.folders.access_above(volume, f"{path}/").get(path)
        return Likeness(Access(known.mode, known.uid, known.gid), None) if known else None

    def _likeness_of(self, model: StoredLocation) -> Likeness:
        """What the original has now, or else had. No other copy tells who may use it."""
        access = Access(PRIVATE if model.mode is None else model.mode, model.uid, model.gid)
        if folder := self._folder_of(model):
            with suppress(OSError):
                access = Access.of(folder.place.real / str(model.path).rpartition("/")[2])
        if model.link:
            access = access.private()
        return Likeness(access, nanoseconds(model.modified))

    def _other_than(self, model: StoredLocation) -> StoredLocation | None:
        other = self._other_of(model.file)
        if other and not self._is_within_reach(other):
            self._other_of.cache_clear()
            return self._other_of(model.file)
        return other

    def _find_other(self, file: int) -> StoredLocation | None:
        return next(filter(self._is_within_reach, self._held(file)), None)

    def _find_record(self, file: int) -> bool:
        return any(one.offset is not None for one in self._held(file))

    def _held(self, file: int) -> Sequence[StoredLocation]:
        return self._store.locations.of_files([file]).get(file, ())

    def _is_within_reach(self, one: StoredLocation) -> bool:
        is_bad = one.result in NO_COPY or one.number in self._found_bad
        if one.path is None or one.offset is not None or is_bad:
            return False
        try:
            if is_remote(one.path):
                self._bounds.admit(one)
            elif folder := self._folder_of(one):
                path = f"{folder.place.real}/{one.path.rpartition('/')[2]}"
                self._bounds.require_foreign(os.path.realpath(path) if one.link else path)
            else:
                return False
        except (LeftAloneError, OfflineError):
            return False
        return True

    def _folder_of(self, inside: StoredLocation) -> _Folder | None:
        """None for an object too."""
        path = str(inside.path).rpartition("/")[0]
        if (key := (inside.volume_id, path)) not in self._folders:
            self._folders[key] = None
            if not is_remote(path):
                with suppress(OSError, LeftAloneError, OfflineError):
                    # Any name will do that is no link.
                    self._folders[key] = self._look_at(replace(inside, path=f"{path}/{UNFINISHED}"))
        return self._folders[key]

    def _look_at(self, inside: StoredLocation) -> _Folder:
        top, real = self._bounds.located(inside)
        if top.path not in self._tops:
            self._tops[top.path] = self._stack.enter_context(top.entered())
        with self._tops[top.path].opened(real.parent, FOLDER) as descriptor:
            likeness = Likeness(Access.of(descriptor), os.fstat(descriptor).st_mtime_ns)
        return _Folder(Place(top, real.parent), likeness)

    def _find_all(self, position: int) -> FileSources:
        if not (files := self._store.files.at([position]).records()):
            raise LeftAloneError("its file was merged or deleted meanwhile; run the command again")
        held = self._sources.locations_of([position])
        return FileSources(self._sources, files[0], held, self._note_reading)

    def _note_reading(
        self, source: StoredLocation, is_right: bool, status: os.stat_result | None
    ) -> None:
        is_known = source.result in NO_COPY or source.number in self._outdated
        if not (is_right or is_known) and source.offset is None:
            path = str(source.path)
            modified = modified_of(status) if status else storage_of(path).status(path).modified
            self._bad_copies[source.number] = source, modified
            self._found_bad.add(source.number)
