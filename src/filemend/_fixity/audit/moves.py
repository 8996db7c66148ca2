"""Pairs the locations that are absent with what no location lists. The rest is missing or new."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, compress, product
from operator import not_
from typing import Any

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.due_locations import DueLocations, values_of
from filemend._fixity.audit.links import Links
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Loose, Lost, Scratch, base_of
from filemend._fixity.audit.sightings import Absent, Expected, Seen
from filemend._fixity.audit.surroundings import AuditSurroundings
from filemend._model.digests import ALGORITHMS
from filemend._model.file import File
from filemend._model.fixity import INTACT, Cause
from filemend._model.location import LocationFilter, normal_form
from filemend._model.observation import Observation
from filemend._model.table import Table
from filemend._rules.file_times import is_same_time
from filemend._rules.forerunners import moved_and_corrupt, suspicion_of_new
from filemend._rules.observation_rules import (
    clash,
    digests_in,
    digests_of,
    flaw_against_loading,
    forms_of,
    matches,
)
from filemend._sources.packages.names import may_name_sidecars
from filemend._store.records import StoredFile, StoredLocation
from filemend._store.sql.sql_store import SqlStore

_MOST_NAMESAKES = 200
_PAIRS_AT_A_TIME = 2000
_FOLDERS_REMEMBERED = 16


class Moves:
    def __init__(
        self,
        store: SqlStore,
        scope: Scope,
        due: DueLocations,
        links: Links,
        scratch: Scratch,
        log: AuditLog,
    ) -> None:
        self._store = store
        self._scope = scope
        self._due = due
        self._links = links
        self._scratch = scratch
        self._log = log
        # The files whose locations beyond this audit have been looked at.
        self._looked_at: set[int] = set()
        # Locations that this audit reports nothing of. They only compete with those that it checks.
        self._unreported: set[int] = set()
        self._names_in = lru_cache(_FOLDERS_REMEMBERED)(_file_names)
        # Those that count as intact, although no location would show their loss.
        self.unlisted_captures = 0

    def pair(self, *, across_folders: bool = True) -> None:
        """Of identical files, the one that has moved is likeliest to be near, and of that name."""
        if not self._scratch.is_any_absent():
            return
        self._forget_offline()
        # A name in the other normal form is the same name, whatever it holds now.
        for must_fit in True, False:
            for pairs in self._scratch.namesakes():
                self._settle(pairs, must_fit=must_fit, has_moved=False)
        for groups in self._scratch.alike():
            pairs = [pair for group in groups for pair in self._nearest(*group, across_folders)]
            for start in range(0, len(pairs), _PAIRS_AT_A_TIME):
                self._settle(pairs[start : start + _PAIRS_AT_A_TIME], must_fit=True, has_moved=True)
        for strays in self._scratch.unlisted() if across_folders else ():
            for row, stray in strays.items():
                self._settle_if_corrupt(row, stray.seen)

    def add_absent_elsewhere(self) -> None:
        """Notes where unlisted files have come from, if that is beyond what this audit checks."""
        for strays in self._scratch.unlisted():
            plain = [seen for seen, _ in strays.values() if seen.place.offset is None]
            holders = self._holders(plain)
            self._add_departed({file.position: file for some in holders for file in some})
            for seen in compress(plain, map(not_, holders)):
                self._add_namesake(seen)

    def add_other_absent_copies(self) -> None:
        """Keeps the move of a copy that this audit does not check from hiding another's loss."""
        for absences in self._scratch.absent():
            files = {entry.location.file: entry.file for entry, *_ in absences.values()}
            self._unreported.update(self._add_departed(files))

    def archives_of_absent_records(self) -> tuple[set[str], set[str]]:
        """Their base names, and their modification times."""
        names, times = set[str](), set[str]()
        for absences in self._scratch.absent():
            for entry in (entry for entry, *_ in absences.values() if entry.is_record):
                names.add(entry.path.rpartition("/")[2])
                times.update(filter(None, [entry.location.modified]))
        return names, times

    def report_new(self) -> None:
        """A capture is intact if the catalog has its bytes. What `load` leaves out is not new."""
        self._forget_offline()
        for page in self._scratch.unlisted():
            strays = list(page.values())
            for (seen, is_in_file), holders in zip(strays, self._holders([s for s, _ in strays])):
                if seen.place.offset is not None and holders:
                    self._log.counts[INTACT] += 1
                    self.unlisted_captures += not is_in_file
                elif not (is_in_file or flaw_against_loading(seen.observation)):
                    area, ident = (
                        self._scope.areas[seen.area],
                        holders[0].ident if holders else None,
                    )
                    reason = ident and f"a copy of file {ident}"
                    cause: Cause | None = None
                    if not holders and (sign := self._suspicion(area, seen)):
                        cause, reason = "suspect", sign
                    elif against := area.contradiction(seen):
                        reason = f"{against}; `filemend load` catalogs what is declared"
                    if may_name_sidecars(os.fsencode(path := str(seen.place.path))):
                        self._due.sidecars_met[area.number, path] = None
                    self._log.find(
                        "new", area, seen.place, None, seen, ident=ident, reason=reason, cause=cause
                    )
        self._scratch.forget_unlisted()

    def report_missing(self) -> None:
        """But for those that this audit does not check."""
        self._forget_offline()
        for absences in self._scratch.absent():
            for row, (entry, reason, is_checked) in absences.items():
                if not is_checked:
                    continue
                area = self._scope.areas[entry.area]
                if successor := self._scratch.successor_of(row) or self._garbled_beside(entry):
                    why = f"{successor} has taken its place, and is garbled"
                    self._log.find("missing", area, entry.place, entry, reason=why, cause="suspect")
                else:
                    self._log.find("missing", area, entry.place, entry, reason=reason)

    def _suspicion(self, area: Area, seen: Seen) -> str | None:
        if seen.place.offset is not None:
            return None
        path = str(seen.place.path)
        is_garbled = partial(self._is_garbled, area, path)
        return suspicion_of_new(path, seen.observation.size, self._around(area), is_garbled)

    def _around(self, area: Area) -> AuditSurroundings:
        return AuditSurroundings(self._store, self._due, self._scratch, area)

    def _garbled_beside(self, lost: Expected) -> str | None:
        """A slice sees no new files, and a load may have listed it, so this looks in the folder."""
        area, (folder, _, name) = self._scope.areas[lost.area], lost.path.rpartition("/")
        if lost.is_record or not lost.path.startswith("/"):
            return None
        names, stem = self._names_in(area.address_for(folder)), name.rpartition(".")[0] or name
        start = bisect_left(names, stem + ".")
        for other in names[start : min(bisect_left(names, stem + "/"), start + _MOST_NAMESAKES)]:
            path = f"{folder}/{other}"
            is_like = other.startswith(name) or not self._due.lists(area, path)
            if is_like and other != name and self._is_garbled(area, path):
                return path
        return None

    def _is_garbled(self, area: Area, path: str) -> bool:
        # Only an audit with such findings needs the sniffer.
        from filemend._sources.sniff.damage_signs import is_garbled_at

        return not self._links.refusal(area, path) and is_garbled_at(area.address_for(path))

    def _forget_offline(self) -> None:
        for area in sorted(self._scratch.areas):
            if not self._scope.is_online(self._scope.areas[area]):
                self._scratch.forget_area(area)

    # Beyond what the audit checks

    def _add_departed(self, files: Mapping[int, File]) -> list[int]:
        """Notes the absent locations of these files beyond those that it checks, and gives them."""
        positions, numbers = sorted(files.keys() - self._looked_at), []
        self._looked_at.update(positions)
        for position, locations in self._store.locations.of_files(positions).items():
            for location in locations:
                if (area := self._area_left(location)) is not None:
                    file, path = values_of(files[position]), str(location.path)
                    entry, content = Expected(location, file, path, area), digests_of(file)[:1]
                    self._scratch.add_absent(
                        entry, "".join(content) or None, None, is_checked=False
                    )
                    numbers.append(location.number)
        return numbers

    def _add_namesake(self, seen: Seen) -> None:
        """Bytes that no file has may be those of one that has moved here, corrupt or encrypted."""
        where = LocationFilter(name=str(seen.place.path).rpartition("/")[2])
        steps = list(self._store.locations.select(where, order="id", limit=_MOST_NAMESAKES))
        same = {
            one.file
            for step in steps
            for one in step
            if is_same_time(one.modified, seen.place.modified)
        }
        for path in _without_endings(str(seen.place.path)):
            same.update(one.file for one in self._store.locations.at(path))
        if files := self._store.files.at(sorted(same)).records() if same else ():
            self._add_departed({file.position: file for file in files})

    def _area_left(self, location: StoredLocation) -> int | None:
        """The number of its area, if it is absent. Nothing has left a volume that is offline."""
        path = location.path
        if path is None or location.offset is not None or not path.startswith("/"):
            return None
        if self._due.was_taken(location.number):
            return None
        if area := self._scope.area_of(location):
            is_absent = isinstance(self._links.look_at(area, path, location), Absent)
            return area.number if is_absent else None
        is_lost = location.result == "missing" and not os.path.lexists(path)
        area = self._scope.area_beyond(location) if is_lost else None
        return area.number if area else None

    # Pairs

    def _nearest(
        self, lost: list[Lost], strays: list[Loose], across_folders: bool
    ) -> Iterator[tuple[int, int]]:
        """Pairs identical files: within a loaded folder first, then by name, then by nearness."""
        if len(lost) == len(strays) == 1:
            if across_folders or lost[0].name.startswith(self._top_of(strays[0]) + b"/"):
                yield lost[0].row, strays[0].row
            return
        lost.sort()
        passes = product((False, True) if across_folders else (False,), (True, False))
        for is_across, by_name in passes:
            # By base name and then by rank, each in the order of names.
            choices: dict[bytes, list[list[Lost]]] = {}
            for one in lost:
                base = base_of(one.name) if by_name else b""
                choices.setdefault(base, [[], [], []])[one.rank].append(one)
            left = []
            for stray in strays:
                ranks = choices.get(base_of(stray.name) if by_name else b"")
                top = b"" if is_across else self._top_of(stray)
                if ranks and (taken := _take_nearest(ranks, stray.name, top)):
                    yield taken.row, stray.row
                else:
                    left.append(stray)
            lost = sorted(one for ranks in choices.values() for some in ranks for one in some)
            strays = left

    def _top_of(self, stray: Loose) -> bytes:
        """The loaded folder that holds it, or else its source."""
        area = self._scope.areas[stray.area]
        root = area.root_at(os.fsdecode(stray.name.partition(b"\0")[0]))
        return os.fsencode(normal_form(root.path if root else area.source))

    def _settle(self, pairs: list[tuple[int, int]], *, must_fit: bool, has_moved: bool) -> None:
        """Each is the row of an absence, and that of a stray."""
        absences = self._scratch.absent_at(row for row, _ in pairs)
        strays, settled = self._scratch.unlisted_at(row for _, row in pairs), []
        for pair in pairs:
            # Either may be in an earlier pair.
            absence, stray = absences.get(pair[0]), strays.get(pair[1])
            if not (absence and stray) or (must_fit and not _may_be(absence.expected, stray.seen)):
                continue
            entry, seen = absences.pop(pair[0]).expected, strays.pop(pair[1]).seen
            settled.append(pair)
            if entry.location.number in self._unreported:
                continue
            if has_moved:
                self._log.find("moved", self._scope.areas[seen.area], seen.place, entry, seen)
            else:
                self._log.compare(entry, seen)
        self._scratch.remove(settled)

    def _settle_if_corrupt(self, row: int, seen: Seen) -> None:
        if seen.place.offset is not None or not digests_of(seen.observation):
            return
        place, around = seen.place, self._around(self._scope.areas[seen.area])
        if (lost := self._absent_as_declared(seen)) is None:
            gone = moved_and_corrupt(place, seen.observation, around)
            if gone is None or self._holders([seen])[0]:
                return
            lost = gone.row
        entry = self._scratch.absent_at([lost])[lost].expected
        if clash(entry.file, seen.observation):
            self._scratch.remove([(lost, row)])
            if entry.location.number not in self._unreported:
                self._log.find_moved_and_corrupt(entry, seen)

    def _absent_as_declared(self, seen: Seen) -> int | None:
        """The row of one whose bytes a manifest wants where there are others."""
        area, path = self._scope.areas[seen.area], str(seen.place.path)
        if not area.contradiction(seen):
            return None
        declared = area.declared_at(path)
        kept: dict[str, Any] = {one: declared[one] for one in ALGORITHMS if one in declared}
        files = holders_of(self._store, [Observation(**kept)])[0] if kept else []
        base = normal_form(path).rpartition("/")[2]
        rows = (self._scratch.absent_holding(digests_of(one)[0], base) for one in files)
        return next(chain.from_iterable(rows), None)

    def _holders(self, unlisted: Sequence[Seen]) -> list[list[StoredFile]]:
        return holders_of(self._store, [seen.observation for seen in unlisted])


def holders_of(store: SqlStore, observations: Sequence[Observation]) -> list[list[StoredFile]]:
    """For each, the active files that have its bytes, in any of their forms, as they are stored."""
    forms = [(at, form) for at, seen in enumerate(observations) for form in forms_of(seen)]
    asked = Table.of(Observation, [form for _, form in forms])
    found = store.files_as_stored.with_digests(digests_in(asked))
    files, holders = found.records(), [list[StoredFile]() for _ in observations]
    for row, own in zip(*matches(asked, found)):
        (at, form), file = forms[row], files[own]
        if isinstance(file, StoredFile) and not clash(file, form):
            holders[at].append(file)
    return holders


def _without_endings(path: str) -> Iterator[str]:
    """What it may have been called before more was added to a name with an extension."""
    folder, _, name = path.rpartition("/")
    while "." in (name := name.rpartition(".")[0]):
        yield f"{folder}/{name}"


def _file_names(folder: str) -> list[str]:
    try:
        with os.scandir(folder or "/") as entries:
            return sorted(one.name for one in entries if one.is_file(follow_symlinks=False))
    except OSError:
        return []


def _take_nearest(ranks: list[list[Lost]], name: bytes, top: bytes) -> Lost | None:
    """Removes the one that shares the deepest folder with the name, at or under `top`."""
    folder = name.partition(b"\0")[0]
    while any(ranks) and len(folder) > len(top):
        folder = folder.rpartition(b"/")[0]
        for some in ranks:
            at = bisect_left(some, (folder + b"/",))
            if at < len(some) and some[at].name.startswith(folder + b"/"):
                return some.pop(at)
    return None


def _may_be(entry: Expected, seen: Seen) -> bool:
    is_same_kind = entry.is_record == (seen.place.offset is not None)
    return is_same_kind and any(not clash(entry.file, form) for form in forms_of(seen.observation))
