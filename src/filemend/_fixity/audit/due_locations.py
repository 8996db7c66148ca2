"""Which locations are due, a folder at a time: in the order of paths, or the oldest first."""

import os
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

from filemend._fixity.audit.area import Area, Holding
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.budget import Budget
from filemend._fixity.audit.folder_checks import FolderWork
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.sightings import Archived, Expected, Present, Status, status_at
from filemend._model.digests import ALGORITHMS
from filemend._model.file import File
from filemend._model.fixity import FRESH
from filemend._model.location import LocationFilter
from filemend._model.selection import EVERYTHING
from filemend._model.table import records_in
from filemend._rules.observation_rules import FIXED_FIELDS
from filemend._rules.urls import WEB_SCHEMES
from filemend._sources.packages.names import may_name_sidecars
from filemend._sources.storage.addresses import is_remote, shown
from filemend._sources.warc.headers import is_archive_name
from filemend._store.checklist_rows import (
    DUE_FILE,
    DUE_RECORD,
    FOLDER,
    NAME,
    NOT_DUE,
    NUMBER,
    SIZE,
    STATE,
    VERSION,
    HeldDigests,
    Row,
)
from filemend._store.records import ListedFolder, StoredLocation
from filemend._store.sql.sql_store import SqlStore

_ROWS_AT_A_TIME = 2000
_EXPECTED_FIELDS = "ident", *FIXED_FIELDS, "mimetype"
# What this audit has done about a location.
_UNMET, _PASSED_OVER, _TAKEN = range(3)


class Due(NamedTuple):
    area: Area
    holding: Holding
    work: FolderWork
    # Whether the folder is too large for a worker to search it.
    is_crowded: bool = False


class DueArchive(NamedTuple):
    area: Area
    holding: Holding
    path: str
    # Of the records that are due.
    numbers: "array[int]"


class _Aged(NamedTuple):
    checked: str
    area: int
    holding: int
    folder: str
    number: int


class DueLocations:
    def __init__(
        self,
        store: SqlStore,
        scope: Scope,
        log: AuditLog,
        due_before: str | None,
        *,
        is_quick: bool,
        as_files: bool,
    ) -> None:
        """A location that passed a check at `due_before` or later is not checked again."""
        self._store = store
        self._scope = scope
        self._log = log
        self._due_before = due_before
        self._is_quick = is_quick
        self._as_files = as_files
        self._lists = store.checklists(is_quick=is_quick, due_before=due_before)
        self._marks = bytearray(self._lists.last_number + 1)
        self._archives: dict[tuple[int, int, str], DueArchive] = {}
        self._names_in = lru_cache(maxsize=16)(self._read_names)
        # Whether the catalog holds a web archive as a file, where no folder was loaded.
        self.lists_archives = False
        # With a budget, a path in each package that has had a check.
        self.packages_met: dict[tuple[int, str], str] = {}
        # The area and the path of each file that has had a check, and is named as a sidecar is.
        self.sidecars_met: dict[tuple[int, str], None] = {}

    def by_path(self, area: Area, *, searches: bool, checks: bool) -> Iterator[Due]:
        """Each folder of the area that the catalog knows, less what this audit has met already."""
        for holding in area.holdings if checks else area.holdings[:1]:
            if checks:
                yield from self._at_top(area, holding)
            is_searched = searches and holding is area.holdings[0] and not is_remote(area.path)
            folders = self._lists.folders_under(holding.volume, holding.listed)
            for folder, rows, is_whole in self._with_rows(area, holding, folders):
                if self._scope.has_gone(area):
                    return
                path = holding.now_at(folder.path)
                due = self._sift(area, holding, path, rows) if checks else []
                work = FolderWork(path, due, is_vetted=is_remote(path))
                if checks and not self._is_quick and holding.is_in_place and holding.volume.id:
                    work.access = tuple(folder.access or ())
                is_open = is_searched and area.searched.hold(path) and not area.is_left_out(path)
                if is_open and is_whole:
                    work.others = [] if due is rows else [row[NAME] for row in rows]
                if due or is_open or work.access is not None:
                    yield Due(area, holding, work, is_open and not is_whole)

    def oldest(self, count: int, budget: Budget) -> Iterator[Due] | None:
        """The next so many by age, as far as the budget goes. None if no more are due."""
        aged = self._find_oldest(count)
        return self._within(budget, aged) if aged else None

    def take_archives(self) -> list[DueArchive]:
        """Those in which records have been found due."""
        archives, self._archives = self._archives, {}
        return list(archives.values())

    def on_the_web(self) -> list[Expected]:
        """A file on the web has no location, and is known only by its URL."""
        files = self._store.files
        areas = {one.path: one for one in self._scope.covered if one.path.startswith(WEB_SCHEMES)}
        found = []
        with self._store.reading():
            for step in files.scan(EVERYTHING) if areas else ():
                for file in files.at(step.positions).records():
                    for url in (one.url for one in file.urls if one.url.rstrip("/") in areas):
                        location = StoredLocation(path=url, file=file.position)
                        found.append(
                            Expected(location, values_of(file), url, areas[url.rstrip("/")].number)
                        )
        return found

    def expected(self, area: Area, holding: Holding, numbers: Iterable[int]) -> list[Expected]:
        locations = self._store.locations.numbered(list(numbers)).values()
        return expectations(self._store, area, holding, locations)

    def digests_for(self, rows: list[Row]) -> dict[int, dict[str, str]]:
        """By number: all that their files had when the rows were read."""
        held: dict[int, dict[str, str]] = {
            version: {name: one for name, one in zip(ALGORITHMS, values) if one}
            for version, values in self._lists.digests_of(
                sorted({r[VERSION] for r in rows})
            ).items()
        }
        return {row[NUMBER]: held[row[VERSION]] for row in rows}

    def digests_under(self, area: Area, top: str) -> Iterator[tuple[str, int, HeldDigests]]:
        """The path, number and digests of each plain location there, whether it is due or not."""
        for holding, listed in area.holdings_at(top):
            for path, number, held in self._lists.digests_under(holding.volume, listed):
                yield holding.now_at(path), number, held

    def numbers_at(self, holding: Holding, listed: str) -> Iterator[int]:
        """Of the locations at a path, in either Unicode form."""
        above, _, name = listed.rpartition("/")
        for folder in self._lists.folders_at(holding.volume, above):
            yield from self._lists.numbers_in(folder, name)

    def lists(self, area: Area, path: str) -> bool:
        """Whether any location has exactly that path."""
        folder, _, name = path.rpartition("/")
        for holding, listed in area.holdings_at(path):
            above = folder if holding.is_in_place else listed.rpartition("/")[0]
            hashes = self._names_in(area.number, area.holdings.index(holding), above)
            if _is_among(hashes, os.fsencode(name)):
                return True
        return False

    def name_test(self, area: Area, folder: str) -> Callable[[bytes], bool]:
        """Whether the area's own volume lists a name there. It is faster than `lists`."""
        holding = area.holdings[0]
        return partial(_is_among, self._names_in(area.number, 0, holding.listed_at(folder)))

    def note_sidecars(self, area: Area, work: FolderWork) -> None:
        if may_name_sidecars(b"/".join([row[NAME] for row in work.rows])):
            rows = (row for row in work.rows if may_name_sidecars(row[NAME]))
            self.sidecars_met |= {(area.number, _path(work.path, row)): None for row in rows}

    def was_taken(self, number: int) -> bool:
        """Whether it has been handed out for its check."""
        return number < len(self._marks) and self._marks[number] == _TAKEN

    def was_passed_over(self, number: int) -> bool:
        return number < len(self._marks) and self._marks[number] == _PASSED_OVER

    def _read_names(self, area: int, holding: int, listed: str) -> Sequence[int]:
        folders = self._lists.folders_at(self._scope.areas[area].holdings[holding].volume, listed)
        return next((self._lists.name_hashes(one) for one in folders if one.path == listed), ())

    # In the order of paths

    def _at_top(self, area: Area, holding: Holding) -> Iterator[Due]:
        """The area may be a file."""
        above, _, name = holding.listed.rpartition("/")
        if holding.moved_away.hold(holding.listed) or area.holes.hold(holding.path):
            return
        for folder in self._lists.folders_at(holding.volume, above):
            path = folder.path if holding.is_in_place else holding.path.rpartition("/")[0]
            for rows in self._slices(holding, self._lists.numbers_in(folder, name)):
                if due := self._sift(area, holding, path, rows):
                    yield Due(area, holding, FolderWork(path, due, is_vetted=is_remote(path)))

    def _with_rows(
        self, area: Area, holding: Holding, folders: Iterable[ListedFolder]
    ) -> Iterator[tuple[ListedFolder, list[Row], bool]]:
        """Each says whether those are all of the folder's rows."""
        small: list[ListedFolder] = []
        size = 0
        for folder in folders:
            if holding.moved_away.hold(folder.path) or area.holes.hold(holding.now_at(folder.path)):
                continue
            if size + folder.size >= _ROWS_AT_A_TIME:
                yield from self._small_with_rows(holding, small)
                small, size = [], 0
            if folder.size < _ROWS_AT_A_TIME:
                small.append(folder)
                size += folder.size + 1
                continue
            for rows in self._slices(holding, self._lists.numbers_in(folder)):
                yield folder, rows, False
        yield from self._small_with_rows(holding, small)

    def _small_with_rows(
        self, holding: Holding, folders: list[ListedFolder]
    ) -> Iterator[tuple[ListedFolder, list[Row], bool]]:
        rows = self._lists.rows_in(holding.volume, [one.id for one in folders]) if folders else []
        by_folder: dict[int, list[Row]] = {}
        for id, some in groupby(rows, itemgetter(FOLDER)):
            by_folder.setdefault(id, []).extend(some)
        return ((folder, by_folder.get(folder.id, []), True) for folder in folders)

    def _slices(self, holding: Holding, numbers: Sequence[int]) -> Iterator[list[Row]]:
        """There is one at least."""
        for start in range(0, len(numbers) or 1, _ROWS_AT_A_TIME):
            yield self._lists.rows_of(holding.volume, numbers[start : start + _ROWS_AT_A_TIME])

    def _sift(self, area: Area, holding: Holding, folder: str, rows: list[Row]) -> list[Row]:
        """Takes those that it has not met, and gives the plain files that are due."""
        marks = self._marks
        if not area.volume.id and not self.lists_archives:
            names = (os.fsdecode(row[NAME]) for row in rows if row[STATE] != DUE_RECORD)
            self.lists_archives = any(map(is_archive_name, names))
        is_picky = area.exclude or (
            area.may_have_own_files and area.own_files.may_lie_under(shown(folder))
        )
        if not (is_picky or any([row[STATE] or marks[row[NUMBER]] for row in rows])):  # noqa: C419
            for row in rows:
                marks[row[NUMBER]] = _TAKEN
            return rows
        due = []
        for row in rows:
            if marks[row[NUMBER]] or self._passes_over(area, folder, row, bool(is_picky)):
                continue
            if row[STATE] == DUE_FILE:
                marks[row[NUMBER]] = _TAKEN
                due.append(row)
            else:
                self._take_record(area, holding, _path(folder, row), row[NUMBER])
        return due

    def _passes_over(self, area: Area, folder: str, row: Row, is_picky: bool = True) -> bool:
        if row[STATE] == NOT_DUE:
            self._log.skip(FRESH)
        elif not is_picky:
            return False
        elif area.is_excluded(path := _path(folder, row)):
            self._log.skip("excluded")
        elif not area.is_own_file(path):
            return False
        self._marks[row[NUMBER]] = _PASSED_OVER
        return True

    def _take_record(self, area: Area, holding: Holding, path: str, number: int) -> None:
        key = area.number, area.holdings.index(holding), path
        if key not in self._archives:
            self._archives[key] = DueArchive(area, holding, path, array("q"))
        self._archives[key].numbers.append(number)
        self._marks[number] = _TAKEN

    # By age

    def _find_oldest(self, count: int) -> list[_Aged]:
        oldest: list[_Aged] = []
        with self._store.reading():
            for area in (one for one in self._scope.covered if not self._scope.has_gone(one)):
                for holding in area.holdings:
                    under, volume = holding.listed, holding.volume.id
                    filters = [
                        LocationFilter(under, volume=volume, checked_before=self._due_before)
                    ]
                    if self._due_before:
                        # What has failed is due, however recently it was checked.
                        filters.append(LocationFilter(under, volume=volume, is_at_risk=True))
                    for where in filters:
                        limit = oldest[-1].checked if len(oldest) == count else None
                        if more := self._oldest_in(area, holding, where, count, limit):
                            oldest = sorted({*oldest, *more})[:count]
        return oldest

    def _oldest_in(
        self, area: Area, holding: Holding, where: LocationFilter, count: int, limit: str | None
    ) -> list[_Aged]:
        """Up to `count` that it has not met, and that were last checked before the limit."""
        found: list[_Aged] = []
        at, marks = area.holdings.index(holding), self._marks
        with closing(self._store.locations.select(where, order="age")) as steps:
            for one in chain.from_iterable(steps):
                path, checked = str(one.path), one.checked or ""
                if len(found) == count or (limit is not None and checked >= limit):
                    break
                if one.number >= len(marks) or marks[one.number]:
                    continue
                if not (holding.moved_away.hold(path) or area.holes.hold(holding.now_at(path))):
                    folder = holding.now_at(path).rpartition("/")[0]
                    found.append(_Aged(checked, area.number, at, folder, one.number))
        return found

    def _within(self, budget: Budget, aged: list[_Aged]) -> Iterator[Due]:
        for (number, at), group in groupby(aged, lambda one: (one.area, one.holding)):
            area, some = self._scope.areas[number], list(group)
            holding, numbers = area.holdings[at], [one.number for one in some]
            rows = {row[NUMBER]: row for part in self._slices(holding, numbers) for row in part}
            for one in some:
                if budget.is_spent:
                    return
                if self._marks[one.number]:
                    continue
                if not (row := rows.get(one.number)):
                    self._marks[one.number] = _PASSED_OVER  # It has just been removed.
                elif self._admit(budget, area, holding, one.folder, row):
                    work = FolderWork(one.folder, [row], is_vetted=is_remote(one.folder))
                    yield Due(area, holding, work)

    def _admit(self, budget: Budget, area: Area, holding: Holding, folder: str, row: Row) -> bool:
        """Says whether it is a plain file to check. An archive is admitted whole."""
        if self._passes_over(area, folder, row):
            return False
        path, is_record, size = _path(folder, row), row[STATE] == DUE_RECORD, row[SIZE]
        status: Status | None = None
        if is_record or size is None or is_remote(path):
            status = status_at(area.address_for(path))
            size = status.size if isinstance(status, Present) else 0
        # What will be skipped stays the oldest, and must not take up every night's budget.
        is_free = isinstance(status, Archived) or area.is_unfetched(path)
        is_free |= is_record and self._as_files and isinstance(status, Present)
        if not (is_free or budget.admits(size)):
            return False
        count = self._take_archive(area, holding, folder, path) if is_record else 1
        budget.charge(0 if is_free else count)
        self._marks[row[NUMBER]] = _TAKEN
        if package := area.package_holding(path):
            self.packages_met[area.number, package.path] = path
        return not is_record

    def _take_archive(self, area: Area, holding: Holding, folder: str, path: str) -> int:
        numbers, count = array("q", self.numbers_at(holding, holding.listed_at(path))), 0
        for row in chain.from_iterable(self._slices(holding, numbers)):
            if row[STATE] == DUE_RECORD and not self._marks[row[NUMBER]]:
                self._take_record(area, holding, _path(folder, row), row[NUMBER])
                count += 1
        return count


def expectations(
    store: SqlStore, area: Area, holding: Holding, locations: Iterable[StoredLocation]
) -> list[Expected]:
    """Less those whose file is no longer active."""
    locations = list(locations)
    stored = store.files_as_stored.at(sorted({one.file for one in locations}))
    values = records_in(File, len(stored), {name: stored[name] for name in _EXPECTED_FIELDS})
    files = dict(zip(stored["position"], values))
    return [
        Expected(one, files[one.file], holding.now_at(str(one.path)), area.number)
        for one in locations
        if one.file in files
    ]


def values_of(file: File) -> File:
    return File(**{name: getattr(file, name) for name in _EXPECTED_FIELDS})


def _is_among(hashes: Sequence[int], name: bytes) -> bool:
    at = bisect_left(hashes, code := hash(name))
    return at < len(hashes) and hashes[at] == code


def _path(folder: str, row: Row) -> str:
    return f"{folder}/{os.fsdecode(row[NAME])}"
