"""What an audit has come to so far: its counts, checks and findings, committed as it goes."""

import os
import time
from collections import Counter
from collections.abc import Callable
from typing import cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from filemend._fixity.audit.acceptability import Acceptability
from filemend._fixity.audit.area import Area, Holding
from filemend._fixity.audit.judging import (
    after_check,
    difference,
    fails_unread,
    judge,
    label_of,
    status_of,
)
from filemend._fixity.audit.scope import Scope
from filemend._fixity.audit.scratch_db import Found, Scratch, status_key
from filemend._fixity.audit.sightings import Absent, Archived, Expected, Present, Seen, Status
from filemend._fixity.audit.unread_objects import UnreadObjects
from filemend._model.file import known_size
from filemend._model.fixity import (
    ACCEPTABLE,
    CAUGHT_UP,
    INTACT,
    OFFLINE,
    UNCHANGED,
    UNVERIFIED,
    WRONG_SIZE,
    Audit,
    Cause,
    Finding,
    FindingKind,
    RecordedFinding,
)
from filemend._model.history import now
from filemend._model.location import FAILED, Location, LocationFilter, Result, normal_form
from filemend._model.messages import Notice, Progress, Watcher, counted, printable
from filemend._rules.observation_rules import digests_of
from filemend._sources.damage import ARCHIVED_OBJECT, ChangedError, Skipped
from filemend._sources.storage.addresses import shown
from filemend._store.records import FolderAccess, StoredLocation, StoredVolume, StrayKind
from filemend._store.sql.sql_store import SqlStore

_MOST_UNCOMMITTED = 5000
# A sound location is held as a mere number, so it counts for less.
_SOUND_AS_ONE = 40
# A commit rewrites a page for nearly each location, so a long audit commits more rarely.
_LEAST_SECONDS_BETWEEN_COMMITS, _MOST_SECONDS_BETWEEN_COMMITS = 1, 30
_MOST_NOTES = 100
_UNFETCHED = "it is absent, and fetch.txt lists it"


class _Uncommitted(Struct):
    checked: list[StoredLocation] = []
    findings: list[Finding] = []
    # By the epoch of their volume: their numbers, and the versions that were confirmed.
    sound: dict[int, tuple[list[int], dict[int, int]]] = {}
    unfetched: list[int] = []
    # By a volume's id.
    access: dict[int, tuple[StoredVolume, dict[str, FolderAccess]]] = {}
    # Each with its volume and path. None for a new file that is no stray.
    strays: list[tuple[StoredVolume, str, StrayKind | None]] = []
    weight: float = 0


class AuditLog:
    def __init__(
        self,
        store: SqlStore,
        scope: Scope,
        scratch: Scratch,
        audit: Audit,
        watch: Watcher,
        unread: UnreadObjects,
        *,
        is_quick: bool,
        is_accepting: bool,
    ) -> None:
        """A run without an id is not recorded."""
        self._store = store
        self._scope = scope
        self._scratch = scratch
        self._audit = audit
        self._watch = watch
        self._is_quick = is_quick
        self._is_accepting = is_accepting
        self._held = _Uncommitted()
        self._had_strays = store.strays.any()
        # The numbers of the locations that a quick audit has found at another path.
        self.moved: set[int] = set()
        # The ids of the strays that are faults which their packages no longer have.
        self.settled_faults: set[int] = set()
        self._now = now()
        self._started = time.monotonic()
        self._commit_at = self._started + _LEAST_SECONDS_BETWEEN_COMMITS
        self._done = 0
        self._last_notice = ""
        self._acceptability = Acceptability(store, scope, self.note_settled)
        self._named_workers: set[tuple[str, int]] = set()
        self.unread = unread
        self.counts: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self.bytes = 0
        # The locations whose names are in the other Unicode form on the disk.
        self.respelled = 0
        # Those that a quick audit could compare only by size, as their volume has moved.
        self.unread_since_move = 0
        # It is asked about each finding, and keeps those that a mirror's backup has caused.
        self.is_catching_up: Callable[[Found], bool] = lambda found: False

    @property
    def is_recorded(self) -> bool:
        return self._audit.id is not None

    @property
    def has_uncommitted_checks(self) -> bool:
        return bool(self._held.checked or self._held.sound)

    # Results

    def note_sound(self, holding: Holding, numbers: list[int], confirmed: dict[int, int]) -> None:
        """These are as the catalog has them, in their status too."""
        self.counts[UNCHANGED if self._is_quick else INTACT] += len(numbers)
        if numbers and holding.is_in_place and not self._is_quick:
            held, versions = self._held.sound.setdefault(holding.volume.epoch, ([], {}))
            held += numbers
            versions |= confirmed
            self._held.weight += len(numbers) / _SOUND_AS_ONE

    def note_access(self, volume: StoredVolume, folder: str, access: FolderAccess) -> None:
        self._held.access.setdefault(volume.id, (volume, {}))[1][folder] = access
        self._held.weight += 1

    def take_status(self, expected: Expected, status: Status) -> None:
        """Of a location that was not read. An absent one waits, as it may have moved."""
        area, location = self._scope.areas[expected.area], expected.location
        if isinstance(status, Archived):
            self.name_archived(expected.path)
            self.skip("archived")
        elif isinstance(status, Present):
            self.compare(expected, status.seen_at(expected.place, expected.area))
        elif not isinstance(status, Absent):
            self.find("unreadable", area, expected.place, expected, reason=status.reason)
        elif area.is_unfetched(expected.path):
            self._notify(f"{expected.place}: skipped, as {_UNFETCHED}.")
            self.skip(_UNFETCHED)
            self._held.unfetched += [location.number] if expected.path == location.path else []
        else:
            content = next(iter(digests_of(expected.file)), None)
            if self._is_quick and not self._is_accepting:
                content = status_key(known_size(expected.file), location.modified)
            self._scratch.add_absent(expected, content, status.reason, is_checked=True)

    def compare(self, expected: Expected, seen: Seen, *, withheld: str | None = None) -> None:
        """Judges a location by what lies there. `withheld` is as in `find`."""
        area = self._scope.areas[seen.area]
        result, reason = judge(
            replace(expected, file=area.as_declared(expected.path, expected.file)),
            seen,
            is_declared=lambda: area.is_declared(expected.path, expected.file),
            is_meant=lambda: self._is_meant(expected, seen),
            added=lambda: self._store.locations.added_at(expected.location),
            moved=lambda: self._moved_at(expected.location),
            suspicion=lambda: _suspicion(area, expected, seen),
        )
        if self.unread.take(expected, seen.observation) == "refutes":
            result = UNVERIFIED
        if result == "corrupt" and area.is_newly_declared(expected, seen.observation):
            result = "edited"
        found = area, seen.place, expected, seen
        if result == "corrupt" or result == "suspect" or result == "edited":
            self.find("changed", *found, reason=reason, cause=result, withheld=withheld)
            return
        if result == WRONG_SIZE:
            self.find(WRONG_SIZE, *found, reason=reason, withheld=withheld)
            if digests_of(seen.observation):
                # Its status stays unknown, or a quick audit would take the size for damage.
                self.note_check(expected, INTACT, None, was_read=True)
            return
        self.counts[result] += 1
        if result == UNCHANGED or not digests_of(seen.observation):
            self.unread_since_move += result == UNVERIFIED and expected.location.has_moved
            return
        self.note_check(expected, result, seen)
        if seen.place.path != expected.path == expected.location.path:
            self.respelled += 1
            finding = Finding(verdict="moved", path=printable(str(seen.place.path)))
            self._scratch.add_finding(Found(finding, expected, seen, is_reported=False))

    def find(
        self,
        verdict: FindingKind,
        area: Area,
        place: Location,
        expected: Expected | None = None,
        seen: Seen | None = None,
        *,
        reason: str | None = None,
        cause: Cause | None = None,
        ident: str | None = None,
        is_check: bool = True,
        withheld: str | None = None,
    ) -> None:
        """A finding. If `is_check`, it is also the result of the expected location's check.

        `withheld` says why this run is not to accept it.
        """
        reason = _with_refusal(reason, withheld)
        has_moved = expected and normal_form(expected.path) != normal_form(str(place.path))
        has_moved = has_moved or verdict == "moved"
        finding = Finding(
            verdict=verdict,
            path=printable(str(place.path)),
            ident=expected.file.ident if expected else ident,
            old_path=printable(expected.path) if expected and has_moved else None,
            member=place.member and printable(place.member),
            offset=place.offset,
            reason=reason and printable(reason),
            cause=cause,
            volume=area.volume.name or None,
        )
        if is_check and self.is_catching_up(Found(finding, expected, seen)):
            self.counts[CAUGHT_UP] += 1
            return
        is_offered = self._is_accepting and not withheld
        is_known = finding.kind in ACCEPTABLE and bool(
            expected.location.number if expected else seen
        )
        can_accept = (is_offered or is_known) and self._acceptability.allows(
            verdict, expected, seen
        )
        is_harmless = can_accept and finding.kind in ("new", "moved")
        if verdict == "new" and place.offset is None:
            self._note_new(area, str(place.path), seen, cause, can_accept)
            can_accept = can_accept and not self._acceptability.awaits_load(area, str(place.path))
        found = Found(finding, expected, seen) if is_offered and can_accept else Found(finding)
        recorded = _recorded(finding, place, expected, seen, is_known and can_accept)
        self._add(replace(found, is_harmless=is_harmless), recorded)
        if expected and has_moved and self._is_quick:
            self.moved.add(expected.location.number)
        result = cause if cause and verdict == "changed" else verdict
        if expected and is_check and result in FAILED:
            self.note_check(expected, cast("Result", result), seen)

    def _note_new(
        self, area: Area, path: str, seen: Seen | None, cause: Cause | None, is_declared: bool
    ) -> None:
        kind: StrayKind | None = "suspect" if cause else None if is_declared else "undeclared"
        # Bytes that were not read may be those that contradict what is declared.
        is_unknown = seen and not digests_of(seen.observation) and not kind
        if kind or (self._had_strays and not (is_unknown and area.declared_at(path))):
            self.note_stray(area, path, kind)

    def note_stray(self, area: Area, path: str, kind: StrayKind | None) -> None:
        if area.is_own_place:
            self._held.strays.append((area.volume, path, kind))

    def repeat(self, finding: RecordedFinding, withheld: str | None = None) -> None:
        """A finding of an earlier audit, for which this one reads nothing."""
        finding = replace(finding, reason=_with_refusal(finding.reason, withheld))
        self._add(Found(finding.shown()), finding)

    def note_settled(self, sentence: str) -> None:
        if len(self.notes) < _MOST_NOTES:
            self.notes.append(sentence)

    def _is_meant(self, expected: Expected, seen: Seen) -> bool:
        """Whether it was written before it first failed, and has been declared since."""
        location = expected.location
        where = LocationFilter(location.path, volume=location.volume_id)
        return self._scope.areas[seen.area].is_declared(expected.path, seen.observation) and (
            (seen.place.modified or "~") <= (self._store.fixity.failed_checks(where).since or "")
        )

    def _moved_at(self, location: StoredLocation) -> str:
        job = self._store.volumes.layout().by_id[location.volume_id].epoch
        return self._store.jobs.get(job).created if job else now()

    def note_accepted(self, expected: Expected, seen: Seen) -> None:
        """A location that the job has added was read for it, which is its first check."""
        self.note_check(expected, INTACT, seen)

    def find_moved_and_corrupt(self, expected: Expected, seen: Seen) -> None:
        """Accepting the move gives a location that is corrupt, which `repair` then restores."""
        area, reason = self._scope.areas[seen.area], difference(expected.file, seen.observation)
        self.find("moved", area, seen.place, expected, seen, is_check=False)
        self.find("changed", area, seen.place, expected, seen, reason=reason, cause="corrupt")

    def find_offline(self) -> list[Finding]:
        """Reports what the scope has found to be offline since the last call."""
        findings = []
        while self._scope.offline:
            volume, path, reason, is_excused, advice = self._scope.offline.pop(0)
            if is_excused:
                self.skipped[OFFLINE] += (count := self._store.volumes.count_paths(volume.id))
                self.notes.append(
                    f"The removable volume {volume.name} is offline: {reason}. "
                    f"It has {counted(count, 'location')}."
                )
            else:
                findings.append(
                    Finding(verdict=OFFLINE, path=shown(path), reason=reason, volume=volume.name)
                )
                self._add(Found(findings[-1]))
                if advice:
                    self.notes.append(f"The volume {volume.name} is offline. {advice}")
        return findings

    def count(self, finding: Finding) -> None:
        """Records it, and leaves it to the caller to tell the user."""
        self.counts[finding.verdict] += 1
        self._held.findings.append(finding)
        self._held.weight += 1
        self._commit_if_due()

    def fail(self, area: Area, path: str) -> bool:
        """The bytes at a path are not as its package declares, whatever the catalog says.

        They may be the catalog's own, so none are noted as found, and `repair` replaces none.
        Gives whether a location lists the path.
        """
        volumes = (one.volume.id for one in area.holdings if one.is_in_place)
        failed = [
            replace(location, checked=now(), result="corrupt", is_confirmed=False, found=None)
            for volume in volumes
            for location in self._store.locations.at(path, volume)
        ]
        self._held.checked += failed
        return bool(failed)

    def skip(self, why: str) -> None:
        self.skipped[why] += 1

    # Telling the user

    def advance(self, count: int) -> None:
        self._done += count
        self._commit_if_due()
        self._watch(Progress(phase="checking", done=self._done))

    def name_archived(self, path: str) -> None:
        self._notify(str(Skipped(printable(path), ARCHIVED_OBJECT)))

    def name_worker(self, host: str | None, area: Area) -> None:
        """Of a cluster's worker that lacks what the area lies on."""
        if host and (host, area.volume.id) not in self._named_workers:
            self._named_workers.add((host, area.volume.id))
            what = f"the volume {area.volume.name}" if area.volume.id else shown(area.path)
            self.notes.append(
                f"A worker on {printable(host)} lacks {what}, so its share was read here."
            )

    def _notify(self, message: str) -> None:
        """The records of one archive would all say the same."""
        if message != self._last_notice:
            self._watch(Notice(message=message))
        self._last_notice = message

    # Committing

    def commit(self, **changes: object) -> Audit:
        """Gives the run as it is now, with these changes."""
        counts = {"total": self.counts.total(), **dict((+self.counts).most_common())}
        self._audit = audit = replace(
            self._audit, counts=counts, skipped=dict(self.skipped), bytes=self.bytes, **changes
        )
        # Taken first: after an interruption, they must not be stored a second time.
        held, self._held, store = self._held, _Uncommitted(), self._store
        if audit.id is not None:
            with store.writing():
                for epoch, (numbers, confirmed) in held.sound.items():
                    store.audits.record_sound(audit.id, epoch, numbers, confirmed, now())
                store.audits.record(audit, held.checked, held.findings)
                store.audits.note_unfetched(held.unfetched)
                for volume, folders in held.access.values():
                    store.folders.note_access(volume, folders)
                for volume, path, kind in held.strays:
                    if kind:
                        store.strays.note(volume, path, kind)
                    else:
                        store.strays.forget_new(volume, path)
        pause = (time.monotonic() - self._started) / 2
        pause = min(max(pause, _LEAST_SECONDS_BETWEEN_COMMITS), _MOST_SECONDS_BETWEEN_COMMITS)
        self._commit_at = time.monotonic() + pause
        return audit

    def _commit_if_due(self) -> None:
        if self._held.weight >= _MOST_UNCOMMITTED or time.monotonic() >= self._commit_at:
            self.commit()

    def _add(self, found: Found, recorded: RecordedFinding | None = None) -> None:
        self._scratch.add_finding(found)
        self.count(recorded or found.finding)

    def note_check(
        self, expected: Expected, result: Result, seen: Seen | None, *, was_read: bool = False
    ) -> None:
        """A copy that `--root` leads to says nothing of the location itself."""
        location = expected.location
        was_read |= bool(seen and digests_of(seen.observation))
        if not location.number or expected.path != location.path:
            return
        if self._is_quick and not (was_read or fails_unread(expected, seen, result)):
            return
        if not self._held.checked:
            self._now = now()
        self._held.checked.append(after_check(expected, seen, result, self._now))
        self._held.weight += 1
        self._commit_if_due()


def _recorded(
    finding: Finding,
    place: Location,
    expected: Expected | None,
    seen: Seen | None,
    can_accept: bool,
) -> RecordedFinding:
    found = seen and label_of(seen.observation, expected.file if expected else None)
    path = str(place.path)
    return RecordedFinding(
        **asdict(finding),
        can_accept=can_accept,
        location=expected.location.number if expected else 0,
        found=found or None,
        status=status_of(seen) if seen and not found else None,
        exact_path=None if path == finding.path else os.fsencode(path),
    )


def _with_refusal(reason: str | None, withheld: str | None) -> str | None:
    return "; ".join(filter(None, [withheld and f"not accepted, as {withheld}", reason])) or None


def _suspicion(area: Area, expected: Expected, seen: Seen) -> str | None:
    """A record has only the flaws that its reading has shown."""
    observation = seen.observation
    if expected.is_record:
        return {"empty": "it is now empty", "truncated": "its end is gone"}.get(
            observation.flaw or ""
        )
    # Only an audit that finds a change needs the sniffer.
    from filemend._fixity.audit.suspicion import suspicion_at

    try:
        return suspicion_at(area.address_for(str(seen.place.path)), expected.file)
    except ChangedError:
        return None  # It is being written to.
    except OSError:
        return "it could not be read a second time" if digests_of(observation) else None
