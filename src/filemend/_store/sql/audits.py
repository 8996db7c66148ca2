"""The log of audits: each run, its findings, and its checks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from struct import pack, unpack

from msgspec import json
from msgspec.structs import replace

from filemend._model.errors import CatalogError
from filemend._model.fixity import INTACT, Audit, Finding, RecordedFinding
from filemend._model.location import FAILED, Check, Result, plain_location
from filemend._store.records import StoredLocation
from filemend._store.sql.database import NO_LIMIT, Database, next_id, statements
from filemend._store.sql.location_rows import microseconds, status_of, time_of
from filemend._store.sql.locations import SqlLocations

_SQL = statements(__file__)

_MAX_AUDITS = 1 << 24
_BLOCK_BITS = 16
_IN_BLOCK = (1 << _BLOCK_BITS) - 1
_RUNS_AT_A_TIME = 100
_FEW = 20
_MOST_AT_ONCE = 1000
_UNENDED = '%"ended":null%'


class SqlAudits:
    """The log of checks, which makes no revisions."""

    def __init__(self, db: Database, locations: SqlLocations) -> None:
        self._db = db
        self._locations = locations

    def can_record(self) -> bool:
        """False for a read-only catalog."""
        try:
            with self._db.writing():
                self._db.run(_SQL["can_record"])
        except CatalogError:
            return False
        return True

    def create(self, audit: Audit) -> Audit:
        """Stores a run that is starting, and gives it its id."""
        with self._db.writing():
            audit = replace(audit, id=(id := next_id(self._db, "audit")))
            if id >= _MAX_AUDITS:
                raise CatalogError(f"A catalog records at most {_MAX_AUDITS - 1:,} audits.")
            self._db.insert("audit", ("id", "report"), [(id, _text(audit))])
        return audit

    def begin(self, audit: Audit) -> Audit:
        """As `create`. It counts as running until `end`, or until its process ends."""
        with self._db.writing():
            audit = self.create(audit)
            self._db.lock_job(-(audit.id or 0))
        return audit

    def end(self, audit: int) -> None:
        self._db.unlock_job(-audit)

    def is_running(self, audit: int) -> bool:
        return self._db.job_is_locked(-audit)

    def running(self, *, before: int) -> list[Audit]:
        """Oldest first. It clears away the locks of those that were killed."""
        rows = self._db.rows(
            _SQL["unended"], first=before - _MOST_AT_ONCE, before=before, pattern=_UNENDED
        )
        running: list[Audit] = []
        if not rows:
            return running
        # One at a time, or another would take this look at a lock for a sign of life.
        with self._db.writing():
            for id, report in rows:
                if self.is_running(id):
                    running.append(json.decode(report, type=Audit))
                elif self._db.lock_job(-id):
                    self.end(id)
        return running

    def record(
        self, audit: Audit, checked: Sequence[StoredLocation] = (), findings: Sequence[Finding] = ()
    ) -> None:
        """Stores the run as it is now, with more of its checks and findings, in one transaction.

        Each location is as its check leaves it: its status, `checked`, `result`,
        `is_confirmed` and `found`. A run checks a location at most once.
        """
        assert audit.id is not None
        with self._db.writing():
            self._db.run(_SQL["save"], id=audit.id, report=_text(audit))
            numbered = enumerate(findings, next_id(self._db, "finding"))
            self._db.insert(
                "finding",
                ("id", "audit", "verdict", "finding"),
                [(id, audit.id, finding.verdict, _text(finding)) for id, finding in numbered],
            )
            self._log(audit.id, checked)
            self._note_last_checks(checked)

    def record_sound(
        self, audit: int, epoch: int, numbers: list[int], confirmed: Mapping[int, int], time: str
    ) -> None:
        """Within `writing`: these locations were intact, with the status that the catalog has.

        `confirmed` has, for some of them, the version of the file whose digests were all verified.
        """
        self.note_intact(audit, numbers, time)
        self._db.run(
            _SQL["note_sound"], ids=sorted(numbers), epoch=epoch, checked=microseconds(time)
        )
        if confirmed:
            versions = list(confirmed.values())
            self._db.run(_SQL["note_confirmed"], ids=sorted(confirmed), versions=versions)

    def note_unfetched(self, numbers: list[int]) -> None:
        """Within `writing`. That is no check."""
        self._db.run(_SQL["note_unfetched"], ids=numbers)

    def page(self, *, before: int | None = None, limit: int = NO_LIMIT) -> list[Audit]:
        """Runs, newest first."""
        rows = self._db.rows(_SQL["page"], before=before or NO_LIMIT, limit=limit)
        return [json.decode(report, type=Audit) for (report,) in rows]

    def findings(
        self, audit: int, *, verdict: str | None = None, after: int = 0, limit: int
    ) -> dict[int, Finding]:
        """By a key to page with."""
        page = self.recorded(audit, verdict=verdict, after=after, limit=limit)
        return {key: finding.shown() for key, finding in page.items()}

    def recorded(
        self, audit: int, *, verdict: str | None = None, after: int = 0, limit: int
    ) -> dict[int, RecordedFinding]:
        """As `findings`."""
        rows = self._db.rows(
            _SQL["findings"], audit=audit, verdict=verdict, after=after, limit=limit
        )
        return {id: json.decode(finding, type=RecordedFinding) for id, finding in rows}

    def checks(self, positions: list[int]) -> dict[int, list[Check]]:
        """For the files that have any: the checks of all locations they ever had, newest first."""
        numbers = [id for (id,) in self._db.rows(_SQL["locations_ever"], files=positions)]
        made: dict[tuple[int, int], tuple[int, Result]]
        made = {(number, audit): (time, INTACT) for number, audit, time in self._intact(numbers)}
        for id, time, result in self._db.rows(_SQL["checks"], ids=numbers, audits=_MAX_AUDITS):
            made[divmod(id, _MAX_AUDITS)] = time, result or INTACT
        locations = self._locations.numbered(sorted({number for number, _ in made}))
        plain = {number: plain_location(one) for number, one in locations.items()}
        found: dict[int, list[Check]] = {}
        for (number, audit), (time, result) in sorted(made.items(), key=_newest_first):
            check = Check(location=plain[number], audit=audit, checked=time_of(time), result=result)
            found.setdefault(locations[number].file, []).append(check)
        return found

    def last_to_fail(self, numbers: list[int]) -> dict[int, int]:
        """For those of some locations that have failed a check, the last run in which they did."""
        rows = self._db.rows(_SQL["checks"], ids=numbers, audits=_MAX_AUDITS)
        return dict(sorted(divmod(id, _MAX_AUDITS) for id, _, result in rows if result in FAILED))

    def note_intact(self, audit: int, numbers: Iterable[int], time: str) -> None:
        """Within `writing`: logs checks of locations, by their numbers."""
        blocks = groupby(sorted(numbers), lambda number: number >> _BLOCK_BITS)
        runs = [(audit, microseconds(time), block, _packed(list(some))) for block, some in blocks]
        rows = [(id, *run) for id, run in enumerate(runs, next_id(self._db, "intact_run"))]
        self._db.insert("intact_run", ("id", "audit", "checked", "block", "locations"), rows)

    def _intact(self, numbers: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each location's number, with an audit that found it intact, and when."""
        for block, some in groupby(sorted(numbers), lambda number: number >> _BLOCK_BITS):
            wanted = {number & _IN_BLOCK for number in some}
            for rows in self._db.stream(_SQL["runs"], _RUNS_AT_A_TIME, block=block):
                for audit, time, packed in rows:
                    for low in _among(packed, wanted):
                        yield block << _BLOCK_BITS | low, audit, time

    def _log(self, audit: int, checked: Sequence[StoredLocation]) -> None:
        intact: dict[str | None, list[int]] = {}
        others = {}
        for one in checked:
            if one.result == INTACT:
                intact.setdefault(one.checked, []).append(one.number)
            else:
                others[one.number * _MAX_AUDITS + audit] = microseconds(one.checked), one.result
        for time, numbers in intact.items():
            self.note_intact(audit, numbers, str(time))
        # A package's manifest may fail a location that has had its check earlier in the same audit.
        self._db.run(_SQL["forget_checks"], ids=list(others))
        rows = sorted((id, *check) for id, check in others.items())
        self._db.insert("fixity_check", ("id", "checked", "result"), rows)

    def _note_last_checks(self, checked: Sequence[StoredLocation]) -> None:
        stored = self._locations.numbered([one.number for one in checked])
        alike: dict[tuple[str | None, str | None, bool, str | None], list[int]] = {}
        for one in checked:
            old = stored[one.number]
            if one.epoch != old.epoch:
                continue  # Its volume has moved since, so this says nothing of where it is now.
            is_confirmed = one.is_confirmed and one.version == old.version
            key = one.checked, one.result, is_confirmed, one.found
            alike.setdefault(key, []).append(one.number)
            if (
                (old.epoch and old.checked is None)
                or old.has_moved
                or status_of(one) != status_of(old)
            ):
                self._locations.note_status(one)
        for (time, result, is_confirmed, found), ids in alike.items():
            self._db.run(
                _SQL["note_result"],
                ids=ids,
                checked=microseconds(time),
                result=result,
                found=found,
                is_failed=int(result in FAILED),
                is_confirmed=int(is_confirmed),
            )


def _newest_first(check: tuple[tuple[int, int], tuple[int, str]]) -> tuple[int, int, int]:
    (number, audit), (time, _) = check
    return -time, number, audit


def _packed(numbers: list[int]) -> bytes:
    return pack(f"<{len(numbers)}H", *(number & _IN_BLOCK for number in numbers))


def _among(packed: bytes, wanted: set[int]) -> set[int]:
    # For one file's page, a search of the bytes passes over most runs at no cost.
    if len(wanted) < _FEW and not any(_packed([one]) in packed for one in wanted):
        return set()
    return wanted.intersection(unpack(f"<{len(packed) // 2}H", packed))


def _text(value: Audit | Finding) -> str:
    return json.encode(value).decode()
