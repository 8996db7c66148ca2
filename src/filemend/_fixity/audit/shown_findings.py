"""`--from`: reads again the paths of an earlier audit's findings, to see which of them still hold.

One that no longer does is reported as it is now, and withheld from the job.
"""

from collections.abc import Collection, Iterator
from itertools import islice

from msgspec.structs import replace

from filemend._fixity.audit.area import Area
from filemend._fixity.audit.audit_log import AuditLog
from filemend._fixity.audit.due_locations import DueLocations, values_of
from filemend._fixity.audit.judging import has_found, status_of
from filemend._fixity.audit.links import Links
from filemend._fixity.audit.scanned_files import Scanner
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Scratch
from filemend._fixity.audit.sightings import Absent, Expected, Present, Seen, Unreadable
from filemend._model.fixity import ACCEPTABLE, Audit, RecordedFinding
from filemend._model.location import Location
from filemend._model.messages import counted, printable
from filemend._rules.observation_rules import clash, forms_of
from filemend._sources.damage import ARCHIVED_OBJECT
from filemend._store.records import StoredLocation
from filemend._store.sql.sql_store import SqlStore

_AT_A_TIME = 1000
# Every audit finds anew what is offline, and where mirrors differ.
_CARRIED = *ACCEPTABLE, "unreadable"


class ShownFindings:
    def __init__(
        self,
        store: SqlStore,
        scope: Scope,
        due: DueLocations,
        links: Links,
        scanner: Scanner,
        scratch: Scratch,
        log: AuditLog,
        shown: Audit,
        keys: Collection[int],
    ) -> None:
        """With `keys`, only those of the audit's findings are meant."""
        self._store = store
        self._scope = scope
        self._due = due
        self._links = links
        self._scanner = scanner
        self._scratch = scratch
        self._log = log
        self._shown = shown
        self._keys = frozenset(keys)
        self._changed = changed_since(shown)

    def confirm(self, kinds: Collection[str], *, is_narrowed: bool) -> None:
        """If the sources are that audit's, a finding that they no longer cover is named."""
        for is_record in False, True:
            for finding, area, expected in self._outstanding():
                if area and finding.kind in kinds and (finding.offset is not None) == is_record:
                    self._ask_for(finding, area, expected)
            self._scanner.read_waiting(as_file=not is_record)
        settled = 0
        for finding, area, expected in self._outstanding(with_settled=True):
            if not area and is_narrowed:
                continue
            if not self._is_outstanding(finding, area, expected):
                settled += finding.kind in kinds
            elif not area:
                self._log.repeat(finding, "its volume is not where that audit found it")
            elif finding.kind not in kinds:
                self._repeat_unless_checked(finding, area, expected)
            elif not finding.can_accept:
                self._log.repeat(
                    finding,
                    f"no edit of the catalog settles what audit {self._shown.id} found here",
                )
            else:
                self._judge(finding, area, expected)
        if settled:
            self._log.note_settled(f"{counted(settled, 'finding')} had been settled already.")

    # What the audit showed

    def _outstanding(
        self, *, with_settled: bool = False
    ) -> Iterator[tuple[RecordedFinding, Area | None, Expected | None]]:
        """Each with its area, and with its location if the catalog still has that."""
        findings = self._findings()
        while some := list(islice(findings, _AT_A_TIME)):
            by_number = self._store.locations.held([one.location for one in some if one.location])
            files = self._store.files_as_stored.get({one.ident for one in by_number.values()})
            for finding in some:
                area, expected = self._area_of(finding), None
                if location := by_number.get(finding.location):
                    file = values_of(files[location.ident])
                    home, path = self._home_of(location, area)
                    expected = Expected(location, file, path, home.number if home else -1)
                    was = finding.old_path or finding.path
                    is_same = finding.old_path is None or printable(path) == was
                    area = area if home and is_same else None
                if with_settled or self._is_outstanding(finding, area, expected):
                    yield finding, area, expected

    def _findings(self) -> Iterator[RecordedFinding]:
        assert self._shown.id is not None
        after, last = min(self._keys, default=1) - 1, max(self._keys, default=None)
        while page := self._store.audits.recorded(self._shown.id, after=after, limit=_AT_A_TIME):
            after = max(page)
            for key, finding in page.items():
                if finding.kind in _CARRIED and (last is None or key in self._keys):
                    yield finding
            if last is not None and after >= last:
                return

    def _area_of(self, finding: RecordedFinding) -> Area | None:
        path, scope = finding.real_path, self._scope
        areas = (one for one in scope.covered if (one.volume.name or None) == finding.volume)
        return next((one for one in areas if one.covers(path) and not scope.has_gone(one)), None)

    def _home_of(self, location: StoredLocation, near: Area | None) -> tuple[Area | None, str]:
        """The area in which to look for a location, and its path there."""
        path = str(location.path)
        for area in filter(None, [near, *self._scope.covered]):
            for holding in (one for one in area.holdings if one.volume.id == location.volume_id):
                if holding.lists(path) and area.covers(holding.now_at(path)):
                    return area, holding.now_at(path)
        return self._scope.area_of(location) or self._scope.area_beyond(location), path

    def _is_outstanding(
        self, finding: RecordedFinding, area: Area | None, expected: Expected | None
    ) -> bool:
        if finding.location:
            return expected is not None
        is_new = finding.verdict == "new" and finding.offset is None
        return not (is_new and area and self._due.lists(area, finding.real_path))

    def _repeat_unless_checked(
        self, finding: RecordedFinding, area: Area, expected: Expected | None
    ) -> None:
        """A later check of a location knows better."""
        if expected:
            holds = (expected.location.checked or "") <= (self._shown.ended or "")
        else:
            status = self._links.look_at(area, finding.real_path)
            holds = finding.verdict != "new" or not isinstance(status, Absent)
        if holds:
            self._log.repeat(finding)

    # What is there now

    def _ask_for(self, finding: RecordedFinding, area: Area, expected: Expected | None) -> None:
        wanted = [(area, finding.real_path)]
        if expected and expected.is_record:
            wanted.append((self._scope.areas[expected.area], expected.path))
        for one, path in wanted if finding.can_accept else ():
            status = self._links.look_at(one, path, expected.location if expected else None)
            if type(status) is Present:
                self._scratch.add_stranger(one.number, path, status.size)

    def _judge(self, finding: RecordedFinding, area: Area, expected: Expected | None) -> None:
        log, place = self._log, _place(finding)
        seen = self._scratch.unlisted_at_place(place)
        withheld = None if seen and _is_as_shown(finding, seen) else self._changed
        if expected is None:
            if seen:
                log.find(
                    "new",
                    area,
                    seen.place,
                    None,
                    seen,
                    reason=finding.reason,
                    cause=finding.cause,
                    ident=finding.ident,
                    withheld=withheld,
                )
            elif not self._scratch.has_finding(str(place.path)):
                log.note_settled(gone_note(finding))
        elif finding.old_path:
            self._judge_move(finding, area, expected, seen, withheld)
        elif seen:
            log.compare(expected, seen, withheld=withheld)
        elif unreadable := self._why_not_absent(expected):
            log.take_status(expected, unreadable)
        elif finding.verdict == "missing":
            cause, reason = finding.cause, finding.reason
            log.find("missing", area, expected.place, expected, cause=cause, reason=reason)
        else:
            log.find("missing", area, expected.place, expected, withheld=withheld)

    def _judge_move(
        self,
        finding: RecordedFinding,
        area: Area,
        expected: Expected,
        seen: Seen | None,
        withheld: str | None,
    ) -> None:
        """A quick audit may have shown as moved what turns out to be corrupt as well."""
        fits = seen and not all(clash(expected.file, one) for one in forms_of(seen.observation))
        if not seen or withheld or not (fits or finding.found) or self._why_not_absent(expected):
            self._log.repeat(replace(finding, can_accept=False), self._changed)
        elif finding.verdict == "moved":
            self._log.find("moved", area, seen.place, expected, seen, is_check=bool(fits))
        else:
            cause, reason = finding.cause, finding.reason
            self._log.find("changed", area, seen.place, expected, seen, cause=cause, reason=reason)

    def _why_not_absent(self, expected: Expected) -> Unreadable | None:
        area = self._scope.areas[expected.area]
        status = self._links.look_at(area, expected.path, expected.location)
        if isinstance(status, Absent):
            return None
        if type(status) is not Present:
            return status if isinstance(status, Unreadable) else Unreadable(ARCHIVED_OBJECT)
        if expected.is_record and not self._scratch.has_unreadable(expected.path):
            there = self._scratch.unlisted_at_place(expected.place)
            if not there or all(clash(expected.file, one) for one in forms_of(there.observation)):
                return None
        return Unreadable("it is there, but could not be read")


def changed_since(shown: Audit) -> str:
    """Why a finding of that audit is withheld, if its path now holds something else."""
    return f"it has changed since audit {shown.id}"


def gone_note(finding: RecordedFinding) -> str:
    """All that is recorded of a new file that has gone again."""
    return f"{_place(finding)} is no longer there, so it was not accepted."


def _place(finding: RecordedFinding) -> Location:
    return Location(path=finding.real_path, member=finding.member, offset=finding.offset)


def _is_as_shown(finding: RecordedFinding, seen: Seen) -> bool:
    """What a quick audit showed is known only by its size and time."""
    if finding.found:
        return has_found(finding.found, seen.observation)
    return finding.status is not None and finding.status == status_of(seen)
