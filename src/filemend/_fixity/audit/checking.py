"""Has the plain files that are due checked in batches, and takes what the workers find."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from filemend._fixity.audit.area import Area, Holding
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.budget import Budget
from filemend._fixity.audit.due_locations import Due, DueLocations
from filemend._fixity.audit.folder_checks import Batch, FolderWork, Outcome, Reading, read_whole
from filemend._fixity.audit.judging import no_wider, status_difference
from filemend._fixity.audit.links import Links
from filemend._fixity.audit.readers import Readers
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.sightings import Expected, Present, Seen, Status, status_at
from filemend._model.location import Location
from filemend._model.observation import Observation
from filemend._rules.location_rules import location_at
from filemend._store.checklist_rows import NUMBER, SHA256, SIZE, VERSION, Row
from filemend._store.records import FolderAccess

# A batch ends at either limit. A folder counts as one file.
_FILES_IN_A_BATCH, _STATUSES_IN_A_BATCH = 2000, 5000
_BYTES_IN_A_BATCH = 64 * 1024 * 1024
_UNKNOWN_SIZE = 128 * 1024


class Checker:
    def __init__(
        self,
        scope: Scope,
        due: DueLocations,
        links: Links,
        readers: Readers,
        reading: Reading,
        log: AuditLog,
    ) -> None:
        self._scope = scope
        self._due = due
        self._links = links
        self._readers = readers
        self._reading = reading
        self._log = log
        # What is to be checked by its whole path, now that its links have been looked at.
        self._vetted: deque[Due] = deque()
        self._holdings: deque[Holding] = deque()

    def check(self, folders: Iterable[Due], budget: Budget) -> Iterator[tuple[Area, Outcome]]:
        """Gives the outcomes that count, for what they say of unlisted files."""
        while True:
            batches = self._batches(self._with_vetted(folders))
            with closing(self._readers.outcomes(batches)) as outcomes:
                for area, batch, found in outcomes:
                    if outcome := self._take(area, self._holdings.popleft(), batch, found):
                        yield area, outcome
                    if budget.is_out_of_time() and self._holdings:
                        budget.is_spent = True
                        self._holdings.clear()
                        return
            if not self._vetted:
                return
            folders = ()

    def check_web_files(self) -> set[int]:
        """Gives the numbers of the areas that are such a file."""
        listed = set()
        for entry in self._due.on_the_web():
            listed.add(entry.area)
            address = self._scope.areas[entry.area].address
            found = status_at(address) if self._reading.is_quick else self._read(address)
            self._take_exception(entry, found)
        return listed

    # Batches

    def _with_vetted(self, folders: Iterable[Due]) -> Iterator[Due]:
        for due in folders:
            yield due
            while self._vetted:
                yield self._vetted.popleft()
        while self._vetted:
            yield self._vetted.popleft()

    def _batches(self, folders: Iterator[Due]) -> Iterator[tuple[Area, Batch]]:
        most = _STATUSES_IN_A_BATCH if self._reading.is_quick else _FILES_IN_A_BATCH
        works: list[FolderWork] = []
        count = size = 0
        load = 0.0
        last: Due | None = None
        for due in folders:
            for work, weight in self._parts(due.work):
                if last and (load >= 1 or due.holding is not last.holding):
                    yield self._batch(last, works, load)
                    works, count, size = [], 0, 0
                if works and _continues(works[-1], work):
                    works[-1].rows += work.rows
                else:
                    works.append(work)
                count, size, last = count + len(work.rows) + 1, size + weight, due
                load = max(count / most, size / _BYTES_IN_A_BATCH)
        if last:
            yield self._batch(last, works, load)

    def _parts(self, work: FolderWork) -> Iterator[tuple[FolderWork, int]]:
        """With their bytes. A folder of large files is shared out among the workers."""
        sizes = [] if self._reading.is_quick else [row[SIZE] or _UNKNOWN_SIZE for row in work.rows]
        if sum(sizes) <= _BYTES_IN_A_BATCH:
            yield work, sum(sizes)
            return
        yield work.without_rows(), 0
        for row, size in zip(work.rows, sizes):
            yield FolderWork(work.path, [row], is_vetted=work.is_vetted), size

    def _batch(self, due: Due, works: list[FolderWork], load: float) -> tuple[Area, Batch]:
        area, digests = due.area, dict[int, dict[str, str]]()
        if not self._reading.is_quick:
            for work in works:
                self._due.note_sidecars(area, work)
            rows = [row for work in works for row in work.rows if not row[SHA256]]
            digests = self._due.digests_for(rows)
        test = self._scope.test_for(area)
        self._holdings.append(due.holding)
        rules = digests, self._reading, not area.has_packages, test, load
        return area, Batch(area.path, area.address, works, *rules)

    # Outcomes

    def _take(self, area: Area, holding: Holding, batch: Batch, outcome: Outcome) -> Outcome | None:
        """Nothing counts unless the volume is still there."""
        if outcome.lacking_host and self._scope.is_online(area):
            self._log.name_worker(outcome.lacking_host if self._readers.scheduler else None, area)
            outcome = self._readers.check_here(area, batch)
        if not self._scope.is_online(area):
            return None
        self._log.bytes += sum(outcome.sizes_read)
        sound = set(outcome.sound) if batch.digests else ()
        rows = (row for work in batch.folders for row in work.rows) if sound else ()
        confirmed = {r[NUMBER]: r[VERSION] for r in rows if not r[SHA256] and r[NUMBER] in sound}
        self._log.note_sound(holding, outcome.sound, confirmed)
        if outcome.exceptions:
            for entry in self._due.expected(area, holding, outcome.exceptions):
                self._take_exception(entry, outcome.exceptions[entry.location.number])
        if outcome.unvetted:
            self._vet(area, holding, batch, outcome.unvetted)
        if outcome.access:
            recorded = {work.path: work.access for work in batch.folders if work.access}
            for path, found in outcome.access.items():
                # By a folder's old owner, `repair` sees that a lost file's ids are out of date.
                uid, gid, mode = recorded.get(path, found)
                access = FolderAccess(uid, gid, no_wider(found[2], mode))
                self._log.note_access(holding.volume, path, access)
        self._log.advance(len(outcome.sound) + len(outcome.exceptions))
        return outcome

    def _take_exception(self, entry: Expected, found: Observation | Status) -> None:
        area = self._scope.areas[entry.area]
        if (
            self._reading.is_accepting
            and type(found) is Present
            and status_difference(entry, *found)
        ):
            found = self._read(area.address_for(entry.path))
            if not self._scope.is_online(area):
                return
        if isinstance(found, Observation):
            place = replace(location_at(found.place) or Location(), path=entry.path)
            self._log.compare(entry, Seen(place, found, entry.area))
        else:
            self._log.take_status(entry, found)

    def _read(self, address: str) -> Observation | Status:
        found = read_whole(address, self._reading.algorithms, sniff=True)
        self._log.bytes += found.size or 0 if isinstance(found, Observation) else 0
        return found

    def _vet(self, area: Area, holding: Holding, batch: Batch, numbers: list[int]) -> None:
        wanted = set(numbers)
        rows: dict[int, tuple[str, Row]] = {
            row[NUMBER]: (work.path, row)
            for work in batch.folders
            for row in work.rows
            if row[NUMBER] in wanted
        }
        for entry in self._due.expected(area, holding, numbers):
            if refusal := self._links.refusal(area, entry.path, entry.location):
                self._log.take_status(entry, refusal)
            else:
                path, row = rows[entry.location.number]
                self._vetted.append(Due(area, holding, FolderWork(path, [row], is_vetted=True)))


def _continues(first: FolderWork, second: FolderWork) -> bool:
    is_bare = second.others is None and second.access is None
    return is_bare and (first.path, first.is_vetted) == (second.path, second.is_vetted)
