"""Which volumes an audit covers, which of them are online, and the areas that it reads in those."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from filemend._engine.work_folders import OwnFiles
from filemend._fixity.audit.area import Area, Folders, Holding, path_at
from filemend._fixity.audit.folder_checks import VolumeTest
from filemend._model.errors import InputError, UsageError
from filemend._model.location import LocationFilter, Root, is_under, normal_form, rebased
from filemend._model.messages import printable
from filemend._rules.location_urls import path_of
from filemend._rules.urls import windows_url
from filemend._sources.storage.addresses import address_of, find_sources, is_remote, outermost
from filemend._store.records import StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._volumes.survey import Survey, is_mostly_there


class Offline(NamedTuple):
    """A volume, or a folder of one, of which nothing can be known now."""

    volume: StoredVolume
    path: str
    reason: str
    is_excused: bool = False
    advice: str | None = None


class _Part(NamedTuple):
    """What a source asks for in one volume. Without an address, that is the whole of it."""

    volume: StoredVolume
    address: str | None = None
    source: str | None = None


class Scope:
    def __init__(
        self,
        store: SqlStore,
        sources: Sequence[str],
        moved_roots: Mapping[str, str],
        exclude: tuple[str, ...],
        own_files: OwnFiles,
        *,
        is_accepting: bool,
    ) -> None:
        """`moved_roots` is as `--root` gives it. Nothing is covered until `settle`."""
        if not all(moved_roots) or not all(moved_roots.values()):
            raise UsageError("--root takes OLD=NEW, as in /mnt/old=/srv/new.")
        self._store = store
        self._survey = Survey(store)
        self._no_volume = store.volumes.layout().by_id[0]
        if not (sources or self._survey.volumes):
            raise UsageError("No folder has been loaded. Name the folders or files to audit.")
        self._moved = {_old_folder(old): _folder(new) for old, new in moved_roots.items()}
        self._exclude = exclude
        self._own_files = own_files
        self._named: list[StoredVolume] = []
        self._addresses: list[str] = []
        self._find(sources, is_accepting)
        self._whole: dict[int, Area] = {}
        self._mounts: dict[int, set[str]] = {}
        # The paths that are asked for, by the ids of their volumes, online or not.
        self._wanted: dict[int, list[str]] = {}
        self._offline: set[int] = set()
        # Whether every link is followed out of the loaded folders, as in a path that is named.
        self.follows_links = bool(self._addresses)
        self.is_everything = not sources
        # By their numbers: those that it covers, and any that it has looked into since.
        self.areas: list[Area] = []
        self.covered: list[Area] = []
        # What it would cover if the volumes were online: each whole, or under a path.
        self.unseen: list[tuple[StoredVolume, str | None]] = []
        # Those that have not been reported yet.
        self.offline: list[Offline] = []

    @property
    def sources(self) -> list[str]:
        volumes = self._survey.volumes.values() if self.is_everything else self._named
        return outermost([*(one.address or "/" for one in volumes), *self._addresses])

    def settle(self, *, may_write: bool) -> None:
        """Recognises the volumes. With `may_write`, the catalog learns what that shows."""
        parts = self._parts()
        if may_write and self._split_off_mounts(parts):
            parts = self._parts()
        for volume, address, _ in parts:
            path = path_at(address or volume.address).rstrip("/")
            self._wanted.setdefault(volume.id, []).append(path)
        for volume, address, source in parts:
            if volume.id and not self._survey.presence(volume).anchor:
                self._note_offline(volume)
                self.unseen.append((volume, address and path_at(address).rstrip("/")))
            elif address is None:
                self.covered.append(self._area_of_whole(volume))
            else:
                self.covered.append(self._area(volume, address, source or address))
        # Who names only what is on a shelf has meant to check it.
        if not (self.is_everything or self.covered):
            self.offline = [one._replace(is_excused=False) for one in self.offline]
        for area in self.covered:
            if may_write and area.volume.id:
                self._survey.learn(area.volume)
            self._note_hidden(area)

    def paths_asked_for(self, volume: StoredVolume) -> list[str]:
        return self._wanted.get(volume.id, [])

    def is_online(self, area: Area) -> bool:
        """Looks again. Ask after a reading, to learn whether it counts."""
        volume = area.volume
        if not volume.id or volume.id in self._offline:
            return not volume.id
        if not self._survey.is_still_online(volume):
            self._note_offline(volume)
            return False
        changed = self._mounts[volume.id].symmetric_difference(self._survey.strange_mounts(volume))
        for point in sorted(changed):
            if self._lists(volume, point):
                self._note_offline(volume, f"what is mounted on {printable(point)} has changed")
        return volume.id not in self._offline

    def has_gone(self, area: Area) -> bool:
        """Whether its volume is known to be offline, without a look."""
        return area.volume.id in self._offline

    def test_for(self, area: Area) -> VolumeTest | None:
        if not area.volume.id:
            return VolumeTest(None, None, (area.path,)) if os.path.lexists(area.path) else None
        if not (anchor := self._survey.presence(area.volume).anchor):
            return None
        return VolumeTest(anchor.address, anchor.identity.marks.get("uuid"), anchor.witnesses)

    def covers(self, area: Area, path: str) -> bool:
        """Whether a path in some area is in one of those that are audited."""
        return any(one.covers(path) for one in self._covered_by_volume.get(area.volume.id, ()))

    def loaded_areas(self) -> list[Area]:
        """The whole of each local volume that is online, in the audit or not."""
        volumes = [one for one in self._survey.volumes.values() if not is_remote(one.address)]
        return [self._area_of_whole(one) for one in volumes if self._is_recognised(one)]

    def area_of(self, location: StoredLocation) -> Area | None:
        """Where to look for it in its own place. None unless that place is known to be there."""
        path, volume = str(location.path), self._survey.volumes.get(location.volume_id)
        areas = self._covered_by_volume.get(volume.id if volume else 0, [])
        if volume and self._is_recognised(volume):
            areas = [*areas, self._area_of_whole(volume)]
        found = (one for one in areas if one.covers(path) and not self.has_gone(one))
        return None if Folders(self._moved).hold(path) else next(found, None)

    def area_beyond(self, location: StoredLocation) -> Area | None:
        """For a location that is in no loaded volume."""
        return None if location.volume_id in self._survey.volumes else self._beyond

    def stays_inside(self, area: Area, path: str) -> bool:
        """Whether the path is still within a source or a loaded folder once links are resolved."""
        real = os.path.realpath(path)
        return is_under(real, os.path.realpath(area.path or "/")) or self._real_tops.hold(real)

    def strange_mount_at(self, area: Area, path: str) -> str | None:
        """The file system that the path lies on, if that is within its volume and has none."""
        points = self._mounts.get(area.volume.id, ())
        return max((one for one in points if is_under(path, one)), key=len, default=None)

    def claim(self, point: str) -> StoredVolume:
        return self._survey.claim(point)[0].volume

    def count_outside(self, limit: int) -> int:
        """The locations with a path that are in no loaded volume."""
        others = self._store.volumes.layout().by_id.keys() - self._survey.volumes.keys()
        return min(sum(self._store.volumes.count_paths(id, limit) for id in others), limit)

    # From sources to parts of volumes

    def _find(self, sources: Sequence[str], is_accepting: bool) -> None:
        """A path may be gone if its volume is offline, or to accept that its files are."""
        for source in sources:
            if volume := self._survey.meant_by(source):
                self._named.append(volume)
                continue
            try:
                self._addresses += find_sources([source])
            except InputError:
                path = _folder(source)
                holder = self._survey.holder(path)
                is_offline = not holder.anchor if holder else bool(self._survey.below(path))
                is_listed = self._store.locations.count(LocationFilter(path), limit=1)
                if not (source and (is_offline or (is_listed and is_accepting))):
                    raise
                self._addresses.append(address_of(source))

    def _parts(self) -> list[_Part]:
        """None lies in another."""
        volumes, named = self._survey.volumes, {one.id for one in self._named}
        whole = {
            one.id: _Part(one)
            for one in volumes.values()
            if self.is_everything or any(outer.id in named for outer in self._with_outer(one))
        }
        parts = []
        for address in outermost(self._addresses):
            path = path_at(address).rstrip("/")
            holder = self._survey.holder(path)
            own = holder.volume if holder else self._no_volume
            parts.append(_Part(own, address))
            for rival in self._store.volumes.layout().holders(path) if holder else ():
                is_rival = rival.id in volumes and rival.id != own.id
                if is_rival and is_under(rival.address, own.address) and self._lists(rival, path):
                    parts.append(_Part(rival, address))
            parts += (_Part(one, one.address, address) for one in self._survey.below(path))
        distinct = {(one.volume.id, one.address): one for one in parts}.values()
        return [*whole.values(), *(one for one in distinct if one.volume.id not in whole)]

    def _split_off_mounts(self, parts: list[_Part]) -> bool:
        """A mount with a volume's files on it was loaded before the catalog knew of volumes."""
        has_split = False
        for volume in {part.volume.id: part.volume for part in parts if part.volume.id}.values():
            is_online = self._survey.presence(volume).anchor
            for point in self._survey.strange_mounts(volume) if is_online else ():
                if self._lists(volume, point) and is_mostly_there(self._store, volume, point):
                    with self._store.writing():
                        known = set(self._survey.volumes)
                        claimed = (one.volume for one in self._survey.claim(point))
                        self._store.volumes.remember_mounts(
                            volume.id, {one.id for one in claimed} - known
                        )
                    has_split = True
        return has_split

    def _with_outer(self, volume: StoredVolume) -> Iterator[StoredVolume]:
        """The volume, and those that it lies within."""
        volumes = self._store.volumes.layout().by_id if volume.within else {}
        yield volume
        while volume.within:
            yield (volume := volumes[volume.within])

    # Areas

    def _area_of_whole(self, volume: StoredVolume) -> Area:
        """New files are looked for only in the folders that were loaded."""
        if volume.id not in self._whole:
            self._whole[volume.id] = area = self._area(volume, volume.address, volume.address)
            roots = [root.path for root in self._roots_of(volume)]
            above = [path for path in roots if is_under(volume.address, path)]
            area.source = min(above, key=len, default=volume.address)
            tops = [volume.address] if above else outermost(filter(area.covers, roots))
            area.searched = Folders(path.rstrip("/") for path in tops)
        return self._whole[volume.id]

    def _area(self, volume: StoredVolume, address: str, source: str) -> Area:
        path = path_at(address).rstrip("/")
        area = self._new_area(volume, path, address, path_at(source))
        area.searched = Folders([path])
        if volume.id and volume.id not in self._mounts:
            self._mounts[volume.id] = set(self._survey.strange_mounts(volume))
        hidden = (
            point
            for point in self._mounts.get(volume.id, ())
            if (is_under(point, path) or is_under(path, point))
            and not is_mostly_there(self._store, volume, point)
        )
        inner = (one.address for one in self._survey.below(path))
        area.holes = Folders(sorted({*hidden, *inner, *self._sources_within(path)}))
        listers = [volume, *self._unloaded(path, is_loose=not volume.id)]
        area.holdings = [Holding(one, path, path, Folders(self._moved)) for one in listers]
        for root in self._roots_of(volume):
            area.add_root(root)
        for old, new in self._moved.items():
            if is_under(path, new):
                self._add_moved(area, old, rebased(path, new, old), path)
            elif area.covers(new):
                self._add_moved(area, old, old, new)
        return area

    def _new_area(self, volume: StoredVolume, path: str, address: str, source: str) -> Area:
        rules = self._exclude, self._own_files
        self.areas.append(Area(len(self.areas), volume, path, address, source, *rules))
        return self.areas[-1]

    def _add_moved(self, area: Area, old: str, listed: str, path: str) -> None:
        """Of the volumes that take turns at one address, it means the one that was there last."""
        layout, loaded = self._store.volumes.layout(), self._survey.volumes
        holder = [one for one in layout.holders(listed) if one.id in loaded][:1]
        inner = {normal_form(one.address): one for one in reversed(self._survey.below(listed))}
        deeper = Folders(one for one in self._moved if one != old and is_under(one, old))
        volumes = [*holder, *inner.values()]
        for volume in [*volumes, *self._unloaded(listed, is_loose=not holder, with_loose=True)]:
            area.holdings.append(Holding(volume, listed, path, deeper))
        for root in (root for volume in volumes for root in self._roots_of(volume)):
            if is_under(root.path, old):
                area.add_root(replace(root, path=rebased(root.path, old, self._moved[old])))

    def _unloaded(
        self, path: str, *, is_loose: bool, with_loose: bool = False
    ) -> list[StoredVolume]:
        """What else lists locations there. A volume whose load was undone may have kept some."""
        layout = self._store.volumes.layout()
        others = [*layout.holders(path), *layout.below(path)] if is_loose else []
        others += [self._no_volume] if with_loose or not is_loose else []
        unloaded = (one for one in others if one.id not in self._survey.volumes)
        return [one for one in unloaded if self._lists(one, path)]

    def _roots_of(self, volume: StoredVolume) -> list[Root]:
        """With those of the volumes that it lies within. Its own come last."""
        volumes = reversed(list(self._with_outer(volume)))
        return [root for one in volumes for root in self._roots.get(one.id, ())]

    def _sources_within(self, path: str) -> list[str]:
        """No walk comes by one that lies behind a link, so it is an area of its own."""
        return [one for one in self._linked_sources if one != path and is_under(one, path)]

    @cached_property
    def _linked_sources(self) -> list[str]:
        tops = [one for one in outermost(self._addresses) if not is_remote(one)]
        return [one for one in tops if os.path.realpath(one) != one]

    @cached_property
    def _roots(self) -> dict[int, list[Root]]:
        roots: dict[int, list[Root]] = {}
        for root in self._store.volumes.roots():
            roots.setdefault(root.volume, []).append(root)
        return roots

    @cached_property
    def _covered_by_volume(self) -> dict[int, list[Area]]:
        areas: dict[int, list[Area]] = {}
        for area in self.covered:
            areas.setdefault(area.volume.id, []).append(area)
        return areas

    @cached_property
    def _beyond(self) -> Area:
        return self._new_area(self._no_volume, "", "", "")

    @cached_property
    def _real_tops(self) -> Folders:
        roots = (root.path for some in self._roots.values() for root in some)
        tops = [*self.sources, *roots]
        return Folders(os.path.realpath(one) for one in tops if not is_remote(one))

    # What is offline

    def _is_recognised(self, volume: StoredVolume) -> bool:
        return volume.id not in self._offline and self._survey.presence(volume).anchor is not None

    def _note_offline(self, volume: StoredVolume, reason: str | None = None) -> None:
        """One that lies within a removable volume goes where that goes."""
        if volume.id in self._wanted and volume.id not in self._offline:
            own, *outer = self._with_outer(volume)
            is_excused = own.is_removable or any(
                one.is_removable and not self._survey.presence(one).anchor for one in outer
            )
            found = self._survey.presence(volume)
            reason = reason or str(found.reason)
            self.offline.append(
                Offline(volume, volume.address or "/", reason, is_excused, found.advice)
            )
        self._offline.add(volume.id)

    def _note_hidden(self, area: Area) -> None:
        sources = self._sources_within(area.path)
        for hole in outermost(one for one in area.holes.paths if one not in sources):
            if area.volume.id and self._lists(area.volume, hole) and not area.is_excluded(hole):
                reason = "another file system or volume hides its files in this folder"
                if (hidden := Offline(area.volume, hole, reason)) not in self.offline:
                    self.offline.append(hidden)

    def _lists(self, volume: StoredVolume, path: str) -> bool:
        where = LocationFilter(path, volume=volume.id)
        return bool(self._store.locations.count(where, limit=1))


def _folder(source: str) -> str:
    return path_at(address_of(source)).rstrip("/")


def _old_folder(root: str) -> str:
    """In normal form. It may be on a drive or a share of Windows, where a listing was made."""
    url = windows_url(os.fsencode(root))
    return normal_form((url and path_of(url.url)) or _folder(root))
