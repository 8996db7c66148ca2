"""The rows of a load's folders and bucket prefixes: one for each file that is new or differs."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, filterfalse, groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from filemend._engine.task import Run
from filemend._engine.work_folders import OwnFiles
from filemend._formats.chunks import Row, Unusable
from filemend._model import outcomes
from filemend._model.digests import OPTIONAL_ALGORITHMS
from filemend._model.file import File
from filemend._model.folder_map import FolderMap
from filemend._model.location import PLAIN_FOLDER, LocationFilter, Root, folders_above, is_under
from filemend._model.messages import Notice, Progress, counted, printable
from filemend._model.observation import Observation
from filemend._rules.exclusions import is_excluded, patterns_within
from filemend._rules.file_times import is_same_time
from filemend._rules.location_rules import locations_of
from filemend._rules.object_urls import is_object_url
from filemend._rules.observation_rules import clash, identifies
from filemend._sources.damage import Damage, Skipped
from filemend._sources.hashing import with_usual
from filemend._sources.packages.discovery import Packages, root_at, with_packages
from filemend._sources.packages.names import is_container_name
from filemend._sources.packages.package import Fault, Package
from filemend._sources.packages.trees import StoredTree, tree_at
from filemend._sources.scan.scanning import scan_files
from filemend._sources.storage.addresses import (
    FolderEntry,
    ReadOptions,
    SourceFile,
    find_sources,
    shown,
    walk,
)
from filemend._sources.storage.local_storage import spelled_on_disk
from filemend._store.sql.sql_store import SqlStore
from filemend._tasks.load.bucket_rows import BucketReader
from filemend._tasks.load.container_rows import container_rows, likely_containers
from filemend._tasks.load.declared_rows import declared_at
from filemend._tasks.load.sidecar_rows import Sidecars
from filemend._tasks.load.suspect_rows import SuspectRows
from filemend._tasks.rows.claimed_volumes import ClaimedVolumes, folder_of
from filemend._tasks.rows.spool_rows import SpoolRecord
from filemend._tasks.rows.unhashed_objects import files_at

_DECLARED_AT_A_TIME = 10_000
_COMPARED_AT_A_TIME = 2000

_Found = Observation | Skipped | Damage
_Value = Observation | Unusable
# Some values, and the path of the root that they are from.
_Values = tuple[str, list[_Value]]


class FolderOptions(Struct, frozen=True, kw_only=True):
    """As `Load` has them."""

    exclude: tuple[str, ...]
    digests: tuple[str, ...]
    pronom: bool
    as_folder: bool
    scheduler: str | None


class FolderReader:
    def __init__(
        self, run: Run[SqlStore], inputs: Mapping[int, str], options: FolderOptions
    ) -> None:
        """`inputs` has addresses by their numbers among the job's. Their volumes are claimed."""
        self._run = run
        self._store = run.store
        self._options = options
        self._numbers = set(inputs)
        self._inputs: dict[str, list[int]] = {}
        for number, address in inputs.items():
            self._inputs.setdefault(address, []).append(number)
        find_sources(self._inputs)
        self._folders = {address: folder_of(address) for address in self._inputs}
        self._volumes = ClaimedVolumes(run, list(dict.fromkeys(self._folders.values())))
        self._buckets = BucketReader(run, self._volumes)
        self._trees = {
            one: StoredTree(one, self._buckets.objects(one))
            if is_object_url(one)
            else tree_at(one, from_medium=False)
            for one in self._inputs
        }
        self._roots = {root.path: root for root in self._new_roots()}
        self._shown_roots = FolderMap({shown(path).rstrip("/"): path for path in self._roots})
        self._root_of = lru_cache(maxsize=4096)(self._find_root)
        self._is_known = lru_cache(maxsize=None)(self._store.locations.any_in)
        self._has_folder = lru_cache(maxsize=4096)(self._find_folder)
        self._is_own = OwnFiles.of(run.store, run.folder).include
        self._lines: Counter[str] = Counter()
        self._unchanged: Counter[str] = Counter()
        self._filled: set[str] = set()
        self._sidecars = Sidecars()
        self._suspects = SuspectRows(run, self._local_folders())
        # The files that are named as containers are, by the paths of their roots.
        self._containers: dict[str, list[SourceFile]] = {}

    def reads_all(self) -> bool:
        """Whether every row comes from a file's bytes, and none from a manifest or a bucket."""
        return all(
            one.kind == PLAIN_FOLDER and not is_object_url(one.path) for one in self._roots.values()
        )

    def is_input(self, number: int) -> bool:
        return number in self._numbers

    def rows(self) -> Generator[tuple[int, list[Row]]]:
        """A few at a time, with the number of their input."""
        with self._suspects, closing(self._values()) as batches:
            for path, values in batches:
                first = self._lines[path] + 1
                self._lines[path] += len(values)
                if values and path not in self._filled:
                    self._filled.update(one or "/" for one in (path, *folders_above(path)))
                rows = [Row(line, value, b"") for line, value in enumerate(values, first)]
                yield self._inputs[path][0], rows

    def filled_inputs(self) -> set[int]:
        """Those in which there was anything, also if another input has given its rows."""
        return {one for path, some in self._inputs.items() if path in self._filled for one in some}

    def finish(self) -> None:
        """Remembers the roots. Raises InputError if a volume has gone since it was claimed."""
        roots, volumes = [], []
        for path, root in self._roots.items():
            is_left_out = partial(is_excluded, top=path, patterns=root.exclude)
            online = self._volumes.online_in(self._folders[path], is_left_out)
            # A package without a payload still has its own files to check.
            is_read = path in self._filled or root.kind != PLAIN_FOLDER
            if is_read or self._volumes.was_loaded(online[0]):
                roots.append(replace(with_packages(root, self._trees[path]), volume=online[0].id))
                volumes += online
        self._volumes.require_online(self._volumes.tests)
        self._volumes.remember(roots, volumes)
        self._volumes.report(volumes)
        if moved := self._suspects.moved:
            self._run.notes.append(
                f"{counted(moved, 'file')} may have moved, but a load keeps the old paths, which "
                "are then missing. To take in moves, undo this job and run `filemend audit`."
            )

    def _new_roots(self) -> Iterator[Root]:
        earlier: dict[int, list[Root]] = {}
        for root in self._store.volumes.roots():
            earlier.setdefault(root.volume, []).append(root)
        for address, folder in self._folders.items():
            volumes = self._volumes.online_in(folder, lambda path: False)
            exclude = self._patterns_for(address, earlier.get(volumes[0].id, ()))
            if self._options.as_folder:
                yield Root(address, exclude=exclude)
            else:
                known = [root for one in volumes for root in earlier.get(one.id, ())]
                yield root_at(address, exclude, known, self._trees[address])

    def _local_folders(self) -> Iterator[LocationFilter]:
        for path in filterfalse(is_object_url, self._roots):
            for volume in self._volumes.online_in(self._folders[path], lambda path: False):
                yield LocationFilter(path, volume=volume.id)

    def _patterns_for(self, address: str, loaded: Iterable[Root]) -> tuple[str, ...]:
        """What was left out on purpose stays out, until a load gives patterns of its own."""
        if self._options.exclude:
            return tuple(filter(None, self._options.exclude))
        above = [root for root in loaded if is_under(address, root.path)]
        patterns = patterns_within(address, above[-1]) if above else ()
        if patterns:
            left_out = printable(", ".join(patterns))
            self._run.watch(Notice(message=f"Leaving out {left_out}, as the last load did."))
        return patterns

    def _find_root(self, name: str) -> str:
        """The deepest at or above a path, as messages spell that."""
        return next(self._shown_roots.holders(name))

    def _find_folder(self, volume: int, folder: str) -> bool:
        return self._store.locations.has_folder(self._store.volumes.layout().by_id[volume], folder)

    def _source_of(self, one: _Found) -> str:
        if isinstance(one, Observation):
            return self._root_of(one.place.source.rpartition("/")[0] if one.place else "")
        return self._root_of(one.source)

    def _leaves_out(self, root: Root) -> Callable[[str], bool]:
        """A folder within it that is an input too is read as that."""
        top, patterns, is_offline = root.path, root.exclude, self._volumes.is_offline
        return lambda path: (
            path != top
            and (path in self._roots or is_excluded(path, top, patterns) or is_offline(path))
        )

    def _values(self) -> Generator[_Values]:
        walks: list[Iterator[FolderEntry]] = []
        options = ReadOptions(self._algorithms(), as_file=True, pronom=self._options.pronom)
        for path, root in self._roots.items():
            tree, tag_files = self._trees[path], set[str]()
            packages = None if root.kind == PLAIN_FOLDER else Packages(root, tree)
            if packages:
                leaves_out = self._leaves_out(root)
                declared = self._declared(packages.under(path, leaves_out), leaves_out, tag_files)
                while some := list(islice(declared, _DECLARED_AT_A_TIME)):
                    yield path, some
            if isinstance(tree, StoredTree):
                yield from self._objects_in(root, packages)
                objects = (SourceFile(one, 0, options=options) for one in sorted(tag_files))
                walks.append(map(self._volumes.pinned, objects))
                for url in () if self._options.as_folder else tree.containers:
                    if self._is_plain(root, packages, url):
                        self._containers.setdefault(path, []).append(SourceFile(url, 0))
            else:
                walks.append(self._to_read(root, packages, tag_files, options))
        if walks:
            yield from self._scanned(chain.from_iterable(walks))
        yield from self._held_back()
        for path, named in () if self._options.as_folder else self._containers.items():
            for file in map(self._volumes.pinned, likely_containers(named)):
                rows = container_rows(self._run, file, self._leaves_out(self._roots[path]))
                while some := list(islice(rows, _DECLARED_AT_A_TIME)):
                    yield path, some
        # The planner takes the size of such a record for a number of files.
        unread = Unusable(outcomes.EXISTS, "")
        for path, files in self._unchanged.items():
            yield path, [SpoolRecord(size=files, unusable=unread)]

    def _held_back(self) -> Iterator[_Values]:
        listings = map(self._buckets.objects, filter(is_object_url, self._roots))
        judged = self._suspects.judged(url for url, _ in chain.from_iterable(listings))
        for path, pairs in groupby(judged, lambda pair: self._source_of(pair[0])):
            while some := [value for _, value in islice(pairs, _DECLARED_AT_A_TIME)]:
                yield path, some

    def _objects_in(self, root: Root, packages: Packages | None) -> Iterator[_Values]:
        """From what their storage says of them."""

        def leaves_out(url: str) -> bool:
            return not self._is_plain(root, packages, url)

        with closing(self._buckets.pages(root.path, leaves_out)) as pages:
            for page in pages:
                self._unchanged += Counter({root.path: page.unchanged})
                failed = filter(None, page.failed.values())
                yield root.path, self._checked([*page.described, *failed])

    def _is_plain(self, root: Root, packages: Packages | None, url: str) -> bool:
        """Whether an object is the root's, and in no package. A listing comes by no folder."""
        is_other = self._leaves_out(root)(url) or self._root_of(shown(url)) != root.path
        return not (is_other or (packages and packages.holding(url)))

    def _declared(
        self, packages: Iterable[Package], leaves_out: Callable[[str], bool], to_read: set[str]
    ) -> Iterator[_Value]:
        """Every fault is named, and is a reject.

        It adds to `to_read` the paths of the tag files, which are read as other files are.
        """
        for package in packages:
            package.read()
            for fault in dict.fromkeys(package.faults):
                self._run.watch(Notice(message=f"{fault}."))
                yield Unusable(outcomes.DAMAGED, str(fault))
            to_read.update(filterfalse(leaves_out, map(package.path_of, package.sound_tag_names())))
            for one in package.observations(leaves_out):
                if isinstance(one, Fault):
                    yield Unusable(outcomes.DAMAGED, str(one))
                    continue
                name, digests = one
                file = self._volumes.pinned(SourceFile(package.path_of(name), 0))
                is_unfetched = name in package.optional and name not in package.files
                seen = declared_at(file, digests, is_unfetched=is_unfetched)
                yield from filter(None, [self._checked_against_its_path(seen)])

    def _scanned(self, entries: Iterator[FolderEntry]) -> Iterator[_Values]:
        scheduler = self._options.scheduler
        tests = self._volumes.tests if scheduler else None
        with closing(scan_files(entries, scheduler=scheduler, volume_tests=tests)) as scan:
            for batch in scan:
                self._volumes.check(batch)
                found: list[_Found] = [*batch.observations, *batch.skipped, *batch.damages]
                for path, some in groupby(found, self._source_of):
                    yield path, self._checked(some)

    def _to_read(
        self, root: Root, packages: Packages | None, tag_files: set[str], options: ReadOptions
    ) -> Iterator[FolderEntry]:
        """All but what a package declares, and what is as the catalog last saw it."""
        entries = walk(root.path, self._leaves_out(root))
        batches = iter(lambda: list(islice(entries, _COMPARED_AT_A_TIME)), [])
        for some in self._sidecars.ahead_of(batches):
            unchanged = self._unchanged_among(some)
            for entry in some:
                if not isinstance(entry, SourceFile):
                    if not self._is_own(entry.source):
                        yield entry
                    continue
                if packages and packages.holding(entry.address):
                    self._sidecars.declared.pop(entry.name, None)
                    if entry.address not in tag_files:
                        continue
                elif is_container_name(entry.address):
                    self._containers.setdefault(root.path, []).append(entry)
                if entry.address in unchanged:
                    self._unchanged[root.path] += 1
                elif not self._is_own(entry.name):
                    own = self._sidecars.options_for(entry.address, options)
                    yield replace(self._volumes.pinned(entry), options=own)
            if unchanged:
                done = self._lines.total() + self._unchanged.total()
                self._run.watch(Progress(phase="reading files", done=done))

    def _unchanged_among(self, entries: list[FolderEntry]) -> set[str]:
        """The paths of those from which this load could learn nothing."""
        # A limit is a number of rows.
        if self._run.options.limit is not None:
            return set()
        by_folder: dict[str, dict[str, SourceFile]] = {}
        for entry in entries:
            if isinstance(entry, SourceFile):
                folder, _, name = entry.address.rpartition("/")
                by_folder.setdefault(folder, {})[name] = entry
        homes = {folder: self._volumes.of_file(folder + "/") for folder in by_folder}
        known_in = {
            folder: one.id for folder, one in homes.items() if one and self._is_known(one.id)
        }
        if not known_in:
            return set()
        wanted: list[str] = [name for name in self._options.digests if name in OPTIONAL_ALGORITHMS]
        wanted += ["puid"] * self._options.pronom
        idents, volumes = {}, self._store.volumes.layout().by_id
        with self._store.reading():
            for folder, volume in known_in.items():
                files = by_folder[folder]
                settled = self._store.locations.settled(volumes[volume], folder, files)
                for name, known in settled.items():
                    file = files[name]
                    if known.size == file.size and is_same_time(
                        known.modified, _modified(file.address)
                    ):
                        idents[file.address] = known.ident
        if not (wanted or self._sidecars.declared):
            return set(idents)
        held = self._store.files.get(set(idents.values()))
        return {
            path
            for path, ident in idents.items()
            if all(getattr(held[ident], name) for name in wanted)
            and self._sidecars.agree_with(path, held[ident])
        }

    def _algorithms(self) -> tuple[str, ...]:
        """A file may be a copy of one that the catalog or a package knows by only a rare digest."""
        if any(root.kind != PLAIN_FOLDER for root in self._roots.values()):
            return with_usual(OPTIONAL_ALGORITHMS)
        held = filter(self._store.files.may_hold, OPTIONAL_ALGORITHMS)
        return with_usual([*self._options.digests, *held])

    def _checked(self, found: Iterable[_Found]) -> list[_Value]:
        """Whatever was not read is named. What should have been is a reject, too."""
        values: list[_Value] = []
        for one in found:
            if isinstance(one, Observation):
                seen, reject = self._sidecars.checked(one)
                values += filter(None, [self._checked_against_its_path(seen), reject])
                continue
            self._run.watch(Notice(message=str(one)))
            if isinstance(one, Damage):
                values.append(Unusable(outcomes.DAMAGED, f"{one.source} {one.cause}"))
        return values

    def _checked_against_its_path(self, seen: Observation) -> _Value | None:
        """Other bytes at a known path may be corrupt, which only an audit can tell.

        None if it is held back.
        """
        name = seen.place and seen.place.volume
        if not name or not self._is_known(volume := self._volumes.ids[name]):
            return seen
        path = _path_of(seen)
        may_be_listed = self._has_folder(volume, path.rpartition("/")[0])
        holders = files_at(self._store, path, name) if may_be_listed else []
        if conflict := replaced_at(path, holders, seen):
            return conflict
        is_declared = seen.place and seen.place.is_declared
        if not (holders or is_declared) and self._suspects.holds_back(seen, volume):
            return None
        if holders and is_declared and not any(identifies(seen, file) for file in holders):
            # They share no digest. The path must not get a second file; audits check both.
            return SpoolRecord(size=1, unusable=Unusable(outcomes.EXISTS, ""))
        return self._as_listed(path, volume, seen) if holders and not path.isascii() else seen

    def _as_listed(self, path: str, volume: int, seen: Observation) -> Observation:
        """Under the catalog's spelling, if the disk now has the name in the other form."""
        listed = [str(one.path) for one in self._store.locations.at(path, volume)]
        if not (listed and seen.place) or path in listed or spelled_on_disk(listed[0]) != path:
            return seen
        file = SourceFile(listed[0], 0)
        named = file.place(None, None)
        place = replace(seen.place, source=named.source, address=named.address)
        return replace(seen, urls=file.urls, place=place)


def replaced_at(path: str, holders: list[File], seen: Observation) -> Unusable | None:
    """The reject for bytes that are none of the files which the catalog has at their path."""
    if holders and all(clash(file, seen) for file in holders):
        reason = f"{printable(path)} is no longer the catalog's file there; audit it"
        return Unusable(outcomes.CONFLICT, reason)
    return None


def _path_of(seen: Observation) -> str:
    return str(locations_of(seen)[0].path)


def _modified(path: str) -> int | None:
    """In microseconds."""
    try:
        return os.stat(path).st_mtime_ns // 1000  # noqa: PTH116 - a Path for each is slow
    except OSError:
        return None
