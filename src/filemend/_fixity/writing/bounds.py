"""Where copies may be read and written: in volumes that are online, and in folders that are named.

A path is resolved once, and judged. The folder that holds it is then opened and recognised, and
the path is reached from that descriptor.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from filemend._engine.work_folders import OwnFiles
from filemend._fixity.writing.descriptors import PASSING_THROUGH, LeftAloneError, OpenFolder, opened
from filemend._model.folder_map import FolderMap
from filemend._model.location import LocationFilter, is_under
from filemend._model.messages import printable
from filemend._sources.storage.addresses import is_remote
from filemend._sources.storage.local_storage import modified_of
from filemend._store.records import StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.mounts import identity_of, mount_points_in
from filemend._volumes.recognition import Anchor, is_there
from filemend._volumes.survey import Survey

_OUTSIDE = "outside the folders that were loaded or named"
_GONE = "its disk has been taken away or changed meanwhile"
_COVERED = "a file system that was never loaded is mounted on this folder of it"


class OfflineError(Exception):
    """A volume, or the part of it at `address`, is not there. The message is a clause."""

    def __init__(self, volume: StoredVolume, reason: str, address: str | None = None) -> None:
        super().__init__(reason)
        self.volume = volume
        self.address = address or volume.address or "/"


class Top(Struct, frozen=True):
    """A folder that has been recognised. In another process, its anchor alone speaks for it."""

    # Without links.
    path: Path
    anchor: Anchor
    # Raises unless it is still there.
    require: Callable[[], None]

    def __reduce__(self) -> tuple[Any, ...]:
        return Top, (self.path, self.anchor, partial(_require_here, self.path, self.anchor))

    @contextmanager
    def entered(self) -> Iterator[OpenFolder]:
        """An error within the block becomes that of `require` if the folder has gone meanwhile."""
        with ExitStack() as stack:
            try:
                descriptor = stack.enter_context(opened(self.path, PASSING_THROUGH))
                in_place = partial(_require_at, self.path, descriptor, self.require)
                in_place()
                yield OpenFolder(self.path, descriptor, in_place)
            except Exception:
                self.require()
                raise


class Bounds:
    def __init__(self, store: SqlStore, survey: Survey, named: Sequence[str]) -> None:
        self._store = store
        self._survey = survey
        self._own_files = OwnFiles.of(store, store.work_dir)
        self._volumes = store.volumes.layout().by_id
        # By their addresses without links.
        self._at: dict[Path, list[StoredVolume]] = {}
        for volume in survey.volumes.values():
            if not is_remote(volume.address):
                self._at.setdefault(_real(volume.address), []).append(volume)
        self._tops = FolderMap({str(top).rstrip("/"): top for top in self._at})
        # To name a path in a volume is no permission to follow a link out of that.
        addresses = [one.address for one in survey.volumes.values()]
        self._named = [path for path in named if not any(map(partial(is_under, path), addresses))]
        self._named_real = {_real(path) for path in self._named if not is_remote(path)}
        self._loose = dict(_anchors(self._named_real))
        self._has_known_files: dict[str, bool] = {}
        # By a volume's id: the empty disk that stands for it, and what is mounted within it.
        self._replaced: dict[int, Anchor] = {}
        self._strange: dict[int, list[str]] = {}
        self._lost: set[int] = set()

    def replace_disk(self, volume: StoredVolume, anchor: Anchor) -> None:
        """Takes what is at its address for the volume, although that has none of its files."""
        self._replaced[volume.id] = anchor

    def require_online(self, volume: StoredVolume, path: str = "") -> None:
        """Goes by what was last seen, and so costs next to nothing."""
        if volume.id in self._lost:
            raise OfflineError(volume, _GONE)
        presence = self._survey.presence(volume)
        if not (presence.anchor or volume.id in self._replaced):
            raise OfflineError(volume, str(presence.reason))
        if volume.id not in self._strange:
            self._strange[volume.id] = self._survey.strange_mounts(volume)
        for point in self._strange[volume.id]:
            if is_under(path, point):
                raise OfflineError(volume, _COVERED, point)

    def admit(self, location: StoredLocation) -> None:
        """By its volume and its spelling, which is all that an object has."""
        path, volume = str(location.path), self._survey.volumes.get(location.volume_id)
        is_named = any(is_under(path, one) for one in self._named)
        if not (volume or is_named) or (is_remote(path) and ".." in path.split("/")):
            raise LeftAloneError(f"it lies {_OUTSIDE}")
        if volume and volume.epoch != location.epoch:
            raise OfflineError(volume, _GONE)
        if volume:
            self.require_online(volume, path)
        elif (former := self._volumes.get(location.volume_id)) and former.id:
            self.require_online(former, path)

    @contextmanager
    def entered(
        self, location: StoredLocation, *, to_write: bool = False
    ) -> Iterator[tuple[OpenFolder, Path]]:
        """As `located`, with the folder open."""
        top, real = self.located(location, to_write=to_write)
        with top.entered() as folder:
            yield folder, real

    def located(self, location: StoredLocation, *, to_write: bool = False) -> tuple[Top, Path]:
        """The recognised folder that holds a local path, and the path without links."""
        self.admit(location)
        own, real = self._survey.volumes.get(location.volume_id), _real(str(location.path))
        self.require_foreign(str(real))
        top = self._tops.deepest(str(real.parent).rstrip("/")) if real.name else None
        volume = top and self._volume_at(top, own)
        if own and volume != own:
            self._require_unchanged(own)
        if to_write and volume and volume != own:
            raise LeftAloneError(f"its path leads into another volume, {volume.name}")
        if top and volume:
            self.require_online(volume)
            anchor = self._replaced.get(volume.id) or self._survey.presence(volume).anchor
            assert anchor is not None
            return Top(top, anchor, partial(self._require_unchanged, volume)), real
        if own and to_write:
            raise LeftAloneError("a link leads it out of its volume")
        anchor = self._loose[top := self._loose_top(real)]
        return Top(top, anchor, partial(_require_held, anchor)), real

    def require_foreign(self, real: str) -> None:
        if self._own_files.include(printable(real)):
            raise LeftAloneError("it is a file of the catalog itself")

    def require_mounted(self, location: StoredLocation, existing: Path) -> None:
        """For a lost path in no volume, where only the folder's contents can tell.

        `existing` is the nearest folder above it that is there.
        """
        path = str(location.path)
        named = (one for one in self._named if is_under(path.rpartition("/")[0], one))
        for folder in named:
            if not self._holds_known_files(folder):
                raise LeftAloneError(
                    f"{folder} has none of its files; mount its disk, or give --into-empty"
                )
        added = self._store.locations.added_at(location)
        # Removing the file from that folder would have changed the folder's time.
        if (modified_of(existing.stat()) or "") < added and not any(existing.iterdir()):
            raise LeftAloneError(f"{existing} is empty; mount its disk, or give --into-empty")

    def _holds_known_files(self, folder: str) -> bool:
        if folder not in self._has_known_files:
            steps = self._store.locations.select(LocationFilter(folder))
            found = [any(is_there(str(one.path)) for one in step) for step in steps]
            self._has_known_files[folder] = any(found)
        return self._has_known_files[folder]

    def _volume_at(self, top: Path, own: StoredVolume | None) -> StoredVolume:
        there = self._at[top]
        online = (one for one in there if self._survey.presence(one).anchor)
        return own if own and own in there else next(online, there[0])

    def _loose_top(self, real: Path) -> Path:
        named = next((one for one in (real, *real.parents) if one in self._named_real), None)
        if named is None:
            raise LeftAloneError(f"a link leads it {_OUTSIDE}")
        folder = real.parent if named == real else named
        if folder not in self._loose:
            raise LeftAloneError(f"{folder} is not there; is its disk mounted?")
        return next(one for one in real.parents if one in self._loose)

    def _require_unchanged(self, volume: StoredVolume) -> None:
        """Looks again. A disk that has gone does not come back within one run."""
        self.require_online(volume)
        if anchor := self._replaced.get(volume.id):
            is_there_still = anchor.holds()
        else:
            # A faithful copy would pass for a volume whose identity is not yet known.
            before = self._survey.presence(volume).anchor
            after = self._survey.is_still_online(volume) and self._survey.presence(volume).anchor
            is_there_still = bool(before and after and before.identity == after.identity)
        now = self._store.volumes.layout().by_id[volume.id]
        if not is_there_still or (now.epoch, now.retired) != (volume.epoch, volume.retired):
            self._lost.add(volume.id)
            raise OfflineError(volume, _GONE)


def _anchors(named: set[Path]) -> Iterator[tuple[Path, Anchor]]:
    """For the named folders, the file systems within them, and the folders of named files."""
    folders = {str(one) for one in named if one.is_dir()}
    parents = {str(one.parent) for one in named if not one.is_dir()}
    for folder in {*folders, *parents, *(at for one in folders for at in mount_points_in(one))}:
        with suppress(OSError):
            yield Path(folder), Anchor(folder, identity_of(folder))


def _require_held(anchor: Anchor) -> None:
    if not anchor.holds():
        raise LeftAloneError(_GONE)


def _require_here(top: Path, anchor: Anchor) -> None:
    if _real(anchor.address) != top or not anchor.holds():
        raise LeftAloneError(f"it lacks the volume at {anchor.address}")


def _require_at(top: Path, descriptor: int, require: Callable[[], None]) -> None:
    """What `require` recognises by its path must be what is open."""
    require()
    if not os.path.samestat(top.stat(), os.fstat(descriptor)):
        raise LeftAloneError(_GONE)


def _real(path: str) -> Path:
    """Mostly there is no link, which the system sees in one walk. `realpath` takes one a folder."""
    with suppress(OSError), opened(path.rpartition("/")[0], PASSING_THROUGH) as folder:
        spelled = os.readlink(f"/proc/self/fd/{folder}")  # noqa: PTH115 - text is compared
        plain = Path(path)
        if spelled == path.rpartition("/")[0] and plain.name != ".." and not plain.is_symlink():
            return plain
    return Path(os.path.realpath(path or "/"))
