"""`replicate`: the job that makes or updates a mirror."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import ClassVar

from filemend._engine.task import Run, WorkSize
from filemend._fixity.replicate.copying import (
    DIFFERS,
    IS_ARCHIVE,
    IS_DAMAGED,
    Copier,
    CopyingTask,
    Entry,
    write_entries,
)
from filemend._fixity.replicate.destinations import MirrorPlace
from filemend._fixity.replicate.transfers import Manner
from filemend._fixity.writing.restoring import leftovers_in
from filemend._model.errors import ConflictError, InputError, UsageError
from filemend._model.job import REPLICATE
from filemend._model.location import FAILED, UNFETCHED, LocationFilter, Root
from filemend._model.messages import Progress, byte_size, counted
from filemend._model.selection import EVERYTHING, Selection
from filemend._sources.packages.discovery import LoadedPackages
from filemend._sources.storage.addresses import is_remote, shown
from filemend._store.records import Difference, StoredLocation, StoredVolume
from filemend._store.sql.sql_store import SqlStore
from filemend._system.cluster import worker_pool
from filemend._volumes.survey import Survey

# Above this size, it is worth a look whether a file has holes, or was partly written by a run
# that died.
_LARGE = 1 << 20
_CHIEF_TAG_FILES = "bagit.txt", "inventory.json"


class Replicate(CopyingTask, frozen=True):
    kind: ClassVar[str] = REPLICATE
    volume: int
    # As it was when the job began.
    name: str
    address: str
    selection: Selection
    allows_scriptable: bool
    scheduler: str | None = None

    def description(self) -> str:
        return f"Replicate the volume {self.name} to {shown(self.address)}."

    def input_paths(self) -> tuple[str, ...]:
        return (self.address,)

    def check(self, store: SqlStore) -> None:
        """A cluster that cannot be used shows before the mirror is made."""
        with worker_pool(self.scheduler):
            pass

    def cluster(self) -> str | None:
        return self.scheduler

    def stage(self, run: Run[SqlStore]) -> WorkSize:
        if run.options.submit or run.options.limit is not None:
            raise UsageError(
                "`replicate` takes neither --submit nor --limit. --dry-run shows what it would "
                "do, and --where copies less."
            )
        survey = Survey(run.store)
        original = self._original(survey)
        place = MirrorPlace(run.store, survey, original, self.address)
        needs = _Needs(run, self.selection, original, place)
        entries = write_entries(run, needs.entries())
        place.require_room(needs.room)
        run.notes += self._notes(survey, original, place, needs, run.job_id is None)
        mirror = place.mirror
        if run.job_id is not None:
            mirror = place.become_mirror(run.job_id, _roots(run.store, needs.volumes))
            if not place.mirror:
                run.notes.insert(0, f"New volume: {mirror.name}, a mirror of {original.name}.")
        run.staged = {"entries": entries, "bytes": needs.bytes, "mirror": mirror and mirror.id}
        return WorkSize(entries)

    def copier(self, run: Run[SqlStore]) -> Copier:
        manner = Manner(dry_run=run.options.dry_run, allows_scriptable=self.allows_scriptable)
        return Copier(run, manner, self._mirror(run))

    def _original(self, survey: Survey) -> StoredVolume:
        """Mirrors of a mirror follow its original."""
        if not (volume := survey.volumes.get(self.volume)):
            raise ConflictError(f"The volume {self.name} is not loaded. Load its folder first.")
        return survey.volumes.get(volume.mirror_of, volume)

    def _mirror(self, run: Run[SqlStore]) -> StoredVolume:
        survey = Survey(run.store)
        original = self._original(survey)
        if not run.staged["mirror"]:
            return StoredVolume(id=0, name="", address=self.address, mirror_of=original.id)
        mirror = survey.volumes.get(run.staged["mirror"])
        if not mirror or mirror.mirror_of != original.id:
            raise ConflictError(f"{shown(self.address)} is no longer a mirror of {original.name}.")
        return mirror

    def _notes(
        self,
        survey: Survey,
        original: StoredVolume,
        place: MirrorPlace,
        needs: "_Needs",
        is_dry: bool,
    ) -> Iterator[str]:
        name = shown(place.address)
        if original.id != self.volume:
            yield f"{self.name} is a mirror of {original.name}, so {name} follows {original.name}."
        if not (presence := survey.presence(original)).anchor:
            yield f"{original.name} is offline: {presence.reason}. Other copies serve instead."
        if place.is_to_be_private():
            yield f"{name} is kept private, as the folders above {original.name} cannot be seen."
        if is_dry:
            text = f"To copy: {counted(needs.files, 'file')}, {byte_size(needs.bytes)}."
            if needs.files and (room := place.room()):
                needed = byte_size(max(needs.room, 0))
                text += f" That needs {needed} of the {byte_size(room[0])} free."
            yield text
        if needs.waived:
            yield f"Left out {counted(needs.waived, 'difference')} that you have accepted."
        if place.is_on_storage_of(original):
            yield f"{name} is on the same storage as {original.name}, so it is not a second copy."


class _Needs:
    """What a mirror needs of its original, and the room for that."""

    def __init__(
        self, run: Run[SqlStore], selection: Selection, original: StoredVolume, place: MirrorPlace
    ) -> None:
        self._run = run
        self._store = store = run.store
        self._selection = selection.checking_keys()
        self._original = original
        self._place = place
        self._block = (place.room() or (0, 1))[1]
        unmade = StoredVolume(id=0, name="", address=place.address, mirror_of=original.id)
        trees = store.mirrors.trees(place.mirror or unmade)
        self.volumes, self._mirror_volumes = trees[0].volumes, trees[1].volumes
        self._packages = LoadedPackages(_roots(store, self.volumes))
        self._whole_packages: set[str] = set()
        self._folder = self._package = ""
        self._tidied: set[str] = set()
        self.files = self.bytes = self.room = self.waived = 0

    def entries(self) -> Iterator[list[Entry]]:
        """Links come last."""
        if self._selection != EVERYTHING:
            for some in self._differences():
                chosen = (self._package_of(one) for one, _ in self._chosen(some))
                self._whole_packages.update(filter(None, chosen))
        links: list[Entry] = []
        # A failed check of bytes that are outdated anyway is no matter for `repair`.
        superseded: set[int] = set()
        for some in self._differences():
            entries: list[Entry] = []
            for one, size in self._chosen(some):
                assert one.original is not None
                entry = Entry(one.original.number, one.mirrored.number if one.mirrored else 0)
                if one.kind == "waived":
                    self.waived += 1
                elif one.kind == "differs":
                    entries.append(entry._replace(refusal=DIFFERS))
                else:
                    self._require_tag_files(one)
                    self._count(one, size)
                    if one.mirrored and one.mirrored.result in FAILED:
                        superseded.add(entry.outdated)
                    (links if one.original.link else entries).append(entry)
            self._run.watch(Progress(phase="listing files", done=self.files))
            yield entries
        yield links
        yield from self._archives()
        for volume in self._mirror_volumes if self._place.mirror else ():
            for step in self._store.locations.select(
                LocationFilter(None, is_at_risk=True, volume=volume.id)
            ):
                damaged = sorted({one.number for one in step if one.result in FAILED} - superseded)
                yield [Entry(number, number, refusal=IS_DAMAGED) for number in damaged]

    def _differences(self) -> Iterator[list[Difference]]:
        if self._place.mirror:
            yield from self._store.mirrors.differences(self._place.mirror)
            return
        address = self._place.address
        for step in self._locations(self.volumes):
            # A file has a location for each id that it has at a path.
            plain = {(one.path, one.file): one for one in step if one.offset is None}
            yield [
                Difference("behind", self._original.rebased(str(one.path), address), one, None)
                for one in plain.values()
                if one.result != UNFETCHED
            ]

    def _chosen(self, differences: list[Difference]) -> Iterator[tuple[Difference, int]]:
        """Each with its file's size. A package is copied whole, or it would not be valid."""
        positions = sorted({one.original.file for one in differences if one.original})
        sizes = self._store.files.sizes(positions)
        is_all = self._selection == EVERYTHING
        met = (
            ()
            if is_all
            else set(self._store.files.matching(self._selection, positions)["position"])
        )
        for one in differences:
            if (model := one.original) and (
                is_all
                or (model.file in met and self._selection.locations_among([model]))
                or self._package_of(one) in self._whole_packages
            ):
                yield one, sizes.get(model.file) or _size_of(str(model.path))

    def _package_of(self, difference: Difference) -> str | None:
        package = difference.original and self._packages.holding(str(difference.original.path))
        return package.path if package else None

    def _require_tag_files(self, difference: Difference) -> None:
        """Earlier releases cataloged only a package's payload, which alone is no valid package."""
        folder = self._package_of(difference)
        if folder and folder != self._package:
            self._package, paths = folder, [f"{folder}/{name}" for name in _CHIEF_TAG_FILES]
            if any(os.path.lexists(one) and not self._store.locations.at(one) for one in paths):
                raise InputError(
                    f"The catalog lacks the tag files of {shown(folder)}. "
                    f"Run `filemend load {shown(self._original.address)}` first."
                )

    def _count(self, difference: Difference, size: int) -> None:
        model, path = difference.original, difference.path
        assert model is not None
        self.files += 1
        if model.link and not model.link.startswith("/"):
            return
        self.bytes += size
        if is_remote(path):
            return
        folder = path.rpartition("/")[0]
        if folder != self._folder:
            self._folder, self.room = folder, self.room + self._block * (not _size_on_disk(folder))
        if not difference.mirrored and os.path.lexists(path):
            return
        if size > _LARGE:
            size = min(size, _size_on_disk(str(model.path)) or size)
            self.room -= 0 if folder in self._tidied else _size_of_leftovers(folder)
            self._tidied.add(folder)
        self.room += size + -size % self._block

    def _archives(self) -> Iterator[list[Entry]]:
        """One record of each web archive that is no file of the catalog."""
        locations, last = self._store.locations, None
        wholes = ((one, LocationFilter(volume=one.id)) for one in self.volumes)
        holding = [one for one, all in wholes if locations.count(all) > locations.count_plain(all)]
        for step in self._locations(holding):
            records = [one for one in step if one.offset is not None]
            met = self._store.files.matching(self._selection, sorted({one.file for one in records}))
            positions, entries = set(met["position"]), []
            for one in records:
                if one.path != last and one.file in positions:
                    last = one.path
                    if not locations.at(str(last), one.volume_id):
                        entries.append(Entry(one.number, one.number, refusal=IS_ARCHIVE))
            yield entries

    def _locations(self, volumes: list[StoredVolume]) -> Iterator[list[StoredLocation]]:
        filters = (LocationFilter(volume=one.id) for one in volumes)
        return chain.from_iterable(map(self._store.locations.select, filters))


def _size_of(path: str) -> int:
    """The catalog lacks those of a package's payload until it is backfilled."""
    with suppress(OSError):
        return 0 if is_remote(path) else Path(path).stat().st_size
    return 0


def _size_on_disk(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_blocks * 512
    return 0


def _size_of_leftovers(folder: str) -> int:
    with suppress(OSError):
        return sum(_size_on_disk(f"{folder}/{name}") for name in leftovers_in(folder))
    return 0


def _roots(store: SqlStore, volumes: list[StoredVolume]) -> list[Root]:
    ids = {one.id for one in volumes}
    return [root for root in store.volumes.roots() if root.volume in ids]
